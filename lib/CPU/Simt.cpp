// tile.simt, as a loop over native vectors of lanes.

#include "RegionVectorizer.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::tile::cpu {

/// The views of rank 1 that hold each element of a lane's value.
static SmallVector<View> getRows(const View &tile) {
  ArrayRef<int64_t> shape = ArrayRef(tile.shape).drop_back();
  SmallVector<int64_t> strides = computeStrides(shape);
  return llvm::map_to_vector(
      llvm::seq(ShapedType::getNumElements(shape)), [&](int64_t i) {
        return tile[llvm::to_vector_of<Expr>(delinearize(i, strides))];
      });
}

void emitSimt(VectorEmitter &e, SimtOp op, ArrayRef<View> inputs,
              ArrayRef<View> results, const IRMapping &scalars,
              const std::optional<LaneTapes> &tapes) {
  // Floats fill a register. Indices take as many as they need.
  int64_t width = e.getNativeWidth(e.getF32Type());
  op.getBody()->walk([&](Operation *inner) {
    for (Type type : inner->getResultTypes())
      if (isDifferentiable(type))
        width = std::min(width, e.getNativeWidth(getElementTypeOrSelf(type)));
  });
  if (op.walk([](AtomicAddOp) {
          return WalkResult::interrupt();
        }).wasInterrupted())
    awaitTurn(e);
  SmallVector<View> readable = llvm::map_to_vector(
      inputs, [&](const View &input) { return makeReadable(e, input); });
  e.forEachVector(op.getLanes(), width, 1, [&](Expr first, int64_t count) {
    SmallVector<Lanes> arguments;
    for (const View &input : readable) {
      Lanes &parts = arguments.emplace_back();
      for (const View &row : getRows(input))
        llvm::append_range(parts, row.read(e, first, count));
    }
    SmallVector<Lanes> yielded =
        RegionVectorizer(e, count, scalars).emit(op, first, arguments, tapes);
    for (auto [result, parts] : llvm::zip(results, yielded)) {
      size_t size = countParts(result.element);
      for (auto [i, row] : llvm::enumerate(getRows(result)))
        row.write(e, first, count,
                  Lanes(ArrayRef(parts).slice(i * size, size)));
    }
  });
}

} // namespace mlir::tile::cpu

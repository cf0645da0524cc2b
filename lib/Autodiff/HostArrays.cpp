#include "HostArrays.h"

#include "Prepare.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::tile {

using Values = Emitter::Values;

Value emitEmptyLike(Emitter &e, Value model) {
  return EmptyLikeOp::create(e, model.getType(), model);
}

Value emitSnapshot(Emitter &e, Value array) {
  Value copy = emitEmptyLike(e, array);
  memref::CopyOp::create(e, array, copy);
  return copy;
}

void emitClear(Emitter &e, Value array) {
  FillOp::create(e, e.get(0, getElementTypeOrSelf(array)), array);
}

static Expr getSize(Emitter &e, Value array, int64_t axis) {
  return e(getValueOrCreateConstantIndexOp(
      e, e.getLoc(), memref::getMixedSize(e, e.getLoc(), array, axis)));
}

void requireSameShape(Emitter &e, Value a, Value b, const Twine &message) {
  for (int64_t axis : llvm::seq(std::ssize(getShapeOf(a))))
    e.require(equal(getSize(e, a, axis), getSize(e, b, axis)),
              message + " on axis " + Twine(axis));
}

void DisjointArrays::add(Value array, bool isWritten, const Twine &name) {
  size_t at = isWritten ? written++ : arrays.size();
  arrays.insert(arrays.begin() + at, array);
  names.insert(names.begin() + at, StringAttr::get(array.getContext(), name));
}

void DisjointArrays::emit(Emitter &e) const {
  if (written != 0)
    AssertDisjointOp::create(e, written, arrays, e.getArrayAttr(names));
}

void launchMap(Emitter &host, ValueRange sources, Value target,
               SymbolTable &symbols,
               function_ref<Value(Emitter &, ValueRange)> compute) {
  // An array that is passed twice would count as overlapping.
  SetVector<Value> distinct(sources.begin(), sources.end());
  distinct.insert(target);
  size_t written = llvm::find(distinct, target) - distinct.begin();
  Values arguments(distinct.getArrayRef());

  // Contiguous arrays fill whole tiles, however short their rows.
  auto isContiguous = [](Value v) {
    return !isArray(v) ||
           cast<MemRefType>(v.getType()).getLayout().isIdentity();
  };
  if (getShapeOf(target).size() > 1 && llvm::all_of(arguments, isContiguous))
    for (Value &array : llvm::make_filter_range(arguments, isArray))
      array = memref::CollapseShapeOp::create(
          host, array,
          ReassociationIndices(
              llvm::to_vector<2>(llvm::seq(std::ssize(getShapeOf(array))))));

  // The grid covers up to three axes, from the last, and loops any others.
  int64_t rank = std::ssize(getShapeOf(arguments[written]));
  int64_t width = rank == 1 ? 1024 : 256;
  Values grid;
  for (int64_t axis = rank - 1; axis >= std::max<int64_t>(rank - 3, 0);
       --axis) {
    Expr size = getSize(host, arguments[written], axis);
    grid.push_back(*(grid.empty() ? (size + (width - 1)) / width : size));
  }
  if (rank == 0)
    grid.push_back(host.toIndex(1));

  OpBuilder builder(host.getContext());
  auto kernel = KernelOp::create(
      builder, host.getLoc(), "tile.assign",
      builder.getFunctionType(ValueRange(arguments).getTypes(), {}),
      builder.getStringAttr("private"), nullptr, nullptr, nullptr);
  kernel->setAttr(kOwnedAttrName, builder.getUnitAttr());
  symbols.insert(kernel);
  LaunchOp::create(host, kernel.getName(), grid, arguments);

  Emitter e(host.getLoc(), kernel.addEntryBlock());
  Value to = kernel.getArgument(written);
  Values offsets(rank);
  for (int64_t i = 0; i < std::min<int64_t>(rank, 3); ++i)
    offsets[rank - 1 - i] = *(e.make<BlockIdOp>(i) * (i == 0 ? width : 1));
  auto emit = [&](auto &self, int64_t axis) -> void {
    if (axis < rank - 3)
      return e.loop(e(e.toIndex(0)), getSize(e, to, axis), e(e.toIndex(1)),
                    [&](Expr i) {
                      offsets[axis] = *i;
                      self(self, axis + 1);
                    });
    Values tiles;
    for (Value from : kernel.getArguments().take_front(sources.size())) {
      auto type = RankedTensorType::get(Shape(rank != 0, width),
                                        getElementTypeOrSelf(from));
      tiles.push_back(
          isArray(from) ? Value(LoadOp::create(e, type, from, offsets, Value()))
                        : BroadcastOp::create(e, type, from));
    }
    StoreOp::create(e, compute(e, tiles), to, offsets);
  };
  emit(emit, 0);
  ReturnOp::create(e);
}

void launchAssignment(Emitter &host, Value source, Value target,
                      SymbolTable &symbols) {
  launchMap(host, source, target, symbols, [&](Emitter &e, ValueRange tiles) {
    return convertElements(e, tiles[0], getElementTypeOrSelf(target));
  });
}

} // namespace mlir::tile

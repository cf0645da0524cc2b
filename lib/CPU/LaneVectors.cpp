// The vectors that a lane holds. Each element is a part of its own, so these
// ops only rearrange lists. Beyond those that programs may use, folding makes
// `shape_cast`, `shuffle`, `to_elements` and `ub.poison`.

#include "RegionVectorizer.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile::cpu {

static Lanes broadcast(const Lanes &source, ArrayRef<int64_t> from,
                       ArrayRef<int64_t> to) {
  SmallVector<int64_t> strides = computeStrides(to);
  return llvm::map_to_vector<2>(
      llvm::seq(ShapedType::getNumElements(to)), [&](int64_t i) {
        return source[getBroadcastSource(delinearize(i, strides), from)];
      });
}

SmallVector<Lanes> RegionVectorizer::emitVectorOp(Operation &op) {
  SmallVector<Lanes> operands = lookup(op.getOperands());
  Type type = op.getResult(0).getType();
  auto choose = [&](const Expr &condition, Value a, Value b) {
    if (std::optional<int64_t> known = condition.getConstant())
      return *known ? a : b;
    return *select(condition, getVector(a), getVector(b));
  };
  // Which of the vector's equal pieces a position selects.
  auto getPiece = [&](ArrayRef<OpFoldResult> position, Value vector) {
    Expr piece = e.constant(e.getIndexType(), 0);
    for (auto [index, extent] : llvm::zip(position, getShapeOf(vector))) {
      auto value = dyn_cast<Value>(index);
      Value at = value ? lookup(value)[0] : e.toIndex(e.toI64(index));
      piece = getWidth(at) || getWidth(*piece)
                  ? getVector(*piece) * extent + getVector(at)
                  : piece * extent + e(at);
    }
    return piece;
  };
  auto concatenate = [&] {
    Lanes all;
    for (const Lanes &lanes : operands)
      llvm::append_range(all, lanes);
    return all;
  };
  if (isa<vector::ToElementsOp>(op))
    return llvm::map_to_vector(operands[0], [](Value v) { return Lanes{v}; });

  return {
      llvm::TypeSwitch<Operation *, Lanes>(&op)
          .Case([&](arith::ConstantOp constant) {
            return llvm::map_to_vector<2>(
                cast<DenseElementsAttr>(constant.getValue())
                    .getValues<TypedAttr>(),
                [&](TypedAttr element) { return *e.constant(element); });
          })
          .Case<vector::FromElementsOp, vector::ShapeCastOp>(
              [&](auto) { return concatenate(); })
          .Case([&](vector::ShuffleOp shuffle) {
            Lanes all = concatenate();
            int64_t size = countParts(type) / shuffle.getMask().size();
            Lanes result;
            for (int64_t piece : shuffle.getMask())
              llvm::append_range(result,
                                 ArrayRef(all).slice(
                                     std::max<int64_t>(piece, 0) * size, size));
            return result;
          })
          .Case([&](vector::BroadcastOp repeat) {
            auto from = dyn_cast<VectorType>(repeat.getSourceType());
            return broadcast(operands[0],
                             from ? from.getShape() : ArrayRef<int64_t>(),
                             getShapeOf(repeat));
          })
          .Case([&](vector::ExtractOp extract) {
            Expr piece =
                getPiece(extract.getMixedPosition(), extract.getSource());
            size_t size = countParts(type);
            Lanes result(operands[0].begin(), operands[0].begin() + size);
            for (size_t i = size; i < operands[0].size(); ++i)
              result[i % size] = choose(equal(piece, i / size), operands[0][i],
                                        result[i % size]);
            return result;
          })
          .Case([&](vector::InsertOp insert) {
            Expr piece = getPiece(insert.getMixedPosition(), insert);
            size_t size = operands[0].size();
            Lanes result = operands[1];
            for (auto [i, part] : llvm::enumerate(result))
              part =
                  choose(equal(piece, i / size), operands[0][i % size], part);
            return result;
          })
          .Case([&](vector::ReductionOp reduction) {
            // As a tree, with half precision summed in f32.
            Type wide = isHalfType(type) ? e.getF32Type() : type;
            Lanes parts = e.convert(e.splat(concatenate(), width), wide);
            for (size_t i = 1; i < parts.size(); i += 2)
              parts.push_back(vector::makeArithReduction(
                  e, e.getLoc(), reduction.getKind(), parts[i - 1], parts[i]));
            return e.convert({parts.back()}, type);
          })
          .Default([&](Operation *) { return Lanes(getZeros(type)); })};
}

} // namespace mlir::tile::cpu

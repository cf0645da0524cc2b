// The vectors of lanes, with a register for each element.

#include "Generators.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile::device {

/// The row-major number of the part of `type` at a position. The guard has
/// checked those that are `dynamic`.
static Expr locatePart(ThreadEmitter &e, VectorType type,
                       ArrayRef<int64_t> position, ArrayRef<Values> dynamic) {
  Expr number = 0;
  for (auto [known, extent] : llvm::zip(position, type.getShape()))
    number = number * extent + (ShapedType::isStatic(known)
                                    ? Expr(known)
                                    : e.toI64(dynamic.consume_front()[0]));
  return number;
}

static Values extract(ThreadEmitter &e, vector::ExtractOp op,
                      ArrayRef<Values> operands) {
  VectorType type = op.getSourceVectorType();
  Expr wanted =
      locatePart(e, type, op.getStaticPosition(), operands.drop_front());
  size_t size = ShapedType::getNumElements(
      type.getShape().drop_front(op.getNumIndices()));
  auto part = llvm::to_vector_of<Value>(ArrayRef(operands[0]).take_front(size));
  for (auto [i, value] : llvm::enumerate(operands[0]))
    part[i % size] =
        *select(equal(wanted, i / size), e(value), e(part[i % size]));
  return part;
}

static Values insert(ThreadEmitter &e, vector::InsertOp op,
                     ArrayRef<Values> operands) {
  Expr wanted = locatePart(e, op.getDestVectorType(), op.getStaticPosition(),
                           operands.drop_front(2));
  size_t size = operands[0].size();
  Values all = operands[1];
  for (auto [i, value] : llvm::enumerate(all))
    value =
        *select(equal(wanted, i / size), e(operands[0][i % size]), e(value));
  return all;
}

static Values broadcast(vector::BroadcastOp op, ArrayRef<Value> source) {
  VectorType type = op.getResultVectorType();
  auto from = dyn_cast<VectorType>(op.getSourceType());
  SmallVector<int64_t> strides = computeStrides(type.getShape());
  return llvm::map_to_vector(llvm::seq(type.getNumElements()), [&](int64_t i) {
    return source[from ? getBroadcastSource(delinearize(i, strides),
                                            from.getShape())
                       : 0];
  });
}

static Value reduce(ThreadEmitter &e, vector::ReductionOp op,
                    ArrayRef<Value> all) {
  Type type = op.getType();
  Type wide = isHalfType(type) ? e.getF32Type() : type;
  Value sum = e.convert(all.front(), wide);
  for (Value value : all.drop_front())
    sum = vector::makeArithReduction(e, e.getLoc(), op.getKind(),
                                     e.convert(value, wide), sum);
  return e.convert(sum, type);
}

SmallVector<Values> emitVectorOp(ThreadEmitter &e, Operation *op,
                                 ArrayRef<Values> operands) {
  Values all;
  for (const Values &operand : operands)
    all.append(operand);
  if (isa<vector::ToElementsOp>(op))
    return llvm::map_to_vector(all, [](Value value) { return Values{value}; });
  return {
      llvm::TypeSwitch<Operation *, Values>(op)
          .Case([&](vector::ExtractOp x) { return extract(e, x, operands); })
          .Case([&](vector::InsertOp x) { return insert(e, x, operands); })
          .Case([&](vector::BroadcastOp x) { return broadcast(x, all); })
          .Case(
              [&](vector::ReductionOp x) { return Values{reduce(e, x, all)}; })
          .Case([&](vector::ShuffleOp shuffle) {
            size_t size =
                operands[0].size() / shuffle.getV1VectorType().getDimSize(0);
            Values picked;
            for (int64_t row : shuffle.getMask())
              llvm::append_range(
                  picked,
                  ArrayRef(all).slice(std::max<int64_t>(row, 0) * size, size));
            return picked;
          })
          // `from_elements` and `shape_cast` keep the order.
          .Default(all)};
}

} // namespace mlir::tile::device

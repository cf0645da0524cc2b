// The derivatives of the vector ops that tile.simt allows.

#include "Reverser.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::tile {

using Values = Reverser::Values;

/// In row-major order.
static SmallVector<Expr> getElements(Emitter &e, Value vector) {
  SmallVector<int64_t> strides = computeStrides(getShapeOf(vector));
  return llvm::map_to_vector(
      llvm::seq(ShapedType::getNumElements(getShapeOf(vector))),
      [&](int64_t i) {
        return e.make<vector::ExtractOp>(vector, delinearize(i, strides));
      });
}

static Value makeVector(Emitter &e, Type type, ArrayRef<Expr> elements) {
  if (!isa<VectorType>(type))
    return *elements[0];
  return vector::FromElementsOp::create(
      e, type, llvm::map_to_vector(elements, [](const Expr &x) { return *x; }));
}

static SmallVector<OpFoldResult> getPosition(Reverser &r, auto op) {
  return getMixedValues(op.getStaticPosition(),
                        r.getPrimal(op.getDynamicPosition()), r.e);
}

static void reverseBroadcast(vector::BroadcastOp op, Reverser &r, Value g) {
  auto source = dyn_cast<VectorType>(op.getSourceType());
  ArrayRef<int64_t> from = source ? source.getShape() : ArrayRef<int64_t>();
  SmallVector<int64_t> strides = computeStrides(getShapeOf(g));
  SmallVector<std::optional<Expr>> sums(ShapedType::getNumElements(from));
  for (auto [i, element] : llvm::enumerate(getElements(r.e, g))) {
    auto &sum = sums[getBroadcastSource(delinearize(i, strides), from)];
    sum = sum ? *sum + element : element;
  }
  r.add(op.getSource(),
        makeVector(r.e, getCotangentType(op.getSourceType()),
                   llvm::map_to_vector(sums, [](auto &sum) { return *sum; })));
}

static void reverseReduction(vector::ReductionOp op, Reverser &r,
                             Value cotangent) {
  using Kind = vector::CombiningKind;
  Emitter &e = r.e;
  Expr g = e(cotangent);
  SmallVector<Expr> inputs = getElements(e, *r.getWide(op.getVector()));
  if (op.getAcc())
    inputs.push_back(r.getWide(op.getAcc()));
  SmallVector<Expr> shares(inputs.size(), g);
  if (op.getKind() == Kind::MUL) {
    // The product of the others, with no division that a zero would spoil.
    for (size_t i = 1; i < inputs.size(); ++i)
      shares[i] = shares[i - 1] * inputs[i - 1];
    Expr later = e.constant(g.getType(), 1);
    for (auto [share, input] : llvm::reverse(llvm::zip(shares, inputs))) {
      share = select(equal(g, 0), 0, share * later);
      later = later * input;
    }
  } else if (op.getKind() != Kind::ADD) {
    Expr extreme = r.getWide(op);
    Expr count = e.constant(g.getType(), 0);
    for (Expr &input : inputs) {
      input = isExtreme(input, extreme);
      count = select(input, count + 1, count);
    }
    Expr each = g / count;
    for (auto [share, wins] : llvm::zip(shares, inputs))
      share = select(wins, each, 0);
  }
  if (op.getAcc())
    r.add(op.getAcc(), *shares.pop_back_val());
  r.add(op.getVector(),
        makeVector(e, getCotangentType(op.getVector().getType()), shares));
}

void attachVectorRules(MLIRContext &context) {
  attachValueRule<vector::FromElementsOp>(
      context, [](auto op, Reverser &r, Value g) {
        for (auto [operand, element] :
             llvm::zip(op.getElements(), getElements(r.e, g)))
          r.add(operand, *element);
      });
  attachValueRule<vector::ExtractOp>(
      context, [](auto op, Reverser &r, Value g) {
        SmallVector<OpFoldResult> position = getPosition(r, op);
        Value sum = r.take(op.getSource());
        if (sum)
          g = r.getSum(vector::ExtractOp::create(r.e, sum, position), g);
        r.add(op.getSource(),
              vector::InsertOp::create(
                  r.e, g, sum ? sum : r.getZero(op.getSource()), position));
      });
  attachValueRule<vector::InsertOp>(context, [](auto op, Reverser &r, Value g) {
    SmallVector<OpFoldResult> position = getPosition(r, op);
    r.add(op.getValueToStore(), vector::ExtractOp::create(r.e, g, position));
    r.add(op.getDest(), vector::InsertOp::create(
                            r.e, r.getZero(op.getValueToStore()), g, position));
  });
  attachValueRule<vector::BroadcastOp>(
      context,
      [](auto op, Reverser &r, Value g) { reverseBroadcast(op, r, g); });
  attachValueRule<vector::ReductionOp>(
      context,
      [](auto op, Reverser &r, Value g) { reverseReduction(op, r, g); });
}

} // namespace mlir::tile

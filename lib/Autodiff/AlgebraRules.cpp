// The derivatives of Cholesky factors and triangular solves.

#include "Reverser.h"

namespace mlir::tile {

static Value multiply(Emitter &e, Value a, Value b) {
  Shape shape(getShapeOf(a));
  shape.back() = getShapeOf(b).back();
  return MatmulOp::create(e, cast<ShapedType>(a.getType()).clone(shape), a, b,
                          Value(), /*isUnsigned=*/false, Attribute());
}

/// One triangle of each matrix, with its diagonal multiplied by `weight`.
static Value keep(Emitter &e, Value matrix, Triangle triangle, double weight) {
  int64_t rank = std::ssize(getShapeOf(matrix));
  return mapTiles(e,
                  {matrix, getPositions(e, matrix, rank - 2),
                   getPositions(e, matrix, rank - 1)},
                  [&](ArrayRef<Expr> x) {
                    Expr isInside =
                        triangle == Triangle::Lower ? x[2] < x[1] : x[1] < x[2];
                    return select(isInside, x[0],
                                  select(equal(x[1], x[2]) & (weight != 0),
                                         x[0] * weight, 0));
                  });
}

/// Solves with the conjugate transpose of the triangle of `matrix`, or if that
/// is `transposed` with its conjugate.
static Value solveAdjoint(Emitter &e, Value matrix, Value rhs,
                          Triangle triangle, bool transposed = false,
                          bool unit = false) {
  return TriangularSolveOp::create(
      e, triangle, !transposed, unit,
      transposeMatrices(e, getAdjointMatrix(e, matrix)), rhs);
}

static void reverseCholesky(CholeskyOp op, Reverser &r, Value g) {
  Emitter &e = r.e;
  auto orient = [&](Value tile) {
    return op.getUpper() ? transposeMatrices(e, tile) : tile;
  };
  Value l = orient(*r.getWide(op));
  g = keep(e, orient(g), Triangle::Lower, 1);
  // With P the lower triangle of L* g, the gradient of the whole matrix would
  // be inverse(L*) P inverse(L). The lower triangle stands for both.
  Value whole =
      keep(e, multiply(e, getAdjointMatrix(e, l), g), Triangle::Lower, 0.5);
  for (int side = 0; side < 2; ++side)
    whole = getAdjointMatrix(e, solveAdjoint(e, l, whole, Triangle::Lower));
  whole = r.getSum(whole, getAdjointMatrix(e, whole));
  r.add(op.getSource(), orient(keep(e, whole, Triangle::Lower, 0.5)));
}

static void reverseSolve(TriangularSolveOp op, Reverser &r, Value g) {
  Emitter &e = r.e;
  Value matrix = *r.getWide(op.getMatrix());
  g = solveAdjoint(e, matrix, g, op.getTriangle(), op.getTransposed(),
                   op.getUnit());
  r.add(op.getRhs(), g);
  if (!r.isActive(op.getMatrix()))
    return;
  Shape shape(getShapeOf(g));
  shape.resize(getShapeOf(matrix).size(), 1);
  Value negated = mapTiles(e, g, [](ArrayRef<Expr> x) { return -x[0]; });
  Value x = getAdjointMatrix(e, reshape(e, *r.getWide(op), shape));
  Value product = multiply(e, reshape(e, negated, shape), x);
  if (op.getTransposed())
    product = transposeMatrices(e, product);
  r.add(op.getMatrix(), keep(e, product, op.getTriangle(), !op.getUnit()));
}

void attachAlgebraRules(MLIRContext &context) {
  attachValueRule<CholeskyOp>(context, [](auto op, Reverser &r, Value g) {
    reverseCholesky(op, r, g);
  });
  attachValueRule<TriangularSolveOp>(
      context, [](auto op, Reverser &r, Value g) { reverseSolve(op, r, g); });
}

} // namespace mlir::tile

// Cholesky factors and triangular solves.
//
// A small one is a loop that eliminates one row in each trip, with a map over
// the whole tile. A large one is split in two, with a matmul between the parts.

#include "Expansions.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::tile {

static constexpr int64_t kLargestLoop = 32;

namespace {

/// The order in which a loop keeps the axes of [batch, rows, columns]. With
/// enough matrices the batch goes last, so that a vector has one element of
/// each and no row is too short.
struct Axes {
  Axes(int64_t batch, int64_t width)
      : order(batch >= std::min<int64_t>(width, 8) ? Shape{1, 2, 0}
                                                   : Shape{0, 1, 2}),
        rows(order[0] == 0), columns(rows + 1) {}

  Value enter(Emitter &e, Value tile) const {
    return transpose(e, tile, order);
  }
  Value leave(Emitter &e, Value tile) const {
    return transpose(e, tile, invertPermutationVector(order));
  }
  /// A row as a column.
  Value turn(Emitter &e, Value row) const {
    Shape shape(getShapeOf(row));
    std::swap(shape[rows], shape[columns]);
    return reshape(e, row, shape);
  }

  Shape order;
  int64_t rows;
  int64_t columns;
};

} // namespace

static Expr getReal(Emitter &e, const Expr &x) {
  return e(convertElements(e, *x, getPartType(x.getType())));
}

static Expr scale(Emitter &e, const Expr &x, const Expr &real) {
  if (!isa<ComplexType>(x.getType()))
    return x * real;
  return e.make<complex::CreateOp>(x.getType(), *(getReal(e, x) * real),
                                   *(e.make<complex::ImOp>(*x) * real));
}

static Expr narrow(Emitter &e, const Expr &i64) {
  return e(convertElements(e, e.get(i64), e.getI32Type()));
}

/// Where a large matrix is split.
static int64_t getHalf(int64_t n) { return llvm::alignTo(n / 2, 16); }

static Value getBlock(Emitter &e, Value matrix, int64_t row, int64_t height,
                      int64_t column, int64_t width) {
  return slice(e, slice(e, matrix, 1, row, height), 2, column, width);
}

/// `c - a * b`.
static Value subtractProduct(Emitter &e, Value c, Value a, Value b) {
  Value negated = mapTiles(e, b, [](ArrayRef<Expr> x) { return -x[0]; });
  return MatmulOp::create(e, c.getType(), a, negated, c, /*isUnsigned=*/false,
                          Attribute());
}

/// Solves `t * x = b`, for tiles of three axes.
static Value solve(Emitter &e, Value t, Value b, bool isLower, bool isUnit) {
  int64_t n = getShapeOf(b)[1];
  if (n > kLargestLoop) {
    int64_t count = getHalf(n);
    int64_t rest = n - count;
    int64_t early = isLower ? 0 : rest;
    int64_t late = isLower ? count : 0;
    Value x = solve(e, getBlock(e, t, early, count, early, count),
                    slice(e, b, 1, early, count), isLower, isUnit);
    Value left = slice(e, b, 1, late, rest);
    left =
        subtractProduct(e, left, getBlock(e, t, late, rest, early, count), x);
    Value y =
        solve(e, getBlock(e, t, late, rest, late, rest), left, isLower, isUnit);
    return concat(e, isLower ? Values{x, y} : Values{y, x}, 1);
  }

  int64_t width = getShapeOf(b)[2];
  Axes axes(getShapeOf(b)[0], width == 1 ? n : width);
  // Its rows are the columns of `t`.
  Value turned = axes.enter(e, transposeMatrices(e, t));
  turned =
      mapTiles(e,
               {turned, getPositions(e, turned, axes.rows),
                getPositions(e, turned, axes.columns)},
               [&](ArrayRef<Expr> x) {
                 return select(isLower ? x[1] <= x[2] : x[2] <= x[1], x[0], 0);
               });
  Values x = e.loop(0, n, 1, axes.enter(e, b), [&](Expr i, ValueRange left) {
    Expr j = isLower ? i : n - 1 - i;
    Expr pivot = narrow(e, j);
    Value column = slice(e, turned, axes.rows, j, 1);
    Value known = slice(e, left[0], axes.rows, j, 1);
    if (!isUnit)
      known = mapTiles(e, {known, slice(e, column, axes.columns, j, 1)},
                       [](ArrayRef<Expr> v) { return v[0] / v[1]; });
    return Values{
        mapTiles(e,
                 {left[0], axes.turn(e, column), known,
                  getPositions(e, left[0], axes.rows)},
                 [&](ArrayRef<Expr> v) {
                   Expr isOpen = isLower ? v[3] > pivot : v[3] < pivot;
                   return select(isOpen, v[0] - v[1] * v[2],
                                 select(equal(v[3], pivot), v[2], v[0]));
                 })};
  });
  return axes.leave(e, x[0]);
}

/// The real part, or NaN if that is not positive and finite.
static Expr checkPivot(Emitter &e, const Expr &x) {
  Expr pivot = getReal(e, x);
  return select((pivot > 0) & (pivot < HUGE_VAL), pivot, double{NAN});
}

/// The upper factor, from the upper triangle. If a pivot fails, all later ones
/// are NaN.
static Value factor(Emitter &e, Value a) {
  int64_t n = getShapeOf(a)[1];
  if (n > kLargestLoop) {
    int64_t count = getHalf(n);
    int64_t rest = n - count;
    Value first = factor(e, getBlock(e, a, 0, count, 0, count));
    Value adjoint = getAdjointMatrix(e, first);
    Value right = solve(e, adjoint, getBlock(e, a, 0, count, count, rest),
                        /*isLower=*/true, /*isUnit=*/false);
    Value corner = getBlock(e, a, count, rest, count, rest);
    Value last = factor(
        e, subtractProduct(e, corner, getAdjointMatrix(e, right), right));
    Value top = concat(e, {first, right}, 2);
    return concat(e, {top, slice(e, last, 2, -count, n)}, 1);
  }

  // The rows are left unscaled, which keeps square roots out of the loop.
  Axes axes(getShapeOf(a)[0], n);
  a = axes.enter(e, a);
  Value rows = getPositions(e, a, axes.rows);
  Value columns = getPositions(e, a, axes.columns);
  a = e.loop(0, n - 1, 1, a, [&](Expr j, ValueRange left) {
    Expr pivot = narrow(e, j);
    Value row = slice(e, left[0], axes.rows, j, 1);
    Value inverse =
        mapTiles(e, slice(e, row, axes.columns, j, 1),
                 [&](ArrayRef<Expr> x) { return 1 / checkPivot(e, x[0]); });
    Values pair = mapMany(e, {row, inverse, columns}, [&](ArrayRef<Expr> x) {
      Expr open = select(x[2] > pivot, x[0], 0);
      return Exprs{scale(e, conjugate(e, open), x[1]), open};
    });
    return Values{
        mapTiles(e, {left[0], axes.turn(e, pair[0]), pair[1]},
                 [](ArrayRef<Expr> x) { return x[0] - x[1] * x[2]; })};
  })[0];
  Value pivots = mapTiles(e, {a, rows, columns}, [&](ArrayRef<Expr> x) {
    return select(equal(x[1], x[2]), getReal(e, x[0]), 0);
  });
  Value roots = mapTiles(e, reduce(e, ReduceKind::Add, pivots, axes.columns),
                         [&](ArrayRef<Expr> x) {
                           return e.make<math::SqrtOp>(*checkPivot(e, x[0]));
                         });
  return axes.leave(
      e, mapTiles(e, {a, roots, *(1 / e(roots)), rows, columns},
                  [&](ArrayRef<Expr> x) {
                    Expr root = e(convertElements(e, *x[1], x[0].getType()));
                    return select(x[3] < x[4], scale(e, x[0], x[2]),
                                  select(equal(x[3], x[4]), root, 0));
                  }));
}

/// As [batch, rows, columns], in at least f32.
static Value prepare(Emitter &e, Value tile, int64_t rows, int64_t columns) {
  if (isHalfType(getElementTypeOrSelf(tile)))
    tile = convertElements(e, tile, e.getF32Type());
  int64_t batch = ShapedType::getNumElements(getShapeOf(tile)) / rows / columns;
  return reshape(e, tile, {batch, rows, columns});
}

static Values finish(Emitter &e, Value tile, RankedTensorType type) {
  return {reshape(e, convertElements(e, tile, type.getElementType()),
                  type.getShape())};
}

Values expandCholesky(Emitter &e, CholeskyOp op) {
  int64_t n = op.getType().getShape().back();
  auto orient = [&](Value tile) {
    return op.getUpper() ? tile : transposeMatrices(e, tile);
  };
  Value u = factor(e, orient(prepare(e, op.getSource(), n, n)));

  Axes axes(n > kLargestLoop ? 0 : getShapeOf(u)[0], n);
  u = axes.enter(e, u);
  Value last =
      slice(e, slice(e, u, axes.rows, n - 1, 1), axes.columns, n - 1, 1);
  u = mapTiles(e, {u, last}, [&](ArrayRef<Expr> x) {
    Expr pivot = getReal(e, x[1]);
    return select(equal(pivot, pivot), x[0], scale(e, x[0], pivot));
  });
  return finish(e, orient(axes.leave(e, u)), op.getType());
}

Values expandTriangularSolve(Emitter &e, TriangularSolveOp op) {
  RankedTensorType matrix = op.getMatrix().getType();
  int64_t n = matrix.getShape().back();
  int64_t width = op.getType().getRank() < matrix.getRank()
                      ? 1
                      : op.getType().getShape().back();
  Value t = prepare(e, op.getMatrix(), n, n);
  Value b = prepare(e, op.getRhs(), n, width);
  bool isLower = (op.getTriangle() == Triangle::Lower) != op.getTransposed();
  return finish(e,
                solve(e, op.getTransposed() ? transposeMatrices(e, t) : t, b,
                      isLower, op.getUnit()),
                op.getType());
}

} // namespace mlir::tile

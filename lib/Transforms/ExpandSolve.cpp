// Cholesky factors and triangular solves.
//
// A small one is a loop that eliminates a row or a few in each trip, with a map
// over the whole tile. A large one is split in two, with a matmul between the
// parts.

#include "Expansions.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::tile {

static constexpr int64_t kLargestLoop = 32;
/// How many rows of a factor share one pass over the matrix.
static constexpr int64_t kRowsInPass = 3;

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

/// Takes `count` rows from `first` on out of the rows below them, which stay
/// unscaled. Rows past the end do nothing.
static Value eliminate(Emitter &e, const Axes &axes, Value a, const Expr &first,
                       int64_t count) {
  // Each row gives two factors of what it takes away.
  auto subtract = [&](Value tile, ArrayRef<Values> pairs, auto pick) {
    Values inputs{tile};
    for (const Values &pair : pairs)
      inputs.append({pick(pair[0]), pair[1]});
    return mapTiles(e, inputs, [](ArrayRef<Expr> x) {
      Expr left = x[0];
      for (size_t i = 1; i < x.size(); i += 2)
        left = left - x[i] * x[i + 1];
      return left;
    });
  };
  SmallVector<Values> pairs;
  for (int64_t i = 0; i < count; ++i) {
    Expr j = first + i;
    Expr pivot = narrow(e, j);
    auto pickPivot = [&](Value row) {
      return slice(e, row, axes.columns, j, 1);
    };
    Value row = slice(e, a, axes.rows, j, 1);
    if (i > 0)
      row = subtract(row, pairs, pickPivot);
    Value inverse = mapTiles(e, pickPivot(row), [&](ArrayRef<Expr> x) {
      return select(pivot < getShapeOf(a)[axes.rows], 1 / checkPivot(e, x[0]),
                    0);
    });
    pairs.push_back(
        mapMany(e, {row, inverse, getPositions(e, row, axes.columns)},
                [&](ArrayRef<Expr> x) {
                  Expr open = select(x[2] > pivot, x[0], 0);
                  return Exprs{scale(e, conjugate(e, open), x[1]), open};
                }));
  }
  return subtract(a, pairs, [&](Value row) { return axes.turn(e, row); });
}

/// The upper factor, from the upper triangle, and the real last element of its
/// diagonal. If a pivot fails, all later ones are NaN.
static std::pair<Value, Value> factor(Emitter &e, Value a) {
  int64_t n = getShapeOf(a)[1];
  if (n > kLargestLoop) {
    int64_t count = getHalf(n);
    int64_t rest = n - count;
    Value first = factor(e, getBlock(e, a, 0, count, 0, count)).first;
    Value adjoint = getAdjointMatrix(e, first);
    Value right = solve(e, adjoint, getBlock(e, a, 0, count, count, rest),
                        /*isLower=*/true, /*isUnit=*/false);
    Value corner = getBlock(e, a, count, rest, count, rest);
    auto [last, root] = factor(
        e, subtractProduct(e, corner, getAdjointMatrix(e, right), right));
    Value top = concat(e, {first, right}, 2);
    return {concat(e, {top, slice(e, last, 2, -count, n)}, 1), root};
  }

  // The rows are left unscaled, which keeps square roots out of the loop.
  Axes axes(getShapeOf(a)[0], n);
  a = axes.enter(e, a);
  Value rows = getPositions(e, a, axes.rows);
  Value columns = getPositions(e, a, axes.columns);
  int64_t count = std::clamp<int64_t>(n - 1, 1, kRowsInPass);
  a = e.loop(0, n - 1, count, a, [&](Expr j, ValueRange left) {
    return Values{eliminate(e, axes, left[0], j, count)};
  })[0];
  Value pivots = mapTiles(e, {a, rows, columns}, [&](ArrayRef<Expr> x) {
    return select(equal(x[1], x[2]), getReal(e, x[0]), 0);
  });
  Value roots = mapTiles(e, reduce(e, ReduceKind::Add, pivots, axes.columns),
                         [&](ArrayRef<Expr> x) {
                           return e.make<math::SqrtOp>(*checkPivot(e, x[0]));
                         });
  Value u = mapTiles(e, {a, roots, *(1 / e(roots)), rows, columns},
                     [&](ArrayRef<Expr> x) {
                       Expr root = e(convertElements(e, *x[1], x[0].getType()));
                       return select(x[3] < x[4], scale(e, x[0], x[2]),
                                     select(equal(x[3], x[4]), root, 0));
                     });
  return {axes.leave(e, u),
          axes.leave(e, slice(e, roots, axes.rows, n - 1, 1))};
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
  auto [u, root] = factor(e, orient(prepare(e, op.getSource(), n, n)));

  Axes axes(n > kLargestLoop ? 0 : getShapeOf(u)[0], n);
  u = mapTiles(e, {axes.enter(e, u), axes.enter(e, root)},
               [&](ArrayRef<Expr> x) {
                 return select(equal(x[1], x[1]), x[0], scale(e, x[0], x[1]));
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

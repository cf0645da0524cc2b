// Fourier transforms in terms of complex ones whose lengths have small factors.

#include "Expansions.h"
#include "TileDialect/Codegen/Butterfly.h"
#include "TileDialect/Codegen/FFTPlan.h"

namespace mlir::tile {

using Factors = std::vector<std::complex<double>>;

/// A constant that runs along one axis of `tile`.
static Value getLine(Emitter &e, Value tile, int64_t axis,
                     const Factors &factors) {
  Shape shape(getShapeOf(tile).size(), 1);
  shape[axis] = std::ssize(factors);
  return arith::ConstantOp::create(
      e,
      getComplexAttr(cast<ShapedType>(tile.getType()).clone(shape), factors));
}

static Value multiply(Emitter &e, Value tile, int64_t axis,
                      const Factors &factors) {
  return mapTiles(e, {tile, getLine(e, tile, axis, factors)},
                  [](ArrayRef<Expr> x) { return x[0] * x[1]; });
}

static Value transform(Emitter &e, Value tile, int64_t axis, bool inverse) {
  return FFTOp::create(e, tile, inverse, e.getI64IntegerAttr(axis));
}

Values expandBluestein(Emitter &e, FFTOp op) {
  int64_t axis = op.getTransformAxis();
  BluesteinPlan plan(op.getLength(), op.getInverse());
  // A slice both pads with zeros and crops.
  Value tile = slice(e, multiply(e, op.getSource(), axis, plan.chirp), axis, 0,
                     std::ssize(plan.filter));
  tile = multiply(e, transform(e, tile, axis, false), axis, plan.filter);
  tile = slice(e, transform(e, tile, axis, true), axis, 0, op.getLength());
  return {multiply(e, tile, axis, plan.chirp)};
}

// A real signal of even length n is transformed as n / 2 complex numbers, whose
// parts are its even and its odd elements. Element k of one spectrum is then a
// blend of element k of the other and the conjugate of element n / 2 - k.

Values expandRFFT(Emitter &e, RFFTOp op) {
  int64_t axis = op.getTransformAxis();
  Type complex = op.getType().getElementType();
  int64_t n = getShapeOf(op.getSource())[axis];
  if (n % 2 != 0) {
    Value all =
        transform(e, convertElements(e, op.getSource(), complex), axis, false);
    return {slice(e, all, axis, 0, n / 2 + 1)};
  }
  Value x = isolateAxis(e, op.getSource(), axis);
  Shape half{getShapeOf(x)[0], n / 2, getShapeOf(x)[2]};
  // With the parts apart, the gradient interleaves them in one step.
  x = transpose(e, reshape(e, x, {half[0], half[1], 2, half[2]}), {2, 0, 1, 3});
  Values parts;
  for (int64_t i : {0, 1})
    parts.push_back(reshape(e, slice(e, x, 0, i, 1), half));
  Value z = mapTiles(e, parts, [&](ArrayRef<Expr> v) {
    return e.make<complex::CreateOp>(complex, *v[0], *v[1]);
  });
  z = transform(e, z, 1, false);
  z = concat(e, {z, slice(e, z, 1, 0, 1)}, 1);
  Factors weights;
  for (int64_t k = 0; k <= n / 2; ++k)
    weights.push_back(0.5 - std::complex(0.0, 0.5) * getTwiddle(k, n));
  Value spectrum =
      mapTiles(e, {z, FlipOp::create(e, z, 1), getLine(e, z, 1, weights)},
               [&](ArrayRef<Expr> v) {
                 Expr mirrored = conjugate(e, v[1]);
                 return mirrored + v[2] * (v[0] - mirrored);
               });
  return {reshape(e, spectrum, op.getType().getShape())};
}

Values expandIRFFT(Emitter &e, IRFFTOp op) {
  int64_t axis = op.getTransformAxis();
  Type real = op.getType().getElementType();
  int64_t n = op.getType().getDimSize(axis);
  Value x = isolateAxis(e, op.getSource(), axis);
  auto dropImaginary = [&](const Expr &isEnd, const Expr &z) {
    return select(
        isEnd, e(convertElements(e, convertElements(e, *z, real), z.getType())),
        z);
  };
  if (n % 2 != 0) {
    // Each element but the first also stands for its conjugate.
    x = mapTiles(e, {x, getPositions(e, x, 1)}, [&](ArrayRef<Expr> v) {
      Expr isFirst = equal(v[1], 0);
      return dropImaginary(isFirst, select(isFirst, v[0], v[0] + v[0]));
    });
    x = convertElements(e, transform(e, slice(e, x, 1, 0, n), 1, true), real);
    return {reshape(e, x, op.getType().getShape())};
  }
  Factors weights;
  for (int64_t k = 0; k < n / 2; ++k)
    weights.push_back(std::complex(0.0, 1.0) * std::conj(getTwiddle(k, n)));
  Value low = slice(e, x, 1, 0, n / 2);
  Value z = mapTiles(e,
                     {low, FlipOp::create(e, slice(e, x, 1, 1, n / 2), 1),
                      getLine(e, low, 1, weights), getPositions(e, low, 1)},
                     [&](ArrayRef<Expr> v) {
                       Expr isEnd = equal(v[3], 0);
                       Expr own = dropImaginary(isEnd, v[0]);
                       Expr mirrored = conjugate(e, dropImaginary(isEnd, v[1]));
                       return own + mirrored + v[2] * (own - mirrored);
                     });
  Values parts = mapMany(e, transform(e, z, 1, true), [&](ArrayRef<Expr> v) {
    return Exprs{e.make<complex::ReOp>(*v[0]), e.make<complex::ImOp>(*v[0])};
  });
  ArrayRef<int64_t> half = getShapeOf(low);
  Value both = reshape(e, concat(e, parts, 0), {2, half[0], half[1], half[2]});
  return {
      reshape(e, transpose(e, both, {1, 2, 0, 3}), op.getType().getShape())};
}

} // namespace mlir::tile

// Random numbers from SplitMix64 (Steele, Lea and Flood, 2014), whose element n
// is a hash of n and the seed. Its 64-bit arithmetic is on `index`, for which a
// CPU keeps its vectors as wide as for f32.

#include "Expansions.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

namespace mlir::tile {

static constexpr uint64_t kGamma = 0x9E3779B97F4A7C15;

static Expr shiftRight(Emitter &e, const Expr &x, int64_t bits) {
  return e.make<arith::ShRUIOp>(*x, e.get(bits, x.getType()));
}

static Expr convert(Emitter &e, const Expr &x, Type to) {
  if (x.getType().isIndex() != to.isIndex())
    return e.make<arith::IndexCastOp>(to, *x);
  return e(convertElements(e, *x, to));
}

static Expr mix(Emitter &e, Expr x) {
  x = (x ^ shiftRight(e, x, 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ shiftRight(e, x, 27)) * 0x94D049BB133111EB;
  return x ^ shiftRight(e, x, 31);
}

/// The highest bits, as an integer as wide as `type`.
static Expr takeHigh(Emitter &e, const Expr &bits, Type type) {
  if (type.isIndex())
    return bits;
  unsigned width = type.getIntOrFloatBitWidth();
  return convert(e, shiftRight(e, bits, 64 - width), e.getIntegerType(width));
}

/// The highest bits, as the fraction of a number in [0, 1).
static Expr toUnit(Emitter &e, const Expr &bits, FloatType type) {
  FloatType wide = type.isF64() ? type : e.getF32Type();
  int64_t kept = type.getFPMantissaWidth() - 1;
  Expr fraction = shiftRight(e, takeHigh(e, bits, wide), wide.getWidth() - kept)
                  << (wide.getFPMantissaWidth() - 1 - kept);
  Expr one = e.bitcast(e.constant(wide, 1), fraction.getType());
  return convert(e, e.bitcast(fraction | one, wide) - 1, type);
}

static Expr draw(Emitter &e, RandomOp op, const Expr &state) {
  Type type = getElementTypeOrSelf(op.getType());
  Expr bits = mix(e, state);
  if (op.getDistribution() == Distribution::Uniform)
    return type.isFloat() ? toUnit(e, bits, cast<FloatType>(type))
                          : takeHigh(e, bits, type);

  // Box and Muller's method. For f64, the angle takes 64 further bits.
  bool isWide = type.isF64();
  FloatType real = isWide ? e.getF64Type() : e.getF32Type();
  Expr turn = toUnit(e, isWide ? mix(e, bits + kGamma) : bits << 32, real);
  Expr positive = shiftRight(e, takeHigh(e, bits, real), 1) | 1;
  Expr unit = convert(e, positive, real) * (isWide ? 0x1p-63 : 0x1p-31);
  Expr radius = e.make<math::SqrtOp>(*(e.make<math::LogOp>(*unit) * -2));
  return convert(
      e, radius * e.make<math::CosOp>(*(turn * (2 * std::numbers::pi))), type);
}

Values expandRandom(Emitter &e, RandomOp op) {
  auto step = [&](const Expr &count) {
    return convert(e, count, e.getIndexType()) * kGamma;
  };
  Value counters = op.getCounters();
  Expr start = convert(e, e(op.getSeed()), e.getIndexType()) + kGamma;
  if (!isTile(counters)) {
    start = start + step(e(counters));
    if (!isTile(op))
      return {*draw(e, op, start)};
    counters = getNumbers(e, getShapeOf(op));
  }
  return {mapTiles(e, counters, [&](ArrayRef<Expr> x) {
    return draw(e, op, start + step(x[0]));
  })};
}

} // namespace mlir::tile

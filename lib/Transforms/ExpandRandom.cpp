// Random numbers from Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and
// Shaw, 2011). It needs only 32-bit additions, rotations and XORs, which all
// vector units have.

#include "Expansions.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

namespace mlir::tile {

/// The high and the low half of 64 bits, as i32.
using Words = std::array<Expr, 2>;

static Expr shiftRight(Emitter &e, const Expr &x, int64_t bits) {
  return e.make<arith::ShRUIOp>(*x, e.get(bits, x.getType()));
}

static Expr resize(Emitter &e, const Expr &x, Type to) {
  return e(createConversion(e, e.getLoc(), *x, to, /*isUnsigned=*/true));
}

static Words split(Emitter &e, Value integer) {
  // An index keeps a CPU's vectors as wide as for i32.
  Expr all = e(convertElements(e, integer, e.getIndexType()));
  return {e.make<arith::IndexCastOp>(e.getI32Type(), *(all >> 32)),
          e.make<arith::IndexCastOp>(e.getI32Type(), *all)};
}

static Words encrypt(Emitter &e, const Words &key, Words x) {
  constexpr std::array kRotations{13, 15, 26, 6, 17, 29, 16, 24};
  std::array keys{key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA};
  for (int round = 0;; ++round) {
    if (int number = round / 4; round % 4 == 0)
      x = {x[0] + keys[number % 3], x[1] + (keys[(number + 1) % 3] + number)};
    if (round == 20)
      return x;
    int by = kRotations[round % 8];
    x[0] = x[0] + x[1];
    x[1] = (x[1] << by | shiftRight(e, x[1], 32 - by)) ^ x[0];
  }
}

/// `bits` has at least as many as `type`, and the result takes the highest.
static Expr toUnit(Emitter &e, const Expr &bits, FloatType type) {
  Type wide = type.isF64() ? type : e.getF32Type();
  int64_t width = bits.getType().getIntOrFloatBitWidth();
  int64_t kept = type.getFPMantissaWidth() - 1;
  int64_t room = cast<FloatType>(wide).getFPMantissaWidth() - 1;
  Expr one = e.bitcast(e.constant(wide, 1), bits.getType());
  Expr fraction = shiftRight(e, bits, width - kept) << (room - kept);
  return resize(e, e.bitcast(fraction | one, wide) - 1, type);
}

static Expr draw(Emitter &e, RandomOp op, const Words &key,
                 const Words &counter) {
  Type type = getElementTypeOrSelf(op.getType());
  bool isWide = getByteSize(type) == 8;
  auto merge = [&](const Words &x) {
    Type i64 = e.getI64Type();
    return isWide ? resize(e, x[0], i64) << 32 | resize(e, x[1], i64)
                  : x[0] ^ x[1];
  };
  Words x = encrypt(e, key, counter);
  if (op.getDistribution() == Distribution::Uniform)
    return type.isFloat() ? toUnit(e, merge(x), cast<FloatType>(type))
                          : resize(e, merge(x), type);

  // Box and Muller's method. For f64, the angle takes 64 further bits.
  FloatType real = isWide ? e.getF64Type() : e.getF32Type();
  Expr turn = toUnit(e, isWide ? merge(encrypt(e, key, x)) : x[1], real);
  Expr positive = shiftRight(e, isWide ? merge(x) : x[0], 1) | 1;
  Expr unit = e.make<arith::SIToFPOp>(real, *positive) *
              (isWide ? 0x1p-63 : 0x1p-31);
  Expr radius = e.make<math::SqrtOp>(*(e.make<math::LogOp>(*unit) * -2));
  return resize(
      e, radius * e.make<math::CosOp>(*(turn * (2 * std::numbers::pi))), type);
}

Values expandRandom(Emitter &e, RandomOp op) {
  Words key = split(e, op.getSeed());
  Value counters = op.getCounters();
  if (isTile(counters))
    return {mapTiles(e, counters, [&](ArrayRef<Expr> x) {
      return draw(e, op, key, split(e, *x[0]));
    })};
  Words first = split(e, counters);
  if (!isTile(op))
    return {*draw(e, op, key, first)};
  return {mapTiles(e, getNumbers(e, getShapeOf(op)), [&](ArrayRef<Expr> x) {
    Expr low = first[1] + x[0];
    return draw(e, op, key,
                {select(below(low, first[1]), first[0] + 1, first[0]), low});
  })};
}

} // namespace mlir::tile

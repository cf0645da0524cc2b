// Defines the arithmetic that upstream leaves undefined.

#include "Rewrites.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

namespace mlir::tile {

static unsigned getBitWidth(Value value) {
  Type element = getElementTypeOrSelf(value);
  return element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
}

static int64_t getSignedMin(Value value) {
  return APInt::getSignedMinValue(getBitWidth(value)).getSExtValue();
}

void replaceUses(Emitter &e, Value value, function_ref<Expr(Expr)> fix) {
  auto uses = llvm::to_vector(llvm::make_pointer_range(value.getUses()));
  e.setInsertionPointAfterValue(value);
  Value fixed = *fix(e(value));
  for (OpOperand *use : uses)
    use->set(fixed);
}

static void guardDivision(Emitter &e, Operation *op, bool isSigned) {
  Expr dividend = e(op->getOperand(0));
  Expr divisor = e(op->getOperand(1));
  Expr byZero = equal(divisor, 0);
  // Dividing by 1 in place of -1 gives the wrapped quotient and no remainder.
  Expr wraps =
      isSigned ? equal(dividend, getSignedMin(*dividend)) & equal(divisor, -1)
               : Expr(0);
  op->setOperand(1, *select(byZero | wraps, 1, divisor));
  replaceUses(e, op->getResult(0),
              [&](Expr result) { return select(byZero, 0, result); });
}

static void guardShift(Emitter &e, Operation *op) {
  Expr amount = e(op->getOperand(1));
  unsigned bits = getBitWidth(*amount);
  Expr fits = below(amount, bits);
  op->setOperand(1, *select(fits, amount, bits - 1));
  if (!isa<arith::ShRSIOp>(op))
    replaceUses(e, op->getResult(0),
                [&](Expr result) { return select(fits, result, 0); });
}

static void guardFloatToInt(Emitter &e, Operation *op, bool isSigned) {
  Expr x = e(op->getOperand(0));
  int64_t least = isSigned ? getSignedMin(op->getResult(0)) : 0;
  int valueBits = static_cast<int>(getBitWidth(op->getResult(0))) - isSigned;
  // Both bounds are exact, or infinite in a type too small to reach them.
  auto low = static_cast<double>(least);
  double high = std::ldexp(1.0, valueBits);
  op->setOperand(0, *select((x > low) & (x < high), x, 0));
  replaceUses(e, op->getResult(0), [&](Expr result) {
    return select(x >= high, ~least, select(x <= low, least, result));
  });
}

/// A negative power is a division, so that of zero gives zero.
static void guardPower(Emitter &e, Operation *op) {
  Expr base = e(op->getOperand(0));
  Expr exponent = e(op->getOperand(1));
  op->setOperand(1, *select(equal(base, 0) & (exponent < 0), 1, exponent));
}

void guardArithmetic(Emitter &e, Operation *op) {
  // Each of these flags makes the result poison when its promise is broken.
  MLIRContext *context = op->getContext();
  if (auto flagged = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op))
    op->setAttr(flagged.getIntegerOverflowAttrName(),
                arith::IntegerOverflowFlagsAttr::get(
                    context, arith::IntegerOverflowFlags::none));
  if (auto flagged = dyn_cast<arith::ArithFastMathInterface>(op))
    op->setAttr(
        flagged.getFastMathAttrName(),
        arith::FastMathFlagsAttr::get(context, arith::FastMathFlags::none));
  llvm::TypeSwitch<Operation *>(op)
      .Case<arith::DivSIOp, arith::DivUIOp, arith::ShRSIOp, arith::ShRUIOp>(
          [](auto exact) { exact.setIsExact(false); });

  if (isa<arith::DivSIOp, arith::CeilDivSIOp, arith::FloorDivSIOp,
          arith::RemSIOp>(op))
    guardDivision(e, op, /*isSigned=*/true);
  else if (isa<arith::DivUIOp, arith::CeilDivUIOp, arith::RemUIOp>(op))
    guardDivision(e, op, /*isSigned=*/false);
  else if (isa<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op))
    guardShift(e, op);
  else if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    guardFloatToInt(e, op, isa<arith::FPToSIOp>(op));
  else if (isa<math::IPowIOp>(op))
    guardPower(e, op);
}

} // namespace mlir::tile

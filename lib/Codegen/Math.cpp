#include "TileDialect/Codegen/Math.h"

#include "TileDialect/IR/TileOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile {

using Values = Emitter::Values;

static Expr convert(Emitter &e, const Expr &x, Type to,
                    bool isUnsigned = false) {
  return e(createConversion(e, e.getLoc(), *x, to, isUnsigned));
}

static bool isHalf(Value value) {
  return isHalfType(getElementTypeOrSelf(value));
}

static Expr widenHalf(Emitter &e, const Expr &x) {
  if (getElementTypeOrSelf(*x).isF16())
    return convert(e, x, e.getF32Type());
  Expr bits = convert(e, e.bitcast(x, e.getI16Type()), e.getI32Type(), true);
  return e.bitcast(bits << 16, e.getF32Type());
}

/// Rounds f32 or f64 to f16 or bf16, once. LLVM would call a function for each
/// lane, or use an instruction that flushes subnormals.
static Expr roundToHalf(Emitter &e, const MathOptions &options, Expr x,
                        Type half) {
  Type i32 = e.getI32Type();
  if (getElementTypeOrSelf(*x).isF64()) {
    // Rounding to odd on the way keeps what the second rounding needs.
    Expr near = convert(e, x, e.getF32Type());
    Expr back = e.make<math::AbsFOp>(*convert(e, near, e.getF64Type()));
    Expr exact = e.make<math::AbsFOp>(*x);
    Expr bits = e.bitcast(near, i32);
    bits = select(back > exact, bits - 1, bits);
    x = e.bitcast(select(equal(back, exact), bits, bits | 1), e.getF32Type());
  }
  if (half.isF16())
    return convert(e, x, half);
  if (options.roundToBF16)
    return e(options.roundToBF16(e, *x));
  Expr bits = e.bitcast(x, i32);
  Expr rounded =
      select(equal(x, x), bits + 0x7FFF + ((bits >> 16) & 1), bits | 0x400000);
  return e.bitcast(convert(e, rounded >> 16, e.getI16Type()), half);
}

static Expr emitIntegerPower(Emitter &e, const Expr &base, const Expr &power) {
  Expr one = e.constant(base.getType(), 1);
  // For a negative power, 1 and -1 keep their size and all else rounds to zero.
  Expr isNegative = power < 0;
  Values state{
      *select(isNegative & !(equal(base, 1) | equal(base, -1)), 0, one), *base,
      *select(isNegative, power & 1, power)};
  return e(e.loopWhile(
      state,
      [&](ValueRange now) {
        Expr goesOn = !equal(e(now[2]), 0);
        return isa<VectorType>(goesOn.getType())
                   ? e.make<vector::ReductionOp>(vector::CombiningKind::OR,
                                                 *goesOn)
                   : goesOn;
      },
      [&](ValueRange now) {
        Expr product = e(now[0]);
        Expr square = e(now[1]);
        return Values{
            *select(equal(e(now[2]) & 1, 0), product, product * square),
            *(square * square),
            *select(equal(e(now[2]), 1), 0,
                    e.make<arith::ShRUIOp>(now[2], *one))};
      })[0]);
}

/// Once nothing computes in bf16, its values are only bits to move. Left as
/// floats, LLVM would round them again on the way, in a function that older
/// systems lack.
static void replaceBF16WithBits(Operation *module) {
  Type bits = IntegerType::get(module->getContext(), 16);
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](BFloat16Type) { return bits; });
  replacer.addReplacement([&](FloatAttr number) -> Attribute {
    if (!number.getType().isBF16())
      return number;
    return IntegerAttr::get(bits, number.getValue().bitcastToAPInt());
  });
  replacer.addReplacement([&](DenseElementsAttr dense) -> Attribute {
    return dense.getElementType().isBF16() ? dense.bitcast(bits) : dense;
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

namespace {
class MathLowering {
public:
  MathLowering(Emitter &e, const MathOptions &options)
      : e(e), options(options) {}

  /// Replaces `op` if it needs it, and returns its results.
  Values lower(Operation *op) {
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPoint(op);
    Values results = expand(op);
    if (results.empty()) {
      allowReordering(op);
      return op->getResults();
    }
    op->replaceAllUsesWith(results);
    op->erase();
    return results;
  }

private:
  template <typename Op, typename... Args>
  Expr emit(const Args &...operands) {
    return e(lower(Op::create(e, *operands...))[0]);
  }

  void allowReordering(Operation *op) const {
    using Flags = arith::FastMathFlags;
    if (!isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp>(op))
      return;
    Flags loose = Flags::reassoc | Flags::arcp | Flags::nsz;
    op->setAttr(
        cast<arith::ArithFastMathInterface>(op).getFastMathAttrName(),
        arith::FastMathFlagsAttr::get(
            op->getContext(),
            Flags::contract | (options.fastMath ? loose : Flags::none)));
  }

  Values computeInWiderType(Operation *op) {
    IRMapping mapping;
    for (Value operand : op->getOperands())
      if (isHalf(operand))
        mapping.map(operand, *widenHalf(e, e(operand)));
    if (isa<arith::ExtFOp>(op))
      return {*convert(e, e(mapping.lookup(op->getOperand(0))),
                       getElementTypeOrSelf(op->getResult(0)))};
    Values results{op->getOperand(0)};
    if (!isa<arith::TruncFOp>(op)) {
      // Integers too long for f32 would be rounded twice.
      Type wide = isa<arith::SIToFPOp, arith::UIToFPOp>(op) &&
                          getByteSize(getElementTypeOrSelf(results[0])) > 2
                      ? Type(e.getF64Type())
                      : e.getF32Type();
      Operation *copy = e.clone(*op, mapping);
      for (Value result : copy->getResults())
        if (isHalf(result))
          result.setType(Emitter::withElement(result, wide));
      results = lower(copy);
    }
    for (auto [result, old] : llvm::zip(results, op->getResults()))
      if (isHalf(old))
        result = *roundToHalf(e, options, e(result), getElementTypeOrSelf(old));
    return results;
  }

  Values expand(Operation *op) {
    if (isa<arith::ConstantOp, arith::SelectOp, arith::BitcastOp>(op))
      return {};
    Expr x = e(op->getOperand(0));
    if (isa<math::IsNormalOp>(op)) {
      auto type = cast<FloatType>(getElementTypeOrSelf(*x));
      Expr size = emit<math::AbsFOp>(isHalf(*x) ? widenHalf(e, x) : x);
      return {*((size < HUGE_VAL) & (size >= APFloat::getSmallestNormalized(
                                                 type.getFloatSemantics())
                                                 .convertToDouble()))};
    }
    if (llvm::any_of(op->getOperands(), isHalf) ||
        llvm::any_of(op->getResults(), isHalf))
      return computeInWiderType(op);
    return llvm::TypeSwitch<Operation *, Values>(op)
        .Case([&](math::IsInfOp) {
          return Values{*equal(emit<math::AbsFOp>(x), HUGE_VAL)};
        })
        .Case([&](math::SincosOp) {
          return Values{*emit<math::SinOp>(x), *emit<math::CosOp>(x)};
        })
        .Case([&](math::ClampFOp clamp) {
          return Values{*emit<arith::MaximumFOp>(
              emit<arith::MinimumFOp>(x, e(clamp.getMax())),
              e(clamp.getMin()))};
        })
        .Case([&](math::IPowIOp power) {
          return Values{*emitIntegerPower(e, x, e(power.getRhs()))};
        })
        .Case([&](math::FPowIOp power) {
          // Repeated multiplication would lose an ULP at each step. The sign
          // comes from the integer, whose last bit f64 may not hold.
          Type f64 = e.getF64Type();
          Expr exponent = e(power.getRhs());
          Expr size =
              convert(e,
                      emit<math::PowFOp>(convert(e, emit<math::AbsFOp>(x), f64),
                                         convert(e, exponent, f64)),
                      getElementTypeOrSelf(*x));
          return Values{*select(equal(exponent & 1, 0), size,
                                emit<math::CopySignOp>(size, x))};
        })
        .Default([&](Operation *) {
          Value value = options.emitFunction(e, op);
          return value ? Values{value} : Values();
        });
  }

  Emitter &e;
  const MathOptions &options;
};

} // namespace

StringRef getLibraryName(Operation *op) {
  using namespace math;
  if (isa<PowFOp>(op))
    return "pow";
  return isa<AcosOp, AcoshOp, AsinOp, AsinhOp, AtanOp, Atan2Op, AtanhOp, CbrtOp,
             CosOp, CoshOp, ErfOp, ErfcOp, ExpOp, Exp2Op, ExpM1Op, LogOp,
             Log10Op, Log1pOp, Log2Op, SinOp, SinhOp, TanOp, TanhOp>(op)
             ? op->getName().stripDialect()
             : "";
}

void lowerMath(Operation *module, const MathOptions &options) {
  for (auto function :
       llvm::to_vector(module->getRegion(0).getOps<FunctionOpInterface>())) {
    SmallVector<Operation *> ops;
    function.walk([&](Operation *op) {
      if (isa_and_present<arith::ArithDialect, math::MathDialect>(
              op->getDialect()))
        ops.push_back(op);
    });
    if (ops.empty())
      continue;
    Emitter e(ops.front());
    MathLowering lowering(e, options);
    for (Operation *op : ops) {
      e.setLoc(op->getLoc());
      lowering.lower(op);
    }
  }
  replaceBF16WithBits(module);
}

} // namespace mlir::tile

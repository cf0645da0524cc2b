// The commonest functions are inline polynomials: a call spills every vector
// register, and the library handles the infinities of padding one lane at a
// time. The others call glibc's libmvec on x86-64 and SLEEF on AArch64, both by
// the names of the vector function ABI.

#include "MathFunctions.h"

#include "TileDialect/Codegen/Math.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>
#include <numbers>

namespace mlir::tile::cpu {
namespace {

/// SLEEF documents a narrower domain than the type's for these.
constexpr auto kBeyondSleef =
    std::to_array<StringRef>({"acosh", "asinh", "cosh", "log1p", "sinh"});

/// As many f32 as one instruction can choose from.
constexpr int kPowers = 32;

/// Adding this rounds to an integer, which the low bits of the sum then hold.
double getRounder(bool isF32) { return isF32 ? 0x1.8p23 : 0x1.8p52; }

/// The coefficients are minimax fits, lowest power first.
Expr evaluate(Emitter &e, const Expr &x, ArrayRef<double> coefficients) {
  Expr sum = e.constant(x.getType(), coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = fma(sum, x, coefficient);
  return sum;
}

class FunctionEmitter {
public:
  FunctionEmitter(Emitter &e, const Target &target, Type element)
      : e(e), target(target), element(element), isF32(element.isF32()),
        integer(e.getIntegerType(isF32 ? 32 : 64)),
        width(target.vectorBytes / getByteSize(element)) {}

  Value emit(StringRef function, ValueRange operands) {
    int64_t count = getWidth(operands[0]);
    if (count == 0)
      return callScalar(function, operands);
    // Only AVX-512's intrinsics tie a polynomial to one width.
    return inPieces(operands,
                    target.hasAVX512 ? width : llvm::alignTo(count, width),
                    [&](ArrayRef<Value> x) { return emitPiece(function, x); });
  }

private:
  Value inPieces(ValueRange operands, int64_t lanes,
                 function_ref<Value(ArrayRef<Value>)> compute) {
    int64_t count = getWidth(operands[0]);
    SmallVector<Value> pieces;
    for (int64_t first = 0; first < count; first += lanes) {
      Value piece = compute(llvm::map_to_vector(operands, [&](Value operand) {
        return sliceLanes(e, operand, first, lanes);
      }));
      pieces.push_back(sliceLanes(e, piece, 0, std::min(lanes, count - first)));
    }
    return concatLanes(e, pieces);
  }

  Value emitPiece(StringRef function, ArrayRef<Value> operands) {
    auto callLibrary = [&] {
      return inPieces(operands, width, [&](ArrayRef<Value> x) {
        return callVector(function, x);
      });
    };
    Expr x = e(operands[0]);
    if (target.hasFMA && function == "exp")
      return *emitExp(x);
    if (!target.hasFMA || !isF32 || (function != "sin" && function != "cos"))
      return callLibrary();
    // Past this, three parts of pi no longer give enough bits.
    Expr isFar = e.make<math::AbsFOp>(*x) > 0x1p16;
    Value any = *anyLane(e, isFar);
    Expr rarely = e.make<LLVM::ExpectOp>(any, e.get(0, any.getType()));
    Expr near = emitSinOrCos(x, function == "cos");
    return e.choose(
        rarely,
        [&] { return Emitter::Values{*select(isFar, e(callLibrary()), near)}; },
        [&] { return Emitter::Values{*near}; })[0];
  }

  Value call(const Twine &name, ValueRange operands) {
    Value result = callExternal(e, name.str(), operands[0].getType(), operands);
    // Nothing reads errno, so LLVM may move these out of loops.
    auto op = result.getDefiningOp<LLVM::CallOp>();
    op.setMemoryEffectsAttr(LLVM::MemoryEffectsAttr::get(
        e.getContext(),
        SmallVector<LLVM::ModRefInfo>(6, LLVM::ModRefInfo::NoModRef)));
    op.setWillReturn(true);
    return result;
  }

  Value callScalar(StringRef function, ValueRange operands) {
    return call(function + (isF32 ? "f" : ""), operands);
  }

  Value callVector(StringRef function, ValueRange operands) {
    bool isArm = target.triple.isAArch64();
    if (isArm && llvm::is_contained(kBeyondSleef, function))
      return concatLanes(
          e, llvm::map_to_vector(llvm::seq(width), [&](int64_t lane) {
            auto scalars = llvm::map_to_vector(operands, [&](Value operand) {
              return *e.make<vector::ExtractOp>(operand, lane);
            });
            return splat(e, callScalar(function, scalars), 1);
          }));
    // The letters stand for NEON, SSE, AVX2 and AVX-512.
    char isa = isArm ? 'n' : "bde"[llvm::Log2_64(target.vectorBytes / 16)];
    return call("_ZGV" + Twine(isa) + "N" + Twine(width) +
                    std::string(operands.size(), 'v') + "_" + function +
                    (isF32 ? "f" : ""),
                operands);
  }

  Expr callIntrinsic(StringRef name, ValueRange operands) {
    return e(LLVM::CallIntrinsicOp::create(e, operands[0].getType(),
                                           e.getStringAttr(name), operands)
                 .getResult(0));
  }

  /// y * 2^floor(n), or 0 where `isZero`. For AVX-512.
  Expr scale(const Expr &y, const Expr &n, const Expr &isZero) {
    constexpr int64_t kCurrentRounding = 4;
    Expr mask = e.make<LLVM::BitcastOp>(e.getIntegerType(width), *!isZero);
    return callIntrinsic(isF32 ? "llvm.x86.avx512.mask.scalef.ps.512"
                               : "llvm.x86.avx512.mask.scalef.pd.512",
                         {*y, *n, e.get(0, y.getType()), *mask,
                          e.get(kCurrentRounding, e.getI32Type())});
  }

  /// 2^(i / kPowers), where i is the low bits of `index`. For f32 and AVX-512.
  Expr lookUpPower(const Expr &index) {
    auto getHalf = [&](int64_t first) {
      auto powers =
          llvm::map_to_vector(llvm::seq(first, first + width), [](int64_t i) {
            return static_cast<float>(
                std::exp2(static_cast<double>(i) / kPowers));
          });
      return *e.constant(DenseElementsAttr::get(
          cast<VectorType>(index.getType()), ArrayRef(powers)));
    };
    return callIntrinsic(
        "llvm.x86.avx512.vpermi2var.ps.512",
        {getHalf(0), *e.bitcast(index, integer), getHalf(width)});
  }

  /// exp(x) = 2^n * exp(r), where x = n * ln 2 + r.
  Expr emitExp(Expr x) {
    // Beyond these the result is 0 or infinite. NaN passes through. Intel's
    // processors take 180 cycles over an underflow, so the zeros of a padding
    // of -inf come from a mask, or else from a factor that is itself 0.
    Expr isZero = x < (isF32 ? -104.0 : -746.0);
    if (!target.hasAVX512)
      x = max(isF32 ? -176.0 : -1418.2, x);
    x = min(isF32 ? 89.0 : 710.0, x);
    // With a table of 2^n, n need only be a multiple of its step.
    bool hasTable = target.hasAVX512 && isF32;
    double rounder = getRounder(isF32) / (hasTable ? kPowers : 1);
    // The low bits then hold the sum of two biased exponents.
    if (!target.hasAVX512)
      rounder += 2 * (isF32 ? 127 : 1023);
    Expr rounded = fma(x, std::numbers::log2e, rounder);
    Expr n = rounded - rounder;
    Expr r = fma(n, isF32 ? -0x1.62e43p-1 : -0x1.62e42fefa39efp-1, x);
    r = fma(n, isF32 ? 0x1.05c61p-29 : -0x1.abc9e3b39803fp-56, r);
    if (hasTable) {
      Expr power = lookUpPower(rounded);
      return scale(
          fma(power * r, evaluate(e, r, {0x1.0000f6p+0, 0x1.00005p-1}), power),
          n, isZero);
    }
    Expr y = isF32 ? evaluate(e, r,
                              {1, 0x1.fffff6p-1, 0x1.fffdc2p-2, 0x1.555a7p-3,
                               0x1.573b4ap-5, 0x1.0fa77cp-7})
                   : evaluate(e, r,
                              {1, 1, 0x1.0000000000001p-1, 0x1.5555555555556p-3,
                               0x1.5555555553d37p-5, 0x1.11111111109a6p-7,
                               0x1.6c16c1789d1d7p-10, 0x1.a01a01a7cebcdp-13,
                               0x1.a019b8ca26fcfp-16, 0x1.71de0d85293b8p-19,
                               0x1.2891d4ffbb0f9p-22, 0x1.af390ba7e6f47p-26});
    if (target.hasAVX512)
      return scale(y, n, isZero);
    // In two steps, since 2^n alone may be out of range.
    Expr power = e.bitcast(rounded, integer);
    Expr half = e.make<arith::ShRUIOp>(*power, e.get(1, power.getType()));
    auto raise = [&](const Expr &exponent) {
      return e.bitcast(exponent << (isF32 ? 23 : 52), element);
    };
    Expr first = raise(half);
    Expr second = raise(power - half);
    return y * first * second;
  }

  /// Both are +-sin(r), where x = n * pi + r and n is whole for the sine and
  /// halfway between for the cosine. For f32.
  Expr emitSinOrCos(const Expr &x, bool isCos) {
    double rounder = getRounder(isF32);
    Expr rounded = isCos ? fma(x, std::numbers::inv_pi, 0.5) + rounder
                         : fma(x, std::numbers::inv_pi, rounder);
    Expr n = isCos ? rounded - rounder - 0.5 : rounded - rounder;
    Expr r = x;
    // With all parts positive, a negative zero keeps its sign.
    for (double part : {0x1.921fb4p+1, 0x1.4442dp-23, 0x1.84698ap-47})
      r = fma(n, -part, r);
    Expr square = r * r;
    Expr y = r * evaluate(e, square,
                          {1, -0x1.55554cp-3, 0x1.110ec2p-7, -0x1.9f6c8ap-13,
                           0x1.5d8a72p-19});
    return e.bitcast(
        e.bitcast(y, integer) ^ (e.bitcast(rounded, integer) << 31), element);
  }

  Emitter &e;
  const Target &target;
  Type element;
  bool isF32;
  Type integer;
  int64_t width;
};

} // namespace

Value emitMathFunction(Emitter &e, const Target &target, Operation *op) {
  StringRef function = getLibraryName(op);
  if (function.empty())
    return {};
  return FunctionEmitter(e, target, getElementTypeOrSelf(op->getResult(0)))
      .emit(function, op->getOperands());
}

} // namespace mlir::tile::cpu

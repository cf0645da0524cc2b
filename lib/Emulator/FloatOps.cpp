// Floating-point arithmetic. The `.approx` forms give the nearest number here,
// so they are more exact than on a GPU.

#include "Decoder.h"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>

namespace tileemu {

using Word = uint64_t;

namespace {
/// The modifiers that arithmetic shares.
struct Format {
  explicit Format(Decoder &d)
      : type(d.takeType()), rounding(d.takeRounding()), flushes(d.take("ftz")),
        saturates(d.take("sat")) {
    d.takeOneOf({"approx", "full"});
  }

  /// Computes one number in f32, or else in f64. The host's rounding mode does
  /// the directed ones. For half precision it rounds to odd, which keeps what
  /// the second rounding needs.
  Word apply(auto compute, auto... words) const {
    auto read = [&](Word word) {
      return flushes ? type.flush(type.decode(word)) : type.decode(word);
    };
    constexpr std::array kModes{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD,
                                FE_UPWARD};
    bool isHalf = type.bits == 16;
    int mode =
        isHalf ? FE_TOWARDZERO : kModes.at(static_cast<size_t>(rounding));
    if (mode != FE_TONEAREST) {
      std::fesetround(mode);
      std::feclearexcept(FE_INEXACT);
    }
    volatile double result = type.bits == 32
                                 ? compute(static_cast<float>(read(words))...)
                                 : compute(read(words)...);
    if (isHalf && std::fetestexcept(FE_INEXACT))
      result = std::bit_cast<double>(std::bit_cast<Word>(double{result}) | 1);
    if (mode != FE_TONEAREST)
      std::fesetround(FE_TONEAREST);
    double value = flushes ? type.flush(result) : result;
    if (saturates)
      value = value > 0 ? std::min(value, 1.0) : 0;
    return type.encode(value);
  }

  Type type;
  Rounding rounding;
  bool flushes;
  bool saturates;
};
} // namespace

template <size_t Arity>
static void defineArithmetic(Decoder &d, auto compute) {
  Format format(d);
  Type types[Arity];
  std::ranges::fill(types, format.type);
  d.define(types, [=](auto... words) {
    Word result = format.apply(compute, words...);
    if (format.type.count == 2)
      result |= format.apply(compute, (words >> 16)...) << 16;
    return result;
  });
}

template <size_t Arity, auto Compute>
static void decodeArithmetic(Decoder &d) {
  defineArithmetic<Arity>(d, Compute);
}

/// Negative zero counts as less than zero.
static void decodeFloatExtreme(Decoder &d) {
  defineArithmetic<2>(d, [isMax = d.getOpcode() == "max",
                          keepsNaN = d.take("NaN")](auto a, auto b) {
    if (std::isnan(a) || std::isnan(b))
      return std::isnan(a) == keepsNaN ? a : b;
    bool isLess = a < b || (a == b && std::signbit(a));
    return isLess == isMax ? b : a;
  });
}

static void decodeTest(Decoder &d) {
  int test = d.requireOneOf(
      {"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  Type type = d.takeType();
  d.define({type}, [=](Word word) {
    double x = type.decode(word);
    bool isSubnormal = std::isfinite(x) && type.flush(x) != x;
    // Zeros count as normal.
    return std::array{std::isfinite(x),
                      std::isinf(x),
                      !std::isnan(x),
                      std::isnan(x),
                      std::isfinite(x) && !isSubnormal,
                      isSubnormal}[test];
  });
}

static void decodeCopySign(Decoder &d) {
  Type type = d.takeType();
  Word sign = Word{1} << (type.bits - 1);
  d.define({type, type},
           [=](Word a, Word b) { return (a & sign) | (b & ~sign); });
}

const Opcodes &getFloatOpcodes() {
  constexpr auto kFused = [](auto a, auto b, auto c) {
    return std::fma(a, b, c);
  };
  static const Opcodes opcodes{
      {"add", decodeArithmetic<2, std::plus{}>},
      {"sub", decodeArithmetic<2, std::minus{}>},
      {"mul", decodeArithmetic<2, std::multiplies{}>},
      {"div", decodeArithmetic<2, std::divides{}>},
      {"fma", decodeArithmetic<3, kFused>},
      {"mad", decodeArithmetic<3, kFused>},
      {"neg", decodeArithmetic<1, std::negate{}>},
      {"abs", decodeArithmetic<1, [](auto a) { return std::abs(a); }>},
      {"copysign", decodeCopySign},
      {"rcp", decodeArithmetic<1, [](auto a) { return 1 / a; }>},
      {"sqrt", decodeArithmetic<1, [](auto a) { return std::sqrt(a); }>},
      {"rsqrt", decodeArithmetic<1, [](double a) { return 1 / std::sqrt(a); }>},
      {"ex2", decodeArithmetic<1, [](auto a) { return std::exp2(a); }>},
      {"lg2", decodeArithmetic<1, [](auto a) { return std::log2(a); }>},
      {"sin", decodeArithmetic<1, [](auto a) { return std::sin(a); }>},
      {"cos", decodeArithmetic<1, [](auto a) { return std::cos(a); }>},
      {"tanh", decodeArithmetic<1, [](auto a) { return std::tanh(a); }>},
      {"min", decodeFloatExtreme},
      {"max", decodeFloatExtreme},
      {"testp", decodeTest}};
  return opcodes;
}

} // namespace tileemu

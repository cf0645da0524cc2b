#include "Numbers.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

namespace tileemu {

std::optional<Type> Type::parse(std::string_view name) {
  using enum Kind;
  static const std::map<std::string_view, Type> types{
      {"b8", {Bits, 8}},
      {"b16", {Bits, 16}},
      {"b32", {Bits, 32}},
      {"b64", {Bits, 64}},
      {"u8", {Unsigned, 8}},
      {"u16", {Unsigned, 16}},
      {"u32", kU32},
      {"u64", kU64},
      {"s8", {Signed, 8}},
      {"s16", {Signed, 16}},
      {"s32", {Signed, 32}},
      {"s64", {Signed, 64}},
      {"f16", {Float, 16, 10, 5}},
      {"f16x2", {Float, 16, 10, 5, 2}},
      {"bf16", {Float, 16, 7, 8}},
      {"bf16x2", {Float, 16, 7, 8, 2}},
      {"tf32", {Float, 32, 10, 8}},
      {"f32", kF32},
      {"f64", kF64},
      {"pred", kPredicate}};
  auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

long double roundToWhole(long double value, Rounding rounding) {
  switch (rounding) {
  case Rounding::Zero:
    return std::trunc(value);
  case Rounding::Down:
    return std::floor(value);
  case Rounding::Up:
    return std::ceil(value);
  case Rounding::NearestAway:
    return std::round(value);
  default:
    return std::nearbyint(value);
  }
}

static int getBias(const Type &type) { return (1 << (type.exponent - 1)) - 1; }
/// TF32 leaves the low bits of its word unused.
static int getPadding(const Type &type) {
  return type.bits - 1 - type.exponent - type.fraction;
}

double Type::decode(uint64_t value) const {
  if (bits == 64)
    return std::bit_cast<double>(value);
  value >>= getPadding(*this);
  if (exponent == 8)
    return std::bit_cast<float>(
        static_cast<uint32_t>(value << (23 - fraction)));
  int power = static_cast<int>(value >> fraction) & ((1 << exponent) - 1);
  auto digits = static_cast<double>(value & ((1U << fraction) - 1));
  double size = std::ldexp(power == 0 ? 2 * digits : digits + (1 << fraction),
                           power - getBias(*this) - fraction);
  if (power == (1 << exponent) - 1)
    size = digits == 0 ? HUGE_VAL : NAN;
  return value >> (bits - 1) & 1 ? -size : size;
}

uint64_t Type::encode(long double value, Rounding rounding) const {
  uint64_t sign = uint64_t{1} << (bits - 1);
  if (std::isnan(value))
    return sign - 1;
  if (rounding == Rounding::Nearest && fraction == kF32.fraction)
    return std::bit_cast<uint32_t>(static_cast<float>(value));
  if (rounding == Rounding::Nearest && fraction == kF64.fraction)
    return std::bit_cast<uint64_t>(static_cast<double>(value));

  // A carry out of the fraction raises the exponent, as it should.
  int bias = getBias(*this);
  uint64_t infinity = ((uint64_t{1} << exponent) - 1) << fraction;
  uint64_t size = infinity;
  int power = value == 0 ? 1 - bias : std::max(std::ilogb(value), 1 - bias);
  if (power <= bias)
    size = (static_cast<uint64_t>(power + bias - 1) << fraction) +
           static_cast<uint64_t>(std::abs(
               roundToWhole(std::ldexp(value, fraction - power), rounding)));
  else if (std::isfinite(value) &&
           roundToWhole(value < 0 ? -0.75 : 0.75, rounding) == 0)
    size = infinity - 1;
  return size << getPadding(*this) | (std::signbit(value) ? sign : 0);
}

double Type::flush(double value) const {
  return std::abs(value) < std::ldexp(1.0, 1 - getBias(*this))
             ? std::copysign(0.0, value)
             : value;
}

} // namespace tileemu

// The types of PTX, and the bits of their values.

#ifndef TILE_LIB_EMULATOR_NUMBERS_H
#define TILE_LIB_EMULATOR_NUMBERS_H

#include <cstdint>
#include <optional>
#include <string_view>

namespace tileemu {

enum class Rounding : uint8_t { Nearest, Zero, Down, Up, NearestAway };

struct Type {
  enum class Kind : uint8_t { Bits, Unsigned, Signed, Float, Predicate };

  /// From a name such as `s32` or `bf16x2`.
  static std::optional<Type> parse(std::string_view name);

  bool isSigned() const { return kind == Kind::Signed; }
  bool isFloat() const { return kind == Kind::Float; }
  int getBytes() const { return bits * count / 8; }

  /// A register holds junk above its type's bits. This extends them properly.
  uint64_t extend(uint64_t value) const {
    int spare = 64 - bits * count;
    return isSigned() ? static_cast<int64_t>(value << spare) >> spare
                      : value << spare >> spare;
  }

  /// Of a float type; `value` holds one number in its lowest bits.
  double decode(uint64_t value) const;
  uint64_t encode(long double value,
                  Rounding rounding = Rounding::Nearest) const;
  /// Zero of the same sign if `value` is subnormal in this type.
  double flush(double value) const;

  Kind kind;
  /// Of one number.
  int bits;
  /// The bits of a float's fraction that count.
  int fraction = 0;
  int exponent = 0;
  /// How many numbers are packed together.
  int count = 1;
};

constexpr Type kPredicate{Type::Kind::Predicate, 1};
constexpr Type kU32{Type::Kind::Unsigned, 32};
constexpr Type kU64{Type::Kind::Unsigned, 64};
constexpr Type kF32{Type::Kind::Float, 32, 23, 8};
constexpr Type kF64{Type::Kind::Float, 64, 52, 11};

/// Rounds to a whole number.
long double roundToWhole(long double value, Rounding rounding);

} // namespace tileemu

#endif

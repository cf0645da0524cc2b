// Moves, conversions, comparisons and selections, for all types.

#include "Decoder.h"

#include <algorithm>
#include <cmath>
#include <compare>

namespace tileemu {

using Word = uint64_t;

/// Also packs and unpacks, the first item in the lowest bits.
static void decodeMove(Decoder &d) {
  Type type = d.takeType();
  std::vector<Slot> targets = d.takeTargets();
  std::vector<Slot> sources = d.takeSources(type);
  if (targets.empty() || sources.empty() ||
      std::min(targets.size(), sources.size()) > 1)
    d.reject();
  Type piece{Type::Kind::Bits, static_cast<int>(type.bits / sources.size())};
  d.instruction.run = [=](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](int lane) {
      Word whole = 0;
      for (size_t i = 0; i < sources.size(); ++i)
        whole |= piece.extend(warp[sources[i]][lane]) << (i * piece.bits);
      for (size_t i = 0; i < targets.size(); ++i)
        warp[targets[i]][lane] = whole >> (i * type.bits / targets.size());
    });
  };
}

/// Every number of every type is exact in a long double.
static long double getNumber(Type type, Word word, bool flushes) {
  if (type.isFloat())
    return flushes && type.bits == 32 ? type.flush(type.decode(word))
                                      : type.decode(word);
  return type.isSigned() ? static_cast<long double>(static_cast<int64_t>(word))
                         : word;
}

static Word saturate(Type type, long double value) {
  long double limit = std::ldexp(1.0L, type.bits - type.isSigned());
  value = std::clamp(value, type.isSigned() ? -limit : 0, limit - 1);
  return value < 0 ? static_cast<int64_t>(value) : static_cast<Word>(value);
}

static void decodeConvert(Decoder &d) {
  Type to = d.takeType();
  Type from = d.takeType();
  Rounding rounding = d.takeRounding();
  int toWhole = d.takeOneOf({"rni", "rzi", "rmi", "rpi"});
  bool flushes = d.take("ftz");
  bool saturates = d.take("sat");
  if (from.count != 1)
    d.reject();
  if (!to.isFloat() && !from.isFloat() && !saturates)
    return d.define({from}, [=](Word a) { return to.extend(a); });
  auto convert = [=](Word a) -> Word {
    long double value = getNumber(from, a, flushes);
    // To TF32, a NaN only loses its low bits, and may become an infinity.
    if (rounding == Rounding::NearestAway && std::isnan(value))
      return a & 0xFFFFE000;
    if (toWhole >= 0)
      value = roundToWhole(value, static_cast<Rounding>(toWhole));
    // NaN gives zero, but the top bit alone where 64 bits are involved.
    if (!to.isFloat() && std::isnan(value))
      return to.bits == 64 || from.bits == 64
                 ? to.extend(Word{1} << (to.bits - 1))
                 : 0;
    if (!to.isFloat())
      return saturate(to, value);
    if (saturates)
      value = value > 0 ? std::min(value, 1.0L) : 0;
    Word result = to.encode(value, rounding);
    return flushes && to.bits == 32 ? to.encode(to.flush(to.decode(result)))
                                    : result;
  };
  if (to.count == 1)
    return d.define({from}, convert);
  d.define({from, from}, [=](Word high, Word low) {
    return convert(high) << 16 | convert(low);
  });
}

static void decodeSelect(Decoder &d) {
  Type type = d.takeType();
  d.define({type, type, kPredicate},
           [](Word a, Word b, Word which) { return which ? a : b; });
}

/// Which outcomes satisfy a comparison: less, equal, greater and unordered.
static std::array<bool, 4> takeComparison(Decoder &d) {
  // Each name's number has those outcomes as its bits, from the lowest.
  int bits = d.takeOneOf({"", "lt", "eq", "le", "gt", "ne", "ge", "num", "nan",
                          "ltu", "equ", "leu", "gtu", "neu", "geu"});
  if (bits < 0)
    bits = d.requireOneOf({"", "lo", "", "ls", "hi", "", "hs"});
  return {(bits & 1) != 0, (bits & 2) != 0, (bits & 4) != 0, (bits & 8) != 0};
}

/// `setp` gives a predicate and its opposite, or one for each packed number.
/// `set` gives a number.
static void decodeCompare(Decoder &d) {
  Type result = d.getOpcode() == "set" ? d.takeType() : kPredicate;
  Type type = d.takeType();
  std::array<bool, 4> accepts = takeComparison(d);
  bool flushes = d.take("ftz");
  int logic = d.takeOneOf({"and", "or", "xor"});
  std::vector<Slot> targets = d.takeTargets();
  Slot a = d.takeSource(type);
  Slot b = d.takeSource(type);
  std::pair<Slot, bool> other{a, false};
  if (logic >= 0)
    other = d.takePredicate();
  if (targets.size() > 2 || (flushes && type.bits != 32) ||
      (d.getOpcode() == "set" && type.count != 1))
    d.reject();
  Word truth = result.isFloat() ? result.encode(1) : ~Word{0};
  d.instruction.run = [=](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](int lane) {
      auto test = [&](int shift) {
        std::partial_ordering order =
            getNumber(type, type.extend(warp[a][lane]) >> shift, flushes) <=>
            getNumber(type, type.extend(warp[b][lane]) >> shift, flushes);
        return accepts[std::is_lt(order)   ? 0
                       : std::is_eq(order) ? 1
                       : std::is_gt(order) ? 2
                                           : 3];
      };
      bool c = (warp[other.first][lane] & 1) != other.second;
      bool first = test(0);
      std::array outcomes{first, type.count == 2 ? test(16) : !first};
      for (size_t i = 0; i < targets.size(); ++i) {
        bool t = outcomes[i];
        warp[targets[i]][lane] =
            std::array{t, t && c, t || c, t != c}[logic + 1] ? truth : 0;
      }
    });
  };
}

const Opcodes &getMoveOpcodes() {
  static const Opcodes opcodes{{"mov", decodeMove},
                               {"cvt", decodeConvert},
                               {"selp", decodeSelect},
                               {"set", decodeCompare},
                               {"setp", decodeCompare}};
  return opcodes;
}

} // namespace tileemu

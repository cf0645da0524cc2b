// Integer arithmetic, logic and bit fields.

#include "Decoder.h"

#include <algorithm>

namespace tileemu {

using Word = uint64_t;
__extension__ using Wide = __int128;
__extension__ using UnsignedWide = unsigned __int128;

/// The value that an extended word stands for.
static Wide getValue(Type type, Word word) {
  return type.isSigned() ? Wide{static_cast<int64_t>(word)} : Wide{word};
}

static Word getLowBits(Word count) {
  return count >= 64 ? ~Word{0} : (Word{1} << count) - 1;
}

/// add, sub, mul and mad, and their forms with a carry.
static void decodeSum(Decoder &d) {
  std::string_view opcode = d.getOpcode();
  Type type = d.takeType();
  bool takesCarry = opcode.ends_with('c');
  bool givesCarry = d.take("cc");
  bool subtracts = opcode.starts_with("sub");
  bool multiplies = opcode.starts_with('m');
  enum : uint8_t { Low, High, Whole };
  int part = multiplies ? d.requireOneOf({"lo", "hi", "wide"}) : Low;
  Type result = type;
  result.bits *= part == Whole ? 2 : 1;

  Slot target = d.takeTarget();
  Slot a = d.takeSource(type);
  Slot b = multiplies ? d.takeSource(type) : d.linker.getConstant(1);
  Slot c = opcode == "mul" ? d.linker.getConstant(0) : d.takeSource(result);
  Slot carry = d.linker.getHidden("carry");
  Word mask = getLowBits(result.bits);
  d.instruction.run = [=](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](int i) {
      UnsignedWide product =
          static_cast<UnsignedWide>(getValue(type, type.extend(warp[a][i]))) *
          getValue(type, type.extend(warp[b][i]));
      UnsignedWide left =
          (part == High ? product >> type.bits : product) & mask;
      UnsignedWide right =
          UnsignedWide{warp[c][i] & mask} + (takesCarry & warp[carry][i]);
      UnsignedWide sum = subtracts ? left - right : left + right;
      warp[target][i] = static_cast<Word>(sum);
      if (givesCarry)
        warp[carry][i] = static_cast<Word>(sum >> result.bits) & 1;
    });
  };
}

/// `Compute` takes and returns true values.
template <auto Compute>
static void decodeBinary(Decoder &d) {
  Type type = d.takeType();
  d.define({type, type}, [=](Word a, Word b) {
    return static_cast<Word>(Compute(getValue(type, a), getValue(type, b)));
  });
}

template <auto Compute>
static void decodeUnary(Decoder &d) {
  Type type = d.takeType();
  d.define({type}, [=](Word a) {
    return static_cast<Word>(Compute(getValue(type, a)));
  });
}

static void decodeExtreme(Decoder &d) {
  Type type = d.takeType();
  d.define({type, type}, [=, isMax = d.getOpcode() == "max",
                          clamps = d.take("relu")](Word a, Word b) {
    auto [low, high] = std::minmax({getValue(type, a), getValue(type, b)});
    Wide result = isMax ? high : low;
    return static_cast<Word>(clamps ? std::max<Wide>(result, 0) : result);
  });
}

static void decodeShift(Decoder &d) {
  Type type = d.takeType();
  d.define({type, kU32},
           [=, isLeft = d.getOpcode() == "shl"](Word a, Word count) {
             count = std::min<Word>(count, 64);
             return static_cast<Word>(isLeft ? UnsignedWide{a} << count
                                             : getValue(type, a) >> count);
           });
}

static void decodeFunnelShift(Decoder &d) {
  bool isLeft = d.requireOneOf({"r", "l"});
  bool clamps = d.requireOneOf({"wrap", "clamp"});
  d.requireOneOf({"b32"});
  d.define({kU32, kU32, kU32}, [=](Word low, Word high, Word count) {
    count = clamps ? std::min<Word>(count, 32) : count % 32;
    return isLeft ? (high << 32 | low) << count >> 32
                  : (high << 32 | low) >> count;
  });
}

static void decodeExtract(Decoder &d) {
  Type type = d.takeType();
  d.define({type, kU32, kU32}, [=](Word a, Word start, Word length) {
    Word mask = getLowBits(length & 255);
    auto field =
        static_cast<Word>(getValue(type, a) >> std::min<Word>(start & 255, 64));
    bool isNegative = type.isSigned() && (field & (mask ^ mask >> 1));
    return isNegative ? field | ~mask : field & mask;
  });
}

static void decodeInsert(Decoder &d) {
  Type type = d.takeType();
  d.define({type, type, kU32, kU32},
           [](Word field, Word into, Word start, Word length) {
             start &= 255;
             if (start >= 64)
               return into;
             Word mask = getLowBits(length & 255) << start;
             return (into & ~mask) | (field << start & mask);
           });
}

static void decodePermute(Decoder &d) {
  d.requireOneOf({"b32"});
  d.define({kU32, kU32, kU32}, [](Word low, Word high, Word choices) {
    Word result = 0;
    for (int i = 0; i < 4; ++i, choices >>= 4) {
      Word byte = (high << 32 | low) >> 8 * (choices & 7) & 255;
      result |= (choices & 8 ? byte / 128 * 255 : byte) << 8 * i;
    }
    return result;
  });
}

static void decodeLookupTable(Decoder &d) {
  d.requireOneOf({"b32"});
  d.define({kU32, kU32, kU32, kU32}, [](Word a, Word b, Word c, Word table) {
    Word result = 0;
    for (int row = 0; row < 8; ++row)
      if (table >> row & 1)
        result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
  });
}

static void decodeCount(Decoder &d) {
  Type type = d.takeType();
  if (d.getOpcode() == "popc")
    return d.define({type}, [](Word a) { return std::popcount(a); });
  if (d.getOpcode() == "clz")
    return d.define({type},
                    [=](Word a) { return type.bits - std::bit_width(a); });
  d.define({type}, [=, givesShift = d.take("shiftamt")](Word a) {
    int place =
        static_cast<int>(std::bit_width(getValue(type, a) < 0 ? ~a : a)) - 1;
    return givesShift && place >= 0 ? type.bits - 1 - place : place;
  });
}

static void decodeReverse(Decoder &d) {
  Type type = d.takeType();
  d.define({type}, [=](Word a) {
    Word result = 0;
    for (int i = 0; i < type.bits; ++i)
      result = result << 1 | (a >> i & 1);
    return result;
  });
}

const Opcodes &getIntegerOpcodes() {
  // The result of dividing by zero is up to the machine.
  static const Opcodes opcodes{
      {"add", decodeSum},
      {"addc", decodeSum},
      {"sub", decodeSum},
      {"subc", decodeSum},
      {"mul", decodeSum},
      {"mad", decodeSum},
      {"madc", decodeSum},
      {"div", decodeBinary<[](Wide a, Wide b) { return b == 0 ? -1 : a / b; }>},
      {"rem", decodeBinary<[](Wide a, Wide b) { return b == 0 ? -1 : a % b; }>},
      {"min", decodeExtreme},
      {"max", decodeExtreme},
      {"and", decodeBinary<[](Wide a, Wide b) { return a & b; }>},
      {"or", decodeBinary<[](Wide a, Wide b) { return a | b; }>},
      {"xor", decodeBinary<[](Wide a, Wide b) { return a ^ b; }>},
      {"not", decodeUnary<[](Wide a) { return ~a; }>},
      {"neg", decodeUnary<[](Wide a) { return -a; }>},
      {"abs", decodeUnary<[](Wide a) { return a < 0 ? -a : a; }>},
      {"shl", decodeShift},
      {"shr", decodeShift},
      {"shf", decodeFunnelShift},
      {"bfe", decodeExtract},
      {"bfi", decodeInsert},
      {"prmt", decodePermute},
      {"lop3", decodeLookupTable},
      {"popc", decodeCount},
      {"clz", decodeCount},
      {"bfind", decodeCount},
      {"brev", decodeReverse}};
  return opcodes;
}

} // namespace tileemu

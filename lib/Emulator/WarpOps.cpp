// The instructions that the lanes of a warp run together.

#include "Access.h"

#include <algorithm>

namespace tileemu {

using Word = uint64_t;

static void decodeShuffle(Decoder &d) {
  enum : uint8_t { Up, Down, Butterfly, Index };
  d.requireOneOf({"sync"});
  int mode = d.requireOneOf({"up", "down", "bfly", "idx"});
  d.requireOneOf({"b32"});
  std::vector<Slot> targets = d.takeTargets();
  targets.push_back(d.linker.getRegister("_"));
  Slot value = d.takeSource(kU32);
  Slot distance = d.takeSource(kU32);
  Slot bounds = d.takeSource(kU32);
  d.instruction.members = d.takeSource(kU32);
  d.instruction.kind = TileEmulatorShuffle;
  d.instruction.run = [=](Warp &warp, Mask lanes) {
    Register before = warp[value];
    warp.forEach(lanes, [&](int lane) {
      auto b = static_cast<int>(warp[distance][lane] & 31);
      auto segment = static_cast<int>(warp[bounds][lane] >> 8 & 31);
      int last = (lane & segment) |
                 (static_cast<int>(warp[bounds][lane] & 31) & ~segment);
      int from = std::array{lane - b, lane + b, lane ^ b,
                            (lane & segment) | (b & ~segment)}[mode];
      bool isValid = mode == Up ? from >= last : from <= last;
      from = isValid ? from : lane;
      // A lane that takes no part gives junk.
      warp[targets[0]][lane] = lanes >> from & 1 ? before[from] : ~Word{0};
      warp[targets[1]][lane] = isValid;
    });
  };
}

static void decodeVote(Decoder &d) {
  d.requireOneOf({"sync"});
  int mode = d.requireOneOf({"all", "any", "uni", "ballot"});
  d.takeType();
  Slot target = d.takeTarget();
  std::pair<Slot, bool> vote = d.takePredicate();
  Slot members = d.takeSource(kU32);
  d.instruction.members = members;
  d.instruction.kind = TileEmulatorShuffle;
  d.instruction.run = [=](Warp &warp, Mask lanes) {
    Mask ayes = 0;
    warp.forEach(lanes, [&](int lane) {
      ayes |= Mask{(warp[vote.first][lane] & 1) != vote.second} << lane;
    });
    warp.forEach(lanes, [&](int lane) {
      Mask voters = lanes & warp[members][lane];
      Mask mine = ayes & voters;
      warp[target][lane] = std::array<Word, 4>{
          mine == voters, mine != 0, mine == voters || mine == 0, mine}[mode];
    });
  };
}

static void decodeActiveMask(Decoder &d) {
  d.requireOneOf({"b32"});
  d.instruction.run = [target = d.takeTarget()](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](int lane) { warp[target][lane] = lanes; });
  };
}

static void decodeElection(Decoder &d) {
  d.requireOneOf({"sync"});
  std::vector<Slot> targets = d.takeTargets();
  if (targets.size() != 2)
    d.reject();
  d.instruction.members = d.takeSource(kU32);
  d.instruction.kind = TileEmulatorShuffle;
  d.instruction.run = [=](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](int lane) {
      warp[targets[0]][lane] = std::countr_zero(lanes);
      warp[targets[1]][lane] = lane == std::countr_zero(lanes);
    });
  };
}

void requireWholeWarp(Decoder &d) {
  d.requireOneOf({"sync"});
  d.requireOneOf({"aligned"});
  d.instruction.members = d.linker.getConstant(~Mask{0});
}

void checkWholeWarp(Mask lanes) {
  if (lanes != ~Mask{0})
    fail("this instruction needs all 32 lanes");
}

/// Eight lanes give the rows of each 8x8 matrix of 16-bit numbers. Lane 4g + t
/// holds elements 2t and 2t + 1 of row g, or with `.trans` of column g.
static void decodeMatrixTransfer(Decoder &d) {
  requireWholeWarp(d);
  d.requireOneOf({"m8n8"});
  d.requireOneOf({"b16"});
  size_t count = size_t{1} << d.requireOneOf({"x1", "x2", "x4"});
  bool transposes = d.take("trans");
  bool stores = d.getOpcode() == "stmatrix";
  std::vector<Slot> slots = stores ? std::vector<Slot>() : d.takeTargets();
  Address address(d, takeSpace(d));
  if (stores)
    slots = d.takeSources(kU32);
  if (slots.size() != count)
    d.reject();
  d.instruction.kind = TileEmulatorShared;
  d.instruction.run = [=](Warp &warp, Mask lanes) {
    checkWholeWarp(lanes);
    std::array<std::array<uint16_t, 8>, kWarpSize> rows{};
    auto moveRows = [&] {
      Request request(warp, sizeof(rows[0]));
      warp.forEach((uint64_t{1} << 8 * count) - 1, [&](int lane) {
        auto *row = reinterpret_cast<std::byte *>(&rows[lane]);
        stores ? request.write(address.get(warp), row)
               : request.read(address.get(warp), row);
      });
      request.finish();
    };
    if (!stores)
      moveRows();
    for (size_t matrix = 0; matrix < count; ++matrix)
      warp.forEach(lanes, [&](int lane) {
        auto get = [&](int i) -> uint16_t & {
          int along = lane % 4 * 2 + i;
          return transposes ? rows[8 * matrix + along][lane / 4]
                            : rows[8 * matrix + lane / 4][along];
        };
        Word &pair = warp[slots[matrix]][lane];
        if (stores) {
          get(0) = pair;
          get(1) = pair >> 16;
        } else {
          pair = get(0) | Word{get(1)} << 16;
        }
      });
    if (stores)
      moveRows();
  };
}

/// D = A * B + C, for a 16x8 result. Lane 4g + t holds parts of rows g and g +
/// 8 of A, C and D, and of column g of B. Along the other axis, the four lanes
/// of a group take turns, a register each. It sums in f64, which a tensor core
/// does not.
static void decodeMultiply(Decoder &d) {
  requireWholeWarp(d);
  int depth =
      4 << d.requireOneOf({"m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"});
  d.requireOneOf({"row"});
  d.requireOneOf({"col"});
  bool saturates = d.take("satfinite");
  std::array<Type, 4> types{d.takeType(), d.takeType(), d.takeType(),
                            d.takeType()};
  std::array<std::vector<Slot>, 4> slots{d.takeTargets(), d.takeSources(kU32),
                                         d.takeSources(kU32),
                                         d.takeSources(kU32)};
  enum : uint8_t { D, A, B, C };
  for (auto [i, elements] :
       {std::pair{D, 128}, {A, 16 * depth}, {B, 8 * depth}, {C, 128}})
    if (types[i].bits > 32 || std::ssize(slots[i]) * kWarpSize * 32 !=
                                  int64_t{elements} * types[i].bits)
      d.reject();
  d.instruction.kind = TileEmulatorMatrix;
  d.instruction.run = [=](Warp &warp, Mask lanes) {
    checkWholeWarp(lanes);
    auto read = [&](int operand, int lane, int number) -> double {
      Type type = types[operand];
      int bit = number * type.bits;
      Word word = type.extend(warp[slots[operand][bit / 32]][lane] >> bit % 32);
      return type.isFloat() ? type.decode(word)
                            : static_cast<double>(static_cast<int64_t>(word));
    };
    std::array<std::array<double, 32>, 16> a;
    std::array<std::array<double, 32>, 8> b;
    int packed = 32 / types[A].bits;
    for (int k = 0; k < depth; ++k) {
      int turn = k / packed % 4;
      int round = k / packed / 4;
      for (int row = 0; row < 16; ++row)
        a[row][k] = read(A, row % 8 * 4 + turn,
                         (2 * round + row / 8) * packed + k % packed);
      for (int column = 0; column < 8; ++column)
        b[column][k] = read(B, column * 4 + turn, round * packed + k % packed);
    }
    warp.forEach(lanes, [&](int lane) {
      std::array<Word, 4> result{};
      for (int i = 0; i < 4; ++i) {
        double sum = read(C, lane, i);
        for (int k = 0; k < depth; ++k)
          sum += a[lane / 4 + i / 2 * 8][k] * b[lane % 4 * 2 + i % 2][k];
        if (saturates)
          sum = std::clamp<double>(sum, INT32_MIN, INT32_MAX);
        int bit = i * types[D].bits;
        result[bit / 32] |= (types[D].isFloat() ? types[D].encode(sum)
                                                : static_cast<int64_t>(sum))
                            << bit % 32;
      }
      for (size_t i = 0; i < slots[D].size(); ++i)
        warp[slots[D][i]][lane] = result[i];
    });
  };
}

const Opcodes &getWarpOpcodes() {
  static const Opcodes opcodes{{"shfl", decodeShuffle},
                               {"vote", decodeVote},
                               {"elect", decodeElection},
                               {"activemask", decodeActiveMask},
                               {"ldmatrix", decodeMatrixTransfer},
                               {"stmatrix", decodeMatrixTransfer},
                               {"mma", decodeMultiply}};
  return opcodes;
}

} // namespace tileemu

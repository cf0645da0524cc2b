// `wgmma`: matmuls by four warps, of which each computes 16 rows.
//
// The results are there at once, since PTX may move them before the wait and
// leaves that hazard to ptxas. Shared memory stays in use until the wait.

#include "Access.h"

namespace tileemu {

using Word = uint64_t;

namespace {
constexpr int kDepth = 16;
/// For each row of A or column of B, the numbers along the depth.
using Lines = std::vector<std::array<double, kDepth>>;

/// A matrix descriptor. A matrix is made of patterns of 8 swizzled rows.
struct Descriptor {
  explicit Descriptor(Word word)
      : start((word & 0x3FFF) << 4), leading((word >> 16 & 0x3FFF) << 4),
        stride((word >> 32 & 0x3FFF) << 4), rowBytes(256 >> (word >> 62)) {
    if (word >> 62 == 0 || (word >> 49 & 7) != 0)
      fail("only swizzled matrices with no base offset are supported");
    if (start % (8 * rowBytes) >= rowBytes)
      fail("this matrix does not start in the first row of its pattern");
  }

  /// Of a 16-bit element. Rows run along the depth, unless it is transposed.
  uint32_t locate(Word line, Word k, bool isTransposed) const {
    Word offset = isTransposed
                      ? 2 * line / rowBytes * leading + 2 * line % rowBytes +
                            k / 8 * stride + k % 8 * rowBytes
                      : line / 8 * stride + line % 8 * rowBytes + 2 * k;
    return swizzle(start + offset, rowBytes);
  }

  Word start;
  Word leading;
  Word stride;
  Word rowBytes;
};
} // namespace

static Lines readShared(Warp &warp, Slot slot, Type type, int first, int count,
                        bool isTransposed) {
  for (Word word : warp[slot])
    if (word != warp[slot][0])
      fail("the lanes have different matrix descriptors");
  Descriptor descriptor(warp[slot][0]);
  Lines lines(count);
  for (int line = 0; line < count; line += isTransposed ? 8 : 1)
    for (int k = 0; k < kDepth; k += isTransposed ? 1 : 8) {
      OperandPiece piece{descriptor.locate(first + line, k, isTransposed), {}};
      warp.block.shared.readAsynchronously(
          piece.offset, std::as_writable_bytes(std::span(piece.numbers)),
          warp.getMoment());
      for (int i = 0; i < 8; ++i)
        (isTransposed ? lines[line + i][k] : lines[line][k + i]) =
            type.decode(piece.numbers[i]);
      warp.operands.back().push_back(piece);
    }
  return lines;
}

/// The registers are those of `mma.sync`.
static Lines readRegisters(Warp &warp, const std::vector<Slot> &slots,
                           Type type) {
  Lines lines(16);
  for (int row = 0; row < 16; ++row)
    for (int k = 0; k < kDepth; ++k)
      lines[row][k] = type.decode(
          warp[slots[k / 8 * 2 + row / 8]][row % 8 * 4 + k % 8 / 2] >>
              k % 2 * 16 &
          0xFFFF);
  return lines;
}

static void decodeGroupMultiply(Decoder &d) {
  int columns = 8;
  for (; !d.take("m64n" + std::to_string(columns) + "k16"); columns += 8)
    if (columns == 256)
      d.reject();
  d.requireOneOf({"f32"});
  Type left = d.takeType();
  Type right = d.takeType();
  std::vector<Slot> sums = d.takeTargets();
  std::vector<Slot> a = d.takeSources(kU64);
  Slot b = d.takeSource(kU64);
  Slot keepsSum = d.takeSource(kPredicate);
  bool isShared = a.size() == 1;
  if (d.takeOperand().bits != 1 || d.takeOperand().bits != 1 ||
      left.bits != 16 || right.bits != 16 || std::ssize(sums) * 2 != columns ||
      (!isShared && a.size() != 4))
    d.reject();
  bool transposesA = isShared && d.takeOperand().bits != 0;
  bool transposesB = d.takeOperand().bits != 0;
  d.instruction.kind = TileEmulatorMatrix;
  d.instruction.run = [=](Warp &warp, Mask) {
    if (!warp.hasFencedRegisters)
      fail("wgmma.fence must come before the first wgmma.mma_async");
    Lines x = isShared ? readShared(warp, a[0], left,
                                    warp.firstThread % 128 / 2, 16, transposesA)
                       : readRegisters(warp, a, left);
    Lines y = readShared(warp, b, right, 0, columns, transposesB);
    for (size_t i = 0; i < sums.size(); ++i)
      for (size_t lane = 0; lane < kWarpSize; ++lane) {
        Word &word = warp[sums[i]][lane];
        double sum = warp[keepsSum][lane] & 1 ? kF32.decode(word) : 0;
        for (int k = 0; k < kDepth; ++k)
          sum += x[lane / 4 + i / 2 % 2 * 8][k] *
                 y[i / 4 * 8 + lane % 4 * 2 + i % 2][k];
        word = kF32.encode(sum);
      }
  };
}

static void waitForOperands(Warp &warp, size_t left) {
  for (auto &groups = warp.operands; groups.size() - 1 > left;
       groups.erase(groups.begin()))
    for (const OperandPiece &piece : groups.front()) {
      OperandPiece now = piece;
      warp.block.shared.read(piece.offset,
                             std::as_writable_bytes(std::span(now.numbers)),
                             warp.getMoment());
      if (now.numbers != piece.numbers)
        fail("shared byte ", piece.offset, " changed while wgmma was using it");
    }
  warp.hasFencedRegisters &= left != 0;
}

static void decodeWarpGroup(Decoder &d) {
  enum : uint8_t { Multiply, Fence, Commit, Wait };
  int kind =
      d.requireOneOf({"mma_async", "fence", "commit_group", "wait_group"});
  requireWholeWarp(d);
  if (kind == Multiply)
    return decodeGroupMultiply(d);
  d.instruction.kind = TileEmulatorSynchronisation;
  size_t left = kind == Wait ? d.takeOperand().bits : 0;
  d.instruction.run = [=](Warp &warp, Mask lanes) {
    checkWholeWarp(lanes);
    if (warp.block.launch.threads[0] % 128 != 0)
      fail("wgmma needs whole groups of 128 threads");
    warp.hasFencedRegisters |= kind == Fence;
    if (kind == Commit)
      warp.operands.emplace_back();
    if (kind == Wait)
      waitForOperands(warp, left);
  };
}

/// Registers have no limit here.
static void decodeRegisterLimit(Decoder &d) {
  requireWholeWarp(d);
  d.requireOneOf({"inc", "dec"});
  d.requireOneOf({"u32"});
  d.takeOperand();
  d.instruction.run = [](Warp &, Mask lanes) { checkWholeWarp(lanes); };
}

const Opcodes &getWarpGroupOpcodes() {
  static const Opcodes opcodes{{"wgmma", decodeWarpGroup},
                               {"setmaxnreg", decodeRegisterLimit}};
  return opcodes;
}

} // namespace tileemu

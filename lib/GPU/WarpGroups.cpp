// Matmuls by Hopper's `wgmma`. Each group of four warps takes 64 rows at a
// time.

#include "Anchors.h"
#include "Generators.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::tile::device {

/// Runs PTX that may change `values`, which are its first operands. This keeps
/// LLVM from moving what computes or uses them across it. Unless it `reads`
/// them, they only give the types.
static Values runOn(ThreadEmitter &e, StringRef code, ArrayRef<Value> values,
                    Values inputs = {}, bool reads = true) {
  if (values.empty()) {
    e.run(code, inputs);
    return {};
  }
  SmallVector<std::string> constraints;
  for (Value value : values)
    constraints.push_back("=" + getConstraint(value));
  for (Value value : inputs)
    constraints.push_back(getConstraint(value));
  for (size_t i = 0; reads && i < values.size(); ++i) {
    constraints.push_back(std::to_string(i));
    inputs.push_back(values[i]);
  }
  Value all = emitPTX(
      e, code, llvm::join(constraints, ","),
      LLVM::LLVMStructType::getLiteral(
          e.getContext(), llvm::to_vector(ValueRange(values).getTypes())),
      inputs,
      /*hasEffects=*/true);
  return llvm::map_to_vector(llvm::seq(std::ssize(values)),
                             [&](int64_t i) -> Value {
                               return LLVM::ExtractValueOp::create(e, all, i);
                             });
}

Values awaitWarpGroups(ThreadEmitter &e, ArrayRef<Value> sums, int64_t left) {
  return runOn(e, "wgmma.wait_group.sync.aligned " + std::to_string(left) + ";",
               sums);
}

namespace {
/// The matrix descriptors of an operand in shared memory.
class Descriptors {
public:
  /// `lineAxis` is the one that the operand shares with the result.
  Descriptors(ThreadEmitter &e, const SharedTile &tile, int64_t lineAxis,
              const Layout &result)
      : e(e), tile(tile), lineAxis(lineAxis) {
    Expr address = (e.toNumber(tile.buffer) & 0x3FFFF) + tile.start;
    for (size_t bit = kGroupBits; bit < result.threads.size(); ++bit)
      address =
          address +
          (e.getWarp() >> (bit - kLaneBits) & 1) *
              locate(result.getCoordinate(result.threads[bit], lineAxis), 0);
    first = address >> 4;
  }

  bool isTransposed() const { return tile.axis == lineAxis; }
  /// Its fields count 16 bytes: the start, the distances between panels and
  /// between groups of 8 rows, and then the swizzle.
  Value get(int64_t line, int64_t k) const {
    const Swizzle &swizzle = tile.swizzle;
    int64_t panels = isTransposed() ? swizzle.panelBytes / 16 : 1;
    uint64_t mode = 8 - llvm::Log2_64(swizzle.rowBytes);
    Expr low = first + (locate(line, k) / 16 | panels << 16);
    return *(e(e.convert(*low, e.getI64Type(), /*isUnsigned=*/true)) |
             (mode << 62 | swizzle.rowBytes / 2 << 32));
  }

private:
  int64_t locate(int64_t line, int64_t k) const {
    return isTransposed() ? tile.swizzle.locate(k, line)
                          : tile.swizzle.locate(line, k);
  }

  ThreadEmitter &e;
  const SharedTile &tile;
  int64_t lineAxis;
  Expr first;
};
} // namespace

Tile emitWarpGroupMatmul(ThreadEmitter &e, MatmulOp op, const LeftOperand &a,
                         const SharedTile &b, Tile sum, int64_t leftRunning) {
  const Layout &layout = sum.layout;
  int64_t depth = b.shape[0];
  int64_t columns = std::min<int64_t>(
      256, layout.getCoordinate(layout.getRegisterBits() | 7, 1) + 1);
  Index inner = layout.place(0, 8) | layout.place(1, columns - 1);
  auto corners = llvm::filter_to_vector(
      sum.indices, [&](Index index) { return (index & inner) == 0; });

  const auto *shared = std::get_if<SharedTile>(&a);
  e.announce(AccessKind::Reads, {b.buffer, shared ? shared->buffer : b.buffer});
  Descriptors right(e, b, 1, layout);
  std::optional<Descriptors> left;
  if (shared)
    left.emplace(e, *shared, 0, layout);

  // The sums in the order of the instructions' operands, and then A's words.
  SmallVector<Index> order;
  for (Index corner : corners)
    for (int64_t i : llvm::seq(columns / 2))
      order.push_back(corner | layout.place(0, i / 2 % 2 * 8) |
                      layout.place(1, i / 4 * 8 + i % 2));
  Values all = llvm::map_to_vector(order, [&](Index i) { return sum[i]; });
  for (Index corner : corners)
    for (int64_t k = 0; !shared && k < depth; k += kTensorDepth)
      all.append(packFragment(e, std::get<Tile>(a),
                              layout.getCoordinate(corner, 0), k));
  // With no accumulator, the first instruction ignores what the sums hold.
  size_t unused = op.getAcc() ? 0 : order.size();
  llvm::copy(
      runOn(e, "wgmma.fence.sync.aligned;", ArrayRef(all).drop_front(unused)),
      all.begin() + unused);

  StringRef type = b.element.isF16() ? "f16" : "bf16";
  int64_t count = columns / 2;
  ArrayRef<Value> words = ArrayRef(all).drop_front(order.size());
  for (auto [i, corner] : llvm::enumerate(corners))
    for (int64_t k = 0; k < depth; k += kTensorDepth) {
      Values inputs{right.get(layout.getCoordinate(corner, 1), k)};
      std::string operand = listOperands(count + 1, left ? 1 : 4);
      if (left) {
        inputs.push_back(left->get(layout.getCoordinate(corner, 0), k));
      } else {
        llvm::append_range(inputs, words.take_front(4));
        words = words.drop_front(4);
      }
      bool adds = k != 0 || op.getAcc();
      std::string code = llvm::formatv(
          "wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {{{2}}, {3}, "
          "${4}, {7:d}, 1, 1, {5}{6:d};",
          columns, type, listOperands(0, count),
          left ? operand : "{" + operand + "}", count,
          !left                  ? ""
          : left->isTransposed() ? "1, "
                                 : "0, ",
          int{right.isTransposed()}, int{adds});
      llvm::copy(
          runOn(e, code, ArrayRef(all).slice(i * count, count), inputs, adds),
          all.begin() + i * count);
    }
  e.run("wgmma.commit_group.sync.aligned;");
  all = awaitWarpGroups(e, ArrayRef(all).take_front(order.size()), leftRunning);
  for (auto [index, value] : llvm::zip(order, all))
    sum.values[llvm::lower_bound(sum.indices, index) - sum.indices.begin()] =
        value;
  return sum;
}

} // namespace mlir::tile::device

// Matmuls, from shared memory into registers.

#include "Anchors.h"
#include "Generators.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace mlir::tile::device {
namespace {

/// The depth of one `mma.sync`.
constexpr int64_t kTensorDepth = 16;

/// A few steps of the sum in one operand: columns of the first, or rows of the
/// second.
struct Panel {
  Panel(ThreadEmitter &e, const SharedTile &tile, int64_t depthAxis,
        const Expr &first, int64_t depth, const Layout &result)
      : depthAxis(depthAxis), result(result), window(e, tile),
        layout(result.getShape(), {}) {
    Coordinates shape(tile.shape);
    shape[depthAxis] = depth;
    layout = Layout(shape, {});
    layout = result.map(shape, [&](Index bit) { return locate(bit, 0); });
    window.origin =
        e.advance(window.origin, first * (tile.strides[depthAxis] *
                                          getByteSize(tile.element)));
    window.counts[depthAxis] = depth;
  }

  /// The element that step `k` of a result's sum takes.
  Index locate(Index index, int64_t k) const {
    Coordinates coordinates = result.split(index);
    coordinates[depthAxis] = k;
    return layout.join(coordinates);
  }

  int64_t depthAxis;
  const Layout &result;
  Window window;
  /// Each thread has all that its results take.
  Layout layout;
};

/// The operands of `mma.sync` that a warp takes from a panel.
class Fragments {
public:
  /// `pairedBit`, unless it is 0, is a register bit of the result along the
  /// panel's other axis. One `ldmatrix` then serves both of its values.
  Fragments(ThreadEmitter &e, const Panel &panel, int64_t otherAxis,
            Index pairedBit)
      : e(e), panel(panel), pairedBit(pairedBit), rows(panel.layout),
        isTransposed(panel.window.axis != panel.depthAxis) {
    // Each lane gives the address of one row of an 8x8 matrix.
    for (int64_t i : llvm::seq(3))
      rows.threads[i] =
          rows.place(isTransposed ? panel.depthAxis : otherAxis, 1 << i);
    rows.threads[3] = rows.place(panel.depthAxis, 8);
    rows.threads[4] = panel.locate(pairedBit, 0);
  }

  /// The registers of the 8 rows or columns of the result from `index`, for the
  /// first and the second half of the depth.
  ArrayRef<Value> get(Index index) {
    Values &words = loaded[panel.locate(index & ~pairedBit, 0)];
    if (words.empty())
      words = load(panel.locate(index & ~pairedBit, 0));
    return ArrayRef(words).slice(index & pairedBit ? 2 : 0, 2);
  }

private:
  Values load(Index first) {
    Locator locator(e, panel.window, rows);
    // A row outside the tile reaches only padding, so any other will do.
    Value inside = locator.getAddress(first);
    Expr address =
        select(locator.exists(first), e(inside), e(panel.window.origin));
    int64_t count = pairedBit != 0 ? 4 : 2;
    Value all = NVVM::LdMatrixOp::create(
        e,
        LLVM::LLVMStructType::getLiteral(
            e.getContext(), SmallVector<Type>(count, e.getI32Type())),
        *address, count,
        isTransposed ? NVVM::MMALayout::col : NVVM::MMALayout::row,
        NVVM::LdStMatrixShapeAttr::get(e.getContext(), 8, 8),
        NVVM::LdStMatrixEltType::B16);
    return llvm::map_to_vector(llvm::seq(count), [&](int64_t i) -> Value {
      return LLVM::ExtractValueOp::create(e, all, i);
    });
  }

  ThreadEmitter &e;
  const Panel &panel;
  Index pairedBit;
  Layout rows;
  bool isTransposed;
  std::map<Index, Values> loaded;
};

class Multiplier {
public:
  Multiplier(ThreadEmitter &e, MatmulOp op, const SharedTile &a,
             const SharedTile &b, Tile sum)
      : e(e), op(op), a(a), b(b), sum(std::move(sum)),
        m(this->sum.layout.getRank() - 2), n(m + 1) {}

  Tile emit() {
    e.announce(AccessKind::Reads, {a.buffer, b.buffer});
    // `ldmatrix` cannot read a tile whose contiguous axis is in the batch.
    if (usesTensorCores(op) && a.axis >= m && b.axis >= m)
      addSteps(kTensorDepth, &Multiplier::multiplyOnTensorCores);
    addSteps(std::min<int64_t>(kVectorBytes / getByteSize(sum.element), 4),
             &Multiplier::multiplyInThreads);
    addSteps(1, &Multiplier::multiplyInThreads);
    return sum;
  }

private:
  /// Adds as many panels of this depth as are left.
  void addSteps(int64_t depth,
                void (Multiplier::*multiply)(const Panel &, const Panel &)) {
    int64_t end = done + (a.shape[n] - done) / depth * depth;
    sum.values = e.loop(done, end, depth, sum.values,
                        [&](const Expr &k, ValueRange now) {
                          sum.values = now;
                          (this->*multiply)({e, a, n, k, depth, sum.layout},
                                            {e, b, m, k, depth, sum.layout});
                          return sum.values;
                        });
    done = end;
  }

  Tile readWide(const Panel &panel) {
    Tile tile = read(e, panel.window, panel.layout);
    for (Value &value : tile.values)
      value = e.convert(value, sum.element, op.getIsUnsigned());
    return tile;
  }

  void multiplyInThreads(const Panel &left, const Panel &right) {
    Tile x = readWide(left);
    Tile y = readWide(right);
    for (int64_t k : llvm::seq(x.layout.getShape()[n]))
      for (auto [index, value] : llvm::zip(sum.indices, sum.values)) {
        Expr p = e(x[left.locate(index, k)]);
        Expr q = e(y[right.locate(index, k)]);
        value =
            *(sum.element.isFloat() ? fma(p, q, e(value)) : p * q + e(value));
      }
  }

  void multiplyOnTensorCores(const Panel &left, const Panel &right) {
    const Layout &layout = sum.layout;
    Index down = layout.place(m, 8);
    Index across = layout.place(n, 1);
    Index moreColumns = layout.getRegisterBits() & layout.getBits(n) & ~across;
    Fragments x(e, left, m, down);
    Fragments y(e, right, n, takeLowest(moreColumns));
    bool isF16 = a.element.isF16();
    NVVM::MMATypes type = isF16 ? NVVM::MMATypes::f16 : NVVM::MMATypes::bf16;
    auto toOperands = [&](Values words) {
      for (Value &word : words)
        if (isF16)
          word =
              LLVM::BitcastOp::create(e, VectorType::get(2, a.element), word);
      return words;
    };
    DenseMap<Index, Value> next;
    for (Index first : sum.indices) {
      if (first & (down | across))
        continue;
      std::array places{first, first | across, first | down,
                        first | down | across};
      Values old = llvm::map_to_vector(places, [&](Index index) {
        return sum[index] ? sum[index] : e.getZero(sum.element);
      });
      ArrayRef<Value> upper = x.get(first);
      ArrayRef<Value> lower = x.get(first | down);
      Values p = toOperands({upper[0], lower[0], upper[1], lower[1]});
      Values q = toOperands(Values(y.get(first)));
      Value all = NVVM::MmaOp::create(
          e,
          LLVM::LLVMStructType::getLiteral(e.getContext(),
                                           SmallVector<Type>(4, sum.element)),
          p, q, old, {16, 8, kTensorDepth}, std::nullopt, std::nullopt,
          std::array{type, type},
          std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
      for (auto [i, index] : llvm::enumerate(places))
        next[index] = LLVM::ExtractValueOp::create(e, all, i);
    }
    for (auto [index, value] : llvm::zip(sum.indices, sum.values))
      value = next[index];
  }

  ThreadEmitter &e;
  MatmulOp op;
  const SharedTile &a;
  const SharedTile &b;
  Tile sum;
  /// The axes of the result's rows and columns.
  int64_t m;
  int64_t n;
  /// The steps that the sum has so far.
  int64_t done = 0;
};

} // namespace

Tile emitMatmul(ThreadEmitter &e, MatmulOp op, const SharedTile &a,
                const SharedTile &b, Tile sum) {
  return Multiplier(e, op, a, b, std::move(sum)).emit();
}

} // namespace mlir::tile::device

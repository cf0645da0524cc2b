// Matmuls, from shared memory into registers.

#include "Anchors.h"
#include "Generators.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace mlir::tile::device {
namespace {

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
  Multiplier(ThreadEmitter &e, MatmulOp op, const SharedTile &b, Tile sum)
      : e(e), op(op), b(b), sum(std::move(sum)),
        m(this->sum.layout.getRank() - 2), n(m + 1) {}

  Tile emit(const Tile &a) {
    e.announce(AccessKind::Reads, b.buffer);
    for (int64_t k = 0; k < b.shape[m]; k += kTensorDepth)
      addFragments(
          [&](Index first) {
            return packFragment(e, a, sum.layout.getCoordinate(first, m), k);
          },
          {e, b, m, k, kTensorDepth, sum.layout});
    return sum;
  }

  Tile emit(const SharedTile &a) {
    e.announce(AccessKind::Reads, {a.buffer, b.buffer});
    if (usesTensorCores(op) && a.element.isF32())
      addSteps(a, kTensorDepth / 2, &Multiplier::multiplyInTF32);
    // `ldmatrix` cannot read a tile whose contiguous axis is in the batch.
    else if (usesTensorCores(op) && a.axis >= m && b.axis >= m)
      addSteps(a, kTensorDepth, &Multiplier::multiplyOnTensorCores);
    addSteps(a, std::min<int64_t>(kVectorBytes / getByteSize(sum.element), 4),
             &Multiplier::multiplyInThreads);
    addSteps(a, 1, &Multiplier::multiplyInThreads);
    return sum;
  }

private:
  using GetWords = function_ref<Values(Index)>;

  /// Adds as many panels of this depth as are left.
  void addSteps(const SharedTile &a, int64_t depth,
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
    Index down = sum.layout.place(m, 8);
    Fragments x(e, left, m, down);
    addFragments(
        [&](Index first) {
          ArrayRef<Value> upper = x.get(first);
          ArrayRef<Value> lower = x.get(first | down);
          return Values{upper[0], lower[0], upper[1], lower[1]};
        },
        right);
  }

  /// `getLeft` gives the words for the 16 rows from an index of the result.
  void addFragments(GetWords getLeft, const Panel &right) {
    Index more = sum.layout.getRegisterBits() & sum.layout.getBits(n) &
                 ~sum.layout.place(n, 1);
    Fragments y(e, right, n, takeLowest(more));
    addProducts(getLeft, [&](Index first) { return Values(y.get(first)); });
  }

  /// A panel as `mma.sync` takes TF32: rounded, and then for three passes what
  /// that leaves out.
  SmallVector<Tile, 2> readTF32(const Panel &panel, int64_t otherAxis) {
    Layout layout = panel.layout;
    for (int64_t i : llvm::seq(kLaneBits))
      layout.threads[i] = i < 2 ? layout.place(panel.depthAxis, 1 << i)
                                : layout.place(otherAxis, 1 << (i - 2));
    Tile exact = read(e, panel.window, layout);
    auto round = [&](Value x) {
      return emitPTX(e, "cvt.rna.tf32.f32 $0, $1;", "=r,f", e.getI32Type(), x);
    };
    SmallVector<Tile, 2> parts{
        {layout, e.getI32Type(), [&](Index i) { return round(exact[i]); }}};
    if (op.countTF32Passes() == 3)
      parts.push_back(
          {layout, e.getI32Type(), [&](Index i) {
             return round(
                 *(e(exact[i]) - e.bitcast(e(parts[0][i]), exact.element)));
           }});
    return parts;
  }

  void multiplyInTF32(const Panel &left, const Panel &right) {
    SmallVector<Tile, 2> x = readTF32(left, m);
    SmallVector<Tile, 2> y = readTF32(right, n);
    auto addPass = [&](const Tile &p, const Tile &q) {
      Index down = sum.layout.place(m, 8);
      auto get = [&](Index index, int64_t k) {
        Value word = p[left.locate(index, k)];
        return word ? word : e.getZero(p.element);
      };
      addProducts(
          [&](Index i) {
            return Values{get(i, 0), get(i | down, 0), get(i, 4),
                          get(i | down, 4)};
          },
          [&](Index i) {
            return Values{q[right.locate(i, 0)], q[right.locate(i, 4)]};
          });
    };
    if (x.size() == 2) {
      addPass(x[1], y[0]);
      addPass(x[0], y[1]);
    }
    addPass(x[0], y[0]);
  }

  /// One `mma.sync` for each 16x8 part of the result.
  void addProducts(GetWords getLeft, GetWords getRight) {
    Index down = sum.layout.place(m, 8);
    Index across = sum.layout.place(n, 1);
    NVVM::MMATypes type = b.element.isF16()   ? NVVM::MMATypes::f16
                          : b.element.isF32() ? NVVM::MMATypes::tf32
                                              : NVVM::MMATypes::bf16;
    auto toOperands = [&](Values words) {
      for (Value &word : words)
        if (b.element.isF16())
          word =
              LLVM::BitcastOp::create(e, VectorType::get(2, b.element), word);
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
      Values p = toOperands(getLeft(first));
      Values q = toOperands(getRight(first));
      Value all = NVVM::MmaOp::create(
          e,
          LLVM::LLVMStructType::getLiteral(e.getContext(),
                                           SmallVector<Type>(4, sum.element)),
          p, q, old, {16, 8, 2 * kTensorDepth / getByteSize(b.element)},
          std::nullopt, std::nullopt, std::array{type, type},
          std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
      for (auto [i, index] : llvm::enumerate(places))
        next[index] = LLVM::ExtractValueOp::create(e, all, i);
    }
    for (auto [index, value] : llvm::zip(sum.indices, sum.values))
      value = next[index];
  }

  ThreadEmitter &e;
  MatmulOp op;
  const SharedTile &b;
  Tile sum;
  /// The axes of the result's rows and columns.
  int64_t m;
  int64_t n;
  /// The steps that the sum has so far.
  int64_t done = 0;
};

} // namespace

Values packFragment(ThreadEmitter &e, const Tile &a, int64_t row, int64_t k) {
  return e.pack(llvm::map_to_vector(llvm::seq(8), [&](int64_t i) {
    return a[a.layout.join({row + i / 2 % 2 * 8, k + i / 4 * 8 + i % 2})];
  }));
}

Tile emitMatmul(ThreadEmitter &e, MatmulOp op, const LeftOperand &a,
                const SharedTile &b, Tile sum) {
  Multiplier multiplier(e, op, b, std::move(sum));
  return std::visit([&](const auto &left) { return multiplier.emit(left); }, a);
}

} // namespace mlir::tile::device

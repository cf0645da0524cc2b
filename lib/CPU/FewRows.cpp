#include "FewRows.h"

#include "Shared.h"
#include "Strip.h"
#include "TileDialect/Analysis/Ownership.h"
#include "llvm/Support/CheckedArithmetic.h"

namespace mlir::tile::cpu {

constexpr int64_t kBandBytes = 16 << 10;
/// Rows that are closer than this are as good as one run of memory.
constexpr int64_t kFarBytes = 2 << 10;
/// The rows or columns read in one pass. A processor follows only so many.
constexpr int64_t kStreams = 8;

bool hasOneFloatType(MatmulOp matmul) {
  Type type = matmul.getAccumulationType();
  return type.isFloat() && getElementTypeOrSelf(matmul.getA()) == type &&
         getElementTypeOrSelf(matmul.getB()) == type;
}

static int64_t getPanelWidth(const VectorEmitter &e, const ProductForm &form) {
  return e.getNativeWidth(form.real) * getMostVectors(e);
}

/// Calls `use` with each vector of the wanted rows and columns, which it gives
/// as a function from a matrix to a view that starts there.
static void forEachVector(VectorEmitter &e, const Product &product, auto use) {
  int64_t width = e.getNativeWidth(product.form.real);
  e.loop(0, product.rows, 1, [&](Expr row) {
    e.loop(0, product.columns, width, [&](Expr first) {
      use(width, [&](const View &matrix) {
        View line = matrix[row].slice(0, first, width);
        line.clip = std::make_shared<View::Clip>(
            View::Clip{product.columns - first, e.get(0, matrix.element)});
        return line;
      });
    });
  });
}

/// The result has room for whole vectors.
static void clear(VectorEmitter &e, const Product &product) {
  forEachVector(e, product, [&](int64_t width, auto locate) {
    e.store(locate(product.result).getAddress(e),
            e.getZeros(product.form.real, width));
  });
}

/// `result = a * panels`, a few rows of the second at a time.
template <int64_t Rows>
static void multiplyByRows(VectorEmitter &e, const Product &product) {
  clear(e, product);
  Product pass = product;
  pass.addend = pass.result;
  int64_t panelWidth = getPanelWidth(e, product.form);
  e.loop(0, product.depth, Rows, [&](Expr k) {
    pass.a = product.a.slice(1, k, 1);
    pass.panels = product.panels.slice(0, k, 1);
    pass.panels.shape = {1, 1, panelWidth};
    pass.panels.strides = {panelWidth, product.panels.strides[0], 1};
    pass.depth = min(product.depth - k, Rows);
    emitExactProduct(e, pass);
  });
}

/// The same for `panels` that are transposed, a few of their rows at a time.
/// Those stay in L1 for all rows of the first. They fill at least one vector.
static void multiplyByColumns(VectorEmitter &e, const Product &product) {
  constexpr int64_t kRunBytes = 2 << 10;
  clear(e, product);
  const ProductForm &form = product.form;
  int64_t width = e.getNativeWidth(form.real);
  Expr run = select(product.rows > 1, kRunBytes, 8 * kRunBytes) /
             getByteSize(form.real);
  Value zero = e.getZeros(form.real, width)[0];
  auto addRun = [&](const Expr &row, const Expr &column, const Expr &begin) {
    SmallVector<View> lines;
    for (const Expr &j : countFrom(column, kStreams))
      lines.push_back(product.panels[min(j, product.columns - 1)].settle(e));
    View left = product.a[row].settle(e);
    auto step = [&](const Expr &k, ValueRange sums, const Expr &isNew) {
      auto read = [&](const View &line) {
        return select(isNew, e(e.convert(line.read(e, k, width), form.real)[0]),
                      e(zero));
      };
      Value a = *read(left);
      return llvm::map_to_vector(
          llvm::zip(lines, sums), [&](auto pair) -> Value {
            auto [line, sum] = pair;
            return LLVM::FMulAddOp::create(e, a, *read(line), sum);
          });
    };
    Expr end = min(begin + run, product.depth);
    Expr whole = end & -width;
    Emitter::Values sums =
        e.loop(begin, whole, width, Emitter::Values(kStreams, zero),
               [&](Expr k, ValueRange carried) { return step(k, carried, 1); });
    // The last vector overlaps the one before, since few types have masked
    // loads.
    sums = e.choose(
        whole < end,
        [&] {
          return step(end - width, sums,
                      !e.getMask(form.real, width, whole + width - end));
        },
        [&] { return sums; });
    for (Value &sum : sums)
      sum = sumLanes(e, sum);
    e.addTo(product.result[{row, column}].getAddress(e), form.real,
            {concatLanes(e, sums)});
  };
  e.loop(0, product.columns, kStreams, [&](Expr column) {
    e.loop(0, product.depth, run, [&](Expr begin) {
      e.loop(0, product.rows, 1, [&](Expr row) { addRun(row, column, begin); });
    });
  });
}

/// `result = a + addend`.
static void addPlain(VectorEmitter &e, const Product &product) {
  forEachVector(e, product, [&](int64_t width, auto locate) {
    auto read = [&](const View &matrix) {
      return e(locate(matrix).read(e, 0, width)[0]);
    };
    locate(product.result)
        .write(e, 0, width, {*(read(product.a) + read(*product.addend))});
  });
}

/// The same for an `a` that is transposed.
static void addTurned(VectorEmitter &e, const Product &product) {
  e.loop(0, product.columns, 1, [&](Expr column) {
    e.loop(0, product.rows, 1, [&](Expr row) {
      Expr sum = e(product.a[{column, row}].readScalar(e)[0]) +
                 e((*product.addend)[{row, column}].readScalar(e)[0]);
      e.store(product.result[{row, column}].getAddress(e), {*sum});
    });
  });
}

/// Calls one function for all shapes and strides.
static void callGeneral(VectorEmitter &e, StringRef purpose, Product product,
                        void (*emit)(VectorEmitter &, const Product &)) {
  auto loosen = [&](View &view) {
    view.shape = {1, e.getNativeWidth(view.element)};
    view.strides = {conceal(e, view.strides[0]), 1};
  };
  for (View *view : {&product.a, &product.panels, &product.result})
    loosen(*view);
  if (product.addend)
    loosen(*product.addend);
  for (Expr *extent : {&product.depth, &product.rows, &product.columns})
    *extent = conceal(e, *extent);
  callProduct(e, purpose, product, emit);
}

namespace {
/// Where a tile lies among those that a loop takes from left to right.
struct Sweep {
  /// How many came before it, and how many are left with it.
  Expr before = 0;
  Expr left = 1;
};

/// The whole of such a sum, `a * b + addend`, with the operands in their
/// arrays.
struct FewRows {
  struct Operand {
    /// Its first tile, with the depth on the last axis.
    View place;
    /// Along the other axis: the size of the array, and how much of that lies
    /// from the tile on.
    Expr size;
    Expr reach;
  };

  ProductForm form;
  Operand a;
  Operand b;
  View addend;
  View result;
  Expr depth;
  /// How much of the result is wanted.
  Expr rows;
  Expr columns;
  std::optional<Sweep> sweep;
};
} // namespace

/// With `isTurned`, the operands and extents of `sum` have changed places, but
/// its addend and result are as they were.
static Expr emitSum(VectorEmitter &e, const FewRows &sum, const Expr &isAllowed,
                    bool isTurned) {
  const auto &[form, a, b, addend, result, depth, rows, columns, sweep] = sum;
  int64_t bytes = getByteSize(form.real);
  int64_t width = b.place.shape[0];
  int64_t height = std::min(a.place.shape[0], isTurned ? kBandRows : kFewRows);
  int64_t tiles = sweep ? std::max<int64_t>(kBandBytes / bytes / width, 1) : 1;
  const Expr &across = b.place.strides[0];
  const Expr &down = b.place.strides[1];

  // Other rows of a second operand are read in place, tile by tile, as fast.
  Expr isFar =
      tiles * width * bytes < kFarBytes ? 0 : down >= kFarBytes / bytes;
  // Whole panels are read. A turned sum may want less than its tile.
  int64_t panel = getPanelWidth(e, form);
  Expr read = isTurned ? (columns + (panel - 1)) / panel * panel : width;
  Expr byRows = 0;
  if (width % panel == 0 && a.place.element == form.real &&
      b.place.element == form.real)
    byRows = equal(across, 1) & (isTurned ? !equal(down, 1) : isFar) &
             (b.reach >= read) & (a.size <= kBandRows);
  // Each row adds up the lanes of its sums, which only long sums repay.
  Expr byColumns = equal(down, 1) & (!equal(across, 1)) &
                   (depth >= a.size * (kCacheLine / bytes)) &
                   (b.reach >= columns);
  Expr isUsed = isAllowed & (a.size <= height) & equal(a.place.strides[1], 1) &
                (byRows | byColumns) & (sweep ? 1 : rows <= a.reach);
  if (isUsed.is(0))
    return 0;

  // The padding keeps its rows from sharing cache sets.
  int64_t line = kCacheLine / bytes;
  int64_t stride = (ceilDiv(tiles * width, line) + 1) * line;
  View band =
      View::of(e.advance(e.scratch, e.arena.reserve(height * stride * bytes)),
               form.real, {height, stride});
  auto multiply = [&](StringRef purpose, const View &right, const Expr &extent,
                      auto emit) {
    callGeneral(
        e, purpose,
        {form, a.place, right, std::nullopt, band, depth, a.reach, extent},
        emit);
  };
  e.when(isUsed & byColumns,
         [&] { multiply("by columns ", b.place, columns, multiplyByColumns); });
  auto [before, left] = sweep.value_or(Sweep());
  Expr position = select(byRows, before % tiles, 0);
  e.when(isUsed & byRows & equal(position, 0), [&] {
    View right = b.place.transpose({1, 0});
    if (isTurned)
      return multiply("by short rows ", right, read, multiplyByRows<64>);
    multiply("by rows ", right, width * min(min(left, tiles), b.reach / width),
             multiplyByRows<kStreams>);
  });

  // The next trips need the band even if this one cannot use it.
  isUsed = isUsed & (rows <= a.reach);
  e.when(isUsed, [&] {
    View part = band.slice(1, position * width, width);
    Product last{form, part, part, addend, result, 0, rows, columns};
    if (isTurned)
      std::swap(last.rows, last.columns);
    callGeneral(e, isTurned ? "add turned " : "add ", last,
                isTurned ? addTurned : addPlain);
  });
  return isUsed;
}

/// Set if all that the loop around this one does to the sum is to move the
/// second operand right by a tile. Nothing then lies left of the array if
/// `startsInside`, which this updates.
static std::optional<Sweep> findSweep(SumLoop &sum, LoadOp a, LoadOp b,
                                      Expr &startsInside) {
  scf::ForOp loop = sum.loop;
  TileLowering &lowering = sum.lowering;
  auto outer = dyn_cast<scf::ForOp>(loop->getParentOp());
  if (!outer || outer.getUnsignedCmp() ||
      b != sum.matmul.getB().getDefiningOp())
    return std::nullopt;
  auto stays = [&](Value value) {
    return dependsOnlyOn(value, [&](Value v) {
      return outer.isDefinedOutsideOfLoop(v) || v == loop.getInductionVar();
    });
  };
  Value column = b.getOffsets().back();
  std::optional<int64_t> slope = getSlope(outer, column);
  std::optional<int64_t> stride = getConstantIntValue(outer.getStep());
  if (!slope || !stride ||
      llvm::checkedMul(*slope, *stride) != getShapeOf(b)[1] ||
      !llvm::all_of(llvm::concat<Value>(a->getOperands(),
                                        b->getOperands().drop_back(),
                                        loop->getOperands().take_front(3)),
                    stays))
    return std::nullopt;
  Expr now = lowering.getIndex(outer.getInductionVar());
  Expr first = lowering.getIndex(outer.getLowerBound());
  startsInside = (first >= 0) & (lowering.getIndex(column) >= now * *slope) &
                 (now <= INT32_MAX);
  return Sweep{
      (now - first) / *stride,
      sum.e.countTrips(now, lowering.getIndex(outer.getUpperBound()), *stride)};
}

Expr emitFewRows(SumLoop &sum, const View &addend, const View &result,
                 const Expr &rows, const Expr &columns) {
  int64_t aAxis = 1;
  int64_t bAxis = 0;
  LoadOp a = findZeroPaddedLoad(sum.matmul.getA(), aAxis);
  LoadOp b = findZeroPaddedLoad(sum.matmul.getB(), bAxis);
  auto isFloat = [](Value tile) {
    return getElementTypeOrSelf(tile).isFloat();
  };
  if (!llvm::all_of(sum.matmul->getOperands(), isFloat) ||
      !sum.slides(a, aAxis) || !sum.slides(b, bAxis))
    return 0;
  constexpr int64_t kBeyondArrays = int64_t{1} << 40;
  Expr isAllowed = 1;
  SmallVector<Expr> depths;
  auto locate = [&](LoadOp load, int64_t axis) {
    Window window = sum.getWindow(load, 0).transpose({1 - axis, axis});
    isAllowed = isAllowed & window.contains({1, 1}) &
                !sum.lowering.mayChange(load.getArray(),
                                        sum.lowering.schedule.getAllWrites());
    depths.push_back(
        window.getReach(1, min(sum.trips, kBeyondArrays) * sum.depth));
    return FewRows::Operand{window.getPlace(), window.getSize(0),
                            window.getReach(0, kBeyondArrays)};
  };
  Expr startsInside = 1;
  FewRows few{sum.form, locate(a, aAxis), locate(b, bAxis),
              addend,   result,           depths[0],
              rows,     columns,          findSweep(sum, a, b, startsInside)};
  isAllowed = isAllowed & startsInside & equal(depths[0], depths[1]);
  Expr isDone = emitSum(sum.e, few, isAllowed, /*isTurned=*/false);
  std::swap(few.a, few.b);
  std::swap(few.rows, few.columns);
  few.sweep.reset();
  return isDone | emitSum(sum.e, few, isAllowed & !isDone, /*isTurned=*/true);
}

} // namespace mlir::tile::cpu

#include "FewRows.h"

#include "BandProducts.h"
#include "TileDialect/Analysis/Ownership.h"
#include "llvm/Support/CheckedArithmetic.h"

namespace mlir::tile::cpu {

constexpr int64_t kBandBytes = 16 << 10;
/// The room for a copy of a first operand whose rows are not contiguous.
constexpr int64_t kThinBytes = 256 << 10;
/// Rows that are closer than this are as good as one run of memory.
constexpr int64_t kFarBytes = 2 << 10;

bool hasOneFloatType(MatmulOp matmul) {
  Type type = matmul.getAccumulationType();
  return type.isFloat() && getElementTypeOrSelf(matmul.getA()) == type &&
         getElementTypeOrSelf(matmul.getB()) == type;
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

/// The first operand, with contiguous rows. `gatherThin` fills it.
static View placeThin(VectorEmitter &e, const FewRows &sum) {
  const View &source = sum.a.place;
  Expr isInPlace = equal(source.strides[1], 1);
  if (isInPlace.is(1))
    return source;
  int64_t bytes = getByteSize(source.element);
  int64_t line = kCacheLine / bytes;
  View thin = View::allocate(e, source.element, {1, kThinBytes / bytes});
  thin.base = *select(isInPlace, e(source.getAddress(e)), e(thin.base));
  // An odd number of lines keeps its rows from sharing cache sets.
  thin.strides[0] =
      select(isInPlace, source.strides[0], ((sum.depth + line) & -line) | line);
  return thin;
}

/// Whether the first operand needs no copy, or a copy fits and repays its cost.
static Expr canPlaceThin(const FewRows &sum) {
  constexpr int64_t kLeastUses = 8;
  const auto &[place, size, reach] = sum.a;
  Expr room =
      (kThinBytes / max(size, 1) - 2 * kCacheLine) / getByteSize(place.element);
  return equal(place.strides[1], 1) |
         ((sum.depth <= room) &
          (size <= min(sum.b.size, sum.b.place.shape[0]) / kLeastUses));
}

static void gatherThin(VectorEmitter &e, const FewRows &sum, const View &thin) {
  const View &source = sum.a.place;
  e.when(!equal(source.strides[1], 1), [&] {
    e.loop(0, sum.a.reach, 1, [&](Expr row) {
      e.loop(0, sum.depth, 1, [&](Expr k) {
        thin[row].write(e, k, 1, source[{row, k}].readScalar(e));
      });
    });
  });
}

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
             (b.reach >= (isTurned ? max(columns, panel) : read)) &
             (a.size <= kBandRows);
  // Turning the result back takes as long as a short sum.
  if (isTurned)
    byRows = byRows & ((a.size <= 4) | (depth >= 4 * a.size));
  // Each row adds up the lanes of its sums, which only long sums repay.
  Expr byColumns = equal(down, 1) & (!equal(across, 1)) &
                   (depth >= a.size * (kCacheLine / bytes)) &
                   (b.reach >= columns);
  Expr isUsed = isAllowed & (a.size <= height) & canPlaceThin(sum) &
                (byRows | byColumns) & (sweep ? 1 : rows <= a.reach);
  if (isUsed.is(0))
    return 0;

  // The padding keeps its rows from sharing cache sets.
  int64_t line = kCacheLine / bytes;
  int64_t stride = (ceilDiv(tiles * width, line) + 1) * line;
  View band =
      View::of(e.advance(e.scratch, e.arena.reserve(height * stride * bytes)),
               form.real, {height, stride});
  View thin = placeThin(e, sum);
  auto multiply = [&](BandStep step, const View &right, const Expr &first,
                      const Expr &extent) {
    emitBandStep(e, step,
                 {form, thin, right.slice(1, first, 1), std::nullopt,
                  band.slice(1, first, 1), depth, a.reach, extent});
  };
  auto [before, left] = sweep.value_or(Sweep());
  Expr position = select(byRows, before % tiles, 0);
  e.when(isUsed & equal(position, 0), [&] {
    gatherThin(e, sum, thin);
    e.when(byColumns,
           [&] { multiply(BandStep::ByColumns, b.place, 0, columns); });
    e.when(byRows, [&] {
      View right = b.place.transpose({1, 0});
      if (!isTurned)
        return multiply(BandStep::ByRows, right, 0,
                        width * min(min(left, tiles), b.reach / width));
      // A last panel that would leave the array overlaps the one before.
      Expr whole = min(read, b.reach / panel * panel);
      e.when(whole < read, [&] {
        multiply(BandStep::ByShortRows, right, columns - panel, panel);
      });
      multiply(BandStep::ByShortRows, right, 0, whole);
    });
  });

  // The next trips need the band even if this one cannot use it.
  isUsed = isUsed & (rows <= a.reach);
  e.when(isUsed, [&] {
    View part = band.slice(1, position * width, width);
    Product last{form, part, part, addend, result, 0, rows, columns};
    if (isTurned)
      std::swap(last.rows, last.columns);
    emitBandStep(e, isTurned ? BandStep::AddTurned : BandStep::Add, last);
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

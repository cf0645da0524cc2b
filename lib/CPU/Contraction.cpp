// A loop that only sums matmuls, as one product blocked for the caches.
//
// The loop is cut into chunks of many trips, whatever depth its tiles have. For
// each chunk, the ops that make the second operand run first and fill packed
// panels; then one long product runs over them. The first operand is read from
// its array when it can be, and otherwise gathered in the same way.
//
// The panels stay in the arena. If the next block would make the same ones, as
// the blocks of one column of a matrix product do, it skips the packing.

#include "Matmul.h"
#include "TileLowering.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/CheckedArithmetic.h"

namespace mlir::tile::cpu {
namespace {

/// The panels of a chunk should fill at most part of the L2 cache, and a strip
/// of the first operand part of L1.
constexpr int64_t kChunkBytes = 256 << 10;
constexpr int64_t kStripRowBytes = 2048;
/// Longer sums are packed again by each block.
constexpr int64_t kKeptBytes = 4 << 20;

/// The ops of a loop body that one value needs.
struct Slice {
  Slice(scf::ForOp loop, ValueRange roots) {
    SetVector<Value> needed(roots.begin(), roots.end());
    for (Operation &op : llvm::reverse(*loop.getBody())) {
      if (llvm::none_of(op.getResults(),
                        [&](Value result) { return needed.contains(result); }))
        continue;
      ops.push_back(&op);
      needed.insert_range(op.getOperands());
      getUsedValuesDefinedAbove(op.getRegions(), needed);
    }
    std::ranges::reverse(ops);
    captured = llvm::filter_to_vector(needed, [&](Value value) {
      return loop.isDefinedOutsideOfLoop(value);
    });
  }

  SmallVector<Operation *> ops;
  SmallVector<Value> captured;
};

class Contraction {
public:
  Contraction(TileLowering &lowering, scf::ForOp loop)
      : lowering(lowering), e(lowering.e), loop(loop),
        matmul(matchContraction(loop)), form(e, matmul), type(form.real),
        height(getShapeOf(matmul.getA())[0]),
        depth(getShapeOf(matmul.getA())[1]), realDepth(form.getDepth(depth)),
        width(form.getColumns(getShapeOf(matmul.getB())[1])),
        begin(lowering.getIndex(loop.getLowerBound())),
        step(lowering.getIndex(loop.getStep())) {
    trips = e.countTrips(begin, lowering.getIndex(loop.getUpperBound()), step);
    std::optional<APInt> known = loop.getStaticTripCount();
    int64_t most = known ? known->getLimitedValue(INT32_MAX) : INT32_MAX;

    int64_t bytes = getByteSize(type);
    int64_t tripBytes = realDepth * width * bytes;
    chunkTrips =
        std::max<int64_t>(1, std::min({most, kChunkBytes / tripBytes,
                                       kStripRowBytes / (realDepth * bytes)}));
    keptTrips = std::max(chunkTrips, std::min(most, kKeptBytes / tripBytes));
  }

  void emit(const View &result, const Expr &rows, const Expr &columns) {
    // The sum is rounded to a narrower result only at the end.
    View sum = result.element == form.wide
                   ? result
                   : View::allocate(e, form.wide, result.shape);
    View initial = makeReadable(e, lowering.getView(loop.getInitArgs()[0]));
    Slice makesB(loop, matmul.getB());
    auto [panels, keeps, isPacked] = findPanels(makesB);
    // The padding keeps its rows from sharing cache sets.
    View gathered = View::allocate(
        e, form.left,
        {height, chunkTrips * depth + 64 / getByteSize(form.left)});

    // A loop of no trips still runs one chunk, which copies the initial value.
    Emitter::Values state{e.get(0), e.get(1, e.getI1Type())};
    e.loopWhile(
        state, [&](ValueRange now) { return (e(now[0]) < trips) | e(now[1]); },
        [&](ValueRange now) {
          Expr first = e(now[0]);
          auto [a, count] = prepareA(first, rows, gathered);
          View b =
              panels.slice(1, select(keeps, first, 0) * realDepth, realDepth);
          e.when(!isPacked, [&] {
            forEachTrip(makesB, first, count, [&](const Expr &i) {
              Panels::pack(e, form.makeRight(lowering.getView(matmul.getB())),
                           b.slice(1, i * realDepth, realDepth),
                           matmul.getIsUnsigned());
            });
          });
          auto readAddend = [&](const Expr &row, const Expr &column,
                                int64_t lanes) -> std::optional<Lanes> {
            auto from = [&](const View &view) {
              return Emitter::Values(form.readAddend(view, row, column, lanes));
            };
            return Lanes(e.choose(
                e(now[1]), [&] { return from(initial); },
                [&] { return from(sum); }));
          };
          emitProduct(e,
                      {form, form.viewLeft(a), b, count * realDepth, readAddend,
                       form.viewResult(sum), rows, form.getColumns(columns),
                       /*prefetches=*/true});
          return Emitter::Values{*(first + count), e.get(0, e.getI1Type())};
        });
    copy(e, sum, result);
  }

private:
  /// Emits a slice for the trip with the given number.
  void enter(const Slice &slice, const Expr &trip) {
    lowering.scalars.map(loop.getInductionVar(),
                         e.toIndex(begin + trip * step));
    for (Operation *op : slice.ops)
      lowering.emit(op);
  }

  void forEachTrip(const Slice &slice, const Expr &first, const Expr &count,
                   function_ref<void(const Expr &)> use) {
    e.loop(0, count, 1, [&](Expr i) {
      enter(slice, first + i);
      use(i);
      for (Operation *op : slice.ops)
        for (Value result : op->getResults())
          lowering.views.erase(result);
    });
  }

  /// The load of the first operand, if successive trips read adjoining tiles.
  LoadOp findSlidingLoad() {
    auto load = matmul.getA().getDefiningOp<LoadOp>();
    std::optional<int64_t> stride = step.getConstant();
    if (!load || load->getParentOp() != loop || !stride ||
        load.getType().getElementType() != form.left ||
        !loop.isDefinedOutsideOfLoop(load.getArray()) ||
        !llvm::all_of(load.getOffsets().drop_back(), [&](Value offset) {
          return getSlope(loop, offset) == 0;
        }))
      return {};
    std::optional<int64_t> slope = getSlope(loop, load.getOffsets().back());
    return slope && llvm::checkedMul(*slope, *stride) == depth ? load
                                                               : LoadOp();
  }

  /// The first operand of the chunk that starts at trip `first`, and the number
  /// of trips in that chunk.
  std::pair<View, Expr> prepareA(const Expr &first, const Expr &rows,
                                 const View &gathered) {
    // Even chunks, so that none is too short to repay its pass over the sum.
    Expr left = trips - first;
    Expr chunks = max((left - 1) / chunkTrips + 1, 1);
    Expr count = min((left - 1) / chunks + 1, left);
    View a = gathered.slice(1, 0, depth);
    Expr direct = 0;
    if (LoadOp load = findSlidingLoad()) {
      enter(Slice(loop, load.getOffsets()), first);
      Window window =
          lowering.getWindow(load.getArray(), load.getOffsets(), load);
      const View &place = window.getPlace();
      direct = window.contains({rows, depth}) & equal(place.strides[1], 1);
      // The chunk stops short of a ragged last tile, which gets its own.
      count = select(direct, window.getReach(1, count * depth) / depth, count);
      a.base = *select(direct, e(place.base), e(a.base));
      a.strides[0] = select(direct, place.strides[0], a.strides[0]);
    }
    e.when(!direct, [&] {
      forEachTrip(Slice(loop, matmul.getA()), first, count, [&](const Expr &i) {
        copy(e, lowering.getView(matmul.getA()),
             gathered.slice(1, i * depth, depth), matmul.getIsUnsigned());
      });
    });
    return {a, count};
  }

  /// The panels, whether they will hold the whole sum, and whether they do so
  /// already.
  std::tuple<View, Expr, Expr> findPanels(const Slice &makesB) {
    // The panels depend on these integers and on memory that must not change.
    SmallVector<Expr> key{trips, begin, step};
    Expr keeps = trips <= keptTrips;
    for (Value value : makesB.captured) {
      if (isa<MemRefType>(value.getType()))
        keeps = keeps &
                !lowering.mayChange(value, lowering.schedule.getAllWrites());
      if (lowering.isFixed(value))
        continue;
      if (value.getType().isIntOrIndex())
        key.push_back(
            e(e.convert({lowering.scalars.lookup(value)}, e.getI64Type())[0]));
      else
        keeps = 0;
    }
    if (keeps.is(0))
      return {View::allocate(
                  e, type,
                  Panels::getShape(e, type, chunkTrips * realDepth, width)),
              0, 0};

    // No loop has -1 trips, so the first block finds nothing packed.
    Value words = allocateWords(e, std::ssize(key), /*fill=*/-1);
    SmallVector<Value> last =
        loadWords(e, words, SmallVector<Type>(key.size(), e.getI64Type()));
    Expr isPacked = keeps;
    for (auto [now, before] : llvm::zip(key, last))
      isPacked = isPacked & equal(now, e(before));
    storeWords(e, words, llvm::map_to_vector(key, [&](const Expr &x) {
                 return e.get(x);
               }));

    SmallVector<int64_t> shape =
        Panels::getShape(e, type, keptTrips * realDepth, width);
    int64_t offset =
        e.arena.reserve(ShapedType::getNumElements(shape) * getByteSize(type));
    return {View::of(e.advance(e.scratch, offset), type, shape), keeps,
            isPacked};
  }

  TileLowering &lowering;
  VectorEmitter &e;
  scf::ForOp loop;
  MatmulOp matmul;
  ProductForm form;
  Type type;
  /// Of one trip's matmul. The last two are those of the real product.
  int64_t height;
  int64_t depth;
  int64_t realDepth;
  int64_t width;
  Expr begin;
  Expr step;
  Expr trips;
  int64_t chunkTrips = 1;
  int64_t keptTrips = 1;
};

} // namespace

void emitContraction(TileLowering &lowering, scf::ForOp loop,
                     const View &result, const Expr &rows,
                     const Expr &columns) {
  Contraction(lowering, loop).emit(result, rows, columns);
}

} // namespace mlir::tile::cpu

// A loop that only sums matmuls, as one product blocked for the caches.
//
// The loop is cut into chunks of many trips, whatever depth its tiles have. For
// each chunk, the ops that make the second operand run first and fill packed
// panels; then one long product runs over them. The first operand is read from
// its array when it can be, and otherwise gathered in the same way. A block of
// few rows reads the second from its array too.
//
// The product runs only over the rows, columns and depth that the arrays have.
//
// The panels stay in the arena. If the thread's next block would make the same
// ones, as the blocks of one column of a matrix product do, it skips the
// packing.

#include "FewRows.h"
#include "Matmul.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::tile::cpu {
namespace {

/// The panels of a chunk should fill at most part of the L2 cache, and a strip
/// of the first operand part of L1.
constexpr int64_t kChunkBytes = 256 << 10;
constexpr int64_t kStripRowBytes = 2048;
/// Few rows use each panel so briefly that it should stay in L1.
constexpr int64_t kBriefChunkBytes = 32 << 10;

class Contraction : SumLoop {
public:
  Contraction(TileLowering &lowering, scf::ForOp loop)
      : SumLoop(lowering, loop), type(form.real),
        height(getShapeOf(matmul.getA())[0]), realDepth(form.getDepth(depth)),
        width(form.getColumns(getShapeOf(matmul.getB())[1])) {
    std::optional<APInt> known = loop.getStaticTripCount();
    int64_t most = known ? known->getLimitedValue(INT32_MAX) : INT32_MAX;

    int64_t bytes = getByteSize(type);
    int64_t tripBytes = realDepth * width * bytes;
    chunkTrips =
        std::max<int64_t>(1, std::min({most, kChunkBytes / tripBytes,
                                       kStripRowBytes / (realDepth * bytes)}));
    briefTrips =
        std::clamp<int64_t>(kBriefChunkBytes / tripBytes, 1, chunkTrips);
    keptTrips = std::max(chunkTrips, std::min(most, kKeptBytes / tripBytes));
  }

  void emit(const View &result, const Expr &rows, const Expr &columns) {
    // The sum is rounded to a narrower result only at the end.
    View sum = result.element == form.wide
                   ? result
                   : View::allocate(e, form.wide, result.shape);
    View initial = getInitialSum();
    Slice makesB(loop, matmul.getB());
    Expr isDone = emitFewRows(*this, initial, sum, rows, columns);
    // A block of few rows is the last of its column.
    auto [panels, keeps, isPacked] = findPanels(
        makesB, columns, (!isDone) & (rows >= std::min(height, kFewRows + 1)));
    // The padding keeps its rows from sharing cache sets.
    int64_t line = kCacheLine / getByteSize(form.left);
    View gathered = View::allocate(
        e, form.left, {height, (ceilDiv(chunkTrips * depth, line) + 1) * line});

    // A loop of no trips still runs one chunk, which copies the initial value.
    Emitter::Values state{e.get(select(isDone, trips, 0)),
                          e.get(!isDone, e.getI1Type())};
    e.loopWhile(
        state, [&](ValueRange now) { return (e(now[0]) < trips) | e(now[1]); },
        [&](ValueRange now) {
          Expr first = e(now[0]);
          Chunk chunk = planChunk(first, rows);
          View a = prepareA(chunk, rows, gathered);
          View b =
              panels.slice(1, select(keeps, first, 0) * realDepth, realDepth);
          Expr isInPlace =
              placeB(chunk, columns, (rows <= kFewRows) & (!keeps), b);
          e.when((!isPacked) & (!isInPlace),
                 [&] { packB(makesB, chunk, columns, b); });
          View addend = sum;
          addend.offset = 0;
          addend.base = *select(e(now[1]), e(initial.getAddress(e)),
                                e(sum.getAddress(e)));
          addend.strides[0] =
              select(e(now[1]), initial.strides[0], sum.strides[0]);
          auto real = [&](View matrix) {
            matrix.strides[1] = 1;
            return form.viewResult(matrix);
          };
          emitExactProduct(e, {form, form.viewLeft(a), b, real(addend),
                               real(sum), form.getDepth(chunk.depth), rows,
                               form.getColumns(columns)});
          return Emitter::Values{*(first + chunk.trips),
                                 e.get(0, e.getI1Type())};
        });
    copy(e, sum, result);
  }

private:
  struct Chunk {
    Expr first;
    Expr trips;
    /// Beyond this, both operands are zero.
    Expr depth;
  };

  /// In memory, with contiguous rows of the sum's type.
  View getInitialSum() {
    View view = lowering.getView(loop.getInitArgs()[0]);
    if (view.kind == View::Kind::Memory && view.element == form.wide &&
        view.strides[1].is(1))
      return view;
    View distinct = view.slice(0, 0, view.strides[0].is(0) ? 1 : height);
    View dense = View::allocate(e, form.wide, distinct.shape);
    copy(e, distinct, dense, form.isUnsigned);
    return dense.broadcast(view.shape);
  }

  void forEachTrip(const Slice &slice, const Chunk &chunk,
                   function_ref<void(const Expr &)> use) {
    e.loop(0, chunk.trips, 1, [&](Expr i) {
      enter(slice, chunk.first + i);
      use(i);
      for (Operation *op : slice.ops)
        for (Value result : op->getResults())
          lowering.views.erase(result);
    });
  }

  /// Where an operand's padding starts in a chunk, along its `axis`, or else
  /// the chunk's depth.
  Expr findPadding(Value operand, int64_t axis, const Chunk &chunk) {
    LoadOp load = findZeroPaddedLoad(operand, axis);
    if (!slides(load, axis))
      return chunk.depth;
    return getWindow(load, chunk.first).getReach(axis, chunk.depth);
  }

  Chunk planChunk(const Expr &first, const Expr &rows) {
    // Even chunks, so that none is too short to repay its pass over the sum.
    Expr left = trips - first;
    Expr most = select(rows <= kFewRows, briefTrips, chunkTrips);
    Expr chunks = max((left - 1) / most + 1, 1);
    Expr count = min((left - 1) / chunks + 1, left);
    Chunk chunk{first, count, count * depth};
    Expr used = max(findPadding(matmul.getA(), 1, chunk),
                    findPadding(matmul.getB(), 0, chunk));
    chunk.depth = (used + (form.getGroup() - 1)) & -form.getGroup();
    return chunk;
  }

  /// The first operand of a chunk, which this may shorten.
  View prepareA(Chunk &chunk, const Expr &rows, const View &gathered) {
    View a = gathered;
    Expr direct = 0;
    auto load = matmul.getA().getDefiningOp<LoadOp>();
    if (slides(load, 1) && load.getType().getElementType() == form.left) {
      Window window = getWindow(load, chunk.first);
      const View &place = window.getPlace();
      // A ragged last tile whose padding counts gets a chunk of its own.
      Expr reach = window.getReach(1, chunk.depth);
      Expr isShort = reach < chunk.depth;
      direct = window.contains({rows, select(isShort, depth, 1)}) &
               equal(place.strides[1], 1);
      chunk.trips = select(direct & isShort, reach / depth, chunk.trips);
      chunk.depth = min(chunk.depth, chunk.trips * depth);
      a.base = *select(direct, e(place.base), e(a.base));
      a.strides[0] = select(direct, place.strides[0], a.strides[0]);
    }
    e.when(!direct, [&] { gatherA(chunk, rows, gathered); });
    return a;
  }

  void gatherA(const Chunk &chunk, const Expr &rows, const View &gathered) {
    int64_t axis = 1;
    if (LoadOp load = findZeroPaddedLoad(matmul.getA(), axis);
        slides(load, axis) && depth > 1 &&
        load.getType().getElementType() == form.left) {
      // One window for the whole chunk reads long runs of memory.
      SmallVector<int64_t> order{1 - axis, axis};
      return getWindow(load, chunk.first,
                       applyPermutation(gathered.shape, order))
          .transpose(order)
          .readInto(gathered, {}, {{rows, chunk.depth}});
    }
    auto getPart = [&](const Expr &i) {
      return gathered.slice(1, i * depth, depth);
    };
    auto load = matmul.getA().getDefiningOp<LoadOp>();
    if (!load || load->getParentOp() != loop || depth == 1 ||
        !loop.isDefinedOutsideOfLoop(load.getArray()) ||
        load.getType().getElementType() != form.left)
      return forEachTrip(Slice(loop, matmul.getA()), chunk, [&](const Expr &i) {
        copy(e, lowering.getView(matmul.getA()), getPart(i),
             matmul.getIsUnsigned());
      });
    forEachTrip(Slice(loop, load->getOperands()), chunk, [&](const Expr &i) {
      lowering.getWindow(load.getArray(), load.getOffsets(), load)
          .readInto(getPart(i), lowering.scalars.lookupOrNull(load.getPad()));
    });
  }

  /// Makes `panels` a view of the second operand's array, if that is `wanted`
  /// and possible. Returns whether it did.
  Expr placeB(const Chunk &chunk, const Expr &columns, const Expr &wanted,
              View &panels) {
    auto load = matmul.getB().getDefiningOp<LoadOp>();
    int64_t panelWidth = panels.shape[2];
    if (!slides(load, 0) || load.getType().getElementType() != type ||
        realDepth != depth)
      return 0;
    Window window = getWindow(load, chunk.first);
    const View &place = window.getPlace();
    // The product reads whole panels. What lies past its columns is dropped,
    // but must be the array's memory, as it is if enough rows follow.
    Expr whole = (columns + (panelWidth - 1)) / panelWidth * panelWidth;
    Expr further = select(place.strides[0] >= panelWidth, 1, panelWidth);
    Expr isInside = window.contains({chunk.depth, whole}) |
                    (window.contains({chunk.depth + further, columns}) &
                     (place.strides[0] > 0));
    Expr direct = wanted & isInside & equal(place.strides[1], 1);
    panels = panels.settle(e);
    panels.base = *select(direct, e(place.base), e(panels.base));
    panels.strides[0] = select(direct, panelWidth, panels.strides[0]);
    panels.strides[1] = select(direct, place.strides[0], panels.strides[1]);
    return direct;
  }

  void packB(const Slice &makesB, const Chunk &chunk, const Expr &columns,
             const View &panels) {
    auto getPart = [&](const Expr &i) {
      return panels.slice(1, i * realDepth, realDepth);
    };
    auto packTiles = [&] {
      forEachTrip(makesB, chunk, [&](const Expr &i) {
        Panels::pack(e, form.makeRight(e, lowering.getView(matmul.getB())),
                     getPart(i), matmul.getIsUnsigned());
      });
    };
    int64_t axis = 0;
    LoadOp load = findZeroPaddedLoad(matmul.getB(), axis);
    int64_t panelWidth = panels.shape[2];
    if (!slides(load, axis) || load.getType().getElementType() != type ||
        realDepth != depth || panelWidth == 1)
      return packTiles();

    // A tile that is ragged or has gaps would be copied twice, padding and all.
    // A panel at a time also reads contiguous columns in long runs.
    Window whole = getWindow(load, chunk.first).transpose({axis, 1 - axis});
    auto packPanels = [&] {
      e.loop(0, columns, panelWidth, [&](Expr column) {
        Window strip = whole.slice(1, column, panelWidth);
        e.loop(0, chunk.trips, 1, [&](Expr i) {
          strip.slice(0, i * depth, depth)
              .readInto(getPart(i)[column / panelWidth], {},
                        {{depth, panelWidth}});
        });
      });
    };
    e.when(equal(whole.getPlace().strides[1], 1) & whole.contains({1, width}),
           packTiles, packPanels);
  }

  /// The panels, whether they will hold the whole sum, and whether they do so
  /// already. A block fills them for others only if it `mayLead`.
  std::tuple<View, Expr, Expr>
  findPanels(const Slice &makesB, const Expr &columns, const Expr &mayLead) {
    // The panels depend on these integers and on memory that must not change.
    SmallVector<Expr> key{trips};
    llvm::copy_if(std::array{begin, step, columns}, std::back_inserter(key),
                  [](const Expr &x) { return !x.getConstant(); });
    Expr keeps = trips <= keptTrips;
    for (Value value : makesB.captured) {
      if (isa<MemRefType>(value.getType()))
        keeps = keeps &
                !lowering.mayChange(value, lowering.schedule.getAllWrites());
      if (lowering.isFixed(value) || value.getDefiningOp<arith::ConstantOp>())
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
    Value words = e.advance(e.scratch, e.arena.reserveKey(std::ssize(key)));
    SmallVector<Value> last =
        loadWords(e, words, SmallVector<Type>(key.size(), e.getI64Type()));
    Expr isPacked = keeps;
    for (auto [now, before] : llvm::zip(key, last))
      isPacked = isPacked & equal(now, e(before));
    keeps = isPacked | (keeps & mayLead);
    key[0] = select(keeps, trips, -1);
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

  Type type;
  /// Of the real product of one trip.
  int64_t height;
  int64_t realDepth;
  int64_t width;
  int64_t chunkTrips = 1;
  int64_t briefTrips = 1;
  int64_t keptTrips = 1;
};

} // namespace

void emitContraction(TileLowering &lowering, scf::ForOp loop,
                     const View &result, const Expr &rows,
                     const Expr &columns) {
  Contraction(lowering, loop).emit(result, rows, columns);
}

} // namespace mlir::tile::cpu

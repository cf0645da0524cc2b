// Reductions, with the map that feeds them in the same loop.
//
// Vectors run along the last axis, and several accumulators hide the latency of
// combining. If that axis is reduced too, the lanes are folded at the end.

#include "Elementwise.h"
#include "RegionVectorizer.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::tile::cpu {
namespace {

constexpr int64_t kAccumulators = 4;
/// The padding of a row of this many vectors is worth a loop of its own.
constexpr int64_t kLongRow = 64;

class Reducer {
public:
  Reducer(VectorEmitter &e, ReduceOp op, Source input, const View &result,
          const IRMapping &scalars)
      : e(e), op(op), scalars(scalars), source(std::move(input)),
        target(result),
        type(op.getKind() && isHalfType(result.element) ? e.getF32Type()
                                                        : result.element) {
    // In `target` the reduced axes have stride 0, so they merge only with each
    // other. Then order the axes: kept, reduced, and the one of the vectors.
    SmallVector<View *> views = source.getViews();
    views.push_back(&target);
    collapse(views);
    SmallVector<int64_t> order;
    int64_t last = target.getRank() - 1;
    for (int64_t axis : llvm::seq(last))
      order.insert(target.strides[axis].is(0) ? order.end()
                                              : order.begin() + numKept++,
                   axis);
    order.push_back(last);
    width = source.getNativeWidth(e);
    if (numKept > 0 && hasNarrowRows(order[numKept - 1])) {
      --numKept;
      std::rotate(&order[numKept], &order[numKept + 1], order.end());
    }
    for (View *view : views)
      *view = view->transpose(order);
  }

  void emit() {
    ArrayRef<int64_t> kept = ArrayRef(target.shape).take_front(numKept);
    if (!target.strides.back().is(0))
      return e.nest(kept, [&](ArrayRef<Expr> at) { reduceColumns(at); });
    if (numKept > 0 && kept.back() >= getRowWidth() / 2)
      return e.nest(kept.drop_back(),
                    [&](ArrayRef<Expr> at) { reduceManyRows(at); });
    e.nest(kept, [&](ArrayRef<Expr> at) {
      View element = target[at];
      e.store(element.getAddress(e),
              e.convert(foldLanes(reduceRow(at)), target.element));
    });
  }

private:
  /// Accumulators, which may differ in width.
  using Group = SmallVector<Lanes>;

  /// Whether vectors had better run along the kept `axis`, past short rows.
  bool hasNarrowRows(int64_t axis) const {
    constexpr int64_t kWidest = 8;
    auto isNear = [&](const View &view) {
      return !view.clip && below(view.strides[axis], kWidest + 1).is(1);
    };
    return target.strides.back().is(0) && target.strides[axis].is(1) &&
           2 * target.shape.back() <= width && target.shape[axis] >= width &&
           source.outputs.empty() && llvm::all_of(source.inputs, isNear);
  }

  Lanes combine(const Lanes &a, const Lanes &b) {
    int64_t lanes = getWidth(a[0]);
    std::optional<ReduceKind> kind = op.getKind();
    if (!kind)
      return e.splat(RegionVectorizer(e, lanes, scalars)
                         .emit(op.getCombiner().front(), {a, b})[0],
                     lanes);
    return combineLanes(e, *kind, op.getIsUnsigned(), a, b);
  }

  /// What `combine` leaves unchanged; nothing is known for a region.
  std::optional<Lanes> getIdentity(int64_t lanes) {
    std::optional<ReduceKind> kind = op.getKind();
    if (!kind)
      return std::nullopt;
    Lanes identity = e.getZeros(type, lanes);
    identity[0] = e.get(tile::getIdentity(*kind, op.getIsUnsigned(), type),
                        identity[0].getType());
    return identity;
  }

  Lanes slice(const Lanes &lanes, int64_t first, int64_t count) {
    return llvm::map_to_vector<2>(
        lanes, [&](Value part) { return sliceLanes(e, part, first, count); });
  }

  /// Combines `b` into the first lanes of `a`, which is no narrower.
  Lanes merge(const Lanes &a, const Lanes &b) {
    int64_t wide = getWidth(a[0]);
    int64_t narrow = getWidth(b[0]);
    if (wide == narrow)
      return combine(a, b);
    Lanes merged = slice(combine(slice(a, 0, narrow), b), 0, wide);
    Expr isMerged = e.getLaneNumbers(wide, e.getI32Type()) < narrow;
    for (auto [part, old] : llvm::zip(merged, a))
      part = *select(isMerged, e(part), e(old));
    return merged;
  }

  Lanes foldLanes(Lanes lanes) {
    for (int64_t n = getWidth(lanes[0]); n > 1; n /= 2)
      lanes = combine(slice(lanes, 0, n / 2), slice(lanes, n / 2, n / 2));
    return lanes;
  }

  /// Folds each of `n` vectors, and gives the results as the lanes of one. Each
  /// step halves the number of vectors, so a row costs about one combination.
  Lanes foldTogether(Group rows) {
    int64_t lanes = getWidth(rows[0][0]);
    for (int64_t block = lanes / 2; block >= 1; block /= 2) {
      for (int64_t i = 0; i < block; ++i) {
        Lanes low;
        Lanes high;
        for (auto [a, b] : llvm::zip(rows[i], rows[i + block])) {
          auto [first, second] = exchangeBlocks(e, a, b, block);
          low.push_back(first);
          high.push_back(second);
        }
        rows[i] = combine(low, high);
      }
    }
    return rows[0];
  }

  /// Combines the groups that `read` gives for 0 to `count`. Without an
  /// identity, `count` must be positive.
  Group accumulate(const Expr &count, ArrayRef<int64_t> widths,
                   function_ref<Group(Expr)> read) {
    if (count.is(1))
      return read(0);
    auto flatten = [](const Group &group) {
      Emitter::Values parts;
      for (const Lanes &lanes : group)
        llvm::append_range(parts, lanes);
      return parts;
    };
    auto unflatten = [&](ValueRange parts) {
      size_t size = parts.size() / widths.size();
      Group group;
      for (; !parts.empty(); parts = parts.drop_front(size))
        group.emplace_back(parts.take_front(size));
      return group;
    };
    Group initial;
    for (int64_t lanes : widths)
      initial.push_back(getIdentity(lanes).value_or(e.getZeros(type, lanes)));
    return unflatten(
        e.loop(0, count, 1, flatten(initial), [&](Expr i, ValueRange carried) {
          Group next = read(i);
          // With no identity, the first values start the accumulators.
          return e.choose(
              op.getKind() ? 0 : equal(i, 0), [&] { return flatten(next); },
              [&] {
                Group sums = unflatten(carried);
                for (auto [sum, lanes] : llvm::zip(sums, next))
                  sum = combine(sum, lanes);
                return flatten(sums);
              });
        }));
  }

  /// Accumulates over the reduced axes other than the last.
  Group accumulateRows(ArrayRef<Expr> at, ArrayRef<int64_t> widths,
                       function_ref<Group(const Source &)> read) {
    if (std::ssize(at) + 1 == target.getRank())
      return read(source.getRow(e, at));
    return accumulate(target.shape[at.size()], widths, [&](Expr i) {
      SmallVector<Expr> deeper(at);
      deeper.push_back(i);
      return accumulateRows(deeper, widths, read);
    });
  }

  /// Cuts `count` elements into vectors of `lanes` and a narrower last one.
  static SmallVector<int64_t> cut(int64_t count, int64_t lanes) {
    SmallVector<int64_t> widths(count / lanes, lanes);
    if (count % lanes != 0)
      widths.push_back(count % lanes);
    return widths;
  }

  Group readGroup(const Source &row, Expr first, ArrayRef<int64_t> widths) {
    Group group;
    while (group.size() < widths.size()) {
      int64_t lanes = widths[group.size()];
      int64_t count = llvm::count(widths, lanes);
      for (const Lanes &vector : row.readRun(e, first, lanes, count))
        group.push_back(e.convert(vector, type));
      first = first + lanes * count;
    }
    return group;
  }

  /// The last axis is kept, so each lane is a result.
  void reduceColumns(ArrayRef<Expr> at) {
    View result = target[at];
    while (result.getRank() > 1)
      result = result[Expr(0)];
    // Long runs matter where the rows lie far apart.
    int64_t vectors = source.map ? kAccumulators : 2 * kAccumulators;
    e.forEachVector(target.shape.back(), width * vectors, 1,
                    [&](Expr first, int64_t count) {
                      SmallVector<int64_t> widths = cut(count, width);
                      Group sums =
                          accumulateRows(at, widths, [&](const Source &row) {
                            return readGroup(row, first, widths);
                          });
                      for (auto [sum, lanes] : llvm::zip(sums, widths))
                        result.write(e, std::exchange(first, first + lanes),
                                     lanes, e.convert(sum, target.element));
                    });
  }

  /// The widest power of 2 that a row fills.
  int64_t getRowWidth() const {
    return std::min<int64_t>(width,
                             llvm::bit_floor<uint64_t>(target.shape.back()));
  }

  /// Reduces the vectors from `first` to `last` of a clipped row to one.
  Lanes reduceEdge(const Source &row, const Expr &first, int64_t last,
                   ArrayRef<int64_t> widths) {
    int64_t lanes = widths.front();
    int64_t step = lanes * std::ssize(widths);
    auto [end, padding] = row.getPadding();
    Expr padded = last >= kLongRow * lanes ? max(last - end, 0) / step : 0;
    Expr split = last - padded * step;
    Lanes sum = accumulate((split - first) / lanes, lanes, [&](Expr i) {
      return readGroup(row, first + i * lanes, lanes);
    })[0];
    auto addPadding = [&] {
      Lanes all = sum;
      Group rest = accumulate(padded, widths, [&](Expr i) {
        return readGroup(padding, split + i * step, widths);
      });
      for (const Lanes &more : rest)
        all = combine(all, more);
      return llvm::to_vector(all);
    };
    return Lanes(
        e.choose(padded > 0, addPadding, [&] { return llvm::to_vector(sum); }));
  }

  /// Reduces to one vector of `getRowWidth` lanes.
  Lanes reduceRow(ArrayRef<Expr> at) {
    int64_t extent = target.shape.back();
    int64_t lanes = getRowWidth();
    int64_t step = lanes * std::min(source.getUnrolling(e), extent / lanes);
    SmallVector<int64_t> widths = cut(step, lanes);
    Group sums = accumulateRows(at, widths, [&](const Source &row) {
      auto inside = row.getUnclipped(extent, step);
      Group group = accumulate(
          inside ? inside->first : extent / step, widths, [&](Expr i) {
            if (inside && !i.getConstant())
              e.usualTrips[e.getBlock()] = extent / step;
            return readGroup(inside ? inside->second : row, i * step, widths);
          });
      int64_t done = extent / step * step;
      if (inside) {
        done = extent / lanes * lanes;
        group.back() = combine(
            group.back(), reduceEdge(row, inside->first * step, done, widths));
      }
      Group rest = readGroup(row, done, cut(extent - done, lanes));
      for (auto [sum, more] : llvm::zip(group, rest))
        sum = merge(sum, more);
      return group;
    });
    for (size_t i = 1; i < sums.size(); i += 2)
      sums.push_back(combine(sums[i - 1], sums[i]));
    return sums.back();
  }

  /// Reduces the rows of the last kept axis, a vector of results at a time.
  void reduceManyRows(ArrayRef<Expr> at) {
    int64_t lanes = getRowWidth();
    View partial = View::allocate(e, type, {lanes, lanes});
    View result = target[at];
    result.shape.resize(1);
    result.strides.resize(1);
    e.forEachVector(result.shape[0], lanes, 1, [&](Expr first, int64_t count) {
      e.loop(0, count, 1, [&](Expr i) {
        SmallVector<Expr> row(at);
        row.push_back(first + i);
        partial[i].write(e, 0, lanes, reduceRow(row));
      });
      Group rows;
      for (int64_t i = 0; i < lanes; ++i)
        rows.push_back(partial[Expr(std::min(i, count - 1))].read(e, 0, lanes));
      result.write(
          e, first, count,
          e.convert(slice(foldTogether(rows), 0, count), target.element));
    });
  }

  VectorEmitter &e;
  ReduceOp op;
  const IRMapping &scalars;
  Source source;
  /// The result, broadcast to the shape of the source.
  View target;
  /// What the accumulators hold.
  Type type;
  int64_t numKept = 0;
  int64_t width = 0;
};

} // namespace

Lanes combineLanes(Emitter &e, ReduceKind kind, bool isUnsigned, const Lanes &a,
                   const Lanes &b) {
  Expr x = e(a[0]);
  Expr y = e(b[0]);
  if (kind == ReduceKind::Add)
    return a.size() == 1 ? Lanes{*(x + y)}
                         : Lanes{*(x + y), *(e(a[1]) + e(b[1]))};
  if (kind == ReduceKind::Mul)
    return a.size() == 1 ? Lanes{*(x * y)}
                         : Lanes{*(x * y - e(a[1]) * e(b[1])),
                                 *(x * e(b[1]) + e(a[1]) * y)};
  bool isMax = kind == ReduceKind::Max;
  if (isUnsigned)
    return {*select(isMax ? below(x, y) : below(y, x), y, x)};
  // This keeps a NaN in `x`, in one instruction. One in `y` needs a second.
  Expr extreme = isMax ? max(y, x) : min(y, x);
  return {*(getElementTypeOrSelf(*x).isFloat() ? select(equal(y, y), extreme, y)
                                               : extreme)};
}

void emitReduce(VectorEmitter &e, ReduceOp op, const Source &source,
                const View &result, const IRMapping &scalars) {
  View target = result.broadcast(getShapeOf(op.getSource()));
  source.forEachBand(e, [&](Source band, const std::optional<Expr> &first) {
    View part =
        first ? target.slice(0, *first, band.getViews()[0]->shape[0]) : target;
    Reducer(e, op, std::move(band), part, scalars).emit();
  });
}

} // namespace mlir::tile::cpu

// Reductions: in each thread, then across lanes, then across warps.
//
// Each step folds one bit of the index away. Clearing a bit lowers a
// coordinate, so if the upper of two partners is an element, the lower is too.
// Padding is therefore dropped with one test, and no identity is needed.

#include "Anchors.h"
#include "Generators.h"

namespace mlir::tile::device {

static Value combineIf(ThreadEmitter &e, const Combiner &combiner,
                       const Expr &exists, Value low, Value high) {
  if (!combiner.loops)
    return *select(exists, e(combiner.combine(low, high)), e(low));
  return e.choose(
      exists, [&] { return Values{combiner.combine(low, high)}; },
      [&] { return Values{low}; })[0];
}

static Tile reduceAxis(ThreadEmitter &e, const Tile &tile, int64_t axis,
                       const Combiner &combiner) {
  Layout layout = tile.layout;
  Index along = layout.getBits(axis);
  llvm::MapVector<Index, Value> sums;
  for (auto [index, value] : llvm::zip(tile.indices, tile.values))
    sums[index] = value;

  for (Index rest = layout.getRegisterBits() & along; rest != 0;) {
    Index bit = takeLowest(rest);
    for (auto &[index, value] : sums)
      if (index & bit)
        sums[index ^ bit] =
            combineIf(e, combiner, e.holdsElement(layout, index),
                      sums[index ^ bit], value);
    sums.remove_if([&](const auto &sum) { return sum.first & bit; });
  }

  for (int64_t i : llvm::seq(kLaneBits)) {
    Index bit = layout.threads[i] & along;
    if (bit == 0)
      continue;
    layout.threads[i] = 0;
    Expr isLow = equal(e.thread & (1 << i), 0);
    for (auto &[index, value] : sums) {
      Expr own = e(value);
      Expr other = e(e.shuffle(value, 1 << i, /*isRelative=*/true));
      Expr exists = e.holdsElement(layout, index | bit);
      value = combiner.commutesExactly && exists.is(1)
                  ? combiner.combine(*own, *other)
                  : combineIf(e, combiner, exists, *select(isLow, own, other),
                              *select(isLow, other, own));
    }
  }

  // What is left is a shorter axis, with one partial result for each warp.
  Index warpBits = layout.getThreadBits() & along;
  DenseMap<Index, int64_t> places;
  forEachSubset(warpBits, [&](Index index) {
    if (layout.contains(index))
      places.try_emplace(index, places.size());
  });
  Coordinates shape(layout.getShape());
  shape[axis] = places.size();
  Layout partial = layout.map(shape, [&](Index bit) {
    return bit & along ? Grid(shape).place(axis, places.at(bit))
                       : Grid(shape).join(layout.split(bit));
  });
  Tile partials(partial, tile.element, Values(llvm::make_second_range(sums)));
  if (warpBits == 0)
    return partials;
  Layout gathered = partial.map(
      shape, [&](Index bit) { return bit & ~partial.getBits(axis); });
  SharedTile shared = stage(
      e, partials, {shape, tile.element, orderAxes(layout.getRank(), axis)});
  return reduceAxis(e, fetch(e, shared, gathered), axis, combiner);
}

Tile emitReduction(ThreadEmitter &e, Tile tile, ArrayRef<int64_t> axes,
                   const Combiner &combiner) {
  Coordinates order(axes);
  llvm::sort(order, std::greater());
  for (int64_t axis : order)
    tile = reduceAxis(e, tile, axis, combiner);
  return tile;
}

} // namespace mlir::tile::device

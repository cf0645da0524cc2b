// Loops and branches that carry tiles.

#include "TileLowering.h"

namespace mlir::tile::cpu {

static SmallVector<Value> getTiles(ValueRange values) {
  return llvm::filter_to_vector(values, isTile);
}

/// Copies all tiles to their targets as if at once.
void TileLowering::assign(ValueRange tiles, ArrayRef<View> targets) {
  SmallVector<View> sources;
  for (auto [tile, target] : llvm::zip_equal(tiles, targets)) {
    // Only a view of a block argument can lie in a target that is not final.
    Value root = tile;
    while (root.getDefiningOp() && isViewOp(root.getDefiningOp()))
      root = root.getDefiningOp()->getOperand(0);
    View source = getView(tile);
    if (isa<BlockArgument>(root) && isTile(root) && !source.isSameAs(target) &&
        llvm::any_of(targets, [&](const View &other) {
          return !views.contains(root) || getView(root).base == other.base;
        })) {
      View saved = View::allocate(e, source.element, source.shape);
      copy(e, source, saved);
      source = saved;
    }
    sources.push_back(source);
  }
  for (auto [source, target] : llvm::zip(sources, targets))
    copy(e, source, target);
}

/// Each tile that a region op carries or returns gets one buffer for the whole
/// op. The op is then rebuilt with only its other values.
void TileLowering::emitControlFlow(Operation *op) {
  auto getScalars = [&](ValueRange values) {
    SmallVector<Value> mapped;
    for (Value value : values)
      if (!isTile(value))
        mapped.push_back(scalars.lookup(value));
    return mapped;
  };
  SmallVector<View> results = llvm::map_to_vector(
      getTiles(op->getResults()), [&](Value v) { return getDestination(v); });
  // An scf.while passes one set of values to its first region, and another to
  // its second region and its results.
  SmallVector<View> inits = results;
  if (isa<scf::WhileOp>(op))
    inits = llvm::map_to_vector(getTiles(op->getOperands()), [&](Value v) {
      return View::allocate(e, getElementTypeOrSelf(v), getShapeOf(v));
    });
  if (!isa<scf::IfOp>(op))
    assign(getTiles(op->getOperands()), inits);

  OperationState state(op->getLoc(), op->getName(),
                       getScalars(op->getOperands()), {}, op->getAttrs());
  for (Value result : op->getResults())
    if (!isTile(result))
      state.addTypes(result.getType());
  for (unsigned i = 0; i < op->getNumRegions(); ++i)
    state.addRegion();
  Operation *rebuilt = e.create(state);

  for (auto [i, region] : llvm::enumerate(op->getRegions())) {
    if (region.empty())
      continue;
    bool isAfter = isa<scf::WhileOp>(op) && i == 1;
    ArrayRef<View> incoming = isAfter ? results : inits;
    ArrayRef<View> outgoing = isAfter ? inits : results;
    Block &block = region.front();
    OpBuilder::InsertionGuard guard(e);
    Block *copy = e.createBlock(&rebuilt->getRegion(i));
    for (BlockArgument argument : block.getArguments())
      if (!isTile(argument))
        scalars.map(argument,
                    copy->addArgument(argument.getType(), argument.getLoc()));
    SmallVector<Value> carried = getTiles(block.getArguments());
    for (auto [argument, view] : llvm::zip(carried, incoming))
      views[argument] = view;

    Operation *terminator = block.getTerminator();
    SmallVector<Value> yielded = getTiles(terminator->getOperands());
    for (auto [k, tile] : llvm::enumerate(yielded))
      if (isa<scf::ForOp>(op)
              ? schedule.canUpdateInPlace(cast<BlockArgument>(carried[k]), tile)
              : tile.getParentBlock() == &block)
        destinations.try_emplace(tile, outgoing[k]);
    Prefetcher prefetcher(e);
    prefetchers[&block] = &prefetcher;
    emit(block);
    assign(yielded, outgoing);
    prefetcher.insert(*copy, llvm::none_of(block, [](Operation &inner) {
      return isa<ReduceOp, ScanOp, FFTOp, MatmulOp, scf::ForOp>(inner);
    }));
    prefetchers.erase(&block);
    e.create(terminator->getLoc(), terminator->getName().getIdentifier(),
             getScalars(terminator->getOperands()));
    for (Value tile : yielded)
      destinations.erase(tile);
    for (Value tile : schedule.getDying(terminator))
      views.erase(tile);
  }
  auto next = rebuilt->result_begin();
  for (Value result : op->getResults())
    if (!isTile(result))
      scalars.map(result, *next++);
}

} // namespace mlir::tile::cpu

// Stores and sums into arrays, with the ops that compute straight into them.

#include "TileLowering.h"

namespace mlir::tile::cpu {

Expr TileLowering::outgrowsCaches(Value array) {
  // Half as much again as a common last-level cache.
  constexpr int64_t kLeastBytes = 48 << 20;
  if (!isFixed(array) || llvm::any_of(array.getUsers(), llvm::IsaPred<LoadOp>))
    return 0;
  Expr total = 0;
  for (Operation &op : entry)
    for (Value other : op.getResults()) {
      if (!scalars.contains(other) ||
          llvm::none_of(other.getUsers(), llvm::IsaPred<LoadOp, StoreOp>) ||
          !isArray(other))
        continue;
      Expr bytes = getByteSize(getElementTypeOrSelf(other));
      for (const Expr &size : ArrayLayout(e, scalars.lookup(other)).sizes)
        bytes = bytes * size;
      total = total + bytes;
    }
  return total >= kLeastBytes;
}

/// Whether `emitInto` writes the tile row by row, once.
bool TileLowering::isElementwise(Value tile) const {
  return views.contains(tile) ? isReadable(getView(tile))
                              : isa<MapOp>(tile.getDefiningOp());
}

void TileLowering::emitInto(Value tile, const View &target) {
  if (isElementwise(tile)) {
    Source source = getSource(tile);
    source.outputs.emplace_back(source.result, target);
    emitMap(e, source);
  } else if (views.contains(tile)) {
    copy(e, getView(tile), target);
  } else {
    destinations[tile] = target;
    emit(tile.getDefiningOp());
  }
}

void TileLowering::write(Operation *op, Producer producer, const Expr &mustCopy,
                         function_ref<void(const View &)> produce) {
  Value array = getWrittenArray(op);
  ValueRange offsets = op->getOperands().drop_front(2);
  Window window = getWindow(array, offsets, op->getOperand(0));
  if (producer == Producer::RowLoop)
    window.prepareForRowLoops();
  if (producer == Producer::ExactProduct) {
    window.allowOverhang();
    return window.write(produce, mustCopy);
  }
  if (isa<AtomicAddOp>(op)) {
    prefetchNext(op, array, offsets, window);
    awaitTurn(e);
    return window.add(produce, mustCopy);
  }
  Expr streams = 0;
  if (producer == Producer::RowLoop || producer == Producer::Matmul)
    streams = window.allowStreaming(outgrowsCaches(array));
  prefetchNext(op, array, offsets, window, !streams);
  window.write(produce, mustCopy);
}

void TileLowering::emitWrite(Operation *op) {
  Value tile = op->getOperand(0);
  auto produce = [&](const View &target) { emitInto(tile, target); };
  if (!isTile(tile))
    return write(op, Producer::Other, 0, [&](const View &target) {
      copy(e, View::splat(scalars.lookup(tile), {}), target);
    });
  if (isElementwise(tile))
    return write(op, Producer::RowLoop, 0, produce);
  Operation *source = views.contains(tile) ? nullptr : tile.getDefiningOp();
  if (isa_and_present<MatmulOp>(source) && !sharesMatmuls)
    return write(op, Producer::Matmul, 0, produce);

  // A gather or a loop reads its arrays while it writes the result.
  Expr overlaps = 0;
  if (auto gather = dyn_cast_if_present<GatherOp>(source);
      gather && isArray(gather.getSource()))
    overlaps = mayChange(gather.getSource(), op);
  auto loop = dyn_cast_if_present<scf::ForOp>(source);
  if (!loop)
    return write(op, Producer::Other, overlaps, produce);
  loop.walk([&](LoadOp load) {
    overlaps = overlaps | mayChange(load.getArray(), op);
  });
  // A sum that has to be rounded is copied whole.
  bool isExact = matchContraction(loop).getAccumulationType() ==
                 getElementTypeOrSelf(tile);
  auto store = cast<StoreOp>(op);
  Window window = getWindow(store.getArray(), store.getOffsets(), tile);
  write(op, isExact ? Producer::ExactProduct : Producer::Other, overlaps,
        [&](const View &target) {
          emitContraction(*this, loop, target,
                          window.getReach(0, target.shape[0]),
                          window.getReach(1, target.shape[1]));
        });
}

void TileLowering::emitTogether(Source &source, ArrayRef<Operation *> users) {
  ReduceOp reduce = dyn_cast<ReduceOp>(users.back());
  auto getNumber = [](Operation *user) {
    return cast<OpResult>(user->getOperand(0)).getResultNumber();
  };
  // The last write's window is the outermost, so a copy to it comes last.
  auto open = [&](auto &self, ArrayRef<Operation *> writes) -> void {
    if (writes.empty() && !reduce)
      return emitMap(e, source);
    if (writes.empty()) {
      source.result = getNumber(reduce);
      return emitReduce(e, reduce, source, getDestination(reduce), scalars);
    }
    Operation *last = writes.back();
    auto rivals =
        llvm::filter_to_vector(writes.drop_back(), [&](Operation *op) {
          return !areInDifferentPlanes(op, last);
        });
    write(last, Producer::RowLoop, mayChange(getWrittenArray(last), rivals),
          [&](const View &target) {
            source.outputs.emplace_back(getNumber(last), target);
            self(self, writes.drop_back());
          });
  };
  open(open, users.drop_back(reduce ? 1 : 0));
}

} // namespace mlir::tile::cpu

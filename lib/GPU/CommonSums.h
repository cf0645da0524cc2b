// Additions that all blocks make to the same elements, as for a loss or the
// gradient of a bias.
//
// Atomics on one address run one after another. So a kernel with such additions
// gets only as many thread blocks as can run at once. Each takes many blocks in
// turn, sums their tiles in registers, and adds the sum in its last turn.

#ifndef TILE_LIB_GPU_COMMONSUMS_H
#define TILE_LIB_GPU_COMMONSUMS_H

#include "ThreadEmitter.h"

namespace mlir::tile::device {

/// Those of a kernel with layouts, as far as registers allow.
SmallVector<AtomicAddOp> findCommonSums(KernelOp kernel);

/// What a thread carries from one block to the next.
class CommonSums {
public:
  CommonSums(ThreadEmitter &e, KernelOp kernel);

  bool has(Operation *op) const { return starts.contains(op); }
  /// Adds this block's `parts` of the op's value, and returns the totals.
  ArrayRef<Value> add(Operation *op, ArrayRef<Value> parts);

  Values totals;
  Expr isLastTurn = 1;

private:
  ThreadEmitter &e;
  DenseMap<Operation *, size_t> starts;
};

} // namespace mlir::tile::device

#endif

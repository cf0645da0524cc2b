#include "SharedBudget.h"

#include "Anchors.h"

namespace mlir::tile::device {

/// What a tile takes if it is copied for one op.
static int64_t countCopyBytes(Value tile) {
  return isShared(tile.getType()) ? SharedLayout(tile.getType()).bytes
                                  : getSharedLayout(getLayout(tile.getType()),
                                                    getElementTypeOrSelf(tile))
                                        .bytes;
}

int64_t countScratchBytes(Operation *op, int64_t threads,
                          function_ref<bool(OpOperand &)> isStaged) {
  if (isa<ReduceOp>(op))
    return countCopyBytes(op->getResult(0)) * threads / kWarpSize;
  if (isa<ScatterOp, AtomicOp>(op))
    return op->getNumResults() != 0 ? countCopyBytes(op->getResult(0)) : 0;
  int64_t bytes = 0;
  for (OpOperand &use : op->getOpOperands())
    if (isSharedOperand(use) ? !isStaged(use)
                             : isa<FFTOp, ConvertOp>(op) ||
                                   (isa<ReshapeOp>(op) && !getSourceMap(op)))
      bytes += countCopyBytes(use.get());
  return isa<MatmulOp, ConvertOp>(op) ? std::min(bytes, kMostCopiedBytes)
                                      : bytes;
}

} // namespace mlir::tile::device

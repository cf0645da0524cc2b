// Estimates of shared memory, for the passes that come before it is allocated.

#ifndef TILE_LIB_GPU_SHAREDBUDGET_H
#define TILE_LIB_GPU_SHAREDBUDGET_H

#include "Encodings.h"
#include "TileDialect/GPU/Target.h"

namespace mlir::tile::device {

/// The margin is for small buffers, and for gaps between large ones.
inline int64_t getSharedBudget(const Target &target) {
  return target.sharedBytes / 16 * 15;
}

/// About the shared memory that `op` takes for itself, if the operands that
/// `isStaged` accepts are there already.
int64_t countScratchBytes(Operation *op, int64_t threads,
                          function_ref<bool(OpOperand &)> isStaged);

} // namespace mlir::tile::device

#endif

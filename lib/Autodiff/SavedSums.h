// The sums of matmul loops that a launch keeps for its adjoint, which would
// otherwise compute them again.

#ifndef TILE_LIB_AUTODIFF_SAVEDSUMS_H
#define TILE_LIB_AUTODIFF_SAVEDSUMS_H

#include "TileDialect/IR/TileOps.h"

namespace mlir::tile {

/// Numbers the loops whose sums may be saved, so that a copy of the kernel can
/// be matched with it. Each sum is no larger than a tile that the block stores,
/// which bounds the memory.
void markSums(KernelOp primal);

/// Has `primal` store the marked sums that the pruned `adjoint` still computes,
/// and that load them instead. Both get the new arrays as their last arguments.
/// Returns those, which are allocated before `launch` and passed by it.
SmallVector<Value> saveSums(LaunchOp launch, KernelOp primal, KernelOp adjoint);

} // namespace mlir::tile

#endif

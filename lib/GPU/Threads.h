// How many threads a kernel gets.

#ifndef TILE_LIB_GPU_THREADS_H
#define TILE_LIB_GPU_THREADS_H

#include "TileDialect/GPU/Target.h"
#include "TileDialect/IR/TileOps.h"

namespace mlir::tile::device {

/// A power of two from 32 to 1024. A `hint` other than 0 is followed as far as
/// registers allow. Fails if the tiles are too large for any number.
FailureOr<int64_t> chooseThreads(KernelOp kernel, const Target &target,
                                 int64_t hint);

} // namespace mlir::tile::device

#endif

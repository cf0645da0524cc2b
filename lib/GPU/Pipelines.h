// Loops whose loads start some trips before they are needed.

#ifndef TILE_LIB_GPU_PIPELINES_H
#define TILE_LIB_GPU_PIPELINES_H

#include "Encodings.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::tile::device {

/// On a loop: how many trips' tiles are in shared memory at once.
constexpr StringLiteral kStagesAttrName = "tile_gpu.stages";
/// On the loads of such a loop that run ahead.
constexpr StringLiteral kAheadAttrName = "tile_gpu.ahead";
/// On such a loop if they use TMA.
constexpr StringLiteral kMappedAttrName = "tile_gpu.mapped";
/// On one such loop of a kernel, if a warp group of its own starts the copies.
constexpr StringLiteral kProducerAttrName = "tile_gpu.producer";
/// On a store or an addition in a loop with TMA, if it can always use vectors.
/// The launch checks the array.
constexpr StringLiteral kAlignedAttrName = "tile_gpu.aligned";
/// On a kernel: its copy with such loops, which a launch tries first.
constexpr StringLiteral kVariantAttrName = "tile_gpu.variant";

/// The ops in `block` that compute `values`, in order. Nothing unless they can
/// run ahead: they are pure and scalar, and use no value that a loop carries.
std::optional<SmallVector<Operation *>> findEarlyOps(Block &block,
                                                     ValueRange values);
/// The same for all that a producer needs from before its loop.
std::optional<SmallVector<Operation *>> findProducerOps(scf::ForOp loop);
/// Null if the kernel has no producer.
scf::ForOp findProducerLoop(KernelOp kernel);
SmallVector<LoadOp> getLoadsAhead(scf::ForOp loop);
/// The loads of a kernel that use TMA, in the order of their tensor maps.
SmallVector<LoadOp> getMappedLoads(Operation *kernel);

/// What one TMA copy of a matrix moves: the length of a row, and their number.
/// A padded row takes in some elements past the tile, which nothing reads.
std::array<int64_t, 2> getBox(const SharedLayout &tile);

} // namespace mlir::tile::device

#endif

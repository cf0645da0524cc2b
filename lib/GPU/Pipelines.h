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
/// On a kernel: its copy with such loops, which a launch tries first.
constexpr StringLiteral kVariantAttrName = "tile_gpu.variant";

/// The ops of the loop that compute a load's offsets, in order. Nothing if they
/// cannot run ahead.
std::optional<SmallVector<Operation *>> findOffsetOps(scf::ForOp loop,
                                                      LoadOp load);
SmallVector<LoadOp> getLoadsAhead(scf::ForOp loop);
/// The loads of a kernel that use TMA, in the order of their tensor maps.
SmallVector<LoadOp> getMappedLoads(Operation *kernel);

/// What one TMA copy of a matrix moves: the length of a row, and their number.
/// A padded row takes in some elements past the tile, which nothing reads.
std::array<int64_t, 2> getBox(const SharedLayout &tile);

} // namespace mlir::tile::device

#endif

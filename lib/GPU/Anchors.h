// The layouts that ops work best in, or need.

#ifndef TILE_LIB_GPU_ANCHORS_H
#define TILE_LIB_GPU_ANCHORS_H

#include "Encodings.h"

namespace mlir::tile::device {

/// The axis of `tile` along which `array` is, or is likely to be, contiguous.
int64_t getContiguousAxis(Value array, Type tile);

/// Each thread has one vector along `axis`, and its neighbour the next.
Layout getBlockedLayout(Type tile, int64_t axis, int64_t threads);
/// Whether each access of a warp along `axis` uses whole sectors of memory, or
/// whole lines where that matters.
bool isCoalesced(const Layout &layout, Type element, int64_t axis,
                 bool isAtomic);

/// Thread t runs the lanes t, t + threads, ..., and has their whole vectors.
Layout getLaneLayout(ArrayRef<int64_t> shape, int64_t threads);

/// The depth of one `mma.sync` or `wgmma` of 16-bit numbers.
constexpr int64_t kTensorDepth = 16;
/// The bits of a thread's number within the four warps of a `wgmma`.
constexpr int64_t kGroupBits = 7;
/// On a matmul whose warps take 16 rows each, for as long as there are rows.
/// `wgmma` needs that, and so does a result that stays in registers for the
/// next matmul.
constexpr StringLiteral kByRowsAttrName = "tile_gpu.by_rows";

/// On a matmul whose first or second operand is a transpose, and so likely to
/// be contiguous along the other axis.
constexpr std::array<StringLiteral, 2> kTurnedAttrNames{"tile_gpu.turned_a",
                                                        "tile_gpu.turned_b"};

bool usesTensorCores(MatmulOp op);
/// The most threads that can share a matmul by rows, and by `wgmma`; or 0.
int64_t countRowThreads(MatmulOp op);
int64_t countGroupThreads(MatmulOp op);
/// Whether the first operand is in the registers that tensor cores take it
/// from.
bool takesRegisters(MatmulOp op);
/// Whether the operands are staged for `wgmma`.
bool usesWarpGroups(MatmulOp op);
/// Whether `use` is read from shared memory.
bool isSharedOperand(OpOperand &use);
/// Of the result: the fragments of `mma.sync`, or a block for each thread.
Layout getMatmulLayout(MatmulOp op, int64_t threads);

/// How many neighbouring butterflies a thread takes together: two, if it has
/// that many and their points then fill a vector.
int64_t countFFTNeighbours(FFTOp op, int64_t threads);
/// The radix of each pass.
std::vector<int64_t> getRadices(FFTOp op, int64_t threads);
/// The layout in which a first or last pass has its points in registers. There
/// is none if the tile has padding.
std::optional<Layout> getPassLayout(FFTOp op, int64_t radix, int64_t threads);

/// What is left of a layout once `axes` are reduced.
Layout getReducedLayout(const Layout &source, ArrayRef<int64_t> axes);

} // namespace mlir::tile::device

#endif

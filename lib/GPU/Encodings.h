// Tiles' types as places: layouts in registers, and rows in shared memory.

#ifndef TILE_LIB_GPU_ENCODINGS_H
#define TILE_LIB_GPU_ENCODINGS_H

#include "Layout.h"
#include "TileDialect/GPU/Dialect.h"
#include "TileDialect/IR/TileOps.h"

namespace mlir::tile::device {

bool isShared(Type type);
/// The type must have a `LayoutAttr`.
Layout getLayout(Type type);
RankedTensorType withLayout(Type type, const Layout &layout);

/// A tile in shared memory. Its rows lie an odd number of vectors apart, so
/// that neighbouring ones start in different banks.
struct SharedLayout {
  /// The type must have a `SharedAttr`.
  explicit SharedLayout(Type type);
  /// `order` lists the axes from the one that is contiguous.
  SharedLayout(ArrayRef<int64_t> shape, Type element, ArrayRef<int64_t> order,
               bool padsRows = true);

  Coordinates shape;
  Type element;
  /// In elements.
  Coordinates strides;
  /// The contiguous one; -1 for rank 0.
  int64_t axis;
  /// Whole vectors of this many elements can be read and written, even at the
  /// end of a row.
  int64_t width = 1;
  int64_t bytes;
};

/// A conversion or a matmul that would copy more than this to shared memory
/// does so in several rounds.
constexpr int64_t kMostCopiedBytes = 72 << 10;
/// How much of an axis goes in each round, if all of it takes `bytes`.
inline int64_t countPerRound(int64_t extent, int64_t bytes) {
  return bytes <= kMostCopiedBytes
             ? extent
             : llvm::bit_floor<uint64_t>(
                   std::max<int64_t>(extent * kMostCopiedBytes / bytes, 1));
}

/// All axes: `first`, and then the others from the last.
Coordinates orderAxes(int64_t rank, int64_t first);
/// The order in which a tile is best written from registers, and that layout.
Coordinates getLaneOrder(const Layout &layout);
SharedLayout getSharedLayout(const Layout &layout, Type element);
RankedTensorType withSharedOrder(Type type, ArrayRef<int64_t> order);

/// Whether `use` is read from shared memory.
bool isSharedOperand(OpOperand &use);

/// For a broadcast of a tile, a transpose, or a reshape that keeps padded
/// indices: from the index of a result to that of its source. Empty otherwise.
std::function<Index(Index)> getSourceMap(Operation *op);

} // namespace mlir::tile::device

#endif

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
/// How many scalars a thread has of a value that is not in shared memory.
int64_t countParts(Type type);
RankedTensorType withLayout(Type type, const Layout &layout);

/// How `wgmma` and TMA keep a matrix of 16-bit numbers: in panels with rows of
/// 32, 64 or 128 bytes, within which vectors trade places by an XOR.
struct Swizzle {
  /// The offset of an element in bytes, for numbers or for `Expr`.
  template <typename T>
  T locate(T row, T column) const {
    T offset = (column >> (llvm::Log2_64(rowBytes) - 1)) * panelBytes +
               row * rowBytes + (column * 2 & (rowBytes - 1));
    return offset ^ (offset >> 3 & (rowBytes - kVectorBytes));
  }

  /// 0 for no swizzle.
  int64_t rowBytes = 0;
  int64_t panelBytes = 0;
};

/// Each buffer starts in the first bank, and a swizzled one where the pattern
/// does.
constexpr int64_t kBufferAlignment = 128;
constexpr int64_t kSwizzleAlignment = 1024;

/// A tile in shared memory. Unless it is swizzled, its rows lie an odd number
/// of vectors apart, so that neighbouring ones start in different banks.
struct SharedLayout {
  /// The type must have a `SharedAttr`.
  explicit SharedLayout(Type type);
  /// `order` lists the axes from the one that is contiguous. Rows lie an odd
  /// multiple of `padBytes` apart, or with 0 have no gaps.
  SharedLayout(ArrayRef<int64_t> shape, Type element, ArrayRef<int64_t> order,
               int64_t padBytes = kVectorBytes);

  bool isSwizzled() const { return swizzle.rowBytes != 0; }
  int64_t getAlignment() const {
    return isSwizzled() ? kSwizzleAlignment : kBufferAlignment;
  }
  int64_t getAlignedBytes() const {
    return llvm::alignTo(bytes, getAlignment());
  }

  Coordinates shape;
  Type element;
  /// In elements; with a swizzle, within a panel.
  Coordinates strides;
  /// The contiguous one; -1 for rank 0.
  int64_t axis;
  /// Whole vectors of this many elements can be read and written, even at the
  /// end of a row.
  int64_t width = 1;
  int64_t bytes;
  Swizzle swizzle;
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
RankedTensorType withSharedOrder(Type type, ArrayRef<int64_t> order,
                                 bool isSwizzled);

/// Whether a load with this pad, which may be null, gives zero bits.
bool isZeroPad(Value pad);

/// For a broadcast of a tile, a transpose, or a reshape that keeps padded
/// indices: from the index of a result to that of its source. Empty otherwise.
std::function<Index(Index)> getSourceMap(Operation *op);

} // namespace mlir::tile::device

#endif

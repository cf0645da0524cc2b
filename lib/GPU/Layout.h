// Which thread holds which element of a tile.
//
// Each extent is padded to a power of two, so an element's row-major index is
// its coordinates side by side. A layout is a linear map over GF(2) from the
// bits of a thread's number to those of that index. For a tile of 3x30:
//
//   index     r1 r0 c4 c3 c2 c1 c0
//   layout    lanes = [4, 8, 16, 32, 64], warps = [0]
//
// The lanes of a warp choose c2, c3, c4, r0 and r1. The index bits that no
// thread bit chooses, here c0 and c1, number the thread's registers: it holds
// four neighbours in a row. A 0 chooses nothing, so both warps hold the same
// elements; the threads in which all such bits are clear are their owners. Row
// 3 and columns 30 and 31 are padding, which holds any value and never reaches
// memory or a result.

#ifndef TILE_LIB_GPU_LAYOUT_H
#define TILE_LIB_GPU_LAYOUT_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <cstdint>

namespace mlir::tile::device {

constexpr int64_t kLaneBits = 5;
constexpr int64_t kWarpSize = 1 << kLaneBits;
/// The widest access to memory.
constexpr int64_t kVectorBytes = 16;

/// An index into a padded tile, or some of its bits.
using Index = int64_t;
using Coordinates = SmallVector<int64_t, 4>;

/// The indices of a tile's elements.
class Grid {
public:
  explicit Grid(ArrayRef<int64_t> shape);

  ArrayRef<int64_t> getShape() const { return shape; }
  int64_t getRank() const { return std::ssize(shape); }
  Index getAllBits() const { return (Index{1} << shifts.front()) - 1; }
  Index getBits(int64_t axis) const;
  /// The index of the element that is `coordinate` along `axis`.
  Index place(int64_t axis, int64_t coordinate) const {
    return coordinate << shifts[axis + 1];
  }
  int64_t getCoordinate(Index index, int64_t axis) const {
    return (index & getBits(axis)) >> shifts[axis + 1];
  }
  Coordinates split(Index index) const;
  Index join(ArrayRef<int64_t> coordinates) const;
  /// Whether the element is not padding.
  bool contains(Index index) const;

private:
  Coordinates shape;
  /// Where the bits of each axis end, and then 0.
  Coordinates shifts;
};

struct Layout : Grid {
  Layout(ArrayRef<int64_t> shape, ArrayRef<Index> threads)
      : Grid(shape), threads(threads) {}

  bool operator==(const Layout &other) const {
    return threads == other.threads && getShape() == other.getShape();
  }
  Index getThreadBits() const;
  Index getRegisterBits() const { return getAllBits() & ~getThreadBits(); }
  /// The indices of thread 0's elements, ascending, without padding.
  SmallVector<Index> getRegisters() const;
  /// The bits of a thread's number that are clear in owners.
  int64_t getReplicaBits() const;
  /// How many neighbours along `axis` a thread holds, up to `most`.
  int64_t countNeighbours(int64_t axis, int64_t most) const;
  /// The axis along which neighbouring lanes differ; -1 for rank 0.
  int64_t getLaneAxis() const;
  /// The layout in which each thread has the images of its elements. `image`
  /// must be linear.
  Layout map(ArrayRef<int64_t> to, function_ref<Index(Index)> image) const;

  /// The bit, or 0, that each bit of a thread's number chooses.
  SmallVector<Index, 8> threads;
};

/// How a tile gets from one layout to another.
enum class Conversion : uint8_t {
  /// Each thread already has what it needs.
  Registers,
  Shuffles,
  SharedMemory,
};
Conversion planConversion(const Layout &from, const Layout &to);

/// The lowest bit of `bits`, which it removes; 0 if there is none.
Index takeLowest(Index &bits);
/// Visits each number that has only bits of `bits`, ascending.
void forEachSubset(Index bits, function_ref<void(Index)> visit);

} // namespace mlir::tile::device

#endif

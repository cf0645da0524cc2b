#include "Layout.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/MathExtras.h"

namespace mlir::tile::device {

Index takeLowest(Index &bits) {
  Index lowest = bits & -bits;
  bits ^= lowest;
  return lowest;
}

void forEachSubset(Index bits, function_ref<void(Index)> visit) {
  Index subset = 0;
  do {
    visit(subset);
    subset = (subset - bits) & bits;
  } while (subset != 0);
}

Grid::Grid(ArrayRef<int64_t> shape) : shape(shape), shifts(shape.size() + 1) {
  // The cap only keeps the verifier safe from tiles that are past all limits.
  for (int64_t axis = getRank(); axis-- > 0;)
    shifts[axis] = std::min<int64_t>(
        shifts[axis + 1] + llvm::Log2_64_Ceil(shape[axis]), 62);
}

Index Grid::getBits(int64_t axis) const {
  return (Index{1} << shifts[axis]) - (Index{1} << shifts[axis + 1]);
}

Coordinates Grid::split(Index index) const {
  return llvm::map_to_vector<4>(llvm::seq(getRank()), [&](int64_t axis) {
    return getCoordinate(index, axis);
  });
}

Index Grid::join(ArrayRef<int64_t> coordinates) const {
  Index index = 0;
  for (auto [axis, coordinate] : llvm::enumerate(coordinates))
    index |= place(axis, coordinate);
  return index;
}

bool Grid::contains(Index index) const {
  return llvm::all_of(llvm::seq(getRank()), [&](int64_t axis) {
    return getCoordinate(index, axis) < shape[axis];
  });
}

Index Layout::getThreadBits() const {
  Index bits = 0;
  for (Index bit : threads)
    bits |= bit;
  return bits;
}

SmallVector<Index> Layout::getRegisters() const {
  SmallVector<Index> registers;
  forEachSubset(getRegisterBits(), [&](Index index) {
    if (contains(index))
      registers.push_back(index);
  });
  return registers;
}

int64_t Layout::getReplicaBits() const {
  int64_t bits = 0;
  for (auto [i, bit] : llvm::enumerate(threads))
    bits |= int64_t{bit == 0} << i;
  return bits;
}

int64_t Layout::countNeighbours(int64_t axis, int64_t most) const {
  int64_t held = getCoordinate(getRegisterBits(), axis);
  return std::min(most, ~held & (held + 1));
}

int64_t Layout::getLaneAxis() const {
  Index bit = threads[0] != 0 ? threads[0] : 1;
  for (int64_t axis : llvm::seq(getRank()))
    if (bit & getBits(axis))
      return axis;
  return getRank() - 1;
}

Layout Layout::map(ArrayRef<int64_t> to,
                   function_ref<Index(Index)> image) const {
  return {to, llvm::map_to_vector(threads, image)};
}

Conversion planConversion(const Layout &from, const Layout &to) {
  bool movesLanes = false;
  for (const auto &[i, had, wanted] :
       llvm::enumerate(from.threads, to.threads)) {
    if (had == 0 || had == wanted)
      continue;
    if (i >= kLaneBits)
      return Conversion::SharedMemory;
    movesLanes = true;
  }
  // Each bit that goes from registers to threads doubles the candidates.
  int chosen =
      llvm::popcount<uint64_t>(from.getRegisterBits() & to.getThreadBits());
  if (chosen > (movesLanes ? 1 : 3))
    return Conversion::SharedMemory;
  return movesLanes ? Conversion::Shuffles : Conversion::Registers;
}

} // namespace mlir::tile::device

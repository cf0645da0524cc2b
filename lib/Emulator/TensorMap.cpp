#include "TensorMap.h"

#include "Fault.h"

#include <algorithm>

namespace tileemu {

TensorMap encodeTensorMap(int type, uint32_t rank, uint64_t address,
                          const uint64_t *sizes, const uint64_t *strides,
                          const uint32_t *box, const uint32_t *steps,
                          int swizzleMode) {
  // By the values of CUtensorMapDataType.
  constexpr auto kBytes =
      std::to_array<uint8_t>({1, 2, 4, 4, 8, 8, 2, 4, 8, 2});
  if (type < 0 || type >= std::ssize(kBytes) || swizzleMode < 0 ||
      swizzleMode > 3)
    fail("this type or swizzle is not supported");
  if (rank < 1 || rank > 5 || address % 16 != 0)
    fail("a tensor map has 1 to 5 axes, and starts on a multiple of 16 bytes");
  TensorMap map{TensorMap::kSeal, static_cast<uint8_t>(rank),
                kBytes[type],     static_cast<uint8_t>(16 << swizzleMode),
                address,          {},
                {kBytes[type]},   {}};
  for (uint32_t axis = 0; axis < rank; ++axis) {
    if (sizes[axis] < 1 || sizes[axis] > uint64_t{1} << 32 || box[axis] < 1 ||
        box[axis] > 256 || steps[axis] != 1)
      fail("axis ", axis, " of a tensor map has a bad size, box or step");
    map.sizes[axis] = sizes[axis];
    map.box[axis] = box[axis];
    if (axis == 0)
      continue;
    map.strides[axis] = strides[axis - 1];
    if (map.strides[axis] % 16 != 0 || map.strides[axis] >> 40 != 0)
      fail("a stride of ", map.strides[axis], " bytes is not allowed");
    if (sizes[axis] == 1 &&
        map.strides[axis] < sizes[axis - 1] * map.strides[axis - 1])
      fail("the stride of axis ", axis, " does not span the axis before it");
  }
  // Shorter rows than the swizzle's are allowed on a GPU, but not known here.
  uint32_t rowBytes = box[0] * map.elementBytes;
  if (rowBytes % 16 != 0 || (swizzleMode != 0 && rowBytes != map.swizzleBytes))
    fail("this box cannot have rows of ", rowBytes, " bytes");
  return map;
}

std::vector<std::byte> TensorMap::readBox(GlobalMemory &memory,
                                          std::span<const int32_t> corner,
                                          uint64_t &sectors) const {
  if (int64_t{corner[0]} * elementBytes % 16 != 0)
    fail("a box must start on a multiple of 16 bytes, not at element ",
         corner[0]);
  size_t rows = 1;
  for (int axis = 1; axis < rank; ++axis)
    rows *= box[axis];
  std::vector<std::byte> data(rows * box[0] * elementBytes);
  int64_t begin = std::max(corner[0], 0);
  int64_t end =
      std::min(int64_t{corner[0]} + box[0], static_cast<int64_t>(sizes[0]));
  for (size_t row = 0; row < rows && begin < end; ++row) {
    uint64_t from = address + begin * elementBytes;
    bool exists = true;
    for (size_t axis = 1, rest = row; axis < rank; rest /= box[axis++]) {
      uint64_t at = int64_t{corner[axis]} + rest % box[axis];
      exists &= at < sizes[axis];
      from += at * strides[axis];
    }
    if (!exists)
      continue;
    size_t bytes = (end - begin) * elementBytes;
    std::copy_n(memory.touch(from, bytes, /*changes=*/false), bytes,
                &data[(row * box[0] + begin - corner[0]) * elementBytes]);
    sectors += (from + bytes - 1) / 32 - from / 32 + 1;
  }
  return data;
}

} // namespace tileemu

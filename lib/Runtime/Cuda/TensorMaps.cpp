#include "TensorMaps.h"

#include "../PackedArray.h"

#include <bit>

namespace tilert::cuda {

static PackedArray getArray(const TileLaunch &launch,
                            const TileMappedArray &use) {
  return {reinterpret_cast<const int64_t *>(&launch + 1) + use.word, use.rank,
          use.elementBytes};
}

static bool hasWholeVectors(const PackedArray &array) {
  int64_t steps = array.shape.back();
  for (int64_t stride : array.strides.first(array.strides.size() - 1))
    steps |= stride;
  return array.strides.back() == 1 &&
         (std::bit_cast<int64_t>(array.data) | steps * array.elementBytes) %
                 16 ==
             0;
}

/// Follows what cuda.h requires of cuTensorMapEncodeTiled.
static bool encode(const Driver &driver, const PackedArray &array,
                   const TileMappedArray &use, TensorMap &map) {
  // TMA counts axes from the contiguous one.
  std::array<uint64_t, 5> sizes{};
  std::array<uint64_t, 5> strides{};
  for (int64_t i = 0; i < use.rank; ++i) {
    int64_t axis = use.rank - 1 - (i < 2 ? i ^ use.isTransposed : i);
    int64_t size = array.shape[axis];
    int64_t stride = array.strides[axis];
    // Such an axis never steps, but its stride must span the axis before it.
    if (size == 1)
      stride = i == 0 ? 1
                      : (sizes[i - 1] * strides[i - 1] + 15) / 16 * 16 /
                            use.elementBytes;
    sizes[i] = size;
    strides[i] = stride * use.elementBytes;
    if (size < 1 || size > TILE_LONGEST_MAPPED_AXIS || stride < 1 ||
        strides[i] >> 40 != 0 || (i == 0 ? stride != 1 : strides[i] % 16 != 0))
      return false;
  }
  if (std::bit_cast<uintptr_t>(array.data) % 16 != 0 ||
      overlapsItself(array.shape, array.strides))
    return false;
  // The unsigned type of that size, and the swizzle, as cuda.h numbers them.
  int type = static_cast<int>(use.elementBytes / 2);
  int swizzle = std::bit_width(static_cast<unsigned>(use.swizzleBytes / 32));
  constexpr int kFetches128Bytes = 2;
  std::array<uint32_t, 5> box{static_cast<uint32_t>(use.box[0]),
                              static_cast<uint32_t>(use.box[1]), 1, 1, 1};
  std::array<uint32_t, 5> steps{1, 1, 1, 1, 1};
  driver.encodeTensorMap(&map, type, use.rank, array.data, sizes.data(),
                         &strides[1], box.data(), steps.data(), 0, swizzle,
                         kFetches128Bytes, 0);
  return true;
}

std::vector<TensorMap> mapArrays(const Driver &driver, const TileLaunch &launch,
                                 std::span<const TileMappedArray> uses) {
  std::vector<TensorMap> maps;
  for (const TileMappedArray &use : uses) {
    PackedArray array = getArray(launch, use);
    if (use.box[0] == 0 && use.box[1] != 0 && !hasWholeVectors(array))
      return {};
    if (use.box[0] == 0)
      continue;
    for (const TileMappedArray &other : uses)
      if (other.box[0] == 0 && array.mayOverlap(getArray(launch, other)))
        return {};
    if (!encode(driver, array, use, maps.emplace_back()))
      return {};
  }
  return maps;
}

} // namespace tilert::cuda

#include "PackedArray.h"

#include <algorithm>
#include <bit>

namespace tilert {

PackedArray::PackedArray(const int64_t *words, int64_t rank,
                         int64_t elementBytes)
    : PackedArray({std::bit_cast<std::byte *>(words[0]),
                   {words + 1 + rank, static_cast<size_t>(rank)}},
                  {words + 1, static_cast<size_t>(rank)}, elementBytes) {}

PackedArray::PackedArray(Strided array, std::span<const int64_t> shape,
                         int64_t elementBytes)
    : Strided(array), shape(shape), elementBytes(elementBytes), begin(data),
      end(data) {
  if (std::ranges::count(shape, 0))
    return;
  end += elementBytes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t reach = (shape[axis] - 1) * strides[axis] * elementBytes;
    (reach < 0 ? begin : end) += reach;
  }
}

/// With memory cut into rows of `period` bytes, how many columns the array
/// spans from that of its lowest byte.
static int64_t getWidth(const PackedArray &array, int64_t period) {
  int64_t width = array.elementBytes;
  for (size_t axis = 0; axis < array.shape.size(); ++axis) {
    int64_t step = std::abs(array.strides[axis]) * array.elementBytes;
    width += step % period == 0 ? 0 : (array.shape[axis] - 1) * step;
  }
  return width;
}

bool PackedArray::mayOverlap(const PackedArray &other) const {
  if (std::max(begin, other.begin) >= std::min(end, other.end))
    return false;
  // The two halves of a matrix interleave, but lie in different columns.
  auto separates = [&](int64_t period) {
    if (period == 0)
      return false;
    int64_t gap = ((other.begin - begin) % period + period) % period;
    return getWidth(*this, period) <= gap &&
           gap + getWidth(other, period) <= period;
  };
  for (const PackedArray *array : {this, &other})
    for (int64_t stride : array->strides)
      if (separates(std::abs(stride) * array->elementBytes))
        return false;
  return true;
}

} // namespace tilert

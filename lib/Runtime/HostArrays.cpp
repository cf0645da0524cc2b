// The array operations of host functions.

#include "Call.h"
#include "TileDialect/Runtime/ABI.h"
#include "TileDialect/Runtime/Array.h"

#include <algorithm>
#include <bit>

using namespace tilert;

namespace {
/// An array as argument words hold it.
struct PackedArray : Strided {
  PackedArray(const int64_t *words, int64_t rank)
      : Strided{std::bit_cast<std::byte *>(words[0]),
                {words + 1 + rank, static_cast<size_t>(rank)}},
        shape(words + 1, rank) {}

  /// The first byte of a non-empty array, and the one past its last.
  std::pair<std::byte *, std::byte *> getBounds(int64_t elementBytes) const {
    std::pair bounds(data, data + elementBytes);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      int64_t reach = (shape[axis] - 1) * strides[axis] * elementBytes;
      (reach < 0 ? bounds.first : bounds.second) += reach;
    }
    return bounds;
  }

  std::span<const int64_t> shape;
};
} // namespace

static std::shared_ptr<std::byte> allocate(std::span<const int64_t> shape,
                                           int64_t elementBytes) {
  std::optional<int64_t> bytes = countBytes(shape, elementBytes);
  return bytes ? allocateBytes(*bytes) : nullptr;
}

int32_t tileRtAlloc(int64_t *array, int64_t rank, int64_t elementBytes) {
  std::span<const int64_t> shape(array + 1, rank);
  std::shared_ptr<std::byte> memory = allocate(shape, elementBytes);
  if (!memory)
    return 0;
  array[0] = std::bit_cast<int64_t>(memory.get());
  std::ranges::copy(getRowMajorStrides(shape), array + 1 + rank);
  Call::current()->allocations.emplace(memory.get(), memory);
  return 1;
}

int32_t tileRtFree(void *data) {
  return Call::current()->allocations.erase(data) != 0;
}

int32_t tileRtCopy(const int64_t *to, const int64_t *from, int64_t rank,
                   int64_t elementBytes) {
  PackedArray target(to, rank);
  PackedArray source(from, rank);
  if (std::ranges::count(target.shape, 0))
    return 1;
  auto [targetBegin, targetEnd] = target.getBounds(elementBytes);
  auto [sourceBegin, sourceEnd] = source.getBounds(elementBytes);
  if (targetEnd <= sourceBegin || sourceEnd <= targetBegin) {
    copyElements(target, source, target.shape, elementBytes);
    return 1;
  }
  std::shared_ptr<std::byte> memory = allocate(target.shape, elementBytes);
  if (!memory)
    return 0;
  std::vector<int64_t> strides = getRowMajorStrides(target.shape);
  Strided saved{memory.get(), strides};
  copyElements(saved, source, target.shape, elementBytes);
  copyElements(target, saved, target.shape, elementBytes);
  return 1;
}

void tileRtFill(const int64_t *array, const void *value, int64_t rank,
                int64_t elementBytes) {
  PackedArray target(array, rank);
  std::vector<int64_t> zeros(rank);
  copyElements(target,
               {static_cast<std::byte *>(const_cast<void *>(value)), zeros},
               target.shape, elementBytes);
}

// The array operations of host functions.

#include "Call.h"
#include "PackedArray.h"
#include "Pool.h"
#include "TileDialect/Runtime/ABI.h"

#include <algorithm>
#include <bit>
#include <cstring>

using namespace tilert;

static std::shared_ptr<std::byte> allocate(std::span<const int64_t> shape,
                                           int64_t elementBytes) {
  std::optional<int64_t> bytes = countBytes(shape, elementBytes);
  Call &call = *Call::current();
  std::shared_ptr<std::byte> memory;
  if (bytes && call.stream)
    call.attempt([&] { memory = call.stream->allocate(*bytes); });
  else if (bytes)
    memory = allocateFromPool(*bytes);
  return memory;
}

static void copy(Strided to, Strided from, const PackedArray &model) {
  Call &call = *Call::current();
  if (!call.stream)
    return copyElements(to, from, model.shape, model.elementBytes);
  call.attempt(
      [&] { call.stream->copy(to, from, model.shape, model.elementBytes); });
}

int32_t tileRtAlloc(int64_t *array, int64_t rank, int64_t elementBytes) {
  std::span<const int64_t> shape(array + 1, rank);
  std::optional<Placement> placement =
      placeAxes(shape, {array + 1 + rank, shape.size()});
  std::shared_ptr<std::byte> memory =
      placement ? allocate({&placement->size, 1}, elementBytes) : nullptr;
  if (!memory)
    return 0;
  std::byte *first = memory.get() + placement->origin * elementBytes;
  array[0] = std::bit_cast<int64_t>(first);
  Call::current()->allocations.emplace(first, memory);
  return 1;
}

int32_t tileRtFree(void *data) {
  return Call::current()->allocations.erase(data) != 0;
}

int32_t tileRtCopy(const int64_t *to, const int64_t *from, int64_t rank,
                   int64_t elementBytes) {
  PackedArray target(to, rank, elementBytes);
  PackedArray source(from, rank, elementBytes);
  if (!target.mayOverlap(source)) {
    copy(target, source, target);
    return 1;
  }
  std::shared_ptr<std::byte> memory = allocate(target.shape, elementBytes);
  if (!memory)
    return 0;
  std::vector<int64_t> strides = getRowMajorStrides(target.shape);
  Strided saved{memory.get(), strides};
  copy(saved, source, target);
  copy(target, saved, target);
  return 1;
}

int32_t tileRtAreDisjoint(const int64_t *words, const int64_t *formats,
                          const char *names, int64_t count, int64_t written) {
  std::vector<std::pair<PackedArray, const char *>> arrays;
  arrays.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    arrays.emplace_back(PackedArray(words, formats[2 * i], formats[2 * i + 1]),
                        names);
    words += 1 + 2 * formats[2 * i];
    names += std::strlen(names) + 1;
  }
  for (int64_t i = 0; i < written; ++i)
    for (int64_t j = i; j < count; ++j) {
      const auto &[array, name] = arrays[i];
      if (i == j ? !overlapsItself(array.shape, array.strides)
                 : !array.mayOverlap(arrays[j].first))
        continue;
      if (!tileRtFailed())
        Call::current()->detail = std::string(name) + " overlaps " +
                                  (i == j ? "itself" : arrays[j].second);
      return 0;
    }
  return 1;
}

void tileRtFill(const int64_t *array, const void *value, int64_t rank,
                int64_t elementBytes) {
  PackedArray target(array, rank, elementBytes);
  if (Call &call = *Call::current(); call.stream)
    return call.attempt(
        [&] { call.stream->fill(target, value, target.shape, elementBytes); });
  std::vector<int64_t> zeros(rank);
  copyElements(target,
               {static_cast<std::byte *>(const_cast<void *>(value)), zeros},
               target.shape, elementBytes);
}

// The array operations of host functions.

#include "Call.h"
#include "Memory.h"
#include "TileDialect/Runtime/ABI.h"

#include <algorithm>
#include <bit>
#include <cstring>

using namespace tilert;

/// Gives what `body` returns, or nothing once the call has failed.
static auto withMemory(auto body) {
  Call &call = *Call::current();
  decltype(body(Memory())) result{};
  call.attempt([&] { result = body(Memory{call.stream}); });
  return result;
}

int32_t tileRtAlloc(int64_t *array, int64_t rank, int64_t elementBytes) {
  std::span<const int64_t> shape(array + 1, rank);
  std::optional<Placement> placement =
      placeAxes(shape, {array + 1 + rank, shape.size()});
  std::optional<int64_t> bytes =
      placement ? countBytes({&placement->size, 1}, elementBytes)
                : std::nullopt;
  std::shared_ptr<std::byte> memory = withMemory(
      [&](Memory place) { return bytes ? place.allocate(*bytes) : nullptr; });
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
  return withMemory([&](Memory memory) {
    return memory.copy({to, rank, elementBytes}, {from, rank, elementBytes});
  });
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
  Call &call = *Call::current();
  call.attempt(
      [&] { Memory{call.stream}.fill({array, rank, elementBytes}, value); });
}

// The tapes of tile.push and tile.pop.
//
// Each thread has one stack. Blocks that run on the calling thread push on top
// of the host function's values, and take theirs off before the launch ends.

#include "Call.h"
#include "TileDialect/Runtime/ABI.h"
#include "TileDialect/Runtime/Array.h"

#include <bit>
#include <cstring>

namespace {
/// A loop that never ends must fail before the system kills the process.
constexpr size_t kMostBytes = size_t{4} << 30;

struct Buffer {
  /// Keeps the contents. Null when out of memory or past the limit.
  std::byte *reserve(size_t bytes) {
    if (bytes <= capacity)
      return memory.get();
    if (bytes > kMostBytes)
      return nullptr;
    size_t size = std::bit_ceil(bytes);
    std::shared_ptr<std::byte> larger = tilert::allocateBytes(size);
    if (!larger)
      return nullptr;
    if (memory)
      std::memcpy(larger.get(), memory.get(), capacity);
    memory = larger;
    capacity = size;
    return memory.get();
  }

  std::shared_ptr<std::byte> memory;
  size_t capacity = 0;
};
} // namespace

static thread_local Buffer tape;

size_t &tilert::getTapeHeight() {
  thread_local size_t height = 0;
  return height;
}

/// A value takes whole words, and one more for its type.
static size_t getEntrySize(int64_t bytes) { return (bytes + 7) / 8 * 8 + 8; }

void *tileRtPush(int64_t bytes, int64_t type) {
  size_t &height = tilert::getTapeHeight();
  size_t size = getEntrySize(bytes);
  std::byte *bottom = tape.reserve(height + size);
  if (!bottom)
    return nullptr;
  height += size;
  std::memcpy(bottom + height - 8, &type, 8);
  return bottom + height - size;
}

void *tileRtPop(int64_t bytes, int64_t type) {
  size_t &height = tilert::getTapeHeight();
  size_t size = getEntrySize(bytes);
  if (height < size ||
      std::memcmp(tape.memory.get() + height - 8, &type, 8) != 0)
    return nullptr;
  height -= size;
  return tape.memory.get() + height;
}

void *tileRtLaneTapes(int64_t bytes) {
  thread_local Buffer lanes;
  return lanes.reserve(bytes);
}

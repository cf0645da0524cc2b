#include "Pool.h"

#include "TileDialect/Runtime/Array.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>

namespace tilert {

/// The C library reuses smaller blocks by itself.
static constexpr int64_t kLeastPooled = 64 << 10;

namespace {
class Pool {
public:
  std::shared_ptr<std::byte> take(int64_t bytes) {
    std::scoped_lock lock(mutex);
    auto found = std::ranges::find(blocks, bytes, &Block::bytes);
    if (found == blocks.end())
      return nullptr;
    std::shared_ptr<std::byte> memory = found->memory;
    blocks.erase(found);
    kept -= bytes;
    return memory;
  }

  void give(std::shared_ptr<std::byte> memory, int64_t bytes) {
    std::scoped_lock lock(mutex);
    blocks.push_front({std::move(memory), bytes});
    kept += bytes;
    trim();
  }

  void setThreshold(int64_t bytes) {
    std::scoped_lock lock(mutex);
    threshold = bytes;
    trim();
  }

  /// Never destroyed, since memory may come back to it during exit.
  static Pool &get() {
    static Pool &pool = *new Pool;
    return pool;
  }

  std::atomic<int64_t> threshold = 256 << 20;

private:
  void trim() {
    for (; kept > threshold; blocks.pop_back())
      kept -= blocks.back().bytes;
  }

  struct Block {
    std::shared_ptr<std::byte> memory;
    int64_t bytes;
  };

  std::mutex mutex;
  /// The last to be freed, which is the likeliest to be in a cache, comes
  /// first.
  std::deque<Block> blocks;
  int64_t kept = 0;
};
} // namespace

void setPoolThreshold(int64_t bytes) { Pool::get().setThreshold(bytes); }

std::shared_ptr<std::byte> allocateFromPool(int64_t bytes) {
  Pool &pool = Pool::get();
  if (bytes < kLeastPooled || bytes > pool.threshold)
    return allocateBytes(bytes);
  std::shared_ptr<std::byte> memory = pool.take(bytes);
  if (!memory)
    memory = allocateBytes(bytes);
  if (!memory)
    return nullptr;
  return {memory.get(),
          [memory, bytes](std::byte *) { Pool::get().give(memory, bytes); }};
}

} // namespace tilert

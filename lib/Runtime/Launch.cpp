// Runs the blocks of a grid on oneTBB's threads.

#include "Call.h"
#include "TileDialect/Runtime/ABI.h"
#include "TileDialect/Runtime/Array.h"

#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <optional>

using tilert::Call;

/// The least work, in nanoseconds, that is worth handing to another thread.
static constexpr int64_t kLeastShare = 2000;

/// Each calling thread has its own arena, so callers never wait for a slot.
static tbb::task_arena &getThreadPool(int threads) {
  thread_local std::optional<tbb::task_arena> pool;
  if (!pool || pool->max_concurrency() != threads)
    pool.emplace(threads);
  return *pool;
}

void tileRtLaunch(TileBlocks run, const int64_t *words, int64_t blocks,
                  int64_t cost) {
  static const int cores = tbb::info::default_concurrency();
  Call &call = *Call::current();
  int threads = call.threads > 0 ? std::min(call.threads, cores) : cores;
  int64_t grain = std::max<int64_t>(kLeastShare / cost, 1);
  if (threads == 1 || blocks < 2 * grain) {
    if (blocks > 0)
      run(words, 0, blocks);
    return;
  }

  // Threads steal ranges, so the launch never waits for one that has not
  // started, as it would at an OpenMP barrier. Long ranges let neighbouring
  // blocks share what they have packed.
  grain = std::max(grain, blocks / (int64_t{8} * threads));
  call.isParallel = true;
  getThreadPool(threads).execute([&] {
    tbb::parallel_for(tbb::blocked_range<int64_t>(0, blocks, grain),
                      [&](const tbb::blocked_range<int64_t> &range) {
                        tilert::CallScope scope(call);
                        if (!call.error)
                          run(words, range.begin(), range.end());
                      });
  });
  call.isParallel = false;
}

void *tileRtScratch(int64_t bytes) {
  thread_local std::shared_ptr<std::byte> arena;
  thread_local int64_t capacity = 0;
  if (bytes > capacity) {
    arena.reset();
    arena = tilert::allocateBytes(bytes);
    capacity = arena ? bytes : 0;
  }
  return arena.get();
}

void tileRtLock() {
  if (Call *call = Call::current(); call->isParallel)
    call->atomics.lock();
}

void tileRtUnlock() {
  if (Call *call = Call::current(); call->isParallel)
    call->atomics.unlock();
}

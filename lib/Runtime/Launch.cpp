// Runs the blocks of a grid on oneTBB's threads.

#include "Launch.h"

#include "Call.h"
#include "TileDialect/Runtime/Array.h"

#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <thread>
#include <utility>

// The thread sanitizer cannot see the ordering within oneTBB.
#ifdef TILE_SANITIZES_THREADS
#include <sanitizer/tsan_interface.h>
static void showRelease(void *address) { __tsan_release(address); }
static void showAcquire(void *address) { __tsan_acquire(address); }
#else
static void showRelease(void *) {}
static void showAcquire(void *) {}
#endif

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

/// The first of the blocks that this thread is running, if they take turns.
static thread_local int64_t firstBlock = 0;

int64_t tilert::adjustCost(int64_t cost) {
  // For tests, whose small launches would otherwise never meet a second thread.
  static const bool alwaysShares = std::getenv("TILE_ALWAYS_SHARE");
  return alwaysShares ? 1'000'000 : cost;
}

int64_t tilert::getLeastBlocks(int64_t cost) {
  return cost == 0 ? INT64_MAX : std::max<int64_t>(kLeastShare / cost, 1);
}

/// The threads that the current call may use.
static int getThreadLimit() {
  static const int cores = tbb::info::default_concurrency();
  int wanted = Call::current()->threads;
  return wanted > 0 ? std::min(wanted, cores) : cores;
}

int64_t tilert::countThreads(int64_t blocks, int64_t cost) {
  return std::clamp<int64_t>(blocks / getLeastBlocks(cost), 1,
                             getThreadLimit());
}

/// The number of the shared launch that this thread is working on, or 0.
static thread_local uint64_t currentLaunch = 0;
static thread_local bool isScratchKept = false;

static void runRange(Call &call, uint64_t launch, const tilert::RangeBody &body,
                     const tbb::blocked_range<int64_t> &range) {
  tilert::CallScope scope(call);
  currentLaunch = launch;
  if (!call.error)
    body(range.begin(), range.end());
  currentLaunch = 0;
}

void tilert::shareRanges(int64_t count, int64_t grain, const RangeBody &body) {
  // Threads steal ranges, so the launch never waits for one that has not
  // started, as it would at an OpenMP barrier.
  static std::atomic<uint64_t> launches = 0;
  uint64_t launch = ++launches;
  Call &call = *Call::current();
  int threads = getThreadLimit();
  grain = std::max(grain, count / (int64_t{8} * threads));
  call.isParallel = true;
  showRelease(&call);
  getThreadPool(threads).execute([&] {
    tbb::parallel_for(tbb::blocked_range<int64_t>(0, count, grain),
                      [call = &call, body = &body,
                       launch](const tbb::blocked_range<int64_t> &range) {
                        showAcquire(call);
                        runRange(*call, launch, *body, range);
                        showRelease(&call->isParallel);
                      });
  });
  showAcquire(&call.isParallel);
  call.isParallel = false;
}

void tilert::runInTurns(TileBlocks run, const int64_t *words, int64_t blocks,
                        int64_t threads) {
  // Blocks are claimed in order by running threads, so each wait ends.
  Call &call = *Call::current();
  std::atomic<int64_t> next = 0;
  call.turn = 0;
  call.takesTurns = true;
  shareRanges(threads, 1, [&](int64_t, int64_t) {
    while (!call.error && (firstBlock = next++) < blocks) {
      run(words, firstBlock, firstBlock + 1);
      tileRtAwaitTurn();
      ++call.turn;
    }
  });
  call.takesTurns = false;
}

void tileRtAwaitTurn() {
  if (Call *call = Call::current(); call->takesTurns)
    while (call->turn != firstBlock)
      std::this_thread::yield();
}

void tileRtLaunch(TileBlocks run, const int64_t *words, int64_t blocks,
                  int64_t cost) {
  cost = tilert::adjustCost(cost);
  if (tilert::countThreads(blocks, cost) > 1)
    tilert::shareRanges(
        blocks, tilert::getLeastBlocks(cost),
        [&](int64_t begin, int64_t end) { run(words, begin, end); });
  else if (blocks > 0)
    run(words, 0, blocks);
}

int64_t tileRtCountHalvings(int64_t blocks, int64_t products, int64_t most) {
  constexpr int64_t kProductsPerNanosecond = 128;
  int64_t halvings = 0;
  while (blocks > 0 && blocks < INT32_MAX && 2 << halvings <= most) {
    int64_t parts = blocks << (halvings + 1);
    int64_t cost = tilert::adjustCost(
        std::max<int64_t>(products / kProductsPerNanosecond / parts, 1));
    if (tilert::countThreads(parts, cost) <= parts / 2)
      break;
    ++halvings;
  }
  return halvings;
}

void *tileRtScratch(int64_t bytes) {
  thread_local std::shared_ptr<std::byte> arena;
  thread_local int64_t capacity = 0;
  thread_local uint64_t lastLaunch = 0;
  isScratchKept = std::exchange(lastLaunch, currentLaunch) == currentLaunch &&
                  currentLaunch != 0;
  if (bytes > capacity) {
    arena.reset();
    arena = tilert::allocateBytes(bytes);
    capacity = arena ? bytes : 0;
  }
  return arena.get();
}

int32_t tileRtIsScratchKept() { return isScratchKept; }

void tileRtLock() {
  tileRtAwaitTurn();
  if (Call *call = Call::current(); call->isParallel)
    call->atomics.lock();
}

void tileRtUnlock() {
  if (Call *call = Call::current(); call->isParallel)
    call->atomics.unlock();
}

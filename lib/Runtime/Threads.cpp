// Shares work among oneTBB's threads. They steal it, so a job never waits for
// one that has not started, as it would at an OpenMP barrier.

#include "Threads.h"

#include "Call.h"

#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <vector>

// The thread sanitizer cannot see the ordering within oneTBB.
#ifdef TILE_SANITIZES_THREADS
#include <sanitizer/tsan_interface.h>
static void showRelease(void *address) { __tsan_release(address); }
static void showAcquire(void *address) { __tsan_acquire(address); }
#else
static void showRelease(void *) {}
static void showAcquire(void *) {}
#endif

namespace tilert {

int getThreadLimit() {
  static const int cores = tbb::info::default_concurrency();
  int wanted = Call::current()->threads;
  return wanted > 0 ? std::min(wanted, cores) : cores;
}

/// Each calling thread has its own arena, so callers never wait for a slot.
static tbb::task_arena &getThreadPool(int threads) {
  thread_local std::optional<tbb::task_arena> pool;
  if (!pool || pool->max_concurrency() != threads)
    pool.emplace(threads);
  return *pool;
}

static thread_local uint64_t currentJob = 0;

uint64_t getCurrentJob() { return currentJob; }

/// Pieces shorter than this part of a thread's work would cost more to hand out
/// than they could save.
static constexpr int64_t kPiecesInShare = 48;

/// Pieces shrink as a thread's work runs out, so that threads end together even
/// if one is twice as fast.
static int64_t getPiece(int64_t left, int64_t least) {
  return std::max(left / 3, least);
}

namespace {
/// What is left of one thread's range. The thread takes from the front, and so
/// meets the same memory in each launch. Idle threads take from the back.
struct alignas(64) Share {
  /// Empty if nothing is left.
  tbb::blocked_range<int64_t> take(int64_t least, bool isOwner) {
    std::scoped_lock lock(mutex);
    int64_t size = std::min(getPiece(end - begin, least), end - begin);
    int64_t first = isOwner ? std::exchange(begin, begin + size) : end -= size;
    return {first, first + size};
  }

  tbb::spin_mutex mutex;
  int64_t begin;
  int64_t end;
};

/// What is left of a chain that no thread is running.
struct Waiting {
  /// The longest chain goes first, so that none is left to run alone. But one
  /// whose memory another core holds must be twice as long.
  int64_t getUrgency(int64_t own) const {
    return thread == own ? 2 * (end - begin) + 1 : end - begin;
  }

  int64_t chain;
  int64_t thread;
  int64_t begin;
  int64_t end;
};
} // namespace

/// Calls `work` with each number below `threads`, side by side if threads are
/// free.
static void runOnThreads(int64_t threads, const auto &work) {
  static std::atomic<uint64_t> jobs = 0;
  uint64_t job = ++jobs;
  Call &call = *Call::current();
  auto runTask = [&call, &work, job](int64_t own) {
    CallScope scope(call);
    currentJob = job;
    work(own);
    currentJob = 0;
  };
  call.isParallel = true;
  showRelease(&runTask);
  getThreadPool(getThreadLimit()).execute([&] {
    // The sanitizer cannot know that a task may read its closure.
    tbb::parallel_for(int64_t{0}, threads,
                      [run = &runTask,
                       done = &job] [[gnu::no_sanitize_thread]] (int64_t own) {
                        showAcquire(run);
                        (*run)(own);
                        showRelease(done);
                      });
  });
  showAcquire(&job);
  call.isParallel = false;
}

void shareRanges(int64_t count, int64_t grain, const RangeBody &body) {
  int64_t threads = std::clamp<int64_t>(count / grain, 1, getThreadLimit());
  int64_t least = std::max(grain, count / threads / kPiecesInShare);
  std::vector<Share> shares(threads);
  for (int64_t i = 0; i < threads; ++i) {
    shares[i].begin = splitEvenly(count, threads, i);
    shares[i].end = splitEvenly(count, threads, i + 1);
  }
  runOnThreads(threads, [&](int64_t own) {
    for (int64_t i = 0; i < threads; ++i)
      while (!Call::current()->error) {
        auto range = shares[(own + i) % threads].take(least, i == 0);
        if (range.empty())
          break;
        body(range.begin(), range.end());
      }
  });
}

void shareChains(const Chains &chains, int64_t grain, const ChainBody &body) {
  int64_t threads = std::min<int64_t>(chains.count, getThreadLimit());
  std::vector<Waiting> waiting;
  waiting.reserve(chains.count);
  for (int64_t i = 0; i < chains.count; ++i)
    waiting.push_back({i, i * threads / chains.count, chains.getBegin(i),
                       chains.getBegin(i + 1)});
  int64_t left = chains.getBegin(chains.count);
  // All threads take one lock, so more of them need longer pieces.
  int64_t least = chains.count == threads
                      ? left
                      : std::max(grain * std::max<int64_t>(threads / 2, 1),
                                 left / threads / kPiecesInShare);
  tbb::spin_mutex mutex;
  runOnThreads(threads, [&](int64_t own) {
    std::unique_lock lock(mutex);
    while (!waiting.empty() && !Call::current()->error) {
      auto next = std::ranges::max_element(
          waiting, {}, [=](const Waiting &w) { return w.getUrgency(own); });
      auto [chain, thread, begin, end] = std::exchange(*next, waiting.back());
      waiting.pop_back();
      int64_t stop = std::min(begin + getPiece(left / threads, least), end);
      left -= stop - begin;
      lock.unlock();
      body(chain, begin, stop);
      lock.lock();
      if (stop < end)
        waiting.push_back({chain, own, stop, end});
    }
  });
}

} // namespace tilert

// Shares work among oneTBB's threads. They steal it, so a job never waits for
// one that has not started, as it would at an OpenMP barrier.

#include "Threads.h"

#include "Call.h"

#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/parallel_reduce.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <queue>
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
/// Work that threads do for the current call.
class Job {
public:
  /// Runs an algorithm of oneTBB, whose tasks must each go through `runTask`.
  /// Until then, the sanitizer cannot know that they may read their closures.
  void run(auto algorithm) {
    call.isParallel = true;
    showRelease(this);
    getThreadPool(getThreadLimit()).execute(algorithm);
    showAcquire(&isDone);
    call.isParallel = false;
  }

  void runTask(auto body) {
    showAcquire(this);
    {
      CallScope scope(call);
      currentJob = number;
      if (!call.error)
        body();
      currentJob = 0;
    }
    showRelease(&isDone);
  }

  /// For a task that follows others.
  void runLaterTask(auto body) {
    showAcquire(&isDone);
    runTask(body);
  }

private:
  static inline std::atomic<uint64_t> count = 0;

  Call &call = *Call::current();
  uint64_t number = ++count;
  /// Only its address is used, by the sanitizer.
  char isDone = 0;
};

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
} // namespace

/// Calls `work` with each number below `threads`, side by side if threads are
/// free.
static void runOnThreads(int64_t threads, const auto &work) {
  Job job;
  job.run([&] {
    tbb::parallel_for(
        int64_t{0}, threads,
        [job = &job, work = &work] [[gnu::no_sanitize_thread]] (int64_t own) {
          job->runTask([=] { (*work)(own); });
        });
  });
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

void shareChains(int64_t chains, int64_t length, int64_t grain,
                 const RangeBody &body) {
  int64_t threads = getThreadLimit();
  if (length <= grain || chains <= threads ||
      chains >= kPiecesInShare * threads)
    return shareRanges(chains, std::max<int64_t>(grain / length, 1),
                       [&](int64_t begin, int64_t end) {
                         body(begin * length, end * length);
                       });

  // The longest chain goes first, so that none is left to run alone.
  struct Chain {
    auto operator<=>(const Chain &) const = default;
    int64_t left;
    int64_t end;
  };
  std::priority_queue<Chain> waiting;
  for (int64_t i = 1; i <= chains; ++i)
    waiting.push({length, i * length});
  int64_t left = chains * length;
  int64_t least = std::max(grain, left / threads / kPiecesInShare);
  tbb::spin_mutex mutex;
  runOnThreads(threads, [&](int64_t) {
    std::unique_lock lock(mutex);
    while (!waiting.empty() && !Call::current()->error) {
      Chain chain = waiting.top();
      waiting.pop();
      int64_t first = chain.end - chain.left;
      int64_t size = std::min(getPiece(left / threads, least), chain.left);
      left -= size;
      lock.unlock();
      body(first, first + size);
      lock.lock();
      if (size < chain.left)
        waiting.push({chain.left - size, chain.end});
    }
  });
}

void shareParts(int64_t count, const std::function<void(int64_t)> &run,
                const std::function<void(int64_t, int64_t)> &join) {
  using Range = tbb::blocked_range<int64_t>;
  Job job;
  job.run([&] {
    // The value of a range is its first part, which holds all its sums.
    tbb::parallel_deterministic_reduce(
        Range(0, count), int64_t{0},
        [job = &job, run = &run] [[gnu::no_sanitize_thread]] (const Range &one,
                                                              int64_t) {
          int64_t part = one.begin();
          job->runTask([=] { (*run)(part); });
          return part;
        },
        [job = &job, join = &join] [[gnu::no_sanitize_thread]] (int64_t into,
                                                                int64_t from) {
          job->runLaterTask([=] { (*join)(into, from); });
          return into;
        });
  });
}

} // namespace tilert

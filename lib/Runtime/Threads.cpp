#include "Threads.h"

#include "Call.h"
#include "Scratch.h"

#include <algorithm>
#include <mutex>

namespace tilert {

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
  std::pair<int64_t, int64_t> take(int64_t least, bool isOwner) {
    std::scoped_lock lock(mutex);
    int64_t size = std::min(getPiece(end - begin, least), end - begin);
    int64_t first = isOwner ? std::exchange(begin, begin + size) : end -= size;
    return {first, first + size};
  }

  int64_t begin;
  int64_t end;
  tbb::spin_mutex mutex = {};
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

void shareRanges(int64_t count, int64_t grain, const RangeBody &body) {
  int64_t threads = std::clamp<int64_t>(count / grain, 1, getThreadLimit());
  int64_t least = std::max(grain, count / threads / kPiecesInShare);
  Scratch<Share, 16> shares(threads);
  for (int64_t i = 0; i < threads; ++i)
    std::construct_at(&shares[i], splitEvenly(count, threads, i),
                      splitEvenly(count, threads, i + 1));
  auto work = [=, shares = shares.data(), &body](int64_t own) {
    for (int64_t i = 0; i < threads; ++i)
      while (!Call::current()->error) {
        auto [begin, end] = shares[(own + i) % threads].take(least, i == 0);
        if (begin == end)
          break;
        body(begin, end);
      }
  };
  runOnThreads(threads, std::ref(work));
}

void shareChains(std::span<const int64_t> cuts, int64_t grain,
                 const ChainBody &body) {
  int64_t chains = std::ssize(cuts) - 1;
  int64_t threads = std::min<int64_t>(chains, getThreadLimit());
  Scratch<Waiting, 64> list(chains);
  for (int64_t i = 0; i < chains; ++i)
    list[i] = {i, i * threads / chains, cuts[i], cuts[i + 1]};
  struct alignas(64) {
    tbb::spin_mutex mutex;
    std::span<Waiting> waiting;
    int64_t left;
  } all{{}, list, cuts.back()};
  // All threads take one lock, so more of them need longer pieces.
  int64_t least = chains == threads
                      ? all.left
                      : std::max(grain * std::max<int64_t>(threads / 2, 1),
                                 all.left / threads / kPiecesInShare);
  auto work = [=, &all, &body](int64_t own) {
    auto &[mutex, waiting, left] = all;
    std::unique_lock lock(mutex);
    while (!waiting.empty() && !Call::current()->error) {
      auto next = std::ranges::max_element(
          waiting, {}, [=](const Waiting &w) { return w.getUrgency(own); });
      auto [chain, thread, begin, end] = std::exchange(*next, waiting.back());
      waiting = waiting.first(waiting.size() - 1);
      int64_t stop = std::min(begin + getPiece(left / threads, least), end);
      left -= stop - begin;
      lock.unlock();
      body(chain, begin, stop);
      lock.lock();
      if (stop < end) {
        waiting = {waiting.data(), waiting.size() + 1};
        waiting.back() = {chain, own, stop, end};
      }
    }
  };
  runOnThreads(threads, std::ref(work));
}

} // namespace tilert

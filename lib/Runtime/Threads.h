// The ways in which the current call can share work among threads.

#ifndef TILE_LIB_RUNTIME_THREADS_H
#define TILE_LIB_RUNTIME_THREADS_H

#include <algorithm>
#include <cstdint>
#include <functional>

namespace tilert {

/// The threads that the current call may use.
int getThreadLimit();

/// A number for the shared work that this thread is doing, or 0 if there is
/// none. No number is used twice.
uint64_t getCurrentJob();

/// Where a piece begins, if 0 to `count` is cut into `pieces` of like size.
inline int64_t splitEvenly(int64_t count, int64_t pieces, int64_t piece) {
  return count / pieces * piece + std::min(count % pieces, piece);
}

using RangeBody = std::function<void(int64_t begin, int64_t end)>;

/// Covers 0 to `count` with ranges of about `grain` or more, in no order.
void shareRanges(int64_t count, int64_t grain, const RangeBody &body);

/// The same for `chains` runs of `length`. The ranges of a chain run in order,
/// though not always on one thread.
void shareChains(int64_t chains, int64_t length, int64_t grain,
                 const RangeBody &body);

/// Runs each part, and joins the finished ones into part 0. The tree of joins
/// depends on `count` alone, whichever threads run it.
void shareParts(int64_t count, const std::function<void(int64_t part)> &run,
                const std::function<void(int64_t into, int64_t from)> &join);

} // namespace tilert

#endif

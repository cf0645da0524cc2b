// The ways in which the current call can share work among threads.

#ifndef TILE_LIB_RUNTIME_THREADS_H
#define TILE_LIB_RUNTIME_THREADS_H

#include "Team.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>

namespace tilert {

/// Where a piece begins, if 0 to `count` is cut into `pieces` of like size.
inline int64_t splitEvenly(int64_t count, int64_t pieces, int64_t piece) {
  return count / pieces * piece + std::min(count % pieces, piece);
}

using RangeBody = std::function<void(int64_t begin, int64_t end)>;

/// Covers 0 to `count` with ranges of about `grain` or more, in no order.
void shareRanges(int64_t count, int64_t grain, const RangeBody &body);

using ChainBody =
    std::function<void(int64_t chain, int64_t begin, int64_t end)>;

/// The same for the chains between each two `cuts`, of which each thread should
/// have a few. The ranges of a chain run in order, though not always on one
/// thread.
void shareChains(std::span<const int64_t> cuts, int64_t grain,
                 const ChainBody &body);

} // namespace tilert

#endif

// The ways in which the current call can share work among threads.

#ifndef TILE_LIB_RUNTIME_THREADS_H
#define TILE_LIB_RUNTIME_THREADS_H

#include "Team.h"

#include <algorithm>
#include <cstdint>
#include <functional>

namespace tilert {

/// Where a piece begins, if 0 to `count` is cut into `pieces` of like size.
inline int64_t splitEvenly(int64_t count, int64_t pieces, int64_t piece) {
  return count / pieces * piece + std::min(count % pieces, piece);
}

using RangeBody = std::function<void(int64_t begin, int64_t end)>;

/// Covers 0 to `count` with ranges of about `grain` or more, in no order.
void shareRanges(int64_t count, int64_t grain, const RangeBody &body);

/// `groups` runs of `length`, dealt out in order to `count` chains.
struct Chains {
  int64_t getBegin(int64_t chain) const {
    return splitEvenly(groups, count, chain) * length;
  }

  int64_t count;
  int64_t groups;
  int64_t length;
};

using ChainBody =
    std::function<void(int64_t chain, int64_t begin, int64_t end)>;

/// The same for a few chains for each thread. The ranges of a chain run in
/// order, though not always on one thread.
void shareChains(const Chains &chains, int64_t grain, const ChainBody &body);

} // namespace tilert

#endif

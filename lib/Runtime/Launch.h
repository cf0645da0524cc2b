// The ways in which the current call can share work among threads.

#ifndef TILE_LIB_RUNTIME_LAUNCH_H
#define TILE_LIB_RUNTIME_LAUNCH_H

#include "TileDialect/Runtime/ABI.h"

#include <functional>

namespace tilert {

/// The cost of a block that a launch goes by, from the compiler's estimate.
int64_t adjustCost(int64_t cost);

using RangeBody = std::function<void(int64_t begin, int64_t end)>;

/// The fewest blocks of this cost that are worth handing to another thread.
int64_t getLeastBlocks(int64_t cost);
/// The threads that are worth using for a launch.
int64_t countThreads(int64_t blocks, int64_t cost);

/// Covers 0 to `count` with ranges of about `grain` or more, in no order.
void shareRanges(int64_t count, int64_t grain, const RangeBody &body);

/// Runs blocks side by side, but each waits at its first atomic update until
/// all earlier ones are done. The result is that of one thread.
void runInTurns(TileBlocks run, const int64_t *words, int64_t blocks,
                int64_t threads);

} // namespace tilert

#endif

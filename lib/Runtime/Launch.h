// What launches with and without sums have in common.

#ifndef TILE_LIB_RUNTIME_LAUNCH_H
#define TILE_LIB_RUNTIME_LAUNCH_H

#include "TileDialect/Runtime/ABI.h"

namespace tilert {

/// The cost of a block that a launch goes by, from the compiler's estimate.
int64_t adjustCost(int64_t cost);

/// The fewest blocks of this cost that are worth handing to another thread.
int64_t getLeastBlocks(int64_t cost);
/// The threads that are worth using for a launch.
int64_t countThreads(int64_t blocks, int64_t cost);

/// Runs blocks side by side, but each waits at its first atomic update until
/// all earlier ones are done. The result is that of one thread.
void runInTurns(TileBlocks run, const int64_t *words, int64_t blocks,
                int64_t threads);

} // namespace tilert

#endif

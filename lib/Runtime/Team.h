// The threads that help the current call.

#ifndef TILE_LIB_RUNTIME_TEAM_H
#define TILE_LIB_RUNTIME_TEAM_H

#include <cstdint>
#include <functional>

namespace tilert {

/// The threads that the current call may use.
int getThreadLimit();

/// A number for the shared work that this thread is doing, or 0 if there is
/// none. No number is used twice.
uint64_t getCurrentJob();

/// Calls `work(0)`, and beside it `work(1)` to `work(threads - 1)` on those
/// threads that come before it ends. So it must leave no work untaken.
void runOnThreads(int64_t threads,
                  const std::function<void(int64_t)> &work) noexcept;

} // namespace tilert

#endif

// Memory for the arrays that programs allocate, and for private sums.

#ifndef TILE_LIB_RUNTIME_POOL_H
#define TILE_LIB_RUNTIME_POOL_H

#include <cstddef>
#include <cstdint>
#include <memory>

namespace tilert {

/// Like `allocateBytes`, but it reuses large blocks that were freed lately.
/// Fresh pages cost more to touch than most kernels cost to run.
std::shared_ptr<std::byte> allocateFromPool(int64_t bytes);
/// How much the pool keeps; at first, 256 MiB.
void setPoolThreshold(int64_t bytes);

} // namespace tilert

#endif

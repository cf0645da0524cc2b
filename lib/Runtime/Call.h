// The state of one running entry point.

#ifndef TILE_LIB_RUNTIME_CALL_H
#define TILE_LIB_RUNTIME_CALL_H

#include <tbb/spin_mutex.h>

#include <atomic>
#include <cstddef>
#include <memory>
#include <unordered_map>
#include <utility>

namespace tilert {

struct Call {
  /// The call that this thread is working for.
  static Call *&current();

  int threads = 0;
  /// The first error; it points into the module's constants.
  std::atomic<const char *> error = nullptr;
  /// Whether more than one thread may be running blocks.
  bool isParallel = false;
  /// Its own cache line, since blocks contend for it.
  alignas(64) tbb::spin_mutex atomics;
  std::unordered_map<void *, std::shared_ptr<std::byte>> allocations;
};

/// Makes a call the current one of this thread, for a scope.
class CallScope {
public:
  explicit CallScope(Call &call)
      : previous(std::exchange(Call::current(), &call)) {}
  ~CallScope() { Call::current() = previous; }
  CallScope(const CallScope &) = delete;
  CallScope &operator=(const CallScope &) = delete;

private:
  Call *previous;
};

} // namespace tilert

#endif

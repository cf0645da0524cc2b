// The state of one running entry point.

#ifndef TILE_LIB_RUNTIME_CALL_H
#define TILE_LIB_RUNTIME_CALL_H

#include "TileDialect/Runtime/Cuda.h"

#include <tbb/spin_mutex.h>

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <utility>

namespace tilert {

struct Call {
  /// The call that this thread is working for.
  static Call *&current();

  /// Runs an entry point, and returns its error or null, as `tileRtCall` does.
  const char *run(TileEntry entry, int64_t *words);
  /// Records an error of the driver or of a kernel, if `body` throws one.
  void attempt(auto body) {
    try {
      if (!error)
        body();
    } catch (const Error &failure) {
      failOnDevice(failure);
    }
  }
  void failOnDevice(const Error &failure);

  int threads = 0;
  /// Both are set if the call is for a GPU.
  cuda::Stream *stream = nullptr;
  const cuda::Module *module = nullptr;
  /// The first error; it points into the module's constants.
  std::atomic<const char *> error = nullptr;
  /// Goes after the error.
  std::string detail;
  TileStatus status = TileProgramError;
  /// Whether more than one thread may be running blocks.
  bool isParallel = false;
  /// Whether blocks must wait for all earlier ones before an atomic update.
  bool takesTurns = false;
  /// The number of blocks that are done, if they take turns.
  alignas(64) std::atomic<int64_t> turn = 0;
  /// Its own cache line, since blocks contend for it.
  alignas(64) tbb::spin_mutex atomics;
  std::map<void *, std::shared_ptr<std::byte>> allocations;
};

/// The bytes in use on this thread's tape.
size_t &getTapeHeight();

/// Makes a call the current one of this thread, for a scope. Whatever the scope
/// leaves on the tape, as it does when it fails, is dropped.
class CallScope {
public:
  explicit CallScope(Call &call)
      : previous(std::exchange(Call::current(), &call)) {}
  ~CallScope() {
    Call::current() = previous;
    getTapeHeight() = tapeHeight;
  }
  CallScope(const CallScope &) = delete;
  CallScope &operator=(const CallScope &) = delete;

private:
  Call *previous;
  size_t tapeHeight = getTapeHeight();
};

} // namespace tilert

#endif

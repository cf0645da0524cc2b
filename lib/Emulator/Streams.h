// Streams, events and graphs.
//
// Work runs as late as the Driver API allows: only when something waits for it.
// So a caller that forgets to wait sees stale or poisoned memory.

#ifndef TILE_LIB_EMULATOR_STREAMS_H
#define TILE_LIB_EMULATOR_STREAMS_H

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace tileemu {

using Work = std::function<void()>;
using Graph = std::vector<Work>;

class Stream {
public:
  /// Adds to the graph instead, during a capture.
  void enqueue(Work work);
  /// Runs the first `count` pieces of work that the stream ever got.
  void runUpTo(uint64_t count);
  void finish() { runUpTo(getCount()); }
  uint64_t getCount() const { return done + pending.size(); }

  std::optional<Graph> capture;
  /// Set by a call that a capture does not allow.
  bool captureIsSpoiled = false;

private:
  std::deque<Work> pending;
  uint64_t done = 0;
};

/// A place in a stream.
struct Event {
  /// Does nothing if the event was never recorded.
  void finish() const;

  std::shared_ptr<Stream> stream;
  uint64_t count = 0;
};

} // namespace tileemu

#endif

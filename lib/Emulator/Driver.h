// What the functions of the stand-in driver share.
//
// It has one device and its primary context. As on a GPU, a fault in a kernel
// shows at a later call, and stays until the context is released.
// cuGetErrorString then gives the whole story.

#ifndef TILE_LIB_EMULATOR_DRIVER_H
#define TILE_LIB_EMULATOR_DRIVER_H

#include "Device.h"
#include "Fault.h"
#include "Streams.h"

#include <mutex>
#include <set>

namespace tileemu {

/// The values of CUresult.
enum Status : int { // NOLINT(performance-enum-size): the API returns an int.
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  NotInitialized = 3,
  InvalidDevice = 101,
  InvalidContext = 201,
  InvalidPtx = 218,
  InvalidHandle = 400,
  NotFound = 500,
  LaunchFailed = 719,
  CaptureUnsupported = 900,
  CaptureInvalidated = 901,
};

/// The objects of one kind that the caller has handles to.
template <typename T>
class Handles {
public:
  T *add(T object = {}) {
    auto owner = std::make_shared<T>(std::move(object));
    return all.emplace(owner.get(), owner).first->second.get();
  }
  const std::shared_ptr<T> &find(const T *handle) const {
    if (!all.contains(handle))
      fail("the handle is unknown, or has been destroyed");
    return all.at(handle);
  }
  void remove(const T *handle) { all.erase(find(handle).get()); }

  std::map<const T *, std::shared_ptr<T>> all;
};

struct Context {
  /// Null is the default stream.
  const std::shared_ptr<Stream> &find(const Stream *stream) const {
    return stream ? streams.find(stream) : defaultStream;
  }
  /// A fault in `work` becomes the context's.
  void enqueue(const Stream *stream, Work work);
  /// Fails during a capture, and spoils it.
  void finish(Stream &stream);
  void finishAll();
  bool isPinned(const void *address) const;

  Device device;
  /// Set once a kernel has faulted.
  std::string fault;
  std::shared_ptr<Stream> defaultStream = std::make_shared<Stream>();
  Handles<Stream> streams;
  Handles<Event> events;
  Handles<Graph> graphs;
  Handles<Graph> executableGraphs;
  /// A pool is only its release threshold, since addresses are never reused.
  Handles<uint64_t> pools;
  std::map<const void *, std::vector<std::byte>> pinned;
  /// What captures have allocated.
  std::set<uint64_t> graphMemory;
};

/// Runs `body` if this thread has a healthy context, and gives `status` if it
/// fails.
Status inContext(Status status, const std::function<void(Context &)> &body);

struct Symbol {
  Symbol(auto *function, int first, int end = INT32_MAX)
      : address(reinterpret_cast<void *>(function)), first(first), end(end) {}

  void *address;
  /// The CUDA versions in which the function has this signature.
  int first;
  int end;
};
using Symbols = std::map<std::string_view, Symbol>;

const Symbols &getMemorySymbols();
const Symbols &getStreamSymbols();

} // namespace tileemu

#endif

// NVIDIA GPUs, through a CUDA driver that is loaded at run time.
//
//   auto device = cuda::Device::open();
//   auto stream = cuda::Stream::create(device);
//   Array x = stream->upload(onHost);
//   ... module.launch("main", {x}, {.stream = stream.get()}) ...
//   stream->download(onHost, x);
//   stream->synchronize();
//
// Whatever can fail here throws `Error`. A device and its modules may serve
// many threads, and a stream one at a time.

#ifndef TILEDIALECT_RUNTIME_CUDA_H
#define TILEDIALECT_RUNTIME_CUDA_H

#include "TileDialect/Emulator/Emulator.h"
#include "TileDialect/Runtime/ABI.h"
#include "TileDialect/Runtime/Array.h"
#include "TileDialect/Runtime/Error.h"

#include <functional>
#include <mutex>

namespace tilert::cuda {

struct DeviceError : Error {
  explicit DeviceError(const std::string &message)
      : Error(TileDeviceError, message) {}
};

struct Driver;
/// One of the driver's objects, which lasts as long as any copy of this.
using Handle = std::shared_ptr<void>;

/// A GPU's primary context, which it shares with the other users of CUDA in the
/// process, and a memory pool of its own.
class Device : public std::enable_shared_from_this<Device> {
public:
  static int count();
  static std::shared_ptr<Device> open(int ordinal = 0);
  /// The one device of the PTX emulator, which runs on the CPU.
  static std::shared_ptr<Device>
  openEmulator(const TileEmulatorSettings &settings);
  /// What the emulator has counted since the last call.
  static TileEmulatorCounters takeEmulatorCounters();
  ~Device();

  /// The pool keeps this much freed memory when a stream is synchronised. At
  /// first it keeps a quarter of the device's.
  void setReleaseThreshold(uint64_t bytes);
  /// Host memory that copies can use without waiting. Null if there is not
  /// enough.
  std::shared_ptr<std::byte> allocatePinned(int64_t bytes);

  /// In bytes: what the device has left, what the pool has taken, and how much
  /// of that is allocated.
  struct Usage {
    int64_t free;
    int64_t pooled;
    int64_t used;
  };
  Usage getUsage() const;

  /// Makes the context this thread's.
  const Driver &use() const;
  /// Owns `object`. If `destroy` fails, the next synchronisation says so.
  Handle own(void *object, std::function<void(const Driver &, void *)> destroy);

  std::string name;
  int ordinal = 0;
  /// 90 for sm_90.
  int architecture = 0;
  int multiprocessors = 0;
  int64_t memoryBytes = 0;
  /// The most that a block can have.
  int sharedBytes = 0;

private:
  friend class ContextScope;
  friend class Stream;
  explicit Device(const Driver &driver) : driver(driver) {}
  static std::shared_ptr<Device> open(const Driver &driver, int ordinal);

  const Driver &driver;
  int number = 0;
  void *context = nullptr;
  void *pool = nullptr;
  void *copyModule = nullptr;
  void *copyKernel = nullptr;
  std::mutex mutex;
  std::string deferredError;
  /// The TileDeviceStatus that no stream has. A new stream then needs no
  /// allocation, which would spoil a capture of the caller's.
  std::vector<std::byte *> statuses;
};

/// Gives the thread back the context that it had, which may be that of another
/// GPU.
class ContextScope {
public:
  explicit ContextScope(const Device &device);
  ~ContextScope();
  ContextScope(const ContextScope &) = delete;
  ContextScope &operator=(const ContextScope &) = delete;

private:
  const Device &device;
  void *previous = nullptr;
};

/// The device code of a compiled module.
class Module {
public:
  Module(const std::shared_ptr<Device> &device, const char *ptx,
         const TileKernel *kernels);

  void *findGlobal(const char *name) const;
  const Device &getDevice() const { return *device; }

private:
  friend class Stream;
  struct Kernel : TileKernel {
    void *function;
    /// How many thread blocks the device can hold at once.
    int64_t resident;
  };

  std::shared_ptr<Device> device;
  Handle handle;
  std::vector<Kernel> kernels;
};

/// The end of the work that a stream had when the event was recorded.
class Event {
public:
  void synchronize() const;
  /// Waits for both events.
  double getMillisecondsSince(const Event &start) const;

private:
  friend class Stream;
  std::shared_ptr<Device> device;
  Handle handle;
};

class Stream;

/// Work that one call puts on a stream again. The modules and the arrays that
/// it uses must outlive it.
class Graph {
public:
  void replay() const;
  Stream &getStream() const { return *stream; }

private:
  friend class Stream;
  std::shared_ptr<Stream> stream;
  Handle handle;
  bool canFail = false;
};

/// A queue of work. Once a kernel fails, the rest does nothing until the error
/// has been thrown; the stream is then as good as new.
class Stream : public std::enable_shared_from_this<Stream> {
public:
  static std::shared_ptr<Stream> create(const std::shared_ptr<Device> &device);
  /// Works on the caller's CUstream, which may be null.
  static std::shared_ptr<Stream> borrow(const std::shared_ptr<Device> &device,
                                        void *stream);
  ~Stream();

  /// Memory from the pool, which is allocated and freed in the stream's order.
  /// Null if there is not enough.
  std::shared_ptr<std::byte> allocate(int64_t bytes);
  /// Between device arrays that do not overlap.
  void copy(Strided to, Strided from, std::span<const int64_t> shape,
            int64_t elementBytes);
  /// `value` is on the host.
  void fill(Strided to, const void *value, std::span<const int64_t> shape,
            int64_t elementBytes);
  /// Between arrays of one shape and type, with any strides. Pinned memory that
  /// is contiguous is used later, in the stream's order; other host memory is
  /// done with when the call returns, and so cannot be used in a graph.
  void upload(const ArrayView &to, const ArrayView &from);
  void download(const ArrayView &to, const ArrayView &from);
  /// `from` is on another GPU.
  void copyFromPeer(const ArrayView &to, const ArrayView &from);
  /// A new device array with the strides and the contents of `from`.
  Array upload(const ArrayView &from);
  /// Waits, as `synchronize` does.
  void read(void *to, const void *from, int64_t bytes);

  /// `launch` is as `tileRtLaunchKernel` takes it. `maps` is the kernel's
  /// second parameter, if it has one.
  void launch(const Module &module, int64_t kernel, TileLaunch &launch,
              void *maps = nullptr, bool inTurns = false);

  Event record();
  /// Makes later work wait for an event of any stream.
  void wait(const Event &event);
  /// Waits for all work, and throws the error of a kernel that failed.
  void synchronize();
  /// The same, but only if a kernel may have failed and no capture is on.
  void settle();

  /// Between these two, the stream's work is recorded in place of running.
  /// Nothing may then wait for the stream.
  void beginCapture();
  Graph endCapture();

  Device &getDevice() const { return *device; }

  /// For callers that share the stream between threads.
  std::mutex mutex;

private:
  friend class Graph;
  Stream(std::shared_ptr<Device> device, Handle handle, bool isBorrowed);

  Array allocateLike(const ArrayView &model, std::vector<int64_t> strides);
  void runCopy(struct CopyJob &job);
  void copyToHost(void *to, const void *from, int64_t bytes);
  /// The driver may use any host memory after a copy has returned.
  void waitUnlessPinned(const void *host);
  void freePostponed();
  void checkStatus();
  void clearStatus();
  /// A graph may be replayed after work that failed.
  bool isInDoubt() const { return doubts != 0 || isCapturing(); }
  bool isCapturing() const;

  std::shared_ptr<Device> device;
  Handle handle;
  /// A TileDeviceStatus on the device.
  std::byte *status;
  int64_t tickets = 0;
  /// The launches that can fail and have not been checked.
  int64_t doubts = 0;
  bool hasBegunCapture = false;
  /// Its owner may capture it too.
  bool isBorrowed;
  struct Postponed;
  std::shared_ptr<Postponed> postponed;
};

} // namespace tilert::cuda

#endif

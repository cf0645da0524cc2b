// NVIDIA GPUs, through a CUDA driver that is loaded at run time.
//
//   auto device = cuda::Device::open();
//   auto stream = cuda::Stream::create(device);
//   Array x = stream->upload(onHost);
//   ... invocation.run(module, *stream) ...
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

#include <functional>
#include <mutex>
#include <stdexcept>

namespace tilert::cuda {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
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
  ~Device();

  /// The pool keeps this much freed memory when a stream is synchronised. At
  /// first it keeps a quarter of the device's.
  void setReleaseThreshold(uint64_t bytes);
  /// Host memory that copies can use without waiting. Null if there is not
  /// enough.
  std::shared_ptr<std::byte> allocatePinned(int64_t bytes);

  /// Makes the context this thread's.
  const Driver &use() const;
  /// Owns `object`. If `destroy` fails, the next synchronisation says so.
  Handle own(void *object, std::function<void(const Driver &, void *)> destroy);

  std::string name;
  /// 90 for sm_90.
  int architecture = 0;
  int multiprocessors = 0;
  int64_t memoryBytes = 0;

private:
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
};

/// The device code of a compiled module.
class Module {
public:
  Module(const std::shared_ptr<Device> &device, const char *ptx,
         const TileKernel *kernels);

  void *findGlobal(const char *name) const;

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
  void upload(const Array &to, const Array &from);
  void download(const Array &to, const Array &from);
  /// A new device array with the strides and the contents of `from`.
  Array upload(const Array &from);
  /// Waits, as `synchronize` does.
  void read(void *to, const void *from, int64_t bytes);

  /// `launch` is as `tileRtLaunchKernel` takes it.
  void launch(const Module &module, int64_t kernel, TileLaunch &launch);

  Event record();
  /// Makes later work wait for an event of any stream.
  void wait(const Event &event);
  /// Waits for all work, and throws the error of a kernel that failed.
  void synchronize();
  /// The same, but only if a kernel may have failed and no capture is on.
  void settle();

  /// Records the work that `body` puts on the stream, in place of running it.
  /// Nothing in `body` may wait for the stream.
  Graph capture(const std::function<void()> &body);

  Device &getDevice() const { return *device; }

private:
  friend class Graph;
  Stream(std::shared_ptr<Device> device, Handle handle);

  Array allocateLike(const Array &model, std::vector<int64_t> strides);
  void runCopy(struct CopyJob &job);
  void copyToHost(void *to, const void *from, int64_t bytes);
  void checkStatus();
  /// A graph may be replayed after work that failed.
  bool isInDoubt() const { return doubts != 0 || isCapturing; }

  std::shared_ptr<Device> device;
  Handle handle;
  /// A TileStatus on the device.
  std::shared_ptr<std::byte> status;
  int64_t tickets = 0;
  /// The launches that can fail and have not been checked.
  int64_t doubts = 0;
  bool isCapturing = false;
};

} // namespace tilert::cuda

#endif

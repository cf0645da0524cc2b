// The part of the CUDA Driver API that the runtime calls. It is declared here
// so that building needs no CUDA.

#ifndef TILE_LIB_RUNTIME_CUDA_DRIVER_H
#define TILE_LIB_RUNTIME_CUDA_DRIVER_H

#include "TileDialect/Runtime/Cuda.h"

namespace tilert::cuda {

/// CUmemPoolProps.
struct PoolProperties {
  int allocationType = 1; // Pinned.
  int handleTypes = 0;
  int locationType = 1; // A device.
  int device = 0;
  uint64_t rest[9] = {};
};

struct Driver {
  /// Loads and initialises a library once, and keeps it.
  static const Driver &get(const std::string &library);

  /// A call throws `Error` unless it succeeds.
  template <typename... Args>
  class Function {
  public:
    /// `version` is that of the function's typedef in cudaTypedefs.h.
    Function(const Driver *driver, const char *name, int version)
        : driver(driver), name(name),
          address(
              reinterpret_cast<int (*)(Args...)>(driver->find(name, version))) {
    }

    void operator()(Args... arguments) const {
      driver->check(name, address(arguments...));
    }
    bool succeeds(Args... arguments) const {
      return address(arguments...) == 0;
    }
    /// Returns false, in place of throwing, if memory runs out.
    bool ifMemoryAllows(Args... arguments) const {
      constexpr int kOutOfMemory = 2;
      int status = address(arguments...);
      if (status != kOutOfMemory)
        driver->check(name, status);
      return status != kOutOfMemory;
    }

  private:
    const Driver *driver;
    const char *name;
    int (*address)(Args...);
  };

  /// As `dlopen` gives it.
  void *library;

private:
  explicit Driver(const std::string &name);
  void *find(const char *name, int version) const;
  void check(const char *name, int status) const;

  int (*getAddress)(const char *, void **, int, uint64_t, int *);

public:
  // Handles and device addresses are both pointers here.
  Function<unsigned> init{this, "cuInit", 2000};
  Function<int *> countDevices{this, "cuDeviceGetCount", 2000};
  Function<int *, int> getDevice{this, "cuDeviceGet", 2000};
  Function<char *, int, int> getName{this, "cuDeviceGetName", 2000};
  Function<int *, int, int> getAttribute{this, "cuDeviceGetAttribute", 2000};
  Function<size_t *, int> getMemoryBytes{this, "cuDeviceTotalMem", 3020};
  Function<void **, int> retainContext{this, "cuDevicePrimaryCtxRetain", 7000};
  Function<int> releaseContext{this, "cuDevicePrimaryCtxRelease", 11000};
  Function<void *> setContext{this, "cuCtxSetCurrent", 4000};
  Function<void **> getContext{this, "cuCtxGetCurrent", 4000};

  Function<void **, const void *, unsigned, int *, void **> loadModule{
      this, "cuModuleLoadDataEx", 2010};
  Function<void *> unloadModule{this, "cuModuleUnload", 2000};
  Function<void **, void *, const char *> getFunction{
      this, "cuModuleGetFunction", 2000};
  Function<void **, size_t *, void *, const char *> getGlobal{
      this, "cuModuleGetGlobal", 3020};
  Function<void *, int, int> setFunctionAttribute{this, "cuFuncSetAttribute",
                                                  9000};
  Function<int *, void *, int, size_t> countResidentBlocks{
      this, "cuOccupancyMaxActiveBlocksPerMultiprocessor", 6050};
  Function<void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
           unsigned, void *, void **, void **>
      launch{this, "cuLaunchKernel", 4000};
  Function<void *, int, uint32_t, void *, const uint64_t *, const uint64_t *,
           const uint32_t *, const uint32_t *, int, int, int, int>
      encodeTensorMap{this, "cuTensorMapEncodeTiled", 12000};

  Function<void **, const PoolProperties *> createPool{this, "cuMemPoolCreate",
                                                       11020};
  Function<void *> destroyPool{this, "cuMemPoolDestroy", 11020};
  Function<void *, int, void *> setPoolAttribute{this, "cuMemPoolSetAttribute",
                                                 11020};
  Function<void *, int, void *> getPoolAttribute{this, "cuMemPoolGetAttribute",
                                                 11020};
  Function<size_t *, size_t *> getMemoryUsage{this, "cuMemGetInfo", 3020};
  Function<void *, const void *, size_t, void *> copy{this, "cuMemcpyAsync",
                                                      4000};
  Function<void **, size_t, void *, void *> allocate{
      this, "cuMemAllocFromPoolAsync", 11020};
  Function<void *, void *> free{this, "cuMemFreeAsync", 11020};
  Function<void **, size_t> allocatePinned{this, "cuMemAllocHost", 3020};
  Function<unsigned *, const void *> getPinnedFlags{this, "cuMemHostGetFlags",
                                                    2030};
  Function<void *> freePinned{this, "cuMemFreeHost", 2000};
  Function<void *, const void *, size_t, void *> upload{
      this, "cuMemcpyHtoDAsync", 3020};
  Function<void *, const void *, size_t, void *> download{
      this, "cuMemcpyDtoHAsync", 3020};

  Function<void **, unsigned> createStream{this, "cuStreamCreate", 2000};
  Function<void *> destroyStream{this, "cuStreamDestroy", 4000};
  Function<void *> synchronizeStream{this, "cuStreamSynchronize", 2000};
  Function<void *, void *, unsigned> waitForEvent{this, "cuStreamWaitEvent",
                                                  3020};
  Function<void **, unsigned> createEvent{this, "cuEventCreate", 2000};
  Function<void *> destroyEvent{this, "cuEventDestroy", 4000};
  Function<void *, void *> recordEvent{this, "cuEventRecord", 2000};
  Function<void *> synchronizeEvent{this, "cuEventSynchronize", 2000};
  Function<float *, void *, void *> getElapsedTime{this, "cuEventElapsedTime",
                                                   2000};

  Function<void *, int> beginCapture{this, "cuStreamBeginCapture", 10010};
  Function<void *, int *> getCaptureState{this, "cuStreamIsCapturing", 10000};
  Function<void *, void **> endCapture{this, "cuStreamEndCapture", 10000};
  Function<void **, void *, unsigned long long> instantiateGraph{
      this, "cuGraphInstantiateWithFlags", 11040};
  Function<void *, void *> launchGraph{this, "cuGraphLaunch", 10000};
  Function<void *> destroyGraph{this, "cuGraphDestroy", 10000};
  Function<void *> destroyExecutableGraph{this, "cuGraphExecDestroy", 10000};
};

/// The kernel `tile_copy`, behind copies and fills, and `tile_statuses`, which
/// has a TileDeviceStatus for each stream.
extern const char *const kCopyPTX;
constexpr size_t kMostStreams = 4096;

} // namespace tilert::cuda

#endif

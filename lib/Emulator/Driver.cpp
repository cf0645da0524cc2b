// A stand-in for libcuda, reached through cuGetProcAddress_v2 like the real
// one: its devices, contexts, modules and launches.

#include "Driver.h"

#include <cstdio>
#include <cstring>
#include <utility>

using namespace tileemu;

namespace {

struct Driver {
  std::mutex mutex;
  bool isInitialized = false;
  int retained = 0;
  Context context;
};

Driver driver;
thread_local Driver *current = nullptr;
thread_local std::string lastError;

Status refuse(Status status, std::string message) {
  lastError = std::move(message);
  return status;
}

/// Runs `body`, and gives `status` if that fails.
Status attempt(Status status, auto body) {
  std::scoped_lock lock(driver.mutex);
  if (!driver.isInitialized)
    return refuse(NotInitialized, "cuInit has not been called");
  try {
    return body();
  } catch (const Fault &fault) {
    return refuse(status, fault.what());
  } catch (const std::bad_alloc &) {
    return refuse(OutOfMemory, "out of memory");
  }
}

Status onDevice(int ordinal, auto body) {
  return attempt(InvalidValue, [&] {
    if (ordinal != 0)
      return refuse(InvalidDevice, "the only device is number 0");
    body();
    return Success;
  });
}

/// For functions that need only the device.
Status withDevice(Status status, auto body) {
  return inContext(status, [&](Context &context) { body(context.device); });
}

Status init(unsigned) {
  std::scoped_lock lock(driver.mutex);
  driver.isInitialized = true;
  return Success;
}

Status getErrorString(Status, const char **text) {
  *text = lastError.c_str();
  return Success;
}

Status countDevices(int *count) {
  return onDevice(0, [&] { *count = 1; });
}

Status getDevice(int *device, int ordinal) {
  return onDevice(ordinal, [&] { *device = ordinal; });
}

Status getName(char *name, int length, int device) {
  return onDevice(device, [&] {
    std::snprintf(name, length, "PTX emulator (sm_%d)",
                  driver.context.device.settings.architecture);
  });
}

Status getMemoryBytes(size_t *bytes, int device) {
  return onDevice(device, [&] { *bytes = Device::kMemoryBytes; });
}

Status getAttribute(int *value, int attribute, int device) {
  return onDevice(device, [&] {
    int architecture = driver.context.device.settings.architecture;
    // By the values of CUdevice_attribute.
    const std::map<int, int> values{
        {/*MAX_THREADS_PER_BLOCK*/ 1, 1024},
        {/*MAX_SHARED_MEMORY_PER_BLOCK*/ 8, Device::kDefaultSharedBytes},
        {/*WARP_SIZE*/ 10, kWarpSize},
        {/*MULTIPROCESSOR_COUNT*/ 16, 1},
        {/*COMPUTE_CAPABILITY_MAJOR*/ 75, architecture / 10},
        {/*COMPUTE_CAPABILITY_MINOR*/ 76, architecture % 10},
        {/*MAX_SHARED_MEMORY_PER_BLOCK_OPTIN*/ 97,
         driver.context.device.getMostSharedBytes()}};
    if (!values.contains(attribute))
      fail("attribute ", attribute, " is not supported");
    *value = values.at(attribute);
  });
}

Status retainContext(Driver **context, int device) {
  return onDevice(device, [&] {
    ++driver.retained;
    *context = &driver;
  });
}

Status releaseContext(int device) {
  return onDevice(device, [&] {
    if (driver.retained == 0)
      fail("the context is not retained");
    if (--driver.retained != 0)
      return;
    driver.context.device.settings =
        std::exchange(driver.context, {}).device.settings;
  });
}

Status setContext(Driver *context) {
  return attempt(InvalidContext, [&] {
    if (context && context != &driver)
      fail("that is not a context");
    current = context;
    return Success;
  });
}

Status getContext(Driver **context) {
  *context = current;
  return Success;
}

Status loadModule(Module **module, const char *ptx) {
  return withDevice(InvalidPtx,
                    [&](Device &device) { *module = &device.load(ptx); });
}

/// The options are ignored: cuGetErrorString has what their log would.
Status loadModuleWithOptions(Module **module, const char *ptx, unsigned, int *,
                             void **) {
  return loadModule(module, ptx);
}

Status unloadModule(Module *module) {
  return inContext(InvalidHandle, [&](Context &context) {
    context.finishAll();
    context.device.unload(module);
  });
}

Status getFunction(LoadedKernel **kernel, Module *module, const char *name) {
  return withDevice(NotFound, [&](Device &device) {
    if (!device.find(module).kernels.contains(name))
      fail("the module has no kernel ", name);
    *kernel = &module->kernels.at(name);
  });
}

Status getGlobal(uint64_t *address, size_t *bytes, Module *module,
                 const char *name) {
  return withDevice(NotFound, [&](Device &device) {
    if (!device.find(module).globals.contains(name))
      fail("the module has no variable ", name);
    if (address)
      *address = module->globals.at(name);
    if (bytes)
      *bytes = module->globalBytes.at(name);
  });
}

Status setFunctionAttribute(LoadedKernel *kernel, int attribute, int value) {
  constexpr int kMaxDynamicSharedSizeBytes = 8;
  return withDevice(InvalidValue, [&](Device &device) {
    if (attribute != kMaxDynamicSharedSizeBytes)
      fail("attribute ", attribute, " is not supported");
    device.allowDynamicSharedBytes(device.find(kernel), value);
  });
}

/// Blocks run one after another, but callers should plan for several.
Status countResidentBlocks(int *blocks, LoadedKernel *kernel, int, size_t) {
  return withDevice(InvalidValue, [&](Device &device) {
    device.find(kernel);
    *blocks = 3;
  });
}

Status launchKernel(LoadedKernel *kernel, unsigned gridX, unsigned gridY,
                    unsigned gridZ, unsigned blockX, unsigned blockY,
                    unsigned blockZ, unsigned sharedBytes, Stream *stream,
                    void **arguments, void **extra) {
  return inContext(InvalidValue, [&](Context &context) {
    if (extra)
      fail("the `extra` options are not supported");
    Device &device = context.device;
    context.enqueue(stream, [launch = device.prepare(
                                 device.find(kernel), {gridX, gridY, gridZ},
                                 {blockX, blockY, blockZ}, sharedBytes,
                                 arguments)]() mutable { run(launch); });
  });
}

Status encodeTiled(std::byte *map, int type, uint32_t rank, uint64_t address,
                   const uint64_t *sizes, const uint64_t *strides,
                   const uint32_t *box, const uint32_t *steps, int interleave,
                   int swizzleMode, int /*promotion*/, int fill) {
  return withDevice(InvalidValue, [&](Device &device) {
    if (device.settings.architecture < 90 || interleave != 0 || fill != 0)
      fail("tensor maps need sm_90, no interleaving and a fill of zeros");
    if (reinterpret_cast<uintptr_t>(map) % TensorMap::kAlignment != 0)
      fail("the tensor map is not aligned to 64 bytes");
    TensorMap encoded = encodeTensorMap(type, rank, address, sizes, strides,
                                        box, steps, swizzleMode);
    std::memcpy(map, &encoded, sizeof encoded);
  });
}

} // namespace

Status tileemu::inContext(Status status,
                          const std::function<void(Context &)> &body) {
  return attempt(status, [&] {
    if (!current || driver.retained == 0)
      return refuse(InvalidContext, "this thread has no current context");
    const std::string &fault = driver.context.fault;
    try {
      if (fault.empty())
        body(driver.context);
    } catch (const Fault &) {
      if (fault.empty())
        throw;
    }
    return fault.empty() ? Success : refuse(LaunchFailed, fault);
  });
}

// NOLINTNEXTLINE(readability-identifier-naming): the Driver API's name.
extern "C" int cuGetProcAddress_v2(const char *name, void **address,
                                   int version, uint64_t /*flags*/,
                                   int *status) {
  static const Symbols own{
      {"cuInit", {init, 2000}},
      {"cuGetErrorString", {getErrorString, 6000}},
      {"cuDeviceGetCount", {countDevices, 2000}},
      {"cuDeviceGet", {getDevice, 2000}},
      {"cuDeviceGetName", {getName, 2000}},
      {"cuDeviceGetAttribute", {getAttribute, 2000}},
      {"cuDeviceTotalMem", {getMemoryBytes, 3020}},
      {"cuDevicePrimaryCtxRetain", {retainContext, 7000}},
      {"cuDevicePrimaryCtxRelease", {releaseContext, 11000}},
      {"cuCtxSetCurrent", {setContext, 4000}},
      {"cuCtxGetCurrent", {getContext, 4000}},
      {"cuModuleLoadData", {loadModule, 2000}},
      {"cuModuleLoadDataEx", {loadModuleWithOptions, 2010}},
      {"cuModuleUnload", {unloadModule, 2000}},
      {"cuModuleGetFunction", {getFunction, 2000}},
      {"cuModuleGetGlobal", {getGlobal, 3020}},
      {"cuFuncSetAttribute", {setFunctionAttribute, 9000}},
      {"cuOccupancyMaxActiveBlocksPerMultiprocessor",
       {countResidentBlocks, 6050}},
      {"cuTensorMapEncodeTiled", {encodeTiled, 12000}},
      {"cuLaunchKernel", {launchKernel, 4000}}};
  // A missing symbol is a success, with a null address.
  *address = nullptr;
  for (const Symbols *symbols :
       {&own, &getMemorySymbols(), &getStreamSymbols()})
    if (auto found = symbols->find(name); found != symbols->end() &&
                                          found->second.first <= version &&
                                          version < found->second.end)
      *address = found->second.address;
  if (status)
    *status = *address ? 0 : 1;
  return Success;
}

extern "C" void tileEmulatorConfigure(const TileEmulatorSettings *settings) {
  std::scoped_lock lock(driver.mutex);
  driver.context.device.settings = *settings;
}

extern "C" void tileEmulatorTakeCounters(TileEmulatorCounters *counters) {
  std::scoped_lock lock(driver.mutex);
  *counters = std::exchange(driver.context.device.counters, {});
}

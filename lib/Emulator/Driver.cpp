// A stand-in for libcuda, reached through cuGetProcAddress_v2 like the real
// one.
//
// It has one device and its primary context, and runs each launch at once. As
// on a GPU, a fault in a kernel shows at a later call, and stays until the
// context is released. cuGetErrorString then gives the whole story.

#include "Device.h"
#include "Fault.h"

#include <cstdio>
#include <cstring>
#include <mutex>
#include <utility>

using namespace tileemu;

namespace {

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
};

struct Driver {
  std::mutex mutex;
  bool isInitialized = false;
  int retained = 0;
  Device device;
  /// Set once a kernel has faulted.
  std::string fault;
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

Status inContext(Status status, auto body) {
  return attempt(status, [&] {
    if (!current || driver.retained == 0)
      return refuse(InvalidContext, "this thread has no current context");
    if (!driver.fault.empty())
      return refuse(LaunchFailed, driver.fault);
    body(driver.device);
    return Success;
  });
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
                  driver.device.settings.architecture);
  });
}

Status getAttribute(int *value, int attribute, int device) {
  return onDevice(device, [&] {
    int architecture = driver.device.settings.architecture;
    // By the values of CUdevice_attribute.
    const std::map<int, int> values{
        {/*MAX_THREADS_PER_BLOCK*/ 1, 1024},
        {/*MAX_SHARED_MEMORY_PER_BLOCK*/ 8, Device::kDefaultSharedBytes},
        {/*WARP_SIZE*/ 10, kWarpSize},
        {/*MULTIPROCESSOR_COUNT*/ 16, 1},
        {/*COMPUTE_CAPABILITY_MAJOR*/ 75, architecture / 10},
        {/*COMPUTE_CAPABILITY_MINOR*/ 76, architecture % 10},
        {/*MAX_SHARED_MEMORY_PER_BLOCK_OPTIN*/ 97,
         driver.device.getMostSharedBytes()}};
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
    driver.device.settings = std::exchange(driver.device, {}).settings;
    driver.fault.clear();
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

Status synchronize() {
  return inContext(InvalidValue, [](Device &) {});
}

Status loadModule(Module **module, const char *ptx) {
  return inContext(InvalidPtx,
                   [&](Device &device) { *module = &device.load(ptx); });
}

Status unloadModule(Module *module) {
  return inContext(InvalidHandle,
                   [&](Device &device) { device.unload(module); });
}

Status getFunction(LoadedKernel **kernel, Module *module, const char *name) {
  return inContext(NotFound, [&](Device &device) {
    if (!device.find(module).kernels.contains(name))
      fail("the module has no kernel ", name);
    *kernel = &module->kernels.at(name);
  });
}

Status getGlobal(uint64_t *address, size_t *bytes, Module *module,
                 const char *name) {
  return inContext(NotFound, [&](Device &device) {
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
  return inContext(InvalidValue, [&](Device &device) {
    if (attribute != kMaxDynamicSharedSizeBytes)
      fail("attribute ", attribute, " is not supported");
    device.allowDynamicSharedBytes(device.find(kernel), value);
  });
}

Status allocate(uint64_t *address, size_t bytes) {
  return inContext(InvalidValue, [&](Device &device) {
    if (bytes == 0)
      fail("an allocation cannot be empty");
    if (bytes > size_t{80} << 30)
      throw std::bad_alloc();
    *address = device.memory.allocate(bytes);
  });
}

Status release(uint64_t address) {
  return inContext(InvalidValue, [&](Device &device) {
    if (!device.memory.release(address))
      fail("that is not the start of an allocation");
  });
}

Status copyToDevice(uint64_t to, const void *from, size_t bytes) {
  return inContext(InvalidValue, [&](Device &device) {
    std::memcpy(device.memory.locate(to, bytes), from, bytes);
  });
}

Status copyToHost(void *to, uint64_t from, size_t bytes) {
  return inContext(InvalidValue, [&](Device &device) {
    std::memcpy(to, device.memory.locate(from, bytes), bytes);
  });
}

Status launchKernel(LoadedKernel *kernel, unsigned gridX, unsigned gridY,
                    unsigned gridZ, unsigned blockX, unsigned blockY,
                    unsigned blockZ, unsigned sharedBytes, void *stream,
                    void **arguments, void **extra) {
  return inContext(InvalidValue, [&](Device &device) {
    if (stream || extra)
      fail("streams and the `extra` options are not supported");
    Launch launch =
        device.prepare(device.find(kernel), {gridX, gridY, gridZ},
                       {blockX, blockY, blockZ}, sharedBytes, arguments);
    try {
      run(launch);
    } catch (const Fault &fault) {
      driver.fault = fault.what();
    }
  });
}

struct Symbol {
  Symbol(auto *function, int first, int end = INT32_MAX)
      : address(reinterpret_cast<void *>(function)), first(first), end(end) {}

  void *address;
  /// The CUDA versions in which the function has this signature.
  int first;
  int end;
};

} // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the Driver API's name.
extern "C" int cuGetProcAddress_v2(const char *name, void **address,
                                   int version, uint64_t /*flags*/,
                                   int *status) {
  static const std::map<std::string_view, Symbol> symbols{
      {"cuInit", {init, 2000}},
      {"cuGetErrorString", {getErrorString, 6000}},
      {"cuDeviceGetCount", {countDevices, 2000}},
      {"cuDeviceGet", {getDevice, 2000}},
      {"cuDeviceGetName", {getName, 2000}},
      {"cuDeviceGetAttribute", {getAttribute, 2000}},
      {"cuDevicePrimaryCtxRetain", {retainContext, 7000}},
      {"cuDevicePrimaryCtxRelease", {releaseContext, 11000}},
      {"cuCtxSetCurrent", {setContext, 4000}},
      {"cuCtxSynchronize", {synchronize, 2000, 13000}},
      {"cuModuleLoadData", {loadModule, 2000}},
      {"cuModuleUnload", {unloadModule, 2000}},
      {"cuModuleGetFunction", {getFunction, 2000}},
      {"cuModuleGetGlobal", {getGlobal, 3020}},
      {"cuFuncSetAttribute", {setFunctionAttribute, 9000}},
      {"cuMemAlloc", {allocate, 3020}},
      {"cuMemFree", {release, 3020}},
      {"cuMemcpyHtoD", {copyToDevice, 3020}},
      {"cuMemcpyDtoH", {copyToHost, 3020}},
      {"cuLaunchKernel", {launchKernel, 4000}}};
  // A missing symbol is a success, with a null address.
  auto found = symbols.find(name);
  bool exists = found != symbols.end() && found->second.first <= version &&
                version < found->second.end;
  *address = exists ? found->second.address : nullptr;
  if (status)
    *status = exists ? 0 : 1;
  return Success;
}

extern "C" void tileEmulatorConfigure(const TileEmulatorSettings *settings) {
  std::scoped_lock lock(driver.mutex);
  driver.device.settings = *settings;
}

extern "C" void tileEmulatorTakeCounters(TileEmulatorCounters *counters) {
  std::scoped_lock lock(driver.mutex);
  *counters = std::exchange(driver.device.counters, {});
}

// Devices, and the modules on them.

#include "Driver.h"

#include <dlfcn.h>

#include <array>
#include <bit>

namespace tilert::cuda {

static void *load(const Driver &driver, const char *ptx) {
  std::array<char, 4096> log{};
  // CU_JIT_ERROR_LOG_BUFFER, and its size.
  std::array options{5, 6};
  std::array<void *, 2> values{log.data(),
                               std::bit_cast<void *>(log.size() - 1)};
  void *module = nullptr;
  try {
    driver.loadModule(&module, ptx, options.size(), options.data(),
                      values.data());
  } catch (const Error &error) {
    throw DeviceError(error.what() + std::string(log[0] ? "\n" : "") +
                      log.data());
  }
  return module;
}

static constexpr const char *kDriverLibrary = "libcuda.so.1";

int Device::count() {
  int count = 0;
  Driver::get(kDriverLibrary).countDevices(&count);
  return count;
}

std::shared_ptr<Device> Device::open(int ordinal) {
  if (int devices = count(); ordinal < 0 || ordinal >= devices)
    throw DeviceError("there is no GPU number " + std::to_string(ordinal) +
                      "; CUDA has " + std::to_string(devices) +
                      ", counted from 0");
  return open(Driver::get(kDriverLibrary), ordinal);
}

/// It is installed beside this library.
static const Driver &getEmulator() { return Driver::get("libTileEmulator.so"); }

std::shared_ptr<Device>
Device::openEmulator(const TileEmulatorSettings &settings) {
  reinterpret_cast<decltype(&tileEmulatorConfigure)>(
      dlsym(getEmulator().library, "tileEmulatorConfigure"))(&settings);
  return open(getEmulator(), 0);
}

TileEmulatorCounters Device::takeEmulatorCounters() {
  TileEmulatorCounters counters{};
  reinterpret_cast<decltype(&tileEmulatorTakeCounters)>(
      dlsym(getEmulator().library, "tileEmulatorTakeCounters"))(&counters);
  return counters;
}

std::shared_ptr<Device> Device::open(const Driver &driver, int ordinal) {
  std::shared_ptr<Device> device(new Device(driver));
  device->ordinal = ordinal;
  driver.getDevice(&device->number, ordinal);
  std::array<char, 256> name{};
  driver.getName(name.data(), name.size() - 1, device->number);
  device->name = name.data();
  auto get = [&](int attribute) {
    int value = 0;
    driver.getAttribute(&value, attribute, device->number);
    return value;
  };
  device->architecture = 10 * get(/*COMPUTE_CAPABILITY_MAJOR*/ 75) +
                         get(/*COMPUTE_CAPABILITY_MINOR*/ 76);
  if (device->architecture < 80)
    throw DeviceError(device->name + " is sm_" +
                      std::to_string(device->architecture) +
                      ", but tile needs sm_80 or later");
  device->multiprocessors = get(/*MULTIPROCESSOR_COUNT*/ 16);
  device->sharedBytes = get(/*MAX_SHARED_MEMORY_PER_BLOCK_OPTIN*/ 97);
  size_t bytes = 0;
  driver.getMemoryBytes(&bytes, device->number);
  device->memoryBytes = static_cast<int64_t>(bytes);

  driver.retainContext(&device->context, device->number);
  ContextScope context(*device);
  PoolProperties properties{.device = device->number};
  device->use().createPool(&device->pool, &properties);
  device->setReleaseThreshold(bytes / 4);
  device->copyModule = load(driver, kCopyPTX);
  driver.getFunction(&device->copyKernel, device->copyModule, "tile_copy");
  void *statuses = nullptr;
  driver.getGlobal(&statuses, nullptr, device->copyModule, "tile_statuses");
  for (size_t i = 0; i < kMostStreams; ++i)
    device->statuses.push_back(static_cast<std::byte *>(statuses) +
                               i * sizeof(TileDeviceStatus));
  return device;
}

Device::~Device() {
  // After a fault all of these fail but the last, and nobody is left to tell.
  auto attempt = [&](void *object, auto destroy) {
    try {
      if (object)
        destroy();
    } catch (const Error &) { // NOLINT(bugprone-empty-catch)
    }
  };
  attempt(copyModule, [&] {
    ContextScope scope(*this);
    use().unloadModule(copyModule);
  });
  attempt(pool, [&] {
    ContextScope scope(*this);
    use().destroyPool(pool);
  });
  attempt(context, [&] { driver.releaseContext(number); });
}

const Driver &Device::use() const {
  driver.setContext(context);
  return driver;
}

ContextScope::ContextScope(const Device &device) : device(device) {
  device.driver.getContext(&previous);
}

ContextScope::~ContextScope() {
  try {
    if (previous != device.context)
      device.driver.setContext(previous);
  } catch (const Error &) { // NOLINT(bugprone-empty-catch): it is gone.
  }
}

Device::Usage Device::getUsage() const {
  size_t free = 0;
  size_t total = 0;
  use().getMemoryUsage(&free, &total);
  Usage usage{static_cast<int64_t>(free), 0, 0};
  driver.getPoolAttribute(pool, /*RESERVED_MEM_CURRENT*/ 5, &usage.pooled);
  driver.getPoolAttribute(pool, /*USED_MEM_CURRENT*/ 7, &usage.used);
  return usage;
}

Handle Device::own(void *object,
                   std::function<void(const Driver &, void *)> destroy) {
  return {object, [device = shared_from_this(),
                   destroy = std::move(destroy)](void *owned) {
            try {
              ContextScope scope(*device);
              destroy(device->use(), owned);
            } catch (const Error &error) {
              std::scoped_lock lock(device->mutex);
              device->deferredError = error.what();
            }
          }};
}

void Device::setReleaseThreshold(uint64_t bytes) {
  use().setPoolAttribute(pool, /*RELEASE_THRESHOLD*/ 4, &bytes);
}

std::shared_ptr<std::byte> Device::allocatePinned(int64_t bytes) {
  void *memory = nullptr;
  if (!use().allocatePinned.ifMemoryAllows(&memory,
                                           std::max<int64_t>(bytes, 1)))
    return nullptr;
  return std::static_pointer_cast<std::byte>(own(
      memory, [](const Driver &api, void *owned) { api.freePinned(owned); }));
}

Module::Module(const std::shared_ptr<Device> &device, const char *ptx,
               const TileKernel *table)
    : device(device) {
  const Driver &driver = device->use();
  handle = device->own(load(driver, ptx), [](const Driver &api, void *module) {
    api.unloadModule(module);
  });
  // All are looked up now, since a capture does not allow loading them.
  for (; table->name[0] != '\0'; ++table) {
    if (table->sharedBytes > device->sharedBytes)
      throw Error(TileInvalidModule,
                  "the module needs " + std::to_string(table->sharedBytes) +
                      " bytes of shared memory, but " + device->name + " has " +
                      std::to_string(device->sharedBytes) +
                      "; compile it for that GPU");
    void *function = nullptr;
    driver.getFunction(&function, handle.get(), table->name);
    driver.setFunctionAttribute(function, /*MAX_DYNAMIC_SHARED_SIZE_BYTES*/ 8,
                                table->teams * table->sharedBytes);
    int resident = 0;
    driver.countResidentBlocks(&resident, function, table->threads,
                               table->sharedBytes);
    kernels.push_back(
        {*table, function,
         int64_t{std::max(resident, 1)} * device->multiprocessors});
  }
}

void *Module::findGlobal(const char *name) const {
  void *address = nullptr;
  device->use().getGlobal(&address, nullptr, handle.get(), name);
  return address;
}

} // namespace tilert::cuda

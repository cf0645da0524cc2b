#include "Driver.h"

#include <dlfcn.h>

#include <map>

namespace tilert::cuda {

static void *openLibrary(const std::string &name) {
  void *library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library)
    throw DeviceError(std::string("there is no GPU, or no CUDA driver: ") +
                      dlerror());
  return library;
}

static void *findEntry(void *library) {
  void *entry = dlsym(library, "cuGetProcAddress_v2");
  if (!entry)
    throw DeviceError("the CUDA driver is too old; it must support CUDA 12");
  return entry;
}

Driver::Driver(const std::string &name)
    : library(openLibrary(name)),
      getAddress(reinterpret_cast<decltype(getAddress)>(findEntry(library))) {
  try {
    init(0);
  } catch (const Error &error) {
    throw DeviceError(std::string("there is no GPU that CUDA can use: ") +
                      error.what());
  }
}

const Driver &Driver::get(const std::string &library) {
  static std::mutex mutex;
  // Never destroyed, since a static object may hold a device.
  static auto &drivers = *new std::map<std::string, std::unique_ptr<Driver>>;
  std::scoped_lock lock(mutex);
  std::unique_ptr<Driver> &driver = drivers[library];
  if (!driver)
    driver.reset(new Driver(library));
  return *driver;
}

void *Driver::find(const char *name, int version) const {
  constexpr uint64_t kLegacyStream = 1;
  void *address = nullptr;
  // A missing function is a success, with a null address.
  if (int status = getAddress(name, &address, version, kLegacyStream, nullptr))
    throw DeviceError(
        "there is no GPU that CUDA can use: cuGetProcAddress gave " +
        std::to_string(status));
  if (!address)
    throw DeviceError(std::string("the CUDA driver has no ") + name);
  return address;
}

void Driver::check(const char *name, int status) const {
  if (status == 0)
    return;
  const char *text = nullptr;
  auto describe = reinterpret_cast<int (*)(int, const char **)>(
      find("cuGetErrorString", 6000));
  if (describe(status, &text) != 0 || !text)
    text = "unknown error";
  throw DeviceError(std::string(name) + " gave " + std::to_string(status) +
                    ": " + text);
}

} // namespace tilert::cuda

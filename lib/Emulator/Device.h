// The emulated device: its memory, its modules and its limits.

#ifndef TILE_LIB_EMULATOR_DEVICE_H
#define TILE_LIB_EMULATOR_DEVICE_H

#include "Linker.h"

#include <list>

namespace tileemu {

struct LoadedKernel {
  Kernel kernel;
  size_t mostDynamicSharedBytes;
};

struct Module {
  std::map<std::string, LoadedKernel> kernels;
  Addresses globals;
  std::map<std::string, size_t> globalBytes;
};

/// Each function fails on what a real driver would refuse.
class Device {
public:
  /// Decodes every kernel, so an unknown instruction fails here.
  Module &load(std::string_view ptx);
  void unload(const Module *module);
  /// Checks that a handle is one of this device's.
  Module &find(const Module *module);
  LoadedKernel &find(const LoadedKernel *kernel);

  size_t getMostSharedBytes() const;
  void allowDynamicSharedBytes(LoadedKernel &kernel, size_t bytes) const;
  /// `arguments` points to each parameter's value.
  Launch prepare(const LoadedKernel &kernel, Extents grid, Extents threads,
                 size_t dynamicSharedBytes, void **arguments);

  /// Enough for offsets past 32 bits, and little enough for any host.
  static constexpr size_t kMemoryBytes = size_t{5} << 29;
  /// Without an attribute, a kernel gets at most this much shared memory.
  static constexpr size_t kDefaultSharedBytes = 48 << 10;

  GlobalMemory memory;
  TileEmulatorSettings settings{80, 0, 0};
  TileEmulatorCounters counters{};

private:
  std::list<Module> modules;
};

} // namespace tileemu

#endif

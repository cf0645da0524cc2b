// A compiled module, loaded into this process. Whatever fails throws `Error`.

#ifndef TILEDIALECT_RUNTIME_MODULE_H
#define TILEDIALECT_RUNTIME_MODULE_H

#include "TileDialect/Runtime/Cuda.h"
#include "TileDialect/Runtime/ModuleFile.h"

#include <list>

namespace tilert {

class Image;

struct LaunchOptions {
  /// Only kernels use it.
  Grid grid{1, 1, 1};
  /// On the CPU; 0 means all cores.
  int threads = 0;
  /// For a GPU, whose arrays are then in device memory.
  cuda::Stream *stream = nullptr;
  /// Null, or for each result the place to write it.
  void *const *results = nullptr;
};

/// Any number of threads may use one.
class Module {
public:
  /// Refuses a module that is damaged, or that this machine cannot run.
  explicit Module(std::string bytes);
  ~Module();

  std::string_view getBytes() const { return bytes; }
  const Manifest &getManifest() const { return manifest; }
  bool isForGPU() const { return !manifest.gpu.empty(); }
  /// Only for a GPU.
  const char *getPTX() const;

  /// Its `code` is set.
  const EntryPoint &find(std::string_view name) const;
  /// Checks the arguments, and runs one of the module's entry points.
  void launch(const EntryPoint &entry, std::span<const ArrayView> arguments,
              const LaunchOptions &options = {}) const;
  void launch(std::string_view name, std::initializer_list<ArrayView> arguments,
              const LaunchOptions &options = {}) const {
    launch(find(name), {arguments.begin(), arguments.end()}, options);
  }
  /// The device code, which is loaded once for each device.
  const cuda::Module &prepare(cuda::Device &device) const;

private:
  std::string bytes;
  Manifest manifest;
  std::unique_ptr<Image> image;
  mutable std::mutex mutex;
  mutable std::list<cuda::Module> onDevices;
};

} // namespace tilert

#endif

#include "Device.h"

#include "Fault.h"

#include <algorithm>
#include <cstring>

namespace tileemu {

Module &Device::load(std::string_view ptx) {
  Syntax syntax = parse(ptx);
  if (syntax.architecture > settings.architecture)
    fail("the module is for sm_", syntax.architecture,
         ", but the device is sm_", settings.architecture);
  Module &module = modules.emplace_back();
  try {
    for (auto &[name, variable] : syntax.variables) {
      if (variable.space == "shared")
        continue;
      // What has no initial value is zero.
      variable.contents.resize(variable.bytes);
      module.globals[name] = memory.reserve(variable.bytes);
      memory.map(module.globals[name], variable.bytes);
      module.globalBytes[name] = variable.bytes;
      std::ranges::copy(variable.contents,
                        memory.locate(module.globals[name], variable.bytes));
    }
    for (const auto &[name, function] : syntax.functions) {
      if (!function.isEntry)
        continue;
      Kernel kernel = link(syntax, name, module.globals);
      if (kernel.sharedBytes > kDefaultSharedBytes)
        fail(name, " has ", kernel.sharedBytes,
             " bytes of static shared memory, but the limit is ",
             kDefaultSharedBytes);
      size_t rest = kDefaultSharedBytes - kernel.sharedBytes;
      module.kernels.emplace(name, LoadedKernel{std::move(kernel), rest});
    }
  } catch (...) {
    unload(&module);
    throw;
  }
  return module;
}

void Device::unload(const Module *module) {
  for (const auto &[name, address] : find(module).globals)
    memory.release(address);
  modules.remove_if([&](const Module &other) { return &other == module; });
}

Module &Device::find(const Module *module) {
  for (Module &loaded : modules)
    if (&loaded == module)
      return loaded;
  fail("the module is not loaded");
}

LoadedKernel &Device::find(const LoadedKernel *kernel) {
  for (Module &module : modules)
    for (auto &[name, loaded] : module.kernels)
      if (&loaded == kernel)
        return loaded;
  fail("the function is not loaded");
}

size_t Device::getMostSharedBytes() const {
  int number = settings.architecture;
  bool isSmall = number == 86 || number == 89 || number >= 120;
  return size_t{isSmall ? 99U : number >= 90 ? 227U : 163U} << 10;
}

void Device::allowDynamicSharedBytes(LoadedKernel &kernel, size_t bytes) const {
  if (bytes > getMostSharedBytes() - kernel.kernel.sharedBytes)
    fail(bytes, " dynamic and ", kernel.kernel.sharedBytes,
         " static bytes of shared memory are past the limit of ",
         getMostSharedBytes());
  kernel.mostDynamicSharedBytes = bytes;
}

static void checkExtents(const char *what, const Extents &extents,
                         const Extents &limits) {
  for (size_t axis = 0; axis < 3; ++axis)
    if (extents[axis] == 0 || extents[axis] > limits[axis])
      fail("axis ", axis, " of the ", what, " is ", extents[axis],
           ", but must be from 1 to ", limits[axis]);
}

Launch Device::prepare(const LoadedKernel &loaded, Extents grid,
                       Extents threads, size_t dynamicSharedBytes,
                       void **arguments) {
  const Kernel &kernel = loaded.kernel;
  checkExtents("grid", grid, {INT32_MAX, 65535, 65535});
  checkExtents("block", threads, {1024, 1024, 64});
  if (uint32_t count = threads[0] * threads[1] * threads[2];
      count > std::min(kernel.mostThreads, 1024U))
    fail(kernel.name, " cannot have ", count, " threads in a block");
  if (kernel.requiredThreads != Extents() && kernel.requiredThreads != threads)
    fail("the block is not the one that .reqntid gives for ", kernel.name);
  if (dynamicSharedBytes > loaded.mostDynamicSharedBytes)
    fail(dynamicSharedBytes, " bytes of dynamic shared memory are past the ",
         loaded.mostDynamicSharedBytes, " that ", kernel.name, " is allowed");
  if (!arguments && !kernel.parameters.empty())
    fail(kernel.name, " has parameters");
  std::vector<std::byte> parameters(kernel.parameterBytes, kPoison);
  for (auto [offset, bytes] : kernel.parameters)
    std::memcpy(&parameters[offset], *arguments++, bytes);
  return {kernel, grid,     threads, dynamicSharedBytes, std::move(parameters),
          memory, settings, counters};
}

} // namespace tileemu

#include "Runner.h"

#include "Report.h"

namespace tilerun {

using llvm::Error;
using GPUTarget = mlir::tile::device::Target;
namespace cuda = tilert::cuda;

static Error attempt(llvm::function_ref<void()> body) {
  try {
    body();
    return Error::success();
  } catch (const cuda::Error &error) {
    return makeError(error.what());
  }
}

Error Runner::open(const Options &options) {
  threads = options.threads;
  arch = options.arch;
  if (!options.isForGPU())
    return Error::success();
  bool isChosen = arch != "native";
  if (!isChosen)
    arch = mlir::tile::GPUOptions().arch;
  llvm::Expected<GPUTarget> target = GPUTarget::get(arch);
  if (!target || options.emits())
    return target.takeError();
  return attempt([&] {
    uint32_t seed = options.emulatorSeed;
    device = options.target == Options::Target::CUDA
                 ? cuda::Device::open(options.device)
                 : cuda::Device::openEmulator({target->architecture, seed,
                                               static_cast<int32_t>(seed % 2)});
    stream = cuda::Stream::create(device);
    if (!isChosen)
      arch = GPUTarget::getForDevice(device->architecture).name;
  });
}

Error Runner::load(const mlir::tile::Compilation &compilation) {
  entry = &compilation.entryPoints.front();
  if (Error error =
          mlir::tile::Executable::load(compilation).moveInto(executable))
    return error;
  if (Error error = executable->lookup(*entry).moveInto(code))
    return error;
  return device ? executable->loadOnto(device).moveInto(module)
                : Error::success();
}

Error Runner::bind(std::vector<Array> arguments, const tilert::Grid &grid) {
  onHost = std::move(arguments);
  bound = onHost;
  if (Error error = attempt([&] {
        for (auto [array, parameter] : llvm::zip(bound, entry->parameters))
          if (stream && parameter.isArray)
            array = stream->upload(array);
      }))
    return error;
  std::optional<std::string> error = invocation.bind(*entry, code, bound, grid);
  return error ? makeError(*error) : Error::success();
}

Error Runner::invoke() {
  std::optional<std::string> error =
      stream ? invocation.run(*module, *stream) : invocation.run(threads);
  return error ? makeError(*error) : Error::success();
}

Error Runner::run() {
  if (Error error = invoke(); error || !stream)
    return error;
  return attempt([&] {
    stream->synchronize();
    for (auto [host, array] : llvm::zip(onHost, bound))
      if (host.data != array.data)
        stream->download(host, array);
    stream->synchronize();
  });
}

llvm::Expected<double> Runner::time() {
  cuda::Event start;
  if (stream)
    if (Error error = attempt([&] { start = stream->record(); }))
      return error;
  Stopwatch watch;
  if (Error error = invoke())
    return error;
  double milliseconds = watch.getMilliseconds();
  if (stream)
    if (Error error = attempt([&] {
          milliseconds = stream->record().getMillisecondsSince(start);
        }))
      return error;
  return milliseconds;
}

} // namespace tilerun

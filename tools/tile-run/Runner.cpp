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
  } catch (const tilert::Error &error) {
    return makeError(error.what());
  }
}

Error Runner::open(const Options &options) {
  launch.threads = options.threads;
  arch = options.arch;
  usesGraph = options.graph;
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
    auto device =
        options.target == Options::Target::CUDA
            ? cuda::Device::open(options.device)
            : cuda::Device::openEmulator(
                  {target->architecture, seed, static_cast<int32_t>(seed % 2)});
    stream = cuda::Stream::create(device);
    launch.stream = stream.get();
    if (!isChosen)
      arch = GPUTarget::getForDevice(device->architecture).name;
  });
}

Error Runner::load(std::string bytes, const std::string &name,
                   bool isGradient) {
  return attempt([&] {
    graph.reset();
    module.emplace(std::move(bytes));
    results.clear();
    resultAddresses.clear();
    entry = &module->find(isGradient ? name + "_vjp" : name);
    if (stream)
      module->prepare(stream->getDevice());
    else if (module->isForGPU())
      tilert::refuse("the module is for " + module->getManifest().gpu +
                     "; add --target cuda");
    for (const tilert::Parameter &result : entry->results) {
      results.push_back(Array::allocate(result.type, {}).value());
      resultAddresses.push_back(results.back().data);
    }
    launch.results = resultAddresses.data();
  });
}

Error Runner::bind(std::vector<Array> arguments, const tilert::Grid &grid) {
  graph.reset();
  launch.grid = grid;
  onHost = std::move(arguments);
  bound = onHost;
  return attempt([&] {
    for (auto [array, parameter] : llvm::zip(bound, entry->parameters))
      if (stream && parameter.isArray)
        array = stream->upload(array);
    views.assign(bound.begin(), bound.end());
  });
}

void Runner::invoke() {
  if (!usesGraph)
    return module->launch(*entry, views, launch);
  if (!graph) {
    stream->beginCapture();
    module->launch(*entry, views, launch);
    graph = stream->endCapture();
  }
  graph->replay();
}

Error Runner::run() {
  return attempt([&] {
    invoke();
    if (!stream)
      return;
    for (auto [host, array, parameter] :
         llvm::zip(onHost, bound, entry->parameters))
      if (parameter.writes)
        stream->download(host, array);
    stream->synchronize();
  });
}

/// It also keeps the GPU busy while the host launches the work that is timed.
void Runner::emptyCache() {
  constexpr int64_t kBytesPerMultiprocessor = 2 << 20;
  int64_t count =
      stream->getDevice().multiprocessors * kBytesPerMultiprocessor / 8;
  if (!filler)
    filler = stream->allocate(8 * count);
  if (!filler)
    throw tilert::Error(TileOutOfMemory,
                        "the GPU has not enough memory to time a run");
  int64_t stride = 1;
  int64_t zero = 0;
  stream->fill({filler.get(), {&stride, 1}}, &zero, {&count, 1}, 8);
}

llvm::Expected<double> Runner::time() {
  double milliseconds = 0;
  if (Error error = attempt([&] {
        if (stream)
          emptyCache();
        cuda::Event start = stream ? stream->record() : cuda::Event();
        Stopwatch watch;
        invoke();
        milliseconds = stream ? stream->record().getMillisecondsSince(start)
                              : watch.getMilliseconds();
      }))
    return error;
  return milliseconds;
}

} // namespace tilerun

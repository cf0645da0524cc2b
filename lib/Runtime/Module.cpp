#include "TileDialect/Runtime/Module.h"

#include "Call.h"
#include "Image.h"
#include "Processor.h"
#include "Scratch.h"

#include <algorithm>
#include <cstring>

namespace tilert {

static void checkProcessor(const Manifest &manifest) {
  std::string lacks;
  for (const std::string &feature : manifest.features)
    if (manifest.machine == kMachine && !hasFeature(feature))
      lacks += (lacks.empty() ? ": it lacks " : ", ") + feature;
  if (manifest.machine != kMachine || !lacks.empty())
    throw Error(TileInvalidModule, "this machine cannot run code for " +
                                       manifest.machine + " " + manifest.cpu +
                                       lacks);
}

Module::Module(std::string contents)
    : bytes(std::move(contents)), manifest(readManifest(bytes)) {
  checkProcessor(manifest);
  image = std::make_unique<Image>(bytes);
  for (EntryPoint &entry : manifest.entries)
    entry.code = reinterpret_cast<TileEntry>(
        image->find(TILE_ENTRY_PREFIX + entry.name));
}

Module::~Module() = default;

const char *Module::getPTX() const {
  return static_cast<const char *>(image->find(TILE_PTX_SYMBOL));
}

const EntryPoint &Module::find(std::string_view name) const {
  auto found = std::ranges::find(manifest.entries, name, &EntryPoint::name);
  if (found != manifest.entries.end())
    return *found;
  std::string message = "there is no entry point @" + std::string(name);
  for (const Manifest::Refusal &refusal : manifest.refusals)
    if (refusal.name == name)
      refuse(message + ": " + refusal.reason);
  const char *separator = "; the module has @";
  for (const EntryPoint &entry : manifest.entries)
    message += std::exchange(separator, ", @") + entry.name;
  refuse(message);
}

const cuda::Module &Module::prepare(cuda::Device &device) const {
  if (!isForGPU())
    refuse("the module is for the CPU, so it takes no device or stream");
  std::scoped_lock lock(mutex);
  for (const cuda::Module &loaded : onDevices)
    if (&loaded.getDevice() == &device)
      return loaded;
  // PTX runs on later GPUs too, unless its name ends in `a`.
  long wanted = std::strtol(
      &manifest.gpu[std::min<size_t>(3, manifest.gpu.size())], nullptr, 10);
  if (device.architecture < wanted ||
      (manifest.gpu.ends_with('a') && device.architecture != wanted))
    throw Error(TileInvalidModule, "the module is for " + manifest.gpu +
                                       ", but " + device.name + " is sm_" +
                                       std::to_string(device.architecture));
  return onDevices.emplace_back(
      device.shared_from_this(), getPTX(),
      static_cast<const TileKernel *>(image->find(TILE_KERNELS_SYMBOL)));
}

void Module::launch(const EntryPoint &entry,
                    std::span<const ArrayView> arguments,
                    const LaunchOptions &options) const {
  Call call;
  call.threads = options.threads;
  call.stream = options.stream;
  if (options.stream)
    call.module = &prepare(options.stream->getDevice());
  else if (isForGPU())
    refuse("the module is for " + manifest.gpu + ", so it needs a stream");
  Scratch<int64_t, 128> words(entry.countWords());
  if (std::optional<std::string> mismatch =
          entry.pack(arguments, options.grid, isForGPU(), words))
    refuse(*mismatch);
  if (const char *error = call.run(entry.code, words.data()))
    throw Error(call.status, error);
  const int64_t *next = words.data() + words.size();
  for (size_t i = entry.results.size(); options.results && i-- > 0;) {
    next -= entry.results[i].countWords();
    if (options.results[i])
      std::memcpy(options.results[i], next, getByteSize(entry.results[i].type));
  }
}

} // namespace tilert

// The C API: modules, launches and tapes.

#include "Handles.h"
#include "TileDialect/Runtime/LaunchTape.h"

#include <deque>

using namespace tilert;

namespace {
/// What each TileEntryPoint is a part of.
struct Entry : TileEntryPoint {
  Entry(const std::shared_ptr<const Module> &module, const EntryPoint &entry);

  const std::shared_ptr<const Module> &module;
  const EntryPoint &entry;
  /// The parameters, and then the results.
  std::vector<TileParameter> described;
};
} // namespace

struct TileModule {
  explicit TileModule(std::string bytes)
      : module(std::make_shared<Module>(std::move(bytes))) {
    for (const EntryPoint &entry : module->getManifest().entries)
      list.push_back(&entries.emplace_back(module, entry));
  }

  std::shared_ptr<const Module> module;
  std::deque<Entry> entries;
  std::vector<const TileEntryPoint *> list;
};

struct TileTape {
  explicit TileTape(const std::shared_ptr<cuda::Stream> &stream)
      : stream(stream.get()), tape(stream) {}

  cuda::Stream *stream;
  std::mutex mutex;
  LaunchTape tape;
};

Entry::Entry(const std::shared_ptr<const Module> &module,
             const EntryPoint &entry)
    : TileEntryPoint{}, module(module), entry(entry) {
  for (const auto *list : {&entry.parameters, &entry.results})
    for (const Parameter &p : *list)
      described.push_back({p.spelling.c_str(), toDLPack(p.type), p.isArray,
                           static_cast<int32_t>(p.shape.size()), p.shape.data(),
                           p.strides ? p.strides->data() : nullptr, p.reads,
                           p.writes});
  name = entry.name.c_str();
  isKernel = entry.isKernel;
  parameterCount = std::ssize(entry.parameters);
  parameters = described.data();
  resultCount = std::ssize(entry.results);
  results = parameters + parameterCount;
  if (const std::optional<Derivative> &derivative = entry.derivative) {
    primal = derivative->primal.c_str();
    gridAxes = derivative->gridAxes;
    seededCount = std::ssize(derivative->seeded);
    seeded = derivative->seeded.data();
    wantedCount = std::ssize(derivative->wanted);
    wanted = derivative->wanted.data();
  }
}

static const Module &get(const TileModule *module) {
  return *require(module, "the module").module;
}

TileStatus tileModuleLoad(const void *bytes, size_t size, TileModule **module) {
  return create(module, [&] {
    return new TileModule(
        {&require(static_cast<const char *>(bytes), "the module"), size});
  });
}

TileStatus tileModuleLoadFile(const char *path, TileModule **module) {
  return create(module, [&] {
    std::string bytes = readFile(&require(path, "the path"));
    try {
      return new TileModule(std::move(bytes));
    } catch (const Error &error) {
      throw Error(error.status, path + std::string(": ") + error.what());
    }
  });
}

TileStatus tileModuleSave(const TileModule *module, const char *path) {
  return guard(
      [&] { writeFile(&require(path, "the path"), get(module).getBytes()); });
}

TileStatus tileModulePrepare(const TileModule *module, TileDevice *device) {
  return guard([&] {
    cuda::ContextScope context(*require(device, "the device").device);
    get(module).prepare(*device->device);
  });
}

TileStatus tileModuleDestroy(TileModule *module) { return destroy(module); }

TileStatus tileModuleDescribe(const TileModule *module, TileModuleInfo *info) {
  return guard([&] {
    const Module &loaded = get(module);
    const Manifest &manifest = loaded.getManifest();
    require(info, "the place for the result") = {
        (loaded.isForGPU() ? manifest.gpu : manifest.cpu).c_str(),
        loaded.isForGPU(),
        static_cast<int32_t>(module->list.size()),
        module->list.data(),
        loaded.getBytes().data(),
        loaded.getBytes().size()};
  });
}

TileStatus tileModuleFind(const TileModule *module, const char *name,
                          const TileEntryPoint **entry) {
  return create(entry, [&] {
    const EntryPoint &found = get(module).find(&require(name, "the name"));
    return module->list[&found - get(module).getManifest().entries.data()];
  });
}

template <typename T>
static std::span<const T> getList(const T *items, int32_t count) {
  if (count < 0 || (count > 0 && !items))
    refuse("a list is null, or its length is negative");
  return {items, static_cast<size_t>(count)};
}

/// Checks what only the C API's types can get wrong, and passes the launch on.
static void convertLaunch(const TileEntryPoint *handle,
                          const TileArray *arguments, int32_t count,
                          const TileLaunchOptions &given, cuda::Stream *stream,
                          auto run) {
  const auto &entry =
      static_cast<const Entry &>(require(handle, "the entry point"));
  LaunchOptions options{{1, 1, 1}, given.threads, stream, given.results};
  if (entry.isKernel ? given.gridAxes < 1 || given.gridAxes > 3
                     : given.gridAxes != 0)
    refuse("@" + entry.entry.name +
           (entry.isKernel
                ? " is a kernel, so it needs a grid of 1 to 3 extents"
                : " is a host function; it takes no grid"));
  for (int32_t axis = 0; axis < given.gridAxes; ++axis) {
    if (given.grid[axis] < 0)
      refuse("the grid has a negative extent");
    options.grid[axis] = given.grid[axis];
  }
  if (given.threads < 0)
    refuse("the number of threads is negative");

  Scratch<CheckedArray, 16> checked(getList(arguments, count).size());
  Scratch<ArrayView, 16> views(count);
  // With the wrong number of arguments, the launch says so and reads none.
  for (int32_t i = 0; count == entry.parameterCount && i < count; ++i) {
    const Parameter &parameter = entry.entry.parameters[i];
    views[i] = checked[i].check(arguments[i], "argument", i, parameter.type);
    if (entry.module->isForGPU() == (stream != nullptr))
      checkPlace(arguments[i], parameter.isArray ? stream : nullptr, "argument",
                 i);
  }
  run(entry, views, options);
}

static constexpr TileLaunchOptions kDefaults{};

TileStatus tileLaunch(const TileEntryPoint *entry, const TileArray *arguments,
                      int32_t count, const TileLaunchOptions *options) {
  return guard([&] {
    const TileLaunchOptions &given = options ? *options : kDefaults;
    StreamUse use(given.stream);
    convertLaunch(entry, arguments, count, given, use.stream,
                  [](const Entry &found, std::span<const ArrayView> views,
                     const LaunchOptions &converted) {
                    found.module->launch(found.entry, views, converted);
                  });
  });
}

TileStatus tileTapeCreate(TileStream *stream, TileTape **tape) {
  return create(
      tape, [&] { return new TileTape(stream ? stream->stream : nullptr); });
}

TileStatus tileTapeLaunch(TileTape *tape, const TileEntryPoint *entry,
                          const TileArray *arguments, int32_t count,
                          const TileLaunchOptions *options) {
  return guard([&] {
    std::scoped_lock lock(require(tape, "the tape").mutex);
    const TileLaunchOptions &given = options ? *options : kDefaults;
    if (given.stream && given.stream->stream.get() != tape->stream)
      refuse("the launch's stream is not the tape's");
    StreamUse use(tape->stream);
    convertLaunch(entry, arguments, count, given, use.stream,
                  [&](const Entry &found, std::span<const ArrayView> views,
                      const LaunchOptions &converted) {
                    tape->tape.launch(found.module, found.entry, views,
                                      converted);
                  });
  });
}

TileStatus tileTapeBackward(TileTape *tape, const TilePair *seeds,
                            int32_t seedCount, const TilePair *gradients,
                            int32_t gradientCount) {
  return guard([&] {
    std::scoped_lock lock(require(tape, "the tape").mutex);
    StreamUse use(tape->stream);
    std::deque<CheckedArray> checked;
    auto convert = [&](std::span<const TilePair> pairs, const char *label) {
      std::vector<LaunchTape::Pair> converted;
      auto check = [&](const TileArray &array) {
        checkPlace(array, use.stream, label, std::ssize(converted));
        return checked.emplace_back().check(array, label,
                                            std::ssize(converted));
      };
      for (const TilePair &pair : pairs)
        converted.emplace_back(check(pair.array), check(pair.derivative));
      return converted;
    };
    tape->tape.backward(convert(getList(seeds, seedCount), "seed"),
                        convert(getList(gradients, gradientCount), "gradient"));
  });
}

TileStatus tileTapeDestroy(TileTape *tape) { return destroy(tape); }

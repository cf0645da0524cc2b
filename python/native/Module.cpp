// tile_dialect._native: the C API for Python. _native.pyi has its interface.

#include "Arguments.h"
#include "TileDialect/C/Compiler.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory_resource>
#include <span>

namespace tilepy {

using namespace nb::literals;
using Path = std::filesystem::path;

void raise(TileStatus status, const std::string &message) {
  constexpr std::array kNames{"",
                              "ArgumentError",
                              "CompileError",
                              "ModuleError",
                              "ProgramError",
                              "OutOfMemoryError",
                              "FileError",
                              "DeviceError",
                              "Error"};
  nb::object type =
      nb::module_::import_("tile_dialect.errors").attr(kNames[status]);
  // A message may quote a source or a path that is not UTF-8.
  nb::object text = nb::steal(
      PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "replace"));
  PyErr_SetObject(type.ptr(), text.ptr());
  throw nb::python_error();
}

/// Calls the C API while other Python threads run.
static void call(auto function, auto... arguments) {
  TileStatus status = TileOK;
  {
    nb::gil_scoped_release release;
    status = function(arguments...);
  }
  check(status);
}

/// Devices and streams are kept until the process ends.
struct Gpu {
  static constexpr int32_t kEmulator = -1;

  static TileDevice *getDevice(int32_t ordinal) {
    static std::map<int32_t, TileDevice *> devices;
    TileDevice *&device = devices[ordinal];
    if (!device)
      check(ordinal == kEmulator ? tileDeviceOpenEmulator(90, &device)
                                 : tileDeviceOpen(ordinal, &device));
    return device;
  }

  static TileStream *getStream(int32_t ordinal, void *handle) {
    static std::map<std::pair<int32_t, void *>, TileStream *> streams;
    TileStream *&stream = streams[{ordinal, handle}];
    if (!stream)
      check(tileStreamBorrow(getDevice(ordinal), handle, &stream));
    return stream;
  }
};

struct Module {
  Module(TileModule *loaded, int32_t gpu)
      : handle(loaded, tileModuleDestroy), gpu(gpu) {
    check(tileModuleDescribe(loaded, &info));
    if (info.isForGPU)
      check(tileModulePrepare(loaded, Gpu::getDevice(gpu)));
  }

  std::shared_ptr<TileModule> handle;
  TileModuleInfo info{};
  /// Where it runs if no array says otherwise.
  int32_t gpu;
};

struct EntryPoint {
  nb::object launch(const nb::args &given, nb::handle grid,
                    int32_t threads) const;

  Module module;
  const TileEntryPoint *entry;
};

static void setGrid(TileLaunchOptions &options, nb::handle grid) {
  std::vector<int64_t> extents(1);
  if (!nb::try_cast(grid, extents[0]) &&
      (!nb::try_cast(grid, extents) || extents.empty() || extents.size() > 3))
    raise(TileInvalidArgument, "the grid must be 1 to 3 integers");
  options.gridAxes = static_cast<int32_t>(extents.size());
  std::ranges::copy(extents, options.grid);
}

/// Makes the later work of `then` wait for what `first` has now.
static void order(TileStream *first, TileStream *then) {
  if (!first || first == then)
    return;
  TileEvent *event = nullptr;
  check(tileEventRecord(first, &event));
  std::shared_ptr<TileEvent> owner(event, tileEventDestroy);
  check(tileStreamWait(then, event));
}

/// Makes a stream wait for the work of the library that an array is from.
static void await(const Argument &argument, const TileArray &array,
                  TileStream *stream) {
  void *own = nullptr;
  if (array.place == TileOnGPU && argument.findStream(array, own))
    order(Gpu::getStream(array.ordinal, own), stream);
}

nb::object EntryPoint::launch(const nb::args &given, nb::handle grid,
                              int32_t threads) const {
  TileLaunchOptions options{};
  options.threads = threads;
  if (!grid.is_none())
    setGrid(options, grid);
  std::array<std::byte, 4096> buffer;
  std::pmr::monotonic_buffer_resource memory(buffer.data(), buffer.size());
  std::pmr::vector<Argument> arguments(given.size(), &memory);
  std::pmr::vector<TileArray> arrays(given.size(), &memory);
  // With the wrong number of arguments, the launch says so.
  for (size_t i = 0;
       std::cmp_equal(given.size(), entry->parameterCount) && i < given.size();
       ++i) {
    const TileParameter &parameter = entry->parameters[i];
    arrays[i] = parameter.isArray
                    ? arguments[i].takeArray(given[i], parameter.writes, i)
                    : arguments[i].takeScalar(given[i], parameter.type, i);
  }
  // That of the arrays whose libraries name none.
  TileStream *defaultStream = nullptr;
  if (module.info.isForGPU) {
    int32_t gpu = module.gpu;
    void *stream = nullptr;
    bool usesDefault = false;
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (arrays[i].place != TileOnGPU)
        continue;
      gpu = gpu == Gpu::kEmulator ? gpu : arrays[i].ordinal;
      usesDefault |= !arguments[i].findStream(arrays[i], stream);
    }
    options.stream = Gpu::getStream(gpu, stream);
    defaultStream = usesDefault ? Gpu::getStream(gpu, nullptr) : nullptr;
    order(defaultStream, options.stream);
  }

  std::pmr::vector<std::array<int64_t, 2>> values(entry->resultCount, &memory);
  std::pmr::vector<void *> places(&memory);
  for (auto &value : values)
    places.push_back(value.data());
  options.results = places.data();
  call(tileLaunch, entry, arrays.data(), static_cast<int32_t>(arrays.size()),
       &options);
  if (defaultStream)
    order(options.stream, defaultStream);
  if (places.empty())
    return nb::none();
  nb::list results;
  for (size_t i = 0; i < places.size(); ++i)
    results.append(toPython(places[i], entry->results[i].type));
  return places.size() == 1 ? nb::object(results[0]) : nb::tuple(results);
}

/// Python's call slot. It spares each call a method's lookup and dispatch.
static PyObject *callEntryPoint(PyObject *self, PyObject *given,
                                PyObject *keywords) try {
  nb::handle grid = Py_None;
  int32_t threads = 0;
  PyObject *name = nullptr;
  PyObject *value = nullptr;
  for (Py_ssize_t i = 0; keywords && PyDict_Next(keywords, &i, &name, &value);)
    if (PyUnicode_CompareWithASCIIString(name, "threads") == 0) {
      if (!nb::try_cast(nb::handle(value), threads))
        return PyErr_Format(PyExc_TypeError,
                            "threads must be an integer, not %R", value);
    } else if (PyUnicode_CompareWithASCIIString(name, "grid") == 0) {
      grid = value;
    } else {
      return PyErr_Format(PyExc_TypeError, "unexpected keyword %R", name);
    }
  if (!nb::inst_ready(self))
    return PyErr_Format(PyExc_TypeError, "this entry point has no module");
  return nb::inst_ptr<EntryPoint>(self)
      ->launch(nb::borrow<nb::args>(given), grid, threads)
      .release()
      .ptr();
} catch (nb::python_error &error) {
  error.restore();
  return nullptr;
} catch (const std::bad_alloc &) {
  return PyErr_NoMemory();
} catch (const std::exception &error) {
  return PyErr_Format(PyExc_RuntimeError, "%s", error.what());
}

static Module compile(const Path &library, const nb::bytes &source,
                      const nb::bytes &name, std::optional<int32_t> gpu,
                      const std::optional<std::string> &arch,
                      const std::string &entry, bool backward, bool fastMath,
                      int32_t threads, const nb::bytes &libdevice,
                      bool usesCache) {
  // It is large, and only those who compile need it.
  void *compiler = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!compiler)
    raise(TileFileError,
          std::string("this build of tile_dialect has no compiler: ") +
              dlerror());
  TileCompileOptions options{name.c_str(),
                             arch ? arch->c_str() : nullptr,
                             gpu ? Gpu::getDevice(*gpu) : nullptr,
                             entry.c_str(),
                             backward,
                             /*tape=*/0,
                             fastMath,
                             threads,
                             libdevice.c_str(),
                             !usesCache};
  TileModule *module = nullptr;
  call(reinterpret_cast<decltype(&tileCompile)>(dlsym(compiler, "tileCompile")),
       source.data(), source.size(), &options, &module);
  return {module, gpu.value_or(0)};
}

static DeviceArray upload(const Module &module, nb::handle source) {
  if (!module.info.isForGPU)
    raise(TileInvalidArgument, "the module is for the CPU");
  Argument argument;
  TileArray from = argument.takeArray(source, /*writes=*/false, 0);
  DeviceArray array{nullptr,
                    Gpu::getStream(module.gpu, nullptr),
                    std::max(module.gpu, 0),
                    from.type,
                    {from.shape, from.shape + from.rank}};
  int64_t bytes = from.type.bits / 8;
  for (int64_t extent : array.shape)
    bytes *= extent;
  void *memory = nullptr;
  check(tileAllocate(array.stream, bytes, &memory));
  array.memory.reset(memory, tileFree);
  TileArray to = array.describe();
  await(argument, from, array.stream);
  call(tileCopy, array.stream, &to, &from);
  call(tileStreamSynchronize, array.stream);
  return array;
}

static nb::handle download(const DeviceArray &array, nb::handle target) {
  Argument argument;
  TileArray to = argument.takeArray(target, /*writes=*/true, 0);
  TileArray from = array.describe();
  await(argument, to, array.stream);
  call(tileCopy, array.stream, &to, &from);
  call(tileStreamSynchronize, array.stream);
  return target;
}

/// As NumPy and PyTorch call it.
static std::string getName(TileType type) {
  const std::map<int, std::string> kKinds{{TileInt, "int"},
                                          {TileFloat, "float"},
                                          {TileBFloat, "bfloat"},
                                          {TileComplex, "complex"}};
  return type.code == TileBool
             ? "bool"
             : kKinds.at(type.code) + std::to_string(type.bits);
}

static void defineParameter(nb::module_ &m) {
  using P = TileParameter;
  nb::class_<P>(m, "Parameter")
      .def("__repr__", [](const P &p) { return p.spelling; })
      .def_prop_ro("dtype", [](const P &p) { return getName(p.type); })
      .def_prop_ro("is_array", [](const P &p) { return p.isArray != 0; })
      .def_prop_ro("shape",
                   [](const P &p) {
                     nb::list sizes;
                     for (int64_t size : std::span(p.shape, p.rank))
                       sizes.append(size == TILE_DYNAMIC ? nb::none()
                                                         : nb::cast(size));
                     return nb::tuple(sizes);
                   })
      .def_prop_ro("takes_any_view",
                   [](const P &p) {
                     return p.strides &&
                            std::count(p.strides, p.strides + p.rank,
                                       TILE_DYNAMIC) == p.rank;
                   })
      .def_prop_ro("reads", [](const P &p) { return p.reads != 0; })
      .def_prop_ro("writes", [](const P &p) { return p.writes != 0; });
}

static void defineEntryPoint(nb::module_ &m) {
  using E = EntryPoint;
  auto list = [](const E &self, const TileParameter *all, int32_t count) {
    nb::list items;
    for (const TileParameter &item : std::span(all, count))
      items.append(
          nb::cast(&item, nb::rv_policy::reference_internal, nb::find(self)));
    return nb::tuple(items);
  };
  auto numbers = [](const int64_t *all, int32_t count) {
    return std::vector<int64_t>(all, all + count);
  };
  const PyType_Slot slots[] = {
      {Py_tp_call, reinterpret_cast<void *>(callEntryPoint)}, {}};
  nb::class_<E>(m, "EntryPoint", nb::type_slots(slots))
      .def_prop_ro("module", [](const E &e) { return e.module; })
      .def_prop_ro("name", [](const E &e) { return e.entry->name; })
      .def_prop_ro("is_kernel",
                   [](const E &e) { return e.entry->isKernel != 0; })
      .def_prop_ro("parameters",
                   [=](const E &e) {
                     return list(e, e.entry->parameters,
                                 e.entry->parameterCount);
                   })
      .def_prop_ro("results",
                   [=](const E &e) {
                     return list(e, e.entry->results, e.entry->resultCount);
                   })
      .def_prop_ro("primal", [](const E &e) { return e.entry->primal; })
      .def_prop_ro("grid_axes", [](const E &e) { return e.entry->gridAxes; })
      .def_prop_ro("seeded",
                   [=](const E &e) {
                     return numbers(e.entry->seeded, e.entry->seededCount);
                   })
      .def_prop_ro("wanted", [=](const E &e) {
        return numbers(e.entry->wanted, e.entry->wantedCount);
      });
}

} // namespace tilepy

// NOLINTNEXTLINE(readability-identifier-naming,
// performance-unnecessary-value-param)
NB_MODULE(_native, m) {
  using namespace tilepy;
  // PyTorch keeps custom ops, and so their entry points, past the end.
  nb::set_leak_warnings(false);
  m.attr("EMULATOR") = Gpu::kEmulator;
  defineParameter(m);
  defineEntryPoint(m);
  nb::class_<DeviceArray>(m, "DeviceArray")
      .def_prop_ro(
          "shape",
          [](const DeviceArray &a) { return nb::tuple(nb::cast(a.shape)); })
      .def("download", download);
  nb::class_<Module>(m, "Module")
      .def_prop_ro("arch", [](const Module &self) { return self.info.arch; })
      .def_prop_ro("is_for_gpu",
                   [](const Module &self) { return self.info.isForGPU != 0; })
      .def_prop_ro("names",
                   [](const Module &self) {
                     nb::list names;
                     for (const TileEntryPoint *entry :
                          std::span(self.info.entries, self.info.entryCount))
                       names.append(entry->name);
                     return names;
                   })
      .def("find",
           [](const Module &self, const std::string &name) {
             EntryPoint found{self, nullptr};
             check(
                 tileModuleFind(self.handle.get(), name.c_str(), &found.entry));
             return found;
           })
      .def("save",
           [](const Module &self, const Path &path) {
             call(tileModuleSave, self.handle.get(), path.c_str());
           })
      .def("upload", upload);
  m.def("compile", compile, "library"_a, "source"_a, "name"_a, "gpu"_a.none(),
        "arch"_a.none(), "entry"_a, "backward"_a, "fast_math"_a, "threads"_a,
        "libdevice"_a, "cache"_a);
  m.def("load", [](const Path &path, int32_t gpu) {
    TileModule *module = nullptr;
    call(tileModuleLoadFile, path.c_str(), &module);
    return Module(module, gpu);
  });
}

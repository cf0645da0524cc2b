#include "TileDialect/C/Compiler.h"

#include "TileDialect/Compiler/Build.h"

using namespace mlir::tile;
using tilert::require;

static std::string getArch(const TileCompileOptions &options) {
  if (options.arch || !options.device)
    return options.arch ? options.arch : "native";
  TileDeviceInfo info{};
  if (TileStatus status = tileDeviceDescribe(options.device, &info))
    throw tilert::Error(status, tileGetMessage());
  return device::Target::getForDevice(info.architecture).name.str();
}

static std::string build(const void *source, size_t size,
                         const TileCompileOptions *given) {
  TileCompileOptions options = given ? *given : TileCompileOptions{};
  CompileOptions settings;
  settings.arch = getArch(options);
  settings.fastMath = options.fastMath;
  settings.entry = options.entry ? options.entry : "";
  settings.threads = options.threads;
  settings.libdevice = options.libdevice ? options.libdevice : "";
  settings.addsBackward = options.backward;
  settings.addsAccumulate = options.tape;
  settings.usesCache = !options.noCache;
  std::string diagnostics;
  llvm::raw_string_ostream os(diagnostics);
  mlir::FailureOr<std::string> bytes = buildModule(
      {{&require(static_cast<const char *>(source), "the source"), size},
       options.name ? options.name : "<source>"},
      settings, os);
  if (mlir::failed(bytes))
    throw tilert::Error(TileCompileError,
                        llvm::StringRef(diagnostics).rtrim().str());
  return std::move(*bytes);
}

TileStatus tileCompile(const void *source, size_t size,
                       const TileCompileOptions *options, TileModule **module) {
  std::string bytes;
  TileStatus status = tilert::guard([&] {
    require(module, "the place for the result") = nullptr;
    bytes = build(source, size, options);
  });
  return status ? status : tileModuleLoad(bytes.data(), bytes.size(), module);
}

TileStatus tileCompileToFile(const void *source, size_t size,
                             const TileCompileOptions *options,
                             const char *path) {
  return tilert::guard([&] {
    tilert::writeFile(&require(path, "the path"), build(source, size, options));
  });
}

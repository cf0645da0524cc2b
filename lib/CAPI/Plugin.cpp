// What `mlir-opt --load-dialect-plugin` and `--load-pass-plugin` look for.

#include "TileDialect/Compiler/Pipelines.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

/// The dialect's plugin brings the passes too, and both may be loaded.
static void registerPassesOnce() {
  [[maybe_unused]] static const bool isDone =
      (mlir::tile::registerTilePasses(), true);
}

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "tile", TILE_VERSION,
          [](mlir::DialectRegistry *registry) {
            mlir::tile::registerTileDialects(*registry);
            registerPassesOnce();
          }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "tile", TILE_VERSION, registerPassesOnce};
}

// The description of a module's entry points.

#ifndef TILE_LIB_COMPILER_MANIFEST_H
#define TILE_LIB_COMPILER_MANIFEST_H

#include "TileDialect/Compiler/Compiler.h"

namespace mlir::tile {

/// The functions of `module` that `tile-lower-host` will give an entry point.
std::vector<tilert::EntryPoint> describeEntryPoints(ModuleOp module);

/// The target and the entry points, as JSON.
std::string formatManifest(const Compilation &compilation);

} // namespace mlir::tile

#endif

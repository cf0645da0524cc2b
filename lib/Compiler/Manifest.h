// The description of a module's entry points.

#ifndef TILE_LIB_COMPILER_MANIFEST_H
#define TILE_LIB_COMPILER_MANIFEST_H

#include "Entries.h"

namespace mlir::tile {

/// Those of a module that has passed through the front end.
std::vector<tilert::EntryPoint> describeEntryPoints(ModuleOp module,
                                                    const Entries &chosen);

/// As JSON, for those who link the module themselves.
std::string formatManifest(const tilert::Manifest &manifest,
                           const cpu::Target &host);

} // namespace mlir::tile

#endif

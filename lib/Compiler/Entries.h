// Which functions get entry points, and the ones that gradients add.

#ifndef TILE_LIB_COMPILER_ENTRIES_H
#define TILE_LIB_COMPILER_ENTRIES_H

#include "TileDialect/Compiler/Compiler.h"

namespace mlir::tile {

struct Entries {
  /// By the name of the entry point.
  llvm::StringMap<tilert::Derivative> derivatives;
  std::vector<tilert::Manifest::Refusal> refusals;
};

/// Adds the gradients that the options ask for, and leaves public only the
/// functions that are to have entry points.
FailureOr<Entries> selectEntries(ModuleOp module,
                                 const CompileOptions &options);

} // namespace mlir::tile

#endif

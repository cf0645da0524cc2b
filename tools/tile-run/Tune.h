// tile-run --tune.

#ifndef TILE_RUN_TUNE_H
#define TILE_RUN_TUNE_H

#include "Runner.h"

namespace tilerun {

/// The fastest module for the arguments on the command line. The cache gives it
/// from then on, for the same program and settings. Prints its own diagnostics.
mlir::FailureOr<std::string> tune(mlir::ModuleOp program,
                                  const mlir::tile::CompileOptions &settings,
                                  const Options &options, Runner &runner);

} // namespace tilerun

#endif

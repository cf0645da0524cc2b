// The passes that Passes.td describes.

#ifndef TILEDIALECT_GPU_PASSES_H
#define TILEDIALECT_GPU_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::tile {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "TileDialect/GPU/Passes.h.inc"

} // namespace mlir::tile

#endif

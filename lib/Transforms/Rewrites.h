// The parts of passes that have a file of their own.

#ifndef TILE_LIB_TRANSFORMS_REWRITES_H
#define TILE_LIB_TRANSFORMS_REWRITES_H

#include "TileDialect/Codegen/Emitter.h"

namespace mlir::tile {

/// Makes an `arith` or `math` op defined for all inputs.
void guardArithmetic(Emitter &e, Operation *op);

/// Leaves no complex op under `root` but constant, create, re and im.
LogicalResult expandComplexArithmetic(Operation *root);

} // namespace mlir::tile

#endif

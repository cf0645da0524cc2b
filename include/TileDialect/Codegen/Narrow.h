// Processors multiply half-precision numbers faster than wider ones.

#ifndef TILEDIALECT_CODEGEN_NARROW_H
#define TILEDIALECT_CODEGEN_NARROW_H

#include "TileDialect/IR/TileOps.h"

namespace mlir::tile {

/// If both operands are exact conversions from one half-precision type, has
/// `op` take that type. The conversions may be left with no use.
void narrowOperands(MatmulOp op);

} // namespace mlir::tile

#endif

// The parts of passes that have a file of their own.

#ifndef TILE_LIB_TRANSFORMS_REWRITES_H
#define TILE_LIB_TRANSFORMS_REWRITES_H

#include "TileDialect/Codegen/Emitter.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::tile {

/// Gives the present users of `value` what `fix` computes from it.
void replaceUses(Emitter &e, Value value, function_ref<Expr(Expr)> fix);

/// Makes an `arith` or `math` op defined for all inputs.
void guardArithmetic(Emitter &e, Operation *op);

/// Replaces `op` with a map if it is an `arith` or `math` op on tiles.
bool convertToMap(RewriterBase &rewriter, Operation *op);

/// Leaves no complex op under `root` but constant, create, re and im.
LogicalResult expandComplexArithmetic(Operation *root);

} // namespace mlir::tile

#endif

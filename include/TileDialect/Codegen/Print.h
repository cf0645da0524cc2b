// What back ends share of tile.print.

#ifndef TILEDIALECT_CODEGEN_PRINT_H
#define TILEDIALECT_CODEGEN_PRINT_H

#include "TileDialect/Codegen/Emitter.h"
#include "TileDialect/IR/TileOps.h"

namespace mlir::tile {

/// The arguments of `printf`: the address of a format, and then i64 and f64.
/// `scalars` stand for the operands of `op`.
Emitter::Values formatLine(Emitter &e, PrintOp op, ValueRange scalars);

void printOnHost(Emitter &e, PrintOp op, ValueRange scalars);

} // namespace mlir::tile

#endif

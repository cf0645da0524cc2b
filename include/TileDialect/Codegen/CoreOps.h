// The ops that reach a back end.

#ifndef TILEDIALECT_CODEGEN_COREOPS_H
#define TILEDIALECT_CODEGEN_COREOPS_H

#include "TileDialect/Codegen/Emitter.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::tile {

/// Whether `op`, in a kernel, is in the form that the front end leaves.
bool isCoreOp(Operation *op);

/// The value that `op` leaves in an element that held `old`.
Value combineAtomically(Emitter &e, memref::AtomicRMWOp op, Value old,
                        Value operand);

} // namespace mlir::tile

#endif

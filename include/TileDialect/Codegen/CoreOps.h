// The ops that reach a back end.

#ifndef TILEDIALECT_CODEGEN_COREOPS_H
#define TILEDIALECT_CODEGEN_COREOPS_H

#include "TileDialect/Codegen/Emitter.h"
#include "TileDialect/IR/TileOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::tile {

/// Whether `op`, in a kernel, is in the form that the front end leaves for any
/// target, or for a CPU.
bool isCoreOp(Operation *op);
bool isCoreOpOnCPU(Operation *op);

/// Combines two scalars as a built-in reduction does.
Value combineScalars(Emitter &e, ReduceKind kind, bool isUnsigned, Value a,
                     Value b);
/// What that leaves unchanged.
Expr getIdentity(ReduceKind kind, bool isUnsigned, Type element);

arith::AtomicRMWKind getAtomicKind(UpdateKind kind, bool isUnsigned,
                                   Type element);
/// The value that an update leaves in an element that held `old`.
Value combineAtomically(Emitter &e, arith::AtomicRMWKind kind, Value old,
                        Value operand);

} // namespace mlir::tile

#endif

// Cuts a very long function into several, since LLVM's time grows with the
// square of a function's length.

#ifndef TILE_LIB_CPU_OUTLINE_H
#define TILE_LIB_CPU_OUTLINE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::tile::cpu {

/// Puts the parts before `function`, under names that start with its own.
void outlineIfLong(func::FuncOp function);

} // namespace mlir::tile::cpu

#endif

// Math functions on vectors of f32 and f64.

#ifndef TILE_LIB_CPU_MATHFUNCTIONS_H
#define TILE_LIB_CPU_MATHFUNCTIONS_H

#include "VectorEmitter.h"

namespace mlir::tile::cpu {

/// The value of the `math` op `op` as inline code or library calls, or null if
/// LLVM lowers it well enough. Results are within 4 ULP for all inputs.
Value emitMathFunction(Emitter &e, const Target &target, Operation *op);

} // namespace mlir::tile::cpu

#endif

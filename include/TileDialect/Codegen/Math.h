// The lowering of arithmetic that all back ends share.

#ifndef TILEDIALECT_CODEGEN_MATH_H
#define TILEDIALECT_CODEGEN_MATH_H

#include "TileDialect/Codegen/Emitter.h"

namespace mlir::tile {

struct MathOptions {
  bool fastMath;
  /// The value of an op on f32 or f64, or null to leave the op to LLVM.
  function_ref<Value(Emitter &, Operation *)> emitFunction;
  /// From f32, if the target has an instruction for that.
  function_ref<Value(Emitter &, Value)> roundToBF16 = nullptr;
};

/// The name that C gives the f64 form of a `math` op, if it is one of the
/// functions that need a library; otherwise empty.
StringRef getLibraryName(Operation *op);

/// In the functions of `module`, computes f16 and bf16 in f32, allows fused
/// multiply-add, and expands the `math` ops that LLVM lacks. Each bf16 becomes
/// an i16.
void lowerMath(Operation *module, const MathOptions &options);

} // namespace mlir::tile

#endif

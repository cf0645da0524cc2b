// Code that a module needs in many places, as one function. LLVM's time goes
// with the code that it is given.

#ifndef TILE_LIB_CPU_SHARED_H
#define TILE_LIB_CPU_SHARED_H

#include "View.h"

namespace mlir::tile::cpu {

using SharedBody =
    function_ref<void(VectorEmitter &, ArrayRef<View>, ArrayRef<Expr>)>;

/// Calls a function that `body` emits, with no arena, from the operands as that
/// function sees them. Calls share it if their `purpose` is the same, and so is
/// all that is constant in their operands. No view may be clipped.
void callShared(VectorEmitter &e, const Twine &purpose, ArrayRef<View> views,
                ArrayRef<Expr> numbers, SharedBody body);

/// An i64 that does not count as constant, so that more calls can share.
Expr conceal(VectorEmitter &e, const Expr &number);

} // namespace mlir::tile::cpu

#endif

// Steps of the front end that autodiff also takes, on its own copies.

#ifndef TILEDIALECT_TRANSFORMS_STEPS_H
#define TILEDIALECT_TRANSFORMS_STEPS_H

#include "TileDialect/Codegen/Emitter.h"
#include "TileDialect/IR/TileOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::tile {

/// Reports the ops and types that no back end can lower.
LogicalResult checkSupported(ModuleOp module);
/// The part of that check which makes it safe to follow calls by recursion.
LogicalResult checkCalls(ModuleOp module);
/// The part of it which inlining can break.
LogicalResult checkNesting(Operation *op);

/// Inlines the calls that `shouldInline` accepts, and then theirs, folding
/// nothing.
LogicalResult inlineCalls(Operation *function, const SymbolTable &symbols,
                          function_ref<bool(func::FuncOp)> shouldInline);

/// Reports an op that does not belong where it is, in a host function or in a
/// kernel whose calls are inlined.
LogicalResult checkPlaces(FunctionOpInterface function);

/// Leaves only `for`, `if` and `while` of the `scf` ops under `root`.
LogicalResult normalizeControlFlow(Operation *root);

/// Who takes the code next. Autodiff has rules for some composite ops, and the
/// CPU back end has quicker code for some.
enum class ExpandFor : uint8_t { Gradients, AnyTarget, CPU };

/// Writes the ops that `user` does not know with ops that it does.
void expandComposites(FunctionOpInterface function, ExpandFor user);

/// Combines halves until one element is left. Unlike a quotient, that gives the
/// derivative of a product even where a factor is zero.
Emitter::Values expandToTree(Emitter &e, ReduceOp op);

} // namespace mlir::tile

#endif

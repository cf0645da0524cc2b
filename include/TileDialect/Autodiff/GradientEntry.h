// Entry points that compute gradients.

#ifndef TILEDIALECT_AUTODIFF_GRADIENTENTRY_H
#define TILEDIALECT_AUTODIFF_GRADIENTENTRY_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::tile {

struct GradientRequest {
  /// The arguments that have cotangents, in order. By default, the float arrays
  /// that the function writes.
  std::optional<SmallVector<int64_t>> seeded;
  /// The arguments that get gradients, in order. By default, the floats that
  /// the function reads.
  std::optional<SmallVector<int64_t>> wanted;
  /// As on `tile.vjp`. To accumulate, both lists become `wanted`.
  bool accumulate = false;
  bool backward = false;
  /// Of a kernel. By default, up to the last axis that it asks about.
  std::optional<int64_t> gridAxes;
  /// By default, the primal's with `_backward` or `_vjp`.
  std::string name{};
};

/// Adds a public host function that holds one `tile.vjp` of `primal`, and fills
/// in the defaults of `request`. Its parameters are the extents of the grid,
/// the arguments, the cotangents of arguments and then of float results, and
/// the gradients.
FailureOr<func::FuncOp> addGradientEntry(FunctionOpInterface primal,
                                         GradientRequest &request);

/// Attaches the derivative rules to the ops of all dialects.
void registerDerivativeRules(DialectRegistry &registry);

} // namespace mlir::tile

#endif

// --check-grad: gradients against finite differences.

#ifndef TILE_RUN_GRADIENTCHECK_H
#define TILE_RUN_GRADIENTCHECK_H

#include "Elements.h"
#include "llvm/ADT/STLFunctionalExtras.h"

namespace tilerun {

/// All arrays here are contiguous.
struct GradientCheck {
  struct Output {
    /// `run` updates it.
    Array values;
    Array cotangent;
  };

  /// Checks the gradient of `input`, which it changes and restores, along a few
  /// random directions and at a sample of single elements.
  llvm::Error check(const Array &input, const Array &gradient) const;

  /// Runs the program on the inputs as they are now.
  llvm::function_ref<llvm::Error()> run;
  std::vector<Output> outputs;
  /// The precision of the coarsest float that the program takes.
  double epsilon;
  std::optional<double> tolerance;
};

/// The distance from 1 to the next number of a float or complex type.
double getEpsilon(ElementType type);

} // namespace tilerun

#endif

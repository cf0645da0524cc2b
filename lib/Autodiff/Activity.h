// Finds the values that lie on a path from a differentiated input to a seeded
// output. Only they get cotangents, and only the ops that make them need rules.

#ifndef TILE_LIB_AUTODIFF_ACTIVITY_H
#define TILE_LIB_AUTODIFF_ACTIVITY_H

#include "TileDialect/Analysis/Accesses.h"

namespace mlir::tile {

/// The adjoint that the callee of `op` names; null if there is none.
FunctionOpInterface getCustomAdjoint(Operation *op);

/// An array is active as a whole, with all its views, for the whole function.
/// Each launch must have its own kernel, unless that names an adjoint.
class Activity {
public:
  Activity(Operation *function, ValueRange sources, ValueRange sinks);

  bool isActive(Value value) const { return values.contains(value); }
  /// Whether `op`, or an op within it, makes an active value that is not an
  /// array, or changes an active array.
  bool isActive(Operation *op) const { return ops.contains(op); }

  const Accesses accesses;

private:
  DenseSet<Value> values;
  DenseSet<Operation *> ops;
};

} // namespace mlir::tile

#endif

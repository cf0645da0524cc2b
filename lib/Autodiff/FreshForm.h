// Spares the memory traffic that the accumulating form would waste on a shadow
// whose first or last contents nobody wants.

#ifndef TILE_LIB_AUTODIFF_FRESHFORM_H
#define TILE_LIB_AUTODIFF_FRESHFORM_H

#include "mlir/IR/SymbolTable.h"

namespace mlir::tile {

/// Each takes a shadow that is made at the top level of a host function.
class FreshForm {
public:
  explicit FreshForm(Operation *host) : host(host) {}

  /// Removes the last clearings of a shadow that is then thrown away.
  void dropLastClears(Value shadow) const;
  /// Has the first launch that adds to a shadow store instead, so that it need
  /// not start as zero. Returns whether that was possible.
  bool overwriteFirst(Value shadow) const;
  /// Has the kernels convert as they load or store, so that the shadow can be
  /// an array of `element`. Returns whether that was possible, as it is if the
  /// shadow is never added to and is used only whole, by launches.
  bool narrow(Value shadow, Type element) const;

private:
  /// What a generated kernel calls `array`, if `op` is a launch that passes it.
  SmallVector<BlockArgument> findArguments(Operation *op, Value array) const;

  Operation *host;
};

} // namespace mlir::tile

#endif

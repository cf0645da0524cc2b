// Checks that several ops share.

#ifndef TILE_LIB_IR_VERIFIERS_H
#define TILE_LIB_IR_VERIFIERS_H

#include "TileDialect/IR/TileOps.h"

namespace mlir::tile {

/// Checks that `actual`, a scalar or a tile, has the elements of `source`.
inline LogicalResult verifyElementType(Operation *op, Type source,
                                       Type actual) {
  Type expected = getElementTypeOrSelf(source);
  if (expected == getElementTypeOrSelf(actual))
    return success();
  return op->emitOpError("expected element type ")
         << expected << ", but got " << getElementTypeOrSelf(actual);
}

/// Checks that the only result of `op` has the given shape.
inline LogicalResult verifyResultShape(Operation *op, ArrayRef<int64_t> shape) {
  auto actual = cast<RankedTensorType>(op->getResult(0).getType());
  if (actual.getShape() == shape)
    return success();
  return op->emitOpError("expected result type ")
         << actual.clone(shape) << ", but got " << actual;
}

/// Checks that `axes` are distinct axes of a tile of the given rank.
inline LogicalResult verifyAxes(Operation *op, ArrayRef<int64_t> axes,
                                int64_t rank) {
  for (auto [i, axis] : llvm::enumerate(axes)) {
    if (axis < 0 || axis >= rank)
      return op->emitOpError("axis ")
             << axis << " is out of range for a tile of rank " << rank;
    if (llvm::is_contained(axes.take_front(i), axis))
      return op->emitOpError("axis ") << axis << " is listed twice";
  }
  return success();
}

/// Checks that `op` passes exactly the types that `callee` takes.
LogicalResult verifyArguments(Operation *op, FunctionOpInterface callee,
                              ValueRange arguments);

} // namespace mlir::tile

#endif

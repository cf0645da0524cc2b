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

/// Checks that `tiles`, of which there must be some, have one shape.
inline LogicalResult verifySameShape(Operation *op, ValueRange tiles) {
  if (tiles.empty())
    return op->emitOpError("expected at least one tile");
  for (Value tile : tiles)
    if (getShapeOf(tile) != getShapeOf(tiles[0]))
      return op->emitOpError("expected tiles of one shape, but got ")
             << tiles[0].getType() << " and " << tile.getType();
  return success();
}

/// Checks the elements of an op that compares them, if it does.
inline LogicalResult verifyOrder(Operation *op, Type element, bool compares,
                                 bool isUnsigned) {
  if (compares && isa<ComplexType>(element))
    return op->emitOpError("cannot order complex numbers");
  if (isUnsigned && !(compares && element.isIntOrIndex()))
    return op->emitOpError(
        "allows 'unsigned' only on the max or min of integers");
  return success();
}

/// Checks that `from` can be broadcast to `to`. `what` names it.
LogicalResult verifyBroadcast(Operation *op, const Twine &what,
                              ArrayRef<int64_t> from, ArrayRef<int64_t> to);

SmallVector<Type> getElementTypes(TypeRange tiles);

/// Checks the signature of a scalar region, and the code in it.
LogicalResult verifyScalarRegion(Operation *op, Block &body,
                                 TypeRange arguments, TypeRange results);

/// Checks that `op` passes exactly the types that `callee` takes.
LogicalResult verifyArguments(Operation *op, FunctionOpInterface callee,
                              ValueRange arguments);

} // namespace mlir::tile

#endif

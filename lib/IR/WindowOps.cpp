// Ops that place a tile at run-time offsets in an array or in another tile.

#include "Verifiers.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::tile;

/// Checks that `part`, a tile or a scalar, can be placed in `whole`.
static LogicalResult verifyWindow(Operation *op, ShapedType whole, Type part,
                                  ValueRange offsets) {
  if (std::ssize(offsets) != whole.getRank())
    return op->emitOpError("expected ")
           << whole.getRank() << " offsets, one for each axis of " << whole
           << ", but got " << offsets.size();
  auto tile = dyn_cast<RankedTensorType>(part);
  if (tile && tile.getRank() > whole.getRank())
    return op->emitOpError("expected a tile of rank at most ")
           << whole.getRank() << ", but got " << tile;
  return verifyElementType(op, whole, part);
}

LogicalResult LoadOp::verify() {
  return verifyWindow(*this, getArray().getType(), getType(), getOffsets());
}

LogicalResult StoreOp::verify() {
  return verifyWindow(*this, getArray().getType(), getValue().getType(),
                      getOffsets());
}

LogicalResult AtomicAddOp::verify() {
  return verifyWindow(*this, getArray().getType(), getValue().getType(),
                      getOffsets());
}

LogicalResult SliceOp::verify() {
  return verifyWindow(*this, getSource().getType(), getType(), getOffsets());
}

LogicalResult UpdateOp::verify() {
  return verifyWindow(*this, getType(), getValue().getType(), getOffsets());
}

LogicalResult ExtractOp::verify() {
  return verifyWindow(*this, getSource().getType(), getType(), getOffsets());
}

static bool areAllZero(ValueRange offsets) {
  return llvm::all_of(offsets, [](Value v) { return isZeroInteger(v); });
}

OpFoldResult LoadOp::fold(FoldAdaptor) {
  // The source of a cast has the more static type, and so needs fewer checks.
  return succeeded(memref::foldMemRefCast(*this)) ? getResult() : Value();
}

OpFoldResult SliceOp::fold(FoldAdaptor) {
  if (getSource().getType() == getType() && areAllZero(getOffsets()))
    return getSource();
  return {};
}

OpFoldResult UpdateOp::fold(FoldAdaptor) {
  if (getValue().getType() == getType() && areAllZero(getOffsets()))
    return getValue();
  return {};
}

OpFoldResult ExtractOp::fold(FoldAdaptor adaptor) {
  SmallVector<uint64_t> position;
  for (auto [offset, extent] :
       llvm::zip(adaptor.getOffsets(), getShapeOf(getSource()))) {
    auto constant = dyn_cast_if_present<IntegerAttr>(offset);
    if (!constant)
      return {};
    if (constant.getValue().uge(extent))
      return getPad();
    position.push_back(constant.getInt());
  }
  if (auto dense = dyn_cast_if_present<DenseElementsAttr>(adaptor.getSource()))
    return dense.getValues<Attribute>()[position];
  auto broadcast = getSource().getDefiningOp<BroadcastOp>();
  if (broadcast && !isTile(broadcast.getSource()))
    return broadcast.getSource();
  return {};
}

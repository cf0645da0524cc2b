// Ops that combine, search or order the elements along an axis.

#include "Verifiers.h"

using namespace mlir;
using namespace mlir::tile;

/// For a reduction or a scan.
static LogicalResult verifyCombining(auto op) {
  if (failed(verifySameShape(op, op.getInputs())))
    return failure();
  if (op.getKind().has_value() != op.getCombiner().empty())
    return op.emitOpError("expected either a kind or a region");
  if (op.getKind() && op.getInputs().size() != 1)
    return op.emitOpError("needs a region to combine several tiles");
  return verifyOrder(op, getElementTypeOrSelf(op.getInputs()[0]),
                     op.getKind() >= ReduceKind::Max, op.getIsUnsigned());
}

static LogicalResult verifyCombiner(auto op) {
  if (op.getCombiner().empty())
    return success();
  SmallVector<Type> elements = getElementTypes(op.getInputs().getTypes());
  SmallVector<Type> both = elements;
  both.append(elements);
  return verifyScalarRegion(op, op.getCombiner().front(), both, elements);
}

static LogicalResult verifyTypes(Operation *op, StringRef what,
                                 TypeRange expected, TypeRange actual) {
  if (llvm::equal(expected, actual))
    return success();
  return op->emitOpError("expected the ")
         << what << " (" << expected << "), but got (" << actual << ")";
}

LogicalResult ReduceOp::verify() {
  if (failed(verifyCombining(*this)))
    return failure();
  if (getNumResults() != getNumOperands())
    return emitOpError("expected ")
           << getNumOperands() << " results, but got " << getNumResults();
  SmallVector<int64_t> shape(getShapeOf(getSource()));
  if (failed(verifyAxes(*this, getAxes(), std::ssize(shape))))
    return failure();
  for (auto [input, output] : llvm::zip(getOperandTypes(), getResultTypes()))
    if (failed(verifyElementType(*this, input, output)))
      return failure();
  for (int64_t axis : getAxes())
    shape[axis] = 1;
  return success(succeeded(verifySameShape(*this, getOutputs())) &&
                 succeeded(verifyResultShape(*this, shape)));
}

LogicalResult ReduceOp::verifyRegions() { return verifyCombiner(*this); }

LogicalResult ReduceOp::fold(FoldAdaptor,
                             SmallVectorImpl<OpFoldResult> &results) {
  if (getSource().getType() != getType())
    return failure();
  llvm::append_range(results, getInputs());
  return success();
}

LogicalResult ScanOp::verify() {
  TypeRange tiles = getInputs().getTypes();
  if (failed(verifyCombining(*this)) ||
      failed(verifyTypes(*this, "results", tiles, getResultTypes())) ||
      failed(verifyAxes(*this, getAxisAttr().getInt(),
                        std::ssize(getShapeOf(getInputs()[0])))))
    return failure();
  if (!getExclusive() && !getIdentities().empty())
    return emitOpError("takes an identity only if it is 'exclusive'");
  if (!getExclusive() || (getKind() && getIdentities().empty()))
    return success();
  return verifyTypes(*this, "identity", getElementTypes(tiles),
                     getIdentities().getTypes());
}

LogicalResult ScanOp::verifyRegions() { return verifyCombiner(*this); }

static LogicalResult verifySearch(auto op) {
  SmallVector<int64_t> shape(getShapeOf(op.getSource()));
  if (failed(verifyOrder(op, getElementTypeOrSelf(op.getSource()),
                         /*compares=*/true, op.getIsUnsigned())) ||
      (op.getAxis() &&
       failed(verifyAxes(op, op.getAxisAttr().getInt(), std::ssize(shape)))))
    return failure();
  int64_t count = 0;
  if (op.getAxis()) {
    count = std::exchange(shape[*op.getAxis()], 1);
  } else {
    count = countElements(shape).value_or(INT64_MAX);
    shape.assign(shape.size(), 1);
  }
  Type position = op.getType().getElementType();
  if (!position.isIndex() &&
      !llvm::isIntN(position.getIntOrFloatBitWidth(), count - 1))
    return op.emitOpError()
           << position << " cannot hold the position " << count - 1;
  return verifyResultShape(op, shape);
}

LogicalResult ArgMaxOp::verify() { return verifySearch(*this); }
LogicalResult ArgMinOp::verify() { return verifySearch(*this); }

LogicalResult SortOp::verify() {
  if (failed(verifySameShape(*this, getInputs())))
    return failure();
  Value keys = getInputs()[0];
  return success(succeeded(verifyOrder(*this, getElementTypeOrSelf(keys),
                                       /*compares=*/true, getIsUnsigned())) &&
                 succeeded(verifyAxes(*this, getSortedAxis(),
                                      std::ssize(getShapeOf(keys)))) &&
                 succeeded(verifyTypes(*this, "results", getOperandTypes(),
                                       getResultTypes())));
}

// Ops that rearrange elements, or make them from positions.

#include "Verifiers.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::tile;

/// A splat constant stays one under any rearrangement.
static OpFoldResult foldSplat(Attribute source, RankedTensorType type) {
  auto splat = dyn_cast_if_present<SplatElementsAttr>(source);
  return splat ? splat.resizeSplat(type) : Attribute();
}

/// Folds an op that does nothing between equal types, and that overrides an
/// earlier op of its kind.
template <typename Op>
static OpFoldResult foldAbsorbing(Op op, Attribute source) {
  if (op.getSource().getType() == op.getType())
    return op.getSource();
  if (auto inner = op.getSource().template getDefiningOp<Op>()) {
    op.getSourceMutable().assign(inner.getSource());
    return op.getResult();
  }
  return foldSplat(source, op.getType());
}

LogicalResult tile::verifyBroadcast(Operation *op, const Twine &what,
                                    ArrayRef<int64_t> from,
                                    ArrayRef<int64_t> to) {
  if (from.size() > to.size())
    return op->emitOpError("cannot lower the rank from ")
           << from.size() << " to " << to.size();
  for (const auto &[axis, have, want] :
       llvm::enumerate(from, to.take_back(from.size())))
    if (have != 1 && have != want)
      return op->emitOpError("expected axis ")
             << axis << " of " << what << " to have extent 1 or " << want
             << ", but got " << have;
  return success();
}

LogicalResult BroadcastOp::verify() {
  if (isTile(getSource()) &&
      failed(verifyBroadcast(*this, "the source", getShapeOf(getSource()),
                             getType().getShape())))
    return failure();
  return verifyElementType(*this, getSource().getType(), getType());
}

OpFoldResult BroadcastOp::fold(FoldAdaptor adaptor) {
  if (isa_and_present<IntegerAttr, FloatAttr>(adaptor.getSource()))
    return DenseElementsAttr::get(getType(), adaptor.getSource());
  return foldAbsorbing(*this, adaptor.getSource());
}

LogicalResult TransposeOp::verify() {
  ArrayRef<int64_t> shape = getShapeOf(getSource());
  if (getPermutation().size() != shape.size())
    return emitOpError("expected a permutation of ")
           << shape.size() << " axes, but got " << getPermutation().size();
  return success(
      succeeded(verifyAxes(*this, getPermutation(), std::ssize(shape))) &&
      succeeded(verifyElementType(*this, getSource().getType(), getType())) &&
      succeeded(
          verifyResultShape(*this, applyPermutation(shape, getPermutation()))));
}

OpFoldResult TransposeOp::fold(FoldAdaptor adaptor) {
  if (isIdentityPermutation(getPermutation()))
    return getSource();
  if (auto inner = getSource().getDefiningOp<TransposeOp>()) {
    setPermutation(applyPermutation(inner.getPermutation(), getPermutation()));
    getSourceMutable().assign(inner.getSource());
    return getResult();
  }
  return foldSplat(adaptor.getSource(), getType());
}

LogicalResult ReshapeOp::verify() {
  std::optional<int64_t> from = countElements(getShapeOf(getSource()));
  std::optional<int64_t> to = countElements(getType().getShape());
  if (!from || !to)
    return emitOpError("has more elements than 64 bits can count");
  if (from != to)
    return emitOpError("expected a result of ")
           << *from << " elements, but got " << *to;
  return verifyElementType(*this, getSource().getType(), getType());
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  return foldAbsorbing(*this, adaptor.getSource());
}

LogicalResult FlipOp::verify() {
  return verifyAxes(*this, getAxisAttr().getInt(), getType().getRank());
}

OpFoldResult FlipOp::fold(FoldAdaptor adaptor) {
  if (getType().getDimSize(getAxis()) == 1)
    return getSource();
  return foldSplat(adaptor.getSource(), getType());
}

LogicalResult ConcatOp::verify() {
  int64_t axis = getAxisAttr().getInt();
  if (getInputs().empty())
    return emitOpError("expected at least one tile");
  SmallVector<int64_t> shape(getShapeOf(getInputs()[0]));
  if (failed(verifyAxes(*this, axis, std::ssize(shape))))
    return failure();
  int64_t total = 0;
  for (auto [i, input] : llvm::enumerate(getInputs())) {
    if (getShapeOf(input).size() == shape.size())
      shape[axis] = getShapeOf(input)[axis];
    if (Type expected = getType().clone(shape); input.getType() != expected)
      return emitOpError("expected operand ")
             << i << " to be " << expected << ", but got " << input.getType();
    if (llvm::AddOverflow(total, shape[axis], total))
      return emitOpError("has more elements than 64 bits can count");
  }
  shape[axis] = total;
  return verifyResultShape(*this, shape);
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  return getInputs().size() == 1 ? getInputs()[0] : Value();
}

LogicalResult IotaOp::verify() {
  return verifyAxes(*this, getAxisAttr().getInt(), getType().getRank());
}

OpFoldResult IotaOp::fold(FoldAdaptor) {
  if (getType().getDimSize(getAxis()) == 1 &&
      !isa<ComplexType>(getType().getElementType()))
    return Builder(getContext()).getZeroAttr(getType());
  return {};
}

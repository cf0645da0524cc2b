// tile.matmul and tile.fft.

#include "Verifiers.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::tile;

/// Orders integers before floats before complex numbers.
static int getNumberKind(Type element) {
  if (isa<ComplexType>(element))
    return 2;
  return element.isFloat() ? 1 : 0;
}

LogicalResult MatmulOp::verify() {
  ArrayRef<int64_t> a = getShapeOf(getA());
  ArrayRef<int64_t> b = getShapeOf(getB());
  if (a.size() < 2 || a.size() != b.size())
    return emitOpError("expected operands of one rank, at least 2, but got ")
           << a.size() << " and " << b.size();
  for (auto [axis, left, right] :
       llvm::enumerate(a.drop_back(2), b.drop_back(2)))
    if (left != right)
      return emitOpError("batch axis ")
             << axis << " has extents " << left << " and " << right;
  if (a.back() != b[b.size() - 2])
    return emitOpError("expected the second operand to have ")
           << a.back() << " rows, but got " << b[b.size() - 2];
  Type result = getType().getElementType();
  for (Type operand :
       {getElementTypeOrSelf(getA()), getElementTypeOrSelf(getB())})
    if (getNumberKind(operand) > getNumberKind(result))
      return emitOpError("a result of ")
             << result << " cannot hold products of " << operand;
  SmallVector<int64_t> shape(a);
  shape.back() = b.back();
  return verifyResultShape(*this, shape);
}

Type MatmulOp::getAccumulationType() {
  Type result = getType().getElementType();
  int64_t bytes = 0;
  for (Type type :
       {getElementTypeOrSelf(getA()), getElementTypeOrSelf(getB()), result})
    bytes = std::max(bytes, getByteSize(getPartType(type)));
  Builder builder(getContext());
  if (result.isIntOrIndex())
    return builder.getIntegerType(8 * bytes);
  Type real = bytes > 4 ? builder.getF64Type() : builder.getF32Type();
  return isa<ComplexType>(result) ? ComplexType::get(real) : real;
}

OpFoldResult MatmulOp::fold(FoldAdaptor adaptor) {
  Attribute acc = adaptor.getAcc();
  if (!acc ||
      !(matchPattern(acc, m_Zero()) || matchPattern(acc, m_PosZeroFloat())))
    return {};
  getAccMutable().clear();
  return getResult();
}

LogicalResult FFTOp::verify() {
  if (!isa<ComplexType>(getType().getElementType()))
    return emitOpError("expected complex elements, but got ")
           << getType().getElementType();
  if (getType().getRank() == 0)
    return emitOpError("expected a tile of rank at least 1");
  return verifyAxes(*this, getTransformAxis(), getType().getRank());
}

OpFoldResult FFTOp::fold(FoldAdaptor) {
  return getLength() == 1 ? getSource() : Value();
}

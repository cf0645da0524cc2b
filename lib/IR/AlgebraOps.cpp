// Matrix products, factors and solves, and Fourier transforms.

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
  for (const auto &[axis, left, right] :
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

static LogicalResult verifyTransform(Operation *op, RankedTensorType spectrum,
                                     ArrayRef<int64_t> axes) {
  if (!isa<ComplexType>(spectrum.getElementType()))
    return op->emitOpError("expected complex elements, but got ")
           << spectrum.getElementType();
  if (spectrum.getRank() < std::ssize(axes))
    return op->emitOpError("expected a tile of rank at least ") << axes.size();
  return verifyAxes(op, axes, spectrum.getRank());
}

LogicalResult FFTOp::verify() {
  return verifyTransform(*this, getType(), getTransformAxis());
}

OpFoldResult FFTOp::fold(FoldAdaptor) {
  return getLength() == 1 ? getSource() : Value();
}

LogicalResult FFT2Op::verify() {
  return verifyTransform(*this, getType(), getTransformAxes());
}

static LogicalResult verifyRealTransform(Operation *op, RankedTensorType signal,
                                         RankedTensorType spectrum,
                                         int64_t axis) {
  Type real = signal.getElementType();
  if (!isa<Float32Type, Float64Type>(real))
    return op->emitOpError("expected a signal of f32 or f64, but got ") << real;
  if (failed(verifyAxes(op, axis, signal.getRank())))
    return failure();
  SmallVector<int64_t> shape(signal.getShape());
  shape[axis] = shape[axis] / 2 + 1;
  if (Type expected = signal.clone(shape, ComplexType::get(real));
      spectrum != expected)
    return op->emitOpError("expected the spectrum to be ")
           << expected << ", but got " << spectrum;
  return success();
}

LogicalResult RFFTOp::verify() {
  return verifyRealTransform(*this, getSource().getType(), getType(),
                             getTransformAxis());
}

LogicalResult IRFFTOp::verify() {
  return verifyRealTransform(*this, getType(), getSource().getType(),
                             getTransformAxis());
}

static LogicalResult verifySquare(Operation *op, RankedTensorType matrix) {
  ArrayRef<int64_t> shape = matrix.getShape();
  if (shape.size() < 2 || shape.back() != shape[shape.size() - 2] ||
      !isDifferentiable(matrix))
    return op->emitOpError("expected square matrices of floats or complex "
                           "numbers, but got ")
           << matrix;
  return success();
}

LogicalResult CholeskyOp::verify() { return verifySquare(*this, getType()); }

LogicalResult TriangularSolveOp::verify() {
  RankedTensorType matrix = getMatrix().getType();
  if (failed(verifySquare(*this, matrix)) ||
      failed(verifyElementType(*this, matrix, getType())))
    return failure();
  ArrayRef<int64_t> vector = matrix.getShape().drop_back();
  ArrayRef<int64_t> rhs = getType().getShape();
  if (rhs != vector && (rhs.empty() || rhs.drop_back() != vector))
    return emitOpError("expected the right-hand side to be ")
           << matrix.clone(vector) << ", or that with one more axis, but got "
           << getType();
  return success();
}

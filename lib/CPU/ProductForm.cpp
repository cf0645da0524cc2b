#include "ProductForm.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::tile::cpu {

static constexpr int64_t kOffsets = 0x80808080;

ProductForm::ProductForm(VectorEmitter &e, MatmulOp op)
    : wide(op.getAccumulationType()), real(getPartType(wide)), left(wide),
      isUnsigned(op.getIsUnsigned()), e(e) {
  Type byte = e.getI8Type();
  if (real != wide) {
    kind = Kind::Complex;
  } else if (e.target.hasByteProducts && wide.isInteger(32) &&
             getElementTypeOrSelf(op.getA()) == byte &&
             getElementTypeOrSelf(op.getB()) == byte &&
             getShapeOf(op.getA()).back() % 4 == 0 &&
             op.getType().getShape().back() >= 4) {
    kind = Kind::Bytes;
    left = byte;
  }
}

View ProductForm::prepareLeft(const View &a) const {
  if (kind != Kind::Plain) {
    if (a.element == left && a.kind == View::Kind::Memory &&
        (a.shape.back() == 1 || a.strides.back().is(1)))
      return a;
    View dense = View::allocate(e, left, a.shape);
    copy(e, a, dense, isUnsigned);
    return dense;
  }
  if (a.element == left)
    return a;
  // It is read one element at a time, so a transposed operand can stay so.
  auto order = llvm::to_vector(llvm::seq(a.getRank()));
  if (!isReadable(a))
    std::swap(order.back(), order[order.size() - 2]);
  return makeReadable(e, a.transpose(order), left, isUnsigned).transpose(order);
}

View ProductForm::viewLeft(const View &a) const {
  if (kind != Kind::Bytes)
    return viewResult(a);
  View groups = a;
  groups.shape[1] /= 4;
  groups.strides[1] = 4;
  return groups;
}

View ProductForm::viewResult(const View &result) const {
  if (kind != Kind::Complex)
    return result;
  View parts = result;
  parts.element = getPartType(result.element);
  parts.shape[1] *= 2;
  parts.offset = result.offset * 2;
  parts.strides = {result.strides[0] * 2, 1};
  return parts;
}

View ProductForm::makeRight(const View &b) const {
  if (kind == Kind::Plain)
    return b;
  int64_t columns = b.shape[1];
  View source = makeReadable(e, b);
  int64_t depth = getDepth(b.shape[0]);
  View result = View::allocate(e, wide, {depth, columns});
  auto emitVector = [&](const Expr &k, const Expr &first, int64_t width) {
    auto read = [&](const Expr &row, bool zeroExtends) {
      return e.convert(e.splat(source[row].read(e, first, width), width), wide,
                       zeroExtends);
    };
    if (kind == Kind::Complex) {
      Lanes z = read(k, isUnsigned);
      result[2 * k].write(e, first, width, z);
      return result[2 * k + 1].write(e, first, width, {*-e(z[1]), z[0]});
    }
    Expr word = 0;
    for (int64_t i = 0; i < 4; ++i)
      word = word | e(read(4 * k + i, true)[0]) << 8 * i;
    result[k].write(e, first, width, {*(word ^ kOffsets)});
  };
  e.loop(0, std::min(depth, b.shape[0]), 1, [&](Expr k) {
    e.forEachVector(columns, e.getNativeWidth(wide), 1,
                    [&](Expr first, int64_t n) { emitVector(k, first, n); });
  });
  return viewResult(result);
}

Lanes ProductForm::readAddend(const View &addend, const Expr &row,
                              const Expr &column, int64_t width) const {
  if (kind != Kind::Complex)
    return e.convert(e.splat(addend[row].read(e, column, width), width), real,
                     isUnsigned);
  Lanes z = e.splat(addend[row].read(e, column >> 1, width / 2), width / 2);
  return {e.toStorage(e.convert(z, wide))};
}

Value ProductForm::getStart(const View &row, const Expr &depth) const {
  if (kind != Kind::Bytes)
    return e.get(0, real);
  int64_t width = e.getNativeWidth(real);
  Lanes zeros = e.getZeros(real, width);
  Value sums = e.loop(0, depth, width, zeros, [&](Expr k, ValueRange sum) {
    Lanes a = e.load(row[k].getAddress(e), real, width,
                     *e.getMask(real, width, depth - k), zeros);
    return Emitter::Values{
        multiplyAdd(a[0], e.get(kOffsets, a[0].getType()), sum[0])};
  })[0];
  return *-e.make<vector::ReductionOp>(vector::CombiningKind::ADD, sums);
}

Value ProductForm::readLeft(const View &element) const {
  if (kind != Kind::Bytes)
    return element.readScalar(e)[0];
  return LLVM::LoadOp::create(e, real, element.getAddress(e), /*alignment=*/1);
}

Value ProductForm::multiplyAdd(Value a, Value b, Value sums) const {
  if (real.isFloat())
    return LLVM::FMulAddOp::create(e, a, b, sums);
  if (kind == Kind::Plain)
    return *(e(a) * e(b) + e(sums));
  int64_t width = getWidth(sums);
  auto bytes = [&](Value words) -> Value {
    return LLVM::BitcastOp::create(e, VectorType::get(4 * width, left), words);
  };
  return LLVM::CallIntrinsicOp::create(
             e, sums.getType(),
             e.getStringAttr("llvm.x86.avx512.vpdpbusd." + Twine(32 * width)),
             ValueRange{sums, bytes(isUnsigned ? a : b),
                        bytes(isUnsigned ? b : a)})
      .getResult(0);
}

} // namespace mlir::tile::cpu

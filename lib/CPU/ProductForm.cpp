#include "ProductForm.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::tile::cpu {

static constexpr int64_t kOffsets = 0x80808080;

ProductForm::ProductForm(const Target &target, MatmulOp op, bool isLong)
    : wide(op.getAccumulationType()), real(getPartType(wide)), left(wide),
      isUnsigned(op.getIsUnsigned()) {
  Type operand = getElementTypeOrSelf(op.getA());
  auto groupsBy = [&](int64_t count) {
    return getElementTypeOrSelf(op.getB()) == operand &&
           getShapeOf(op.getA()).back() % count == 0 &&
           op.getType().getShape().back() >= 4;
  };
  if (real != wide)
    kind = Kind::Complex;
  else if (target.hasByteProducts && wide.isInteger(32) &&
           operand.isInteger(8) && groupsBy(4))
    kind = Kind::Bytes;
  else if (target.triple.isX86() && wide.isInteger(32) && groupsBy(2) &&
           (operand.isInteger(8) || (operand.isInteger(16) && !isUnsigned)))
    kind = Kind::Shorts;
  else if (target.hasPairProducts && isLong && wide.isF32() &&
           operand.isBF16() && groupsBy(2))
    kind = Kind::Pairs;
  if (kind == Kind::Bytes || kind == Kind::Pairs)
    left = operand;
  if (kind == Kind::Shorts)
    left = IntegerType::get(op.getContext(), 16);
}

int64_t ProductForm::getGroup() const {
  return getByteSize(wide) / getByteSize(left);
}

std::string ProductForm::describe() const {
  return llvm::formatv("{0} {1} {2} {3}", static_cast<int>(kind),
                       debugString(real), isUnsigned, splitsPairs);
}

View ProductForm::prepareLeft(VectorEmitter &e, const View &a) const {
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
  if (getGroup() == 1)
    return viewResult(a);
  View groups = a;
  groups.shape[1] /= getGroup();
  groups.strides[1] = getGroup();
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

View ProductForm::makeRight(VectorEmitter &e, const View &b) const {
  if (kind == Kind::Plain)
    return b;
  int64_t columns = b.shape[1];
  View source = makeReadable(e, b);
  int64_t depth = getDepth(b.shape[0]);
  View result = View::allocate(e, wide, {depth, columns});
  auto emitVector = [&](const Expr &k, const Expr &first, int64_t width) {
    auto read = [&](const Expr &row) {
      return e.splat(source[row].read(e, first, width), width);
    };
    if (kind == Kind::Complex) {
      Lanes z = e.convert(read(k), wide, isUnsigned);
      result[2 * k].write(e, first, width, z);
      return result[2 * k + 1].write(e, first, width, {*-e(z[1]), z[0]});
    }
    int64_t bits = 8 * getByteSize(left);
    Expr word = 0;
    for (int64_t i = 0; i < getGroup(); ++i) {
      Lanes operand = e.convert(read(k * getGroup() + i), left, isUnsigned);
      Expr part = e.bitcast(e(operand[0]), e.getIntegerType(bits));
      word = word | e(e.convert({*part}, e.getI32Type(), true)[0]) << bits * i;
    }
    result[k].write(
        e, first, width,
        {kind == Kind::Bytes ? *(word ^ kOffsets) : *e.bitcast(word, wide)});
  };
  e.loop(0, std::min(depth, b.shape[0]), 1, [&](Expr k) {
    e.forEachVector(columns, e.getNativeWidth(wide), 1,
                    [&](Expr first, int64_t n) { emitVector(k, first, n); });
  });
  return viewResult(result);
}

Lanes ProductForm::readAddend(VectorEmitter &e, const View &row,
                              const Expr &column, int64_t width) const {
  if (!isa<ComplexType>(row.element))
    return e.convert(e.splat(row.read(e, column, width), width), real,
                     isUnsigned);
  Lanes z = e.splat(row.read(e, column >> 1, width / 2), width / 2);
  return {e.toStorage(e.convert(z, wide))};
}

Value ProductForm::getStart(VectorEmitter &e, const View &row,
                            const Expr &depth) const {
  if (kind != Kind::Bytes)
    return e.get(0, real);
  int64_t width = e.getNativeWidth(real);
  Lanes zeros = e.getZeros(real, width);
  Value sums = e.loop(0, depth, width, zeros, [&](Expr k, ValueRange sum) {
    Lanes a = e.load(row[k].getAddress(e), real, width,
                     *e.getMask(real, width, depth - k), zeros);
    return Emitter::Values{
        multiplyAdd(e, a[0], e.get(kOffsets, a[0].getType()), sum[0])};
  })[0];
  return *-e.make<vector::ReductionOp>(vector::CombiningKind::ADD, sums);
}

Value ProductForm::readLeft(VectorEmitter &e, const View &element) const {
  if (getGroup() == 1)
    return element.readScalar(e)[0];
  return LLVM::LoadOp::create(e, real, element.getAddress(e), /*alignment=*/1);
}

/// The bits of a vector as `count` times as many integers.
static Value splitLanes(VectorEmitter &e, Value words, int64_t count) {
  return LLVM::BitcastOp::create(
      e, VectorType::get(count * getWidth(words), e.getIntegerType(32 / count)),
      words);
}

Value ProductForm::multiplyAdd(VectorEmitter &e, Value a, Value b,
                               Value sums) const {
  if (splitsPairs) {
    for (bool isHigh : {true, false}) {
      auto take = [&](Value pairs) {
        Expr bits = e.bitcast(e(pairs), e.getI32Type());
        return *e.bitcast(isHigh ? bits & -0x10000 : bits << 16, real);
      };
      sums = LLVM::FMulAddOp::create(e, take(a), take(b), sums);
    }
    return sums;
  }
  if (getGroup() == 1)
    return real.isFloat() ? LLVM::FMulAddOp::create(e, a, b, sums)
                          : *(e(a) * e(b) + e(sums));
  if (kind == Kind::Shorts) {
    StringRef name = getWidth(sums) == 4   ? "llvm.x86.sse2.pmadd.wd"
                     : getWidth(sums) == 8 ? "llvm.x86.avx2.pmadd.wd"
                                           : "llvm.x86.avx512.pmaddw.d.512";
    auto call = LLVM::CallIntrinsicOp::create(
        e, sums.getType(), e.getStringAttr(name),
        ValueRange{splitLanes(e, a, 2), splitLanes(e, b, 2)});
    return *(e(call.getResult(0)) + e(sums));
  }
  StringRef name =
      kind == Kind::Pairs ? kPairProduct : "llvm.x86.avx512.vpdpbusd.";
  return LLVM::CallIntrinsicOp::create(
             e, sums.getType(),
             e.getStringAttr(name + Twine(32 * getWidth(sums))),
             ValueRange{sums, splitLanes(e, isUnsigned ? a : b, getGroup()),
                        splitLanes(e, isUnsigned ? b : a, getGroup())})
      .getResult(0);
}

Expr ProductForm::hasTinyPairs(VectorEmitter &e, const View &matrix,
                               const Expr &rows, const Expr &columns) const {
  // A bf16 of 2^-56 or more is a multiple of 2^-63. Sums of their products are
  // then multiples of 2^-126, which is the least normal number.
  constexpr int64_t kLeastBits = (127 - 56) << 7;
  int64_t width = e.getNativeWidth(real);
  Lanes zeros = e.getZeros(real, width);
  Value none = e.get(-1, VectorType::get(2 * width, e.getI16Type()));
  // Twice the bits, less one, drops the sign and puts zero last.
  auto lower = [&](const Expr &row, const Expr &first, Value mask,
                   ValueRange least) {
    Value pairs =
        e.load(matrix[{row, first}].getAddress(e), real, width, mask, zeros)[0];
    Expr size = (e(splitLanes(e, pairs, 2)) << 1) - 1;
    return Emitter::Values{
        *select(below(size, e(least[0])), size, e(least[0]))};
  };
  Expr whole = columns & -width;
  Value least = e.loop(0, rows, 1, none, [&](Expr row, ValueRange before) {
    Emitter::Values most =
        e.loop(0, whole, width, before, [&](Expr first, ValueRange now) {
          return lower(row, first, {}, now);
        });
    return e.choose(
        whole < columns,
        [&] {
          return lower(row, whole, *e.getMask(real, width, columns - whole),
                       most);
        },
        [&] { return most; });
  })[0];
  return anyLane(e, below(e(least), 2 * kLeastBits - 1));
}

} // namespace mlir::tile::cpu

#include "TileDialect/Codegen/Emitter.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

namespace mlir::tile {

std::optional<int64_t> Expr::getConstant() const {
  APInt constant;
  if (!value || !matchPattern(value, m_ConstantInt(&constant)))
    return number;
  return constant.getBitWidth() == 1 ? constant.getZExtValue()
                                     : constant.getSExtValue();
}

bool Expr::isSameAs(const Expr &other) const {
  if (value && value == other.value)
    return true;
  return getConstant() && getConstant() == other.getConstant();
}

/// Two operands as values of one type. Two plain numbers have no emitter.
struct BinaryOperands {
  BinaryOperands(const Expr &a, const Expr &b)
      : e(a.emitter ? a.emitter : b.emitter) {
    if (!e)
      return;
    Type type = a.value ? a.getType() : b.getType();
    left = e->get(a, type);
    right = e->get(b, type);
  }

  bool isFloat() const { return e && getElementTypeOrSelf(left).isFloat(); }

  bool isComplex() const { return e && isa<ComplexType>(left.getType()); }

  template <typename Op, typename... Args>
  Expr make(Args... leading) const {
    if (isFloat() || isComplex())
      return e->make<Op>(leading..., left, right);
    return (*e)(e->createOrFold<Op>(leading..., left, right));
  }

  template <typename IntOp, typename FloatOp = IntOp,
            typename ComplexOp = IntOp>
  static Expr apply(const Expr &a, const Expr &b, auto fold) {
    BinaryOperands operands(a, b);
    if (!operands.e)
      return fold(a.number.value_or(0), b.number.value_or(0));
    if (operands.isComplex())
      return operands.make<ComplexOp>();
    return operands.isFloat() ? operands.make<FloatOp>()
                              : operands.make<IntOp>();
  }

  static Expr compare(const Expr &a, const Expr &b, arith::CmpIPredicate onInts,
                      arith::CmpFPredicate onFloats) {
    BinaryOperands operands(a, b);
    if (!operands.e)
      return arith::applyCmpPredicate(onInts,
                                      APInt(64, a.number.value_or(0), true),
                                      APInt(64, b.number.value_or(0), true));
    if (operands.isComplex())
      return operands.make<complex::EqualOp>();
    return operands.isFloat() ? operands.make<arith::CmpFOp>(onFloats)
                              : operands.make<arith::CmpIOp>(onInts);
  }

  Emitter *e;
  Value left;
  Value right;
};

using IntTest = arith::CmpIPredicate;
using FloatTest = arith::CmpFPredicate;

Expr operator+(const Expr &a, const Expr &b) {
  return BinaryOperands::apply<arith::AddIOp, arith::AddFOp, complex::AddOp>(
      a, b, std::plus());
}
Expr operator-(const Expr &a, const Expr &b) {
  return BinaryOperands::apply<arith::SubIOp, arith::SubFOp, complex::SubOp>(
      a, b, std::minus());
}
Expr operator*(const Expr &a, const Expr &b) {
  return BinaryOperands::apply<arith::MulIOp, arith::MulFOp, complex::MulOp>(
      a, b, std::multiplies());
}
Expr operator/(const Expr &a, const Expr &b) {
  return BinaryOperands::apply<arith::DivSIOp, arith::DivFOp, complex::DivOp>(
      a, b, std::divides());
}
Expr operator%(const Expr &a, const Expr &b) {
  return BinaryOperands::apply<arith::RemSIOp>(a, b, std::modulus());
}
Expr operator&(const Expr &a, const Expr &b) {
  return BinaryOperands::apply<arith::AndIOp>(a, b, std::bit_and());
}
Expr operator|(const Expr &a, const Expr &b) {
  return BinaryOperands::apply<arith::OrIOp>(a, b, std::bit_or());
}
Expr operator^(const Expr &a, const Expr &b) {
  return BinaryOperands::apply<arith::XOrIOp>(a, b, std::bit_xor());
}
Expr operator<<(const Expr &a, const Expr &b) {
  return BinaryOperands::apply<arith::ShLIOp>(
      a, b, [](int64_t x, int64_t y) { return x << y; });
}
Expr operator>>(const Expr &a, const Expr &b) {
  return BinaryOperands::apply<arith::ShRSIOp>(
      a, b, [](int64_t x, int64_t y) { return x >> y; });
}
Expr operator<(const Expr &a, const Expr &b) {
  return BinaryOperands::compare(a, b, IntTest::slt, FloatTest::OLT);
}
Expr operator<=(const Expr &a, const Expr &b) {
  return BinaryOperands::compare(a, b, IntTest::sle, FloatTest::OLE);
}
Expr equal(const Expr &a, const Expr &b) {
  return BinaryOperands::compare(a, b, IntTest::eq, FloatTest::OEQ);
}
Expr below(const Expr &a, const Expr &b) {
  return BinaryOperands::compare(a, b, IntTest::ult, FloatTest::OLT);
}
Expr min(const Expr &a, const Expr &b) { return select(a < b, a, b); }
Expr max(const Expr &a, const Expr &b) { return select(a > b, a, b); }

Expr operator-(const Expr &a) {
  if (a.value && getElementTypeOrSelf(a.value).isFloat())
    return a.emitter->make<arith::NegFOp>(a.value);
  if (a.value && isa<ComplexType>(a.getType()))
    return a.emitter->make<complex::NegOp>(a.value);
  return Expr(0) - a;
}

Expr select(const Expr &condition, const Expr &a, const Expr &b) {
  if (std::optional<int64_t> known = condition.getConstant();
      known && !a.value && !b.value)
    return *known ? a : b;
  Emitter &e = condition.emitter ? *condition.emitter
                                 : *(a.emitter ? a.emitter : b.emitter);
  Value typed = a.value ? a.value : b.value;
  Type type = typed ? typed.getType() : Type();
  Value test = e.get(condition, e.getI1Type());
  Value whenTrue = e.get(a, type);
  Value whenFalse = e.get(b, type);
  return e(e.createOrFold<arith::SelectOp>(test, whenTrue, whenFalse));
}

Expr fma(const Expr &a, const Expr &b, const Expr &c) {
  BinaryOperands product(a, b);
  return product.e->make<math::FmaOp>(
      product.left, product.right, product.e->get(c, product.left.getType()));
}

static Block *findEntryBlock(Block *block) {
  while (!block->getParentOp()->hasTrait<OpTrait::IsIsolatedFromAbove>())
    block = block->getParentOp()->getBlock();
  return &block->getParent()->front();
}

Emitter::Emitter(Operation *op)
    : ImplicitLocOpBuilder(op->getLoc(), op),
      entry(findEntryBlock(op->getBlock())) {}

Emitter::Emitter(Location loc, Block *block)
    : ImplicitLocOpBuilder(loc, block, block->end()),
      entry(findEntryBlock(block)) {}

Expr Emitter::constant(TypedAttr attribute) {
  Value &value = constants[attribute];
  if (!value) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(entry);
    value = arith::ConstantOp::create(*this, attribute);
  }
  return {*this, value};
}

Value Emitter::get(const Expr &expr, Type type) {
  if (expr.value)
    return expr.value;
  if (!type)
    type = getI64Type();
  if (auto complex = dyn_cast<ComplexType>(type))
    return complex::CreateOp::create(*this, type,
                                     get(expr, complex.getElementType()),
                                     get(0, complex.getElementType()));
  Type element = getElementTypeOrSelf(type);
  TypedAttr scalar;
  if (element.isFloat()) {
    scalar = getFloatAttr(
        element, expr.number ? static_cast<double>(*expr.number) : expr.real);
  } else {
    unsigned bits = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
    scalar = getIntegerAttr(
        element, APInt(64, expr.number.value_or(0), true).trunc(bits));
  }
  if (auto shaped = dyn_cast<ShapedType>(type))
    return *constant(DenseElementsAttr::get(shaped, Attribute(scalar)));
  return *constant(scalar);
}

Expr Emitter::toI64(OpFoldResult index) {
  if (std::optional<int64_t> known = getConstantIntValue(index))
    return *known;
  return make<arith::IndexCastOp>(getI64Type(), cast<Value>(index));
}

Value Emitter::toIndex(const Expr &i64) {
  return createOrFold<arith::IndexCastOp>(getIndexType(), get(i64));
}

Type Emitter::withElement(Value value, Type element) {
  auto shaped = dyn_cast<ShapedType>(value.getType());
  return shaped ? shaped.clone(element) : element;
}

Expr Emitter::bitcast(const Expr &value, Type element) {
  if (getElementTypeOrSelf(*value) == element)
    return value;
  return make<arith::BitcastOp>(withElement(*value, element), *value);
}

Expr Emitter::multiplyChecked(const Expr &a, const Expr &b, Expr &fits) {
  if (a.is(1) || b.is(1))
    return a * b;
  auto product = arith::MulSIExtendedOp::create(*this, get(a), get(b));
  Expr low(*this, product.getLow());
  fits = fits & equal(Expr(*this, product.getHigh()), low >> 63);
  return low;
}

Expr Emitter::countTrips(const Expr &begin, const Expr &end, const Expr &step,
                         bool isUnsigned) {
  Expr last(*this,
            createOrFold<arith::DivUIOp>(get(end - begin - 1), get(step)));
  return select(isUnsigned ? below(begin, end) : begin < end, last + 1, 0);
}

void Emitter::loop(const Expr &begin, const Expr &end, const Expr &step,
                   function_ref<void(Expr)> body) {
  loop(begin, end, step, {}, [&](Expr i, ValueRange) {
    body(i);
    return Values();
  });
}

Emitter::Values Emitter::loop(const Expr &begin, const Expr &end,
                              const Expr &step, ValueRange initial,
                              function_ref<Values(Expr, ValueRange)> body) {
  if (begin.getConstant() && end.getConstant() && step.getConstant()) {
    if ((end <= begin).is(1))
      return initial;
    if ((end <= begin + step).is(1))
      return body(begin, initial);
  }
  auto loop =
      scf::ForOp::create(*this, get(begin), get(end), get(step), initial,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToEnd(loop.getBody());
  Values next = body({*this, loop.getInductionVar()}, loop.getRegionIterArgs());
  scf::YieldOp::create(*this, next);
  return loop.getResults();
}

Emitter::Values Emitter::loopWhile(ValueRange initial,
                                   function_ref<Expr(ValueRange)> condition,
                                   function_ref<Values(ValueRange)> body) {
  auto loop = scf::WhileOp::create(*this, initial.getTypes(), initial, nullptr,
                                   nullptr);
  InsertionGuard guard(*this);
  setInsertionPointToEnd(loop.getBeforeBody());
  Value goesOn = get(condition(loop.getBeforeArguments()), getI1Type());
  scf::ConditionOp::create(*this, goesOn, loop.getBeforeArguments());
  setInsertionPointToEnd(loop.getAfterBody());
  Values next = body(loop.getAfterArguments());
  scf::YieldOp::create(*this, next);
  return loop.getResults();
}

void Emitter::nest(ArrayRef<int64_t> extents,
                   function_ref<void(ArrayRef<Expr>)> body) {
  SmallVector<Expr> position(extents.size());
  auto emit = [&](auto &self, size_t axis) -> void {
    if (axis == extents.size())
      return body(position);
    loop(0, extents[axis], 1, [&](Expr i) {
      position[axis] = i;
      self(self, axis + 1);
    });
  };
  emit(emit, 0);
}

void Emitter::when(const Expr &condition, function_ref<void()> then,
                   function_ref<void()> otherwise) {
  auto run = [](function_ref<void()> branch) {
    if (branch)
      branch();
    return Values();
  };
  choose(condition, [&] { return run(then); }, [&] { return run(otherwise); });
}

Emitter::Values Emitter::choose(const Expr &condition,
                                function_ref<Values()> then,
                                function_ref<Values()> otherwise) {
  if (std::optional<int64_t> known = condition.getConstant())
    return *known ? then() : otherwise();
  // The result types are known only once a branch is built.
  auto draft = scf::IfOp::create(*this, TypeRange(), *condition,
                                 /*addThenBlock=*/true, /*addElseBlock=*/true);
  Values yielded;
  for (auto [region, branch] :
       llvm::zip(draft.getRegions(), std::array{then, otherwise})) {
    InsertionGuard guard(*this);
    setInsertionPointToEnd(&region->front());
    yielded = branch();
    scf::YieldOp::create(*this, yielded);
  }
  if (yielded.empty())
    return {};
  auto op = scf::IfOp::create(*this, ValueRange(yielded).getTypes(), *condition,
                              /*addThenBlock=*/false, /*addElseBlock=*/false);
  op.getThenRegion().takeBody(draft.getThenRegion());
  op.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();
  return op.getResults();
}

void Emitter::require(const Expr &condition, const Twine &message) {
  if (!condition.is(1))
    cf::AssertOp::create(*this, get(condition, getI1Type()), message.str());
}

Value Emitter::advance(Value pointer, const Expr &bytes) {
  if (bytes.is(0))
    return pointer;
  return LLVM::GEPOp::create(*this, pointer.getType(), getI8Type(), pointer,
                             ValueRange(get(bytes)));
}

} // namespace mlir::tile

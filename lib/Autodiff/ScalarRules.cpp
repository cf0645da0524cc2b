// The derivatives of arith, math and complex ops. Each serves scalars, vectors
// and tiles, and where it can, both real and complex numbers.

#include "Reverser.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

namespace mlir::tile {

static bool isComplex(const Expr &x) { return isa<ComplexType>(x.getType()); }

namespace {
/// One op on its way back: `a` and `b` are its operands, `y` its result, and
/// `g` the cotangent. For a complex op `g` is conjugated, and so is what `give`
/// gets, so a rule need only multiply by the ordinary derivative.
struct Point {
  Point(Operation *op, Reverser &r, Value cotangent, unsigned result = 0)
      : op(op), r(r), e(r.e), a(r.getWide(op->getOperand(0))),
        b(r.getWide(op->getOperands().drop_front().empty()
                        ? op->getOperand(0)
                        : op->getOperand(1))),
        y(r.getWide(op->getResult(result))), g(conjugate(e, e(cotangent))) {}

  /// A zero cotangent contributes zero, even where the derivative is not
  /// finite.
  void give(unsigned operand, const Expr &product) const {
    r.add(op->getOperand(operand),
          *select(equal(g, 0), 0, conjugate(e, product)));
  }

  template <typename RealOp, typename ComplexOp = RealOp, typename... Args>
  Expr call(const Expr &x, const Args &...rest) const {
    return isComplex(x) ? e.make<ComplexOp>(*x, *rest...)
                        : e.make<RealOp>(*x, *rest...);
  }
  Expr sin(const Expr &x) const { return call<math::SinOp, complex::SinOp>(x); }
  Expr cos(const Expr &x) const { return call<math::CosOp, complex::CosOp>(x); }
  Expr exp(const Expr &x) const { return call<math::ExpOp, complex::ExpOp>(x); }
  Expr sqrt(const Expr &x) const { return call<math::SqrtOp>(x); }

  Operation *op;
  Reverser &r;
  Emitter &e;
  Expr a;
  Expr b;
  Expr y;
  Expr g;
};
} // namespace

template <typename... Ops, typename Rule>
static void attach(MLIRContext &context, Rule) {
  attachValueRule<Ops...>(context, [](Operation *op, Reverser &r, Value g) {
    Rule()(Point(op, r, g));
  });
}

/// For a rule that returns the cotangent of the only operand.
template <typename... Ops, typename Rule>
static void attachUnary(MLIRContext &context, Rule) {
  attach<Ops...>(context, [](const Point &p) { p.give(0, Rule()(p)); });
}

/// The share of `g` that `x` gets from its maximum, or minimum, with `other`.
static Expr getShare(const Expr &g, const Expr &x, const Expr &other,
                     bool isMax) {
  return select(isMax ? x < other : other < x, 0,
                select(equal(x, other), g * 0.5, g));
}

/// `g` times the sign of `x`, which is zero at zero.
static Expr applySign(const Expr &g, const Expr &x) {
  return select(equal(x, 0), 0, select(x < 0, -g, g));
}

static void attachLinearRules(MLIRContext &context) {
  attachValueRule<arith::AddFOp, complex::AddOp, arith::ExtFOp,
                  arith::TruncFOp>(context,
                                   [](Operation *op, Reverser &r, Value g) {
                                     for (Value operand : op->getOperands())
                                       r.add(operand, g);
                                   });
  attachValueRule<arith::SubFOp, complex::SubOp, arith::NegFOp, complex::NegOp>(
      context, [](Operation *op, Reverser &r, Value g) {
        if (op->getNumOperands() == 2)
          r.add(op->getOperand(0), g);
        r.add(op->getOperands().back(), *-r.e(g));
      });
  attachValueRule<arith::SelectOp>(context, [](auto op, Reverser &r, Value g) {
    Expr condition = r.e(r.getPrimal(op.getCondition()));
    Expr zero = r.e(r.getZero(op));
    r.add(op.getTrueValue(), *select(condition, r.e(g), zero));
    r.add(op.getFalseValue(), *select(condition, zero, r.e(g)));
  });
}

static void attachExtremeRules(MLIRContext &context) {
  attachValueRule<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
                  arith::MinNumFOp>(
      context, [](Operation *op, Reverser &r, Value g) {
        for (unsigned i : {0, 1}) {
          Expr x = r.getWide(op->getOperand(i));
          Expr share = getShare(r.e(g), x, r.getWide(op->getOperand(1 - i)),
                                isa<arith::MaximumFOp, arith::MaxNumFOp>(op));
          if (isa<arith::MaxNumFOp, arith::MinNumFOp>(op))
            share = select(equal(x, x), share, 0);
          r.add(op->getOperand(i), *share);
        }
      });
  attachValueRule<math::ClampFOp>(context, [](auto op, Reverser &r, Value g) {
    Expr x = r.getWide(op.getValue());
    Expr low = r.getWide(op.getMin());
    Expr high = r.getWide(op.getMax());
    Expr capped = r.e.make<arith::MinimumFOp>(*x, *high);
    Expr inner = getShare(r.e(g), capped, low, /*isMax=*/true);
    r.add(op.getMin(), *getShare(r.e(g), low, capped, /*isMax=*/true));
    r.add(op.getValue(), *getShare(inner, x, high, /*isMax=*/false));
    r.add(op.getMax(), *getShare(inner, high, x, /*isMax=*/false));
  });
  attachUnary<math::AbsFOp>(context,
                            [](const Point &p) { return applySign(p.g, p.a); });
  attachUnary<math::CopySignOp>(context, [](const Point &p) {
    return applySign(applySign(p.g, p.a), p.y);
  });
}

static void attachBinaryRules(MLIRContext &context) {
  attach<arith::MulFOp, complex::MulOp, math::FmaOp>(
      context, [](const Point &p) {
        p.give(0, p.g * p.b);
        p.give(1, p.g * p.a);
        if (isa<math::FmaOp>(p.op))
          p.r.add(p.op->getOperand(2), *p.g);
      });
  attach<arith::DivFOp, complex::DivOp>(context, [](const Point &p) {
    Expr quotient = p.g / p.b;
    p.give(0, quotient);
    p.give(1, -(quotient * p.y));
  });
  attach<arith::RemFOp>(context, [](const Point &p) {
    p.give(0, p.g);
    p.give(1, -p.g * p.call<math::RoundOp>((p.a - p.y) / p.b));
  });
  attach<math::Atan2Op, complex::Atan2Op>(context, [](const Point &p) {
    Expr scaled = p.g / (p.a * p.a + p.b * p.b);
    p.give(0, scaled * p.b);
    p.give(1, -(scaled * p.a));
  });
  attach<math::PowFOp, complex::PowOp>(context, [](const Point &p) {
    // x^0 does not change with x, nor 0^y with y, though the formulas give NaN.
    Expr lower = p.call<math::PowFOp, complex::PowOp>(p.a, p.b - 1);
    p.give(0, select(equal(p.b, 0), 0, p.g * p.b * lower));
    Expr isFlat = equal(p.a, 0) & (isComplex(p.b) ? 1 : p.b >= 0);
    p.give(1, select(isFlat, 0,
                     p.g * p.y * p.call<math::LogOp, complex::LogOp>(p.a)));
  });
  attachUnary<math::FPowIOp, complex::PowiOp>(context, [](const Point &p) {
    Expr power = p.e(convertElements(p.e, *p.b, getElementTypeOrSelf(*p.a)));
    Expr lower = isComplex(p.a) ? p.e.make<complex::PowiOp>(p.a.getType(), *p.a,
                                                            *(p.b - 1), nullptr)
                                : p.call<math::FPowIOp>(p.a, p.b - 1);
    return select(equal(power, 0), 0, p.g * power * lower);
  });
}

static void attachFunctionRules(MLIRContext &c) {
  using namespace std::numbers;
  using P = const Point &;
  attachUnary<math::ExpOp, complex::ExpOp>(c, [](P p) { return p.g * p.y; });
  attachUnary<math::Exp2Op>(c, [](P p) { return p.g * p.y * ln2; });
  attachUnary<math::ExpM1Op, complex::Expm1Op>(
      c, [](P p) { return p.g * p.exp(p.a); });
  attachUnary<math::LogOp, complex::LogOp>(c, [](P p) { return p.g / p.a; });
  attachUnary<math::Log2Op>(c, [](P p) { return p.g / p.a * log2e; });
  attachUnary<math::Log10Op>(c, [](P p) { return p.g / p.a * log10e; });
  attachUnary<math::Log1pOp, complex::Log1pOp>(
      c, [](P p) { return p.g / (p.a + 1); });
  attachUnary<math::SqrtOp, complex::SqrtOp>(
      c, [](P p) { return p.g / p.y * 0.5; });
  attachUnary<math::RsqrtOp, complex::RsqrtOp>(
      c, [](P p) { return p.g * (p.y / p.a) * -0.5; });
  attachUnary<math::CbrtOp>(c, [](P p) { return p.g / (p.y * p.y * 3); });
  attachUnary<math::SinOp, complex::SinOp>(
      c, [](P p) { return p.g * p.cos(p.a); });
  attachUnary<math::CosOp, complex::CosOp>(
      c, [](P p) { return -p.g * p.sin(p.a); });
  attachUnary<math::TanOp, complex::TanOp>(
      c, [](P p) { return p.g * (p.y * p.y + 1); });
  attachUnary<math::TanhOp, complex::TanhOp>(
      c, [](P p) { return p.g * (1 - p.y) * (1 + p.y); });
  attachUnary<math::SinhOp>(
      c, [](P p) { return p.g * p.call<math::CoshOp>(p.a); });
  attachUnary<math::CoshOp>(
      c, [](P p) { return p.g * p.call<math::SinhOp>(p.a); });
  attachUnary<math::AsinOp, math::AcosOp>(c, [](P p) {
    return (isa<math::AsinOp>(p.op) ? p.g : -p.g) /
           p.sqrt((1 - p.a) * (1 + p.a));
  });
  attachUnary<math::AtanOp>(c, [](P p) { return p.g / (p.a * p.a + 1); });
  attachUnary<math::AsinhOp>(c, [](P p) {
    // The square overflows long after the 1 has stopped counting.
    Expr size = p.call<math::AbsFOp>(p.a);
    return p.g / select(size > 1e10, size, p.sqrt(p.a * p.a + 1));
  });
  attachUnary<math::AcoshOp>(
      c, [](P p) { return p.g / (p.sqrt(p.a - 1) * p.sqrt(p.a + 1)); });
  attachUnary<math::AtanhOp>(c,
                             [](P p) { return p.g / ((1 - p.a) * (1 + p.a)); });
  attachUnary<math::ErfOp, math::ErfcOp>(c, [](P p) {
    return p.g * p.exp(-p.a * p.a) *
           ((isa<math::ErfOp>(p.op) ? 2 : -2) * inv_sqrtpi);
  });
  attachRule<math::SincosOp>(c, [](Operation *op, Reverser &r) {
    for (unsigned i : {0, 1})
      if (Value g = r.take(op->getResult(i))) {
        Point p(op, r, g, 1 - i);
        p.give(0, (i == 0 ? p.g : -p.g) * p.y);
      }
  });
}

/// The ops that have no complex derivative. The cotangent of x + iy is that of
/// x plus i times that of y, as in PyTorch.
static void attachPartRules(MLIRContext &context) {
  attachValueRule<complex::CreateOp>(
      context, [](auto op, Reverser &r, Value g) {
        r.add(op.getReal(), complex::ReOp::create(r.e, g));
        r.add(op.getImaginary(), complex::ImOp::create(r.e, g));
      });
  attachValueRule<complex::ReOp, complex::ImOp>(
      context, [](Operation *op, Reverser &r, Value g) {
        Value z = op->getOperand(0);
        Value zero = r.e.get(0, g.getType());
        bool isReal = isa<complex::ReOp>(op);
        r.add(z, complex::CreateOp::create(r.e, z.getType(), isReal ? g : zero,
                                           isReal ? zero : g));
      });
  attachValueRule<complex::ConjOp>(context, [](auto op, Reverser &r, Value g) {
    r.add(op.getComplex(), complex::ConjOp::create(r.e, g));
  });
  // All three are functions of the radius or of the angle, and flat at zero.
  attachValueRule<complex::AbsOp, complex::AngleOp, complex::SignOp>(
      context, [](Operation *op, Reverser &r, Value cotangent) {
        Emitter &e = r.e;
        Value z = r.getPrimal(op->getOperand(0));
        Expr radius = e.make<complex::AbsOp>(z);
        Expr x = e.make<complex::ReOp>(z) / radius;
        Expr y = e.make<complex::ImOp>(z) / radius;
        Expr g = e(cotangent);
        Expr isFlat = equal(g, 0) | equal(radius, 0);
        if (isa<complex::SignOp>(op))
          g = e.make<complex::ImOp>(*g) * x - e.make<complex::ReOp>(*g) * y;
        Expr pulled =
            isa<complex::AbsOp>(op)
                ? e.make<complex::CreateOp>(z.getType(), *(g * x), *(g * y))
                : e.make<complex::CreateOp>(z.getType(), *(-g * y / radius),
                                            *(g * x / radius));
        r.add(op->getOperand(0), *select(isFlat, 0, pulled));
      });
}

void attachScalarRules(MLIRContext &context) {
  attachLinearRules(context);
  attachExtremeRules(context);
  attachBinaryRules(context);
  attachFunctionRules(context);
  attachPartRules(context);
}

} // namespace mlir::tile

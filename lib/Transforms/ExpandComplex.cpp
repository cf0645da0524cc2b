// Complex arithmetic as real arithmetic.

#include "Expansions.h"
#include "Rewrites.h"
#include "TileDialect/IR/TileOps.h"
#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Transforms/DialectConversion.h"

namespace mlir::tile {

/// Upstream builds sinh from two exponentials, which cancel near zero.
static Value expandSinOrCos(Emitter &e, Operation *op) {
  Value z = op->getOperand(0);
  Value x = complex::ReOp::create(e, z);
  Value y = complex::ImOp::create(e, z);
  Expr sin = e.make<math::SinOp>(x);
  Expr cos = e.make<math::CosOp>(x);
  bool isSin = isa<complex::SinOp>(op);
  Expr re = (isSin ? sin : cos) * e.make<math::CoshOp>(y);
  Expr im = (isSin ? cos : -sin) * e.make<math::SinhOp>(y);
  return complex::CreateOp::create(e, z.getType(), *re, *im);
}

/// Upstream's denominator cancels near the poles. This one is a sum of squares.
static Value expandTanOrTanh(Emitter &e, Operation *op) {
  Value z = op->getOperand(0);
  Expr x = e.make<complex::ReOp>(z);
  Expr y = e.make<complex::ImOp>(z);
  bool isTan = isa<complex::TanOp>(op);
  if (isTan)
    std::swap(x, y);
  Expr sinh = e.make<math::SinhOp>(*x);
  Expr cos = e.make<math::CosOp>(*y);
  Expr product = e.make<math::SinOp>(*y) * cos;
  Expr denominator = fma(sinh, sinh, cos * cos);
  // The square of sinh overflows long after the real part has become 1.
  Expr size = e.make<math::AbsFOp>(*x);
  Expr re =
      select(size > 20, e.make<math::CopySignOp>(e.get(1, x.getType()), *x),
             sinh * e.make<math::SqrtOp>(*fma(sinh, sinh, 1)) / denominator);
  Expr im = select(equal(size, HUGE_VAL), 0,
                   select(equal(y, 0), y, product / denominator));
  if (isTan)
    std::swap(re, im);
  return complex::CreateOp::create(e, z.getType(), *re, *im);
}

/// Upstream takes log |z| after rounding |z|, which loses all accuracy near 1.
static Value expandLog(Emitter &e, Operation *op) {
  Value z = op->getOperand(0);
  Expr x = e.make<complex::ReOp>(z);
  Expr y = e.make<complex::ImOp>(z);
  Expr size = e.make<complex::AbsOp>(z);
  Expr excess = fma(x - 1, x + 1, y * y);
  Expr re =
      select((size > 0.5) & (size < 2), e.make<math::Log1pOp>(*excess) * 0.5,
             e.make<math::LogOp>(*size));
  return complex::CreateOp::create(e, z.getType(), *re,
                                   *e.make<math::Atan2Op>(*y, *x));
}

/// Only complex<f32> is as wide as another scalar. Its real part is the low
/// half.
static Value expandBitcast(Emitter &e, Operation *bitcast) {
  auto op = cast<complex::BitcastOp>(bitcast);
  Value source = op.getOperand();
  Type i64 = e.getI64Type();
  if (source.getType() == op.getType())
    return source;
  auto convert = [&](const Expr &x, Type to) {
    return e(createConversion(e, e.getLoc(), *x, to, /*isUnsigned=*/true));
  };
  if (isa<ComplexType>(op.getType())) {
    Expr bits = e.bitcast(e(source), i64);
    auto part = [&](const Expr &x) {
      return *e.bitcast(convert(x, e.getI32Type()), e.getF32Type());
    };
    return complex::CreateOp::create(e, op.getType(), part(bits),
                                     part(bits >> 32));
  }
  auto bits = [&](const Expr &x) {
    return convert(e.bitcast(x, e.getI32Type()), i64);
  };
  return *e.bitcast(bits(e.make<complex::ReOp>(source)) |
                        (bits(e.make<complex::ImOp>(source)) << 32),
                    op.getType());
}

Values expandComplexMatmul(Emitter &e, MatmulOp op) {
  Type wide = op.getAccumulationType();
  auto split = [&](Value tile, bool isUnsigned) {
    return mapMany(e, tile, [&](ArrayRef<Expr> x) {
      Value z = createConversion(e, e.getLoc(), *x[0], wide, isUnsigned);
      return Exprs{e.make<complex::ReOp>(z), e.make<complex::ImOp>(z)};
    });
  };
  Values a = split(op.getA(), op.getIsUnsigned());
  Values b = split(op.getB(), op.getIsUnsigned());
  Values acc = op.getAcc() ? split(op.getAcc(), false) : Values(2);
  auto product = [&](Value left, Value right, Value sum) -> Value {
    return MatmulOp::create(e, op.getType().clone(getPartType(wide)), left,
                            right, sum, /*isUnsigned=*/false, op.getTf32Attr());
  };
  Values parts{product(a[0], b[0], acc[0]), product(a[1], b[1], {}),
               product(a[0], b[1], product(a[1], b[0], acc[1]))};
  return {mapTiles(e, parts, [&](ArrayRef<Expr> x) {
    Value z = complex::CreateOp::create(e, wide, *(x[0] - x[1]), *x[2]);
    return e(convertElements(e, z, op.getType().getElementType()));
  })};
}

LogicalResult expandComplexArithmetic(Operation *root) {
  root->walk([](Operation *op) {
    Value (*expand)(Emitter &, Operation *) = nullptr;
    if (isa<complex::SinOp, complex::CosOp>(op))
      expand = expandSinOrCos;
    else if (isa<complex::TanOp, complex::TanhOp>(op))
      expand = expandTanOrTanh;
    else if (isa<complex::LogOp>(op))
      expand = expandLog;
    else if (isa<complex::BitcastOp>(op))
      expand = expandBitcast;
    else
      return;
    Emitter e(op);
    op->getResult(0).replaceAllUsesWith(expand(e, op));
    op->erase();
  });

  RewritePatternSet patterns(root->getContext());
  populateComplexToStandardConversionPatterns(patterns);
  ConversionTarget target(*root->getContext());
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  target.addIllegalDialect<complex::ComplexDialect>();
  target.addLegalOp<complex::ConstantOp, complex::CreateOp, complex::ReOp,
                    complex::ImOp>();
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  return applyPartialConversion(root, target, std::move(patterns), config);
}

} // namespace mlir::tile

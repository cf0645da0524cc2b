// Helpers for building and inspecting tile IR.

#include "TileDialect/IR/TileOps.h"
#include "mlir/IR/Matchers.h"

namespace mlir::tile {

bool touchesTiles(Operation *op) {
  return llvm::any_of(op->getOperands(), isTile) ||
         llvm::any_of(op->getResults(), isTile);
}

bool hasPureRegion(Operation *op) { return isa<MapOp, ReduceOp, ScanOp>(op); }

bool isInPureRegion(Operation *op) {
  do
    op = op->getParentOp();
  while (op && !hasPureRegion(op));
  return op != nullptr;
}

bool hasEntrySignature(FunctionOpInterface function) {
  return !function.isExternal() &&
         llvm::all_of(function.getResultTypes(), isScalarType) &&
         llvm::all_of(function.getArgumentTypes(), [](Type type) {
           return isScalarType(type) || isArrayType(type);
         });
}

Value createZero(OpBuilder &builder, Location loc, Type type) {
  if (auto tile = dyn_cast<RankedTensorType>(type))
    return BroadcastOp::create(builder, loc, tile,
                               createZero(builder, loc, tile.getElementType()));
  Value zero = arith::ConstantOp::create(
      builder, loc, builder.getZeroAttr(getPartType(type)));
  if (isa<ComplexType>(type))
    return complex::CreateOp::create(builder, loc, type, zero, zero);
  return zero;
}

Value getSplatValue(OpBuilder &builder, Value tile) {
  if (auto broadcast = tile.getDefiningOp<BroadcastOp>())
    return isTile(broadcast.getSource()) ? Value() : broadcast.getSource();
  SplatElementsAttr splat;
  if (!matchPattern(tile, m_Constant(&splat)))
    return {};
  return builder.getContext()
      ->getLoadedDialect<TileDialect>()
      ->materializeConstant(builder, splat.getSplatValue<Attribute>(),
                            splat.getElementType(), tile.getLoc())
      ->getResult(0);
}

Value createConversion(OpBuilder &b, Location loc, Value value, Type to,
                       bool isUnsigned) {
  Type from = getElementTypeOrSelf(value);
  if (from == to)
    return value;
  if (isa<ComplexType>(to)) {
    Type part = getPartType(to);
    Value re = value;
    Value im;
    if (isa<ComplexType>(from)) {
      re = complex::ReOp::create(b, loc, value);
      im = createConversion(b, loc, complex::ImOp::create(b, loc, value), part);
    } else {
      im = createZero(b, loc, part);
    }
    re = createConversion(b, loc, re, part, isUnsigned);
    return complex::CreateOp::create(b, loc, to, re, im);
  }

  auto via = [&](Type middle) {
    return createConversion(b, loc,
                            createConversion(b, loc, value, middle, isUnsigned),
                            to, isUnsigned);
  };
  Type type = to;
  if (auto shaped = dyn_cast<ShapedType>(value.getType()))
    type = shaped.clone(to);
  if (from.isIndex() || to.isIndex()) {
    if (!from.isInteger(64) && !to.isInteger(64))
      return via(b.getI64Type());
    return arith::IndexCastOp::create(b, loc, type, value);
  }
  if (from.isInteger() && to.isFloat()) {
    if (isUnsigned)
      return arith::UIToFPOp::create(b, loc, type, value);
    return arith::SIToFPOp::create(b, loc, type, value);
  }
  bool narrows = from.getIntOrFloatBitWidth() > to.getIntOrFloatBitWidth();
  if (from.isInteger()) {
    if (narrows)
      return arith::TruncIOp::create(b, loc, type, value);
    if (isUnsigned)
      return arith::ExtUIOp::create(b, loc, type, value);
    return arith::ExtSIOp::create(b, loc, type, value);
  }
  if (isHalfType(from) && isHalfType(to))
    return via(b.getF32Type());
  if (narrows)
    return arith::TruncFOp::create(b, loc, type, value);
  return arith::ExtFOp::create(b, loc, type, value);
}

} // namespace mlir::tile

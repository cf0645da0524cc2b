#include "TileDialect/Codegen/CoreOps.h"

#include "TileDialect/Codegen/FFTPlan.h"
#include "TileDialect/IR/TileOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile {

bool isCoreOp(Operation *op) {
  auto scatter = dyn_cast<ScatterOp>(op);
  auto matmul = dyn_cast<MatmulOp>(op);
  return isCoreOpOnCPU(op) && !isa<ConcatOp, FlipOp, ScanOp>(op) &&
         !(scatter && !scatter.getKind() && !scatter.getUnique()) &&
         !(matmul && isa<ComplexType>(getElementTypeOrSelf(matmul)));
}

bool isCoreOpOnCPU(Operation *op) {
  for (Type type : op->getResultTypes())
    if (isa<TensorType>(type) && !isTileType(type))
      return false;
  if (std::optional<IndexedAccess> access = IndexedAccess::match(op))
    return llvm::all_of(access->indices, [&](Value index) {
      return !isTile(index) || getShapeOf(index) == access->shape;
    });
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([](FFTOp fft) { return hasSmallFactors(fft.getLength()); })
      .Case([](ReduceOp reduce) { return reduce->getNumResults() == 1; })
      .Case([](ScanOp scan) {
        return scan.getKind() && !scan.getExclusive() &&
               !isa<ComplexType>(getElementTypeOrSelf(scan.getType(0))) &&
               getShapeOf(scan.getResult(0))[scan.getAxis()] > 1;
      })
      .Case([](PrintOp print) { return !touchesTiles(print); })
      .Case<ArgMaxOp, ArgMinOp, CholeskyOp, FFT2Op, IRFFTOp, RandomOp, RFFTOp,
            SortOp, StopGradientOp, StraightThroughOp, TriangularSolveOp>(
          [](auto) { return false; })
      .Case([](arith::ConstantOp constant) {
        return !isTile(constant) || isa<DenseElementsAttr>(constant.getValue());
      })
      .Case<scf::ForOp, scf::IfOp, scf::WhileOp, scf::YieldOp, scf::ConditionOp,
            complex::ConstantOp, complex::CreateOp, complex::ReOp,
            complex::ImOp, memref::DimOp>([](auto) { return true; })
      .Default([&](Operation *) {
        if (isa<TileDialect>(op->getDialect()))
          return true;
        if (touchesTiles(op) || op->getNumRegions() != 0)
          return false;
        if (op->getParentOfType<SimtOp>())
          return isa<arith::ArithDialect, math::MathDialect>(
                     op->getDialect()) ||
                 isa<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp,
                     cf::AssertOp, ub::PoisonOp, vector::FromElementsOp,
                     vector::ToElementsOp, vector::ShapeCastOp,
                     vector::ShuffleOp, vector::BroadcastOp, vector::ExtractOp,
                     vector::InsertOp, vector::ReductionOp>(op);
        return !isInPureRegion(op) ||
               (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
                llvm::all_of(op->getResultTypes(), isScalarType));
      });
}

Value combineScalars(Emitter &e, ReduceKind kind, bool isUnsigned, Value a,
                     Value b) {
  if (kind == ReduceKind::Add)
    return *(e(a) + e(b));
  if (kind == ReduceKind::Mul)
    return *(e(a) * e(b));
  UpdateKind order =
      kind == ReduceKind::Max ? UpdateKind::Max : UpdateKind::Min;
  return combineAtomically(e, getAtomicKind(order, isUnsigned, a.getType()), a,
                           b);
}

Expr getIdentity(ReduceKind kind, bool isUnsigned, Type element) {
  if (kind == ReduceKind::Add || kind == ReduceKind::Mul)
    return kind == ReduceKind::Mul;
  bool isMax = kind == ReduceKind::Max;
  if (element.isFloat())
    return isMax ? -HUGE_VAL : HUGE_VAL;
  unsigned bits = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  int64_t least = isUnsigned ? 0 : llvm::minIntN(bits);
  return isMax ? least : ~least;
}

arith::AtomicRMWKind getAtomicKind(UpdateKind kind, bool isUnsigned,
                                   Type element) {
  using enum arith::AtomicRMWKind;
  bool isInteger = element.isIntOrIndex();
  switch (kind) {
  case UpdateKind::Exchange:
    return assign;
  case UpdateKind::Add:
    return isInteger ? addi : addf;
  case UpdateKind::Max:
    return !isInteger ? maximumf : isUnsigned ? maxu : maxs;
  case UpdateKind::Min:
    return !isInteger ? minimumf : isUnsigned ? minu : mins;
  case UpdateKind::And:
    return andi;
  case UpdateKind::Or:
    return ori;
  case UpdateKind::Xor:
    return xori;
  }
  llvm_unreachable("no such kind");
}

Value combineAtomically(Emitter &e, arith::AtomicRMWKind kind, Value old,
                        Value operand) {
  if (kind == arith::AtomicRMWKind::assign)
    return operand;
  return arith::getReductionOp(kind, e, e.getLoc(), old, operand);
}

} // namespace mlir::tile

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
  for (Type type : op->getResultTypes())
    if (isa<TensorType>(type) && !isTileType(type))
      return false;
  bool isScalarRegion =
      op->getParentOfType<MapOp>() || op->getParentOfType<ReduceOp>();
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([](FFTOp fft) { return hasSmallFactors(fft.getLength()); })
      .Case([](MatmulOp matmul) {
        return !isa<ComplexType>(matmul.getType().getElementType());
      })
      .Case([](arith::ConstantOp constant) {
        return !isTile(constant) || isa<DenseElementsAttr>(constant.getValue());
      })
      .Case<scf::ForOp, scf::IfOp, scf::WhileOp, scf::YieldOp, scf::ConditionOp,
            complex::ConstantOp, complex::CreateOp, complex::ReOp,
            complex::ImOp, memref::DimOp>([](auto) { return true; })
      .Default([&](Operation *) {
        if (isa<TileDialect>(op->getDialect()))
          return !isa<StopGradientOp>(op);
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
        return !isScalarRegion ||
               (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
                llvm::all_of(op->getResultTypes(), isScalarType));
      });
}

Value combineAtomically(Emitter &e, memref::AtomicRMWOp op, Value old,
                        Value operand) {
  if (op.getKind() == arith::AtomicRMWKind::assign)
    return operand;
  return arith::getReductionOp(op.getKind(), e, e.getLoc(), old, operand);
}

} // namespace mlir::tile

#include "MathFunctions.h"
#include "ProductForm.h"
#include "TileDialect/CPU/Passes.h"
#include "TileDialect/Codegen/Math.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILECPUMATH
#include "TileDialect/CPU/Passes.h.inc"

/// This instruction needs the type that `lowerMath` takes from all values.
static void restoreBF16(LLVM::CallIntrinsicOp call) {
  if (!call.getIntrin().starts_with(cpu::kPairProduct))
    return;
  Emitter e(call);
  for (OpOperand &pairs : call->getOpOperands().drop_front())
    pairs.set(LLVM::BitcastOp::create(
        e, Emitter::withElement(pairs.get(), e.getBF16Type()), pairs.get()));
}

/// Processors divide integers only one at a time. A quotient in floats with
/// many more bits lies too near the true one to reach the next integer.
static void divideAsFloats(Operation *op) {
  if (!isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op))
    return;
  auto type = dyn_cast<VectorType>(op->getResult(0).getType());
  if (!type || type.getNumElements() < 4 || type.getElementType().isIndex() ||
      type.getElementTypeBitWidth() > 32 ||
      matchPattern(op->getOperand(1), m_Constant()) ||
      type.getElementType().isInteger(1))
    return;
  Emitter e(op);
  bool isSigned = isa<arith::DivSIOp, arith::RemSIOp>(op);
  Type real =
      type.clone(type.getElementTypeBitWidth() > 16 ? Type(e.getF64Type())
                                                    : e.getF32Type());
  auto toReal = [&](Value x) {
    return isSigned ? e.make<arith::SIToFPOp>(real, x)
                    : e.make<arith::UIToFPOp>(real, x);
  };
  Value a = op->getOperand(0);
  Value b = op->getOperand(1);
  Expr dividend = toReal(a);
  Value ratio = *(dividend / toReal(b));
  Expr result = isSigned ? e.make<arith::FPToSIOp>(type, ratio)
                         : e.make<arith::FPToUIOp>(type, ratio);
  if (isa<arith::RemSIOp, arith::RemUIOp>(op))
    result = e(a) - result * e(b);
  op->getResult(0).replaceAllUsesWith(*result);
  op->erase();
}

namespace {
struct MathPass : impl::TileCPUMathBase<MathPass> {
  using Base::Base;

  void runOnOperation() override {
    llvm::Expected<cpu::Target> target = cpu::Target::get(arch);
    if (!target) {
      getOperation().emitError(llvm::toString(target.takeError()));
      return signalPassFailure();
    }
    WalkResult walk = getOperation().walk([](Operation *op) -> WalkResult {
      if (!touchesTiles(op) && !isa<KernelOp, memref::AtomicRMWOp>(op))
        return WalkResult::advance();
      return op->emitError("run tile-cpu-vectorize first");
    });
    if (walk.wasInterrupted())
      return signalPassFailure();
    lowerMath(getOperation(), {fastMath, [&](Emitter &e, Operation *op) {
                                 return cpu::emitMathFunction(e, *target, op);
                               }});
    getOperation().walk(restoreBF16);
    // After `lowerMath`, so that fast math leaves these divisions exact.
    getOperation().walk(divideAsFloats);
  }
};
} // namespace

} // namespace mlir::tile

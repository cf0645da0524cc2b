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
  }
};
} // namespace

} // namespace mlir::tile

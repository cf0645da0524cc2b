#include "PassDetail.h"
#include "ThreadEmitter.h"
#include "TileDialect/Codegen/Math.h"

#include <numbers>

namespace mlir::tile {
#define GEN_PASS_DEF_TILEGPUMATH
#include "TileDialect/GPU/Passes.h.inc"

using device::emitPTX;

static Value emitFunction(Emitter &e, Operation *op) {
  Type type = op->getResult(0).getType();
  // LLVM 22 gets these two wrong on this target: it converts to i1 by comparing
  // with zero, and it drops the guard of a shift whose amount it then
  // truncates.
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op) && type.isInteger(1))
    return createConversion(
        e, e.getLoc(),
        *e.make<arith::FPToSIOp>(e.getI32Type(), op->getOperand(0)), type);
  if (isa<arith::ShLIOp, arith::ShRUIOp>(op) && getByteSize(type) == 8 &&
      !e(op->getOperand(1)).getConstant()) {
    Value amount =
        createConversion(e, e.getLoc(), op->getOperand(1), e.getI32Type());
    op->setOperand(1, createConversion(e, e.getLoc(),
                                       emitPTX(e, "mov.b32 $0, $1;", "=r,r",
                                               amount.getType(), amount),
                                       type));
    return {};
  }
  // LLVM's own remainder is not exact on this target.
  StringRef name = isa<arith::RemFOp>(op)   ? "fmod"
                   : isa<math::RsqrtOp>(op) ? "rsqrt"
                                            : getLibraryName(op);
  if (name.empty())
    return {};
  return callExternal(e, ("__nv_" + name + (type.isF32() ? "f" : "")).str(),
                      type, op->getOperands());
}

static Value emitFastFunction(Emitter &e, Operation *op) {
  if (!isa<math::ExpOp>(op) || !op->getResultTypes()[0].isF32())
    return emitFunction(e, op);
  return emitPTX(e, "ex2.approx.ftz.f32 $0, $1;", "=f,f", e.getF32Type(),
                 *(e(op->getOperand(0)) * std::numbers::log2e));
}

static Value roundToBF16(Emitter &e, Value single) {
  return *e.bitcast(
      e(emitPTX(e, "cvt.rn.bf16.f32 $0, $1;", "=h,f", e.getI16Type(), single)),
      e.getBF16Type());
}

namespace {
struct MathPass : impl::TileGPUMathBase<MathPass> {
  using Base::Base;

  void runOnOperation() override {
    for (auto code : getOperation().getOps<gpu::GPUModuleOp>())
      lowerMath(code, {fastMath, fastMath ? emitFastFunction : emitFunction,
                       roundToBF16});
  }
};
} // namespace

} // namespace mlir::tile

#include "PassDetail.h"
#include "TileDialect/Codegen/ABI.h"
#include "TileDialect/Codegen/Math.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILEGPUMATH
#include "TileDialect/GPU/Passes.h.inc"

static Value emitFunction(Emitter &e, Operation *op) {
  // LLVM's own remainder is not exact on this target.
  StringRef name = isa<arith::RemFOp>(op)   ? "fmod"
                   : isa<math::RsqrtOp>(op) ? "rsqrt"
                                            : getLibraryName(op);
  if (name.empty())
    return {};
  Type type = op->getResult(0).getType();
  return callExternal(e, ("__nv_" + name + (type.isF32() ? "f" : "")).str(),
                      type, op->getOperands());
}

static Value roundToBF16(Emitter &e, Value single) {
  return *e.bitcast(
      e(LLVM::InlineAsmOp::create(
            e, e.getI16Type(), single, "cvt.rn.bf16.f32 $0, $1;", "=h,f",
            /*has_side_effects=*/false, /*is_align_stack=*/false,
            LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr())
            .getRes()),
      e.getBF16Type());
}

namespace {
struct MathPass : impl::TileGPUMathBase<MathPass> {
  using Base::Base;

  void runOnOperation() override {
    for (auto code : getOperation().getOps<gpu::GPUModuleOp>())
      lowerMath(code, {fastMath, emitFunction, roundToBF16});
  }
};
} // namespace

} // namespace mlir::tile

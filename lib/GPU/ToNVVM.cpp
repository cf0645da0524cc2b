#include "PassDetail.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILEGPUTONVVM
#include "TileDialect/GPU/Passes.h.inc"

namespace {
struct ToNVVMPass : impl::TileGPUToNVVMBase<ToNVVMPass> {
  void runOnOperation() override {
    LLVMTypeConverter converter(&getContext());
    configureGpuToNVVMTypeConverter(converter);
    RewritePatternSet patterns(&getContext());
    populateGpuToNVVMConversionPatterns(converter, patterns);
    LLVMConversionTarget target(getContext());
    target.addLegalDialect<NVVM::NVVMDialect>();
    target.addIllegalDialect<gpu::GPUDialect>();
    target.addLegalOp<gpu::GPUModuleOp>();
    auto modules = llvm::to_vector_of<Operation *>(
        getOperation().getOps<gpu::GPUModuleOp>());
    if (failed(applyPartialConversion(modules, target, std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace

} // namespace mlir::tile

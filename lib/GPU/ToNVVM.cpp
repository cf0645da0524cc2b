#include "PassDetail.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILEGPUTONVVM
#include "TileDialect/GPU/Passes.h.inc"

/// TMA takes the address of a tensor map where the driver has put it.
static void passMapsByValue(LLVM::LLVMFuncOp function) {
  int64_t bytes =
      device::getNumber(function, device::kMapsAttrName) * device::kMapBytes;
  if (bytes == 0)
    return;
  Builder b(function);
  function.setArgAttr(
      1, LLVM::LLVMDialect::getByValAttrName(),
      TypeAttr::get(LLVM::LLVMArrayType::get(b.getI8Type(), bytes)));
  function.setArgAttr(1, LLVM::LLVMDialect::getAlignAttrName(),
                      b.getI64IntegerAttr(64));
  function.setArgAttr(1, NVVM::NVVMDialect::getGridConstantAttrName(),
                      b.getUnitAttr());
}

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
      return signalPassFailure();
    getOperation().walk(passMapsByValue);
  }
};
} // namespace

} // namespace mlir::tile

#include "TileDialect/Compiler/Pipelines.h"

#include "TileDialect/Autodiff/GradientEntry.h"
#include "TileDialect/Autodiff/Passes.h"
#include "TileDialect/CPU/Passes.h"
#include "TileDialect/Codegen/Passes.h"
#include "TileDialect/IR/TileOps.h"
#include "TileDialect/Transforms/Passes.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ComplexToLLVM/ComplexToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/ConvertToLLVM/ToLLVMPass.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Transforms/Passes.h"

namespace mlir::tile {

void buildFrontEnd(OpPassManager &pm) {
  pm.addPass(createTileCheck());
  pm.addPass(createSymbolDCEPass());
  pm.addPass(createTileExpandVjp());
  pm.addPass(createTileInline());
  pm.addPass(createSymbolDCEPass());
  pm.addPass(createTileGuard());
  pm.addPass(createTileNormalize());
  // Only from here on is it safe to fold.
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createCSEPass());
  pm.addPass(createTileFuse());
}

void buildCPULoops(OpPassManager &pm) {
  pm.addPass(createTileLowerHost());
  pm.addPass(createTileCPUDistribute());
}

void buildCPUVectors(OpPassManager &pm, const CPUOptions &options) {
  pm.addPass(createTileCPUVectorize({options.arch}));
  pm.addPass(createTileCPUMath({options.arch, options.fastMath}));
  pm.addPass(createCSEPass());
}

void buildLLVMLowering(OpPassManager &pm) {
  pm.addPass(memref::createExpandStridedMetadataPass());
  pm.addPass(createLowerAffinePass());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createTileLowerAsserts());
  pm.addPass(createConvertToLLVMPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
}

void registerTileDialects(DialectRegistry &registry) {
  registry
      .insert<TileDialect, arith::ArithDialect, cf::ControlFlowDialect,
              complex::ComplexDialect, func::FuncDialect, math::MathDialect,
              memref::MemRefDialect, scf::SCFDialect, vector::VectorDialect>();
  registerDerivativeRules(registry);
  arith::registerConvertArithToLLVMInterface(registry);
  cf::registerConvertControlFlowToLLVMInterface(registry);
  registerConvertComplexToLLVMInterface(registry);
  registerConvertFuncToLLVMInterface(registry);
  registerConvertMathToLLVMInterface(registry);
  registerConvertMemRefToLLVMInterface(registry);
  ub::registerConvertUBToLLVMInterface(registry);
  vector::registerConvertVectorToLLVMInterface(registry);
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
}

namespace {
struct ToLLVMOptions : PassPipelineOptions<ToLLVMOptions> {
  Option<std::string> arch{*this, "arch",
                           llvm::cl::desc("The processor, by its LLVM name"),
                           llvm::cl::init("native")};
  Option<bool> fastMath{*this, "fast-math",
                        llvm::cl::desc("Allow looser floating-point results")};
};
} // namespace

void registerTilePasses() {
  tile::registerTransformsPasses();
  registerAutodiffPasses();
  registerCodegenPasses();
  registerCPUPasses();
  PassPipelineRegistration<ToLLVMOptions>(
      "tile-to-llvm", "Lower a tile program to the LLVM dialect, for a CPU",
      [](OpPassManager &pm, const ToLLVMOptions &options) {
        buildFrontEnd(pm);
        buildCPULoops(pm);
        buildCPUVectors(pm, {options.arch, options.fastMath});
        buildLLVMLowering(pm);
      });
}

} // namespace mlir::tile

#include "TileDialect/Compiler/Pipelines.h"

#include "TileDialect/Autodiff/GradientEntry.h"
#include "TileDialect/Autodiff/Passes.h"
#include "TileDialect/CPU/Passes.h"
#include "TileDialect/Codegen/Passes.h"
#include "TileDialect/GPU/Dialect.h"
#include "TileDialect/GPU/Passes.h"
#include "TileDialect/IR/TileOps.h"
#include "TileDialect/Transforms/Passes.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ComplexToLLVM/ComplexToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/ConvertToLLVM/ToLLVMPass.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

namespace mlir::tile {

void buildFrontEnd(OpPassManager &pm, const FrontEndOptions &options) {
  pm.addPass(createTileCheck());
  pm.addPass(createSymbolDCEPass());
  pm.addPass(createTileExpandVjp());
  pm.addPass(createTileInline());
  pm.addPass(createSymbolDCEPass());
  pm.addPass(createTileGuard());
  pm.addPass(createTileNormalize({options.forCPU}));
  // Only from here on is it safe to fold.
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createCSEPass());
  pm.addPass(createTileFuse({options.fuses}));
}

void buildCPULoops(OpPassManager &pm, bool fuses) {
  pm.addPass(createTileLowerHost());
  pm.addPass(createTileCPUPrepareSums());
  pm.addPass(createTileCPUSplitBlocks());
  pm.addPass(createTileCPUJoinBlocks());
  pm.addPass(createTileCPUMergeBlocks());
  if (fuses)
    pm.addPass(createTileCPUFuseLoops());
  pm.addPass(createTileCPUDistribute());
}

void buildCPUVectors(OpPassManager &pm, const CPUOptions &options) {
  pm.addPass(createTileCPUVectorize({options.arch}));
  pm.addPass(createTileCPUMath({options.arch, options.fastMath}));
  pm.addPass(createCSEPass());
}

void buildGPULayouts(OpPassManager &pm, const GPUOptions &options) {
  pm.addPass(createTileGPUWidenSums());
  pm.addPass(createTileGPUNarrowOperands());
  pm.addPass(createTileGPUAssignLayouts({options.arch, options.threads}));
  pm.addPass(createTileGPUStageOperands({options.arch}));
  pm.addPass(createTileGPUPipeline({options.arch, options.stages}));
}

void buildGPUThreads(OpPassManager &pm, const GPUOptions &options) {
  pm.addPass(createTileLowerHost({/*forGPU=*/true}));
  pm.addPass(createTileGPULowerHost());
  pm.addPass(createTileGPUDistribute({options.arch}));
  pm.addPass(createTileGPUAllocateShared({options.arch}));
  pm.addPass(createTileGPUInsertBarriers());
  pm.addPass(createTileGPUMath({options.fastMath}));
  pm.addPass(createTileCPUMath({getGPUHostArch(), options.fastMath}));
  pm.addPass(createCSEPass());
}

void buildNVVMLowering(OpPassManager &pm) {
  buildLLVMLowering(pm);
  pm.addPass(createTileGPUToNVVM());
  pm.addPass(createConvertNVVMToLLVMPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
}

std::string getGPUHostArch() {
  return llvm::Triple(llvm::sys::getProcessTriple()).isX86() ? "x86-64"
                                                             : "aarch64";
}

void buildLLVMLowering(OpPassManager &pm) {
  pm.addPass(createTileFlatten());
  pm.addPass(createTileLowerAsserts());
  ConvertToLLVMPassOptions oneWay;
  oneWay.allowPatternRollback = false;
  pm.addPass(createConvertToLLVMPass(oneWay));
  pm.addPass(createReconcileUnrealizedCastsPass());
}

void registerTileDialects(DialectRegistry &registry) {
  registry.insert<TileDialect, arith::ArithDialect, cf::ControlFlowDialect,
                  complex::ComplexDialect, func::FuncDialect, math::MathDialect,
                  memref::MemRefDialect, scf::SCFDialect, vector::VectorDialect,
                  device::TileGPUDialect>();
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
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

namespace {
struct ToLLVMOptions : PassPipelineOptions<ToLLVMOptions> {
  Option<std::string> arch{*this, "arch",
                           llvm::cl::desc("The processor, by its LLVM name"),
                           llvm::cl::init("native")};
  Option<bool> fastMath{*this, "fast-math",
                        llvm::cl::desc("Allow looser floating-point results")};
};

struct ToNVVMOptions : PassPipelineOptions<ToNVVMOptions> {
  Option<std::string> arch{*this, "arch", llvm::cl::desc("The GPU"),
                           llvm::cl::init("sm_80")};
  Option<bool> fastMath{*this, "fast-math",
                        llvm::cl::desc("Allow looser floating-point results")};
  Option<int64_t> threads{
      *this, "threads", llvm::cl::desc("The hint for the threads of a block")};
  Option<int64_t> stages{*this, "stages",
                         llvm::cl::desc("The most stages of a pipelined loop")};
};
} // namespace

void registerTilePasses() {
  tile::registerTransformsPasses();
  registerAutodiffPasses();
  registerCodegenPasses();
  registerCPUPasses();
  tile::registerGPUPasses();
  PassPipelineRegistration<ToNVVMOptions>(
      "tile-to-nvvm",
      "Lower a tile program to the LLVM and NVVM dialects, for a GPU",
      [](OpPassManager &pm, const ToNVVMOptions &given) {
        GPUOptions options{given.arch, given.fastMath, given.threads,
                           given.stages};
        buildFrontEnd(pm);
        buildGPULayouts(pm, options);
        buildGPUThreads(pm, options);
        buildNVVMLowering(pm);
      });
  PassPipelineRegistration<ToLLVMOptions>(
      "tile-to-llvm", "Lower a tile program to the LLVM dialect, for a CPU",
      [](OpPassManager &pm, const ToLLVMOptions &options) {
        buildFrontEnd(pm, {.forCPU = true});
        buildCPULoops(pm);
        buildCPUVectors(pm, {options.arch, options.fastMath});
        buildLLVMLowering(pm);
      });
}

} // namespace mlir::tile

// The pass pipelines, in stages that run one after another.

#ifndef TILEDIALECT_COMPILER_PIPELINES_H
#define TILEDIALECT_COMPILER_PIPELINES_H

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::tile {

struct CPUOptions {
  /// As `cpu::Target::get` takes it.
  std::string arch = "native";
  bool fastMath = false;
};

struct GPUOptions {
  /// As `device::Target::get` takes it.
  std::string arch = "sm_80";
  bool fastMath = false;
  /// Unless it is 0, the hint for the threads of every kernel.
  int64_t threads = 0;
  /// Unless it is 0, the most stages of a pipelined loop.
  int64_t stages = 0;
};

struct FrontEndOptions {
  /// Keeps the ops that the CPU back end has quicker code for. Otherwise the
  /// result is for any target.
  bool forCPU = false;
  bool fuses = true;
};

/// Checks, differentiates, guards, normalises and fuses. The result is tile IR.
void buildFrontEnd(OpPassManager &pm, const FrontEndOptions &options = {});
/// Lowers host code, and turns kernels into loops over blocks.
void buildCPULoops(OpPassManager &pm, bool fuses = true);
/// Lowers tiles and math to native vectors.
void buildCPUVectors(OpPassManager &pm, const CPUOptions &options);
/// Lowers what is left to the LLVM dialect.
void buildLLVMLowering(OpPassManager &pm);

/// Decides where in a thread block each tile lives.
void buildGPULayouts(OpPassManager &pm, const GPUOptions &options);
/// Lowers host code, and turns kernels into the code of one thread.
void buildGPUThreads(OpPassManager &pm, const GPUOptions &options);
/// Lowers host code to the LLVM dialect, and device code to that and NVVM.
void buildNVVMLowering(OpPassManager &pm);
/// The host code of a GPU's module is for any processor of this machine's kind.
std::string getGPUHostArch();

/// The dialects of tile programs, and all that compiling them needs.
void registerTileDialects(DialectRegistry &registry);
/// The passes, and the pipelines `tile-to-llvm` and `tile-to-nvvm`.
void registerTilePasses();

} // namespace mlir::tile

#endif

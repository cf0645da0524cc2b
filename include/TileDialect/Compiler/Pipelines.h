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

/// Checks, differentiates, guards, normalises and fuses. The result is tile IR
/// for any target.
void buildFrontEnd(OpPassManager &pm);
/// Lowers host code, and turns kernels into loops over blocks.
void buildCPULoops(OpPassManager &pm);
/// Lowers tiles and math to native vectors.
void buildCPUVectors(OpPassManager &pm, const CPUOptions &options);
/// Lowers what is left to the LLVM dialect.
void buildLLVMLowering(OpPassManager &pm);

/// The dialects of tile programs, and all that compiling them needs.
void registerTileDialects(DialectRegistry &registry);
/// The passes, and the pipeline `tile-to-llvm`.
void registerTilePasses();

} // namespace mlir::tile

#endif

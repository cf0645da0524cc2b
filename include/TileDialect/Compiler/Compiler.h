// From a tile program to machine code.

#ifndef TILEDIALECT_COMPILER_COMPILER_H
#define TILEDIALECT_COMPILER_COMPILER_H

#include "TileDialect/Autodiff/GradientEntry.h"
#include "TileDialect/CPU/Target.h"
#include "TileDialect/Compiler/Pipelines.h"
#include "TileDialect/Runtime/EntryPoint.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::tile {

/// In the order in which a program passes through them.
enum class Stage : uint8_t {
  Tile,
  Loops,
  Vector,
  LLVMDialect,
  LLVM,
  Assembly,
  Module,
};

struct CompileOptions : CPUOptions {
  /// The only function to give an entry point; if empty, all public ones.
  std::string entry;
  Stage stage = Stage::Module;
  /// Runs MLIR's verifier after each pass, and LLVM's on the result.
  bool verifyEach = false;
  /// If set, the entry point computes these gradients of `entry`.
  std::optional<GradientRequest> gradients;
};

struct Compilation {
  /// Text, or for `Stage::Module` an ELF object that holds its own manifest.
  std::string output;
  std::vector<tilert::EntryPoint> entryPoints;
  cpu::Target target;
  /// The request, with its defaults filled in.
  std::optional<GradientRequest> gradients;
};

/// Lowers `module` in place. Errors go to the context's diagnostic handlers.
FailureOr<Compilation> compile(ModuleOp module, const CompileOptions &options);

} // namespace mlir::tile

#endif

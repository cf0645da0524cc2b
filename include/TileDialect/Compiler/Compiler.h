// From a tile program to machine code.

#ifndef TILEDIALECT_COMPILER_COMPILER_H
#define TILEDIALECT_COMPILER_COMPILER_H

#include "TileDialect/Autodiff/GradientEntry.h"
#include "TileDialect/CPU/Target.h"
#include "TileDialect/Compiler/Pipelines.h"
#include "TileDialect/GPU/Target.h"
#include "TileDialect/Runtime/ModuleFile.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::tile {

/// In the order in which a program passes through them.
enum class Stage : uint8_t {
  Tile,
  // Two for the CPU, and then two for a GPU.
  Loops,
  Vector,
  Layouts,
  Threads,
  LLVMDialect,
  /// For a GPU, of the device code alone.
  LLVM,
  /// Only for a GPU.
  PTX,
  Assembly,
  Module,
};

/// An `arch` such as `sm_80` chooses a GPU.
struct CompileOptions : CPUOptions {
  /// The only function to give an entry point; if empty, all public ones.
  std::string entry;
  Stage stage = Stage::Module;
  /// Runs MLIR's verifier after each pass, and LLVM's on the result.
  bool verifyEach = false;
  /// If set, the entry point computes these gradients of `entry`.
  std::optional<GradientRequest> gradients;
  /// For a GPU, as in `GPUOptions` and `device::SerializeOptions`.
  int64_t threads = 0;
  int64_t stages = 0;
  std::string libdevice{};
  /// Whether each entry point gets a NAME_backward, in the fresh form, and a
  /// NAME_accumulate. One that cannot be had is left out, with its reason.
  bool addsBackward = false;
  bool addsAccumulate = false;
  /// For the functions of Build.h.
  bool usesCache = true;
  /// Without fusion the results are the same, so a difference shows a fault.
  bool fuses = true;
};

struct Compilation {
  /// Text, or for `Stage::Module` what `tilert::Module` loads.
  std::string output;
  tilert::Manifest manifest;
};

/// Lowers `module` in place. Errors go to the context's diagnostic handlers.
FailureOr<Compilation> compile(ModuleOp module, const CompileOptions &options);

} // namespace mlir::tile

#endif

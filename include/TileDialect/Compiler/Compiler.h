// From a tile program to machine code.

#ifndef TILEDIALECT_COMPILER_COMPILER_H
#define TILEDIALECT_COMPILER_COMPILER_H

#include "TileDialect/Autodiff/GradientEntry.h"
#include "TileDialect/CPU/Target.h"
#include "TileDialect/Compiler/Pipelines.h"
#include "TileDialect/GPU/Target.h"
#include "TileDialect/Runtime/EntryPoint.h"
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
  std::string libdevice{};
};

struct Compilation {
  /// Text, or for `Stage::Module` an ELF object that holds its own manifest.
  std::string output;
  std::vector<tilert::EntryPoint> entryPoints;
  /// For a GPU, that of the host code.
  cpu::Target target;
  /// The request, with its defaults filled in.
  std::optional<GradientRequest> gradients;
  std::optional<device::Target> gpu{};
  /// For a GPU, from `Stage::PTX` on.
  std::string ptx{};
};

/// Lowers `module` in place. Errors go to the context's diagnostic handlers.
FailureOr<Compilation> compile(ModuleOp module, const CompileOptions &options);

} // namespace mlir::tile

#endif

// A compiled module, loaded into this process.

#ifndef TILEDIALECT_COMPILER_EXECUTABLE_H
#define TILEDIALECT_COMPILER_EXECUTABLE_H

#include "TileDialect/Compiler/Compiler.h"
#include "TileDialect/Runtime/Cuda.h"

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace mlir::tile {

class Executable {
public:
  /// `module` must have been compiled to `Stage::Module`.
  static llvm::Expected<Executable> load(const Compilation &module);

  /// The code stays valid for as long as the executable.
  llvm::Expected<TileEntry> lookup(const tilert::EntryPoint &entry) const;
  /// The device code, which each call of a GPU's entry point needs.
  llvm::Expected<tilert::cuda::Module>
  loadOnto(const std::shared_ptr<tilert::cuda::Device> &device) const;

private:
  std::shared_ptr<llvm::orc::LLJIT> jit;
};

} // namespace mlir::tile

#endif

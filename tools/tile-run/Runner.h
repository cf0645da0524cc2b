// Runs an entry point on host arrays, wherever --target says.

#ifndef TILE_RUN_RUNNER_H
#define TILE_RUN_RUNNER_H

#include "Elements.h"
#include "Options.h"
#include "TileDialect/Compiler/Executable.h"

namespace tilerun {

class Runner {
public:
  /// Opens the device, unless there is nothing to run.
  llvm::Error open(const Options &options);
  /// What to compile for.
  const std::string &getArch() const { return arch; }
  llvm::Error load(const mlir::tile::Compilation &compilation);

  /// A GPU gets copies of the arrays as they are now.
  llvm::Error bind(std::vector<Array> arguments, const tilert::Grid &grid);
  /// Afterwards the host arrays have the results.
  llvm::Error run();
  /// The milliseconds of one more run, with no copies.
  llvm::Expected<double> time();
  std::span<const Array> getResults() const { return invocation.getResults(); }

private:
  llvm::Error invoke();

  std::string arch;
  int threads = 0;
  /// Null for the CPU.
  std::shared_ptr<tilert::cuda::Device> device;
  std::shared_ptr<tilert::cuda::Stream> stream;
  std::optional<mlir::tile::Executable> executable;
  std::optional<tilert::cuda::Module> module;
  const tilert::EntryPoint *entry = nullptr;
  TileEntry code = nullptr;
  std::vector<Array> onHost;
  std::vector<Array> bound;
  tilert::Invocation invocation;
};

} // namespace tilerun

#endif

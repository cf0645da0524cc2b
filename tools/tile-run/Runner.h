// Runs an entry point on host arrays, wherever --target says.

#ifndef TILE_RUN_RUNNER_H
#define TILE_RUN_RUNNER_H

#include "Elements.h"
#include "Options.h"
#include "TileDialect/Runtime/Module.h"

namespace tilerun {

class Runner {
public:
  /// Opens the device, unless there is nothing to run.
  llvm::Error open(const Options &options);
  /// What to compile for.
  const std::string &getArch() const { return arch; }
  /// With `isGradient`, `name` is that of the primal.
  llvm::Error load(std::string bytes, const std::string &name, bool isGradient);
  const tilert::Module &getModule() const { return *module; }
  const tilert::EntryPoint &getEntry() const { return *entry; }

  /// A GPU gets copies of the arrays as they are now.
  llvm::Error bind(std::vector<Array> arguments, const tilert::Grid &grid);
  /// Afterwards the host arrays have the results.
  llvm::Error run();
  /// The milliseconds of one more run, with no copies. A GPU's cache is emptied
  /// first.
  llvm::Expected<double> time();
  std::span<const Array> getResults() const { return results; }

private:
  void invoke();
  void emptyCache();

  std::string arch;
  /// Null for the CPU.
  std::shared_ptr<tilert::cuda::Stream> stream;
  /// Device memory that is larger than the cache.
  std::shared_ptr<std::byte> filler;
  std::optional<tilert::Module> module;
  bool usesGraph = false;
  /// Of a run with the arguments that are bound.
  std::optional<tilert::cuda::Graph> graph;
  const tilert::EntryPoint *entry = nullptr;
  tilert::LaunchOptions launch;
  std::vector<Array> onHost;
  std::vector<Array> bound;
  std::vector<tilert::ArrayView> views;
  std::vector<Array> results;
  std::vector<void *> resultAddresses;
};

} // namespace tilerun

#endif

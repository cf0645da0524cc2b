#include "Tune.h"

#include "Run.h"
#include "TileDialect/Compiler/Build.h"
#include "llvm/ADT/StringSet.h"

namespace tilerun {

using llvm::Error;
using namespace mlir::tile;

/// The median of a few runs, which write no file.
static llvm::Expected<double>
timeModule(const std::string &bytes, const Options &options, Runner &runner) {
  if (Error error =
          runner.load(bytes, options.entry, options.asksForGradients()))
    return error;
  OutputFiles unused({});
  Run run(options, runner, unused);
  if (Error error = run.bindArguments())
    return error;
  if (Error error = runner.run())
    return error;
  std::array<double, 9> times{};
  for (double &time : times)
    if (Error error = runner.time().moveInto(time))
      return error;
  llvm::sort(times);
  return times[times.size() / 2];
}

mlir::FailureOr<std::string> tune(mlir::ModuleOp program,
                                  const CompileOptions &settings,
                                  const Options &options, Runner &runner) {
  CompileOptions best = settings;
  best.usesCache = false;
  mlir::FailureOr<std::string> fastest = buildModule(program, best);
  if (mlir::failed(fastest))
    return mlir::failure();
  llvm::Expected<double> least = timeModule(*fastest, options, runner);
  // The run that follows meets the same fault, and reports it.
  if (llvm::errorToBool(least.takeError()))
    return fastest;

  // A choice that does not fit the GPU is passed over in silence.
  mlir::ScopedDiagnosticHandler quiet(program.getContext(),
                                      [](mlir::Diagnostic &) {});
  llvm::StringSet<> tried{*fastest};
  auto vary = [&](int64_t CompileOptions::*field,
                  llvm::ArrayRef<int64_t> choices) {
    for (CompileOptions trial = best; int64_t choice : choices) {
      trial.*field = choice;
      mlir::FailureOr<std::string> bytes = buildModule(program, trial);
      if (mlir::failed(bytes) || !tried.insert(*bytes).second)
        continue;
      std::optional<double> time =
          llvm::expectedToOptional(timeModule(*bytes, options, runner));
      if (time && *time < *least) {
        *least = *time;
        best = trial;
        fastest = bytes;
      }
    }
  };
  vary(&CompileOptions::threads, {32, 64, 128, 256, 512});
  vary(&CompileOptions::stages, {1, 2, 3, 4, 6});
  auto spell = [](int64_t n) { return n == 0 ? "default" : std::to_string(n); };
  llvm::errs() << "tile-run: the fastest of " << tried.size() << " modules has "
               << spell(best.threads) << " threads and " << spell(best.stages)
               << " stages\n";
  replaceInCache(program, settings, *fastest);
  return fastest;
}

} // namespace tilerun

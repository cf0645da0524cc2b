// Compiles a tile program and runs it on arrays from the command line.

#include "Run.h"
#include "TileDialect/Compiler/Build.h"
#include "Tune.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/WithColor.h"

#include <csignal>

using llvm::Error;
using llvm::Expected;
using llvm::StringRef;
using namespace mlir::tile;
using namespace tilerun;

namespace {

/// The stage that --emit names, or else a module. Prints its own diagnostics.
mlir::FailureOr<std::string> compileFile(const Options &options, Runner &runner,
                                         llvm::MemoryBufferRef file) {
  Source source(file, llvm::errs());
  mlir::ModuleOp program = source.get();
  if (!program)
    return mlir::failure();
  CompileOptions settings{
      {runner.getArch(), options.fastMath},
      {},
      options.emit,
      options.verifyEach,
      options.getGradients(
          program.lookupSymbol<mlir::FunctionOpInterface>(options.entry)),
      options.threads,
      options.stages};
  if (!options.emits() || options.entry.getNumOccurrences() ||
      options.asksForGradients())
    settings.entry = options.entry;
  settings.usesCache = !options.noCache;
  settings.fuses = !options.noFusion;
  if (options.tune)
    return tune(program, settings, options, runner);
  if (!options.emits())
    return buildModule(program, settings);
  settings.addsBackward = settings.addsAccumulate =
      options.emit == Stage::Module && !options.noGradients &&
      !options.asksForGradients();
  mlir::FailureOr<Compilation> result = compile(program, settings);
  if (mlir::failed(result))
    return mlir::failure();
  return std::move(result->output);
}

Error useOutput(const Options &options, std::string output, Runner &runner,
                const Stopwatch &compileTime) {
  std::vector<std::string> inputs(options.arguments.begin(),
                                  options.arguments.end());
  inputs.push_back(options.file);
  for (StringRef text :
       llvm::concat<const std::string>(options.expects, options.cotangents))
    inputs.emplace_back(text.split('=').second);
  OutputFiles files(inputs);
  auto write = [&](StringRef path, StringRef contents) -> Error {
    Expected<llvm::raw_ostream &> stream = files.open(path);
    if (stream)
      *stream << contents;
    return stream.takeError();
  };
  if (options.emits()) {
    Error error = write(options.output, output);
    return error ? std::move(error) : files.commit();
  }

  if (Error error = runner.load(std::move(output), options.entry,
                                options.asksForGradients()))
    return error;
  double compileMilliseconds = compileTime.getMilliseconds();
  if (!options.savePTX.empty())
    if (Error error = write(options.savePTX, runner.getModule().getPTX()))
      return error;
  Run run(options, runner, files);
  if (Error error = run.prepare())
    return error;
  return run.finish(compileMilliseconds);
}

int report(Error error) {
  int status = 0;
  llvm::handleAllErrors(std::move(error), [&](const llvm::ErrorInfoBase &info) {
    llvm::WithColor::error(llvm::errs(), "tile-run") << info.message() << "\n";
    status = 1;
  });
  return status;
}

} // namespace

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  llvm::install_bad_alloc_error_handler([](void *, const char *, bool) {
    llvm::WithColor::error(llvm::errs(), "tile-run") << "out of memory\n";
    llvm::sys::RunInterruptHandlers(); // Removes unfinished outputs.
    std::_Exit(1);
  });
  // A write past the limit on file size should fail like any other.
  std::signal(SIGXFSZ, SIG_IGN);
  // libLLVM registers thousands of options, and one of them is --threads.
  cl::ResetCommandLineParser();
  Options options;
  cl::ParseCommandLineOptions(argc, argv, "Compiles and runs a tile program\n");
  if (Error error = options.check())
    return report(std::move(error));
  Runner runner;
  if (Error error = runner.open(options))
    return report(std::move(error));

  Stopwatch compileTime;
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(options.file);
  if (!file)
    return report(makeError("cannot read " + options.file + ": " +
                            file.getError().message()));
  StringRef contents = (*file)->getBuffer();
  bool isModule =
      contents.starts_with("\177ELF") || tilert::looksLikeModule(contents);
  if (isModule &&
      (options.emits() || options.tune || options.asksForGradients()))
    return report(makeError(
        options.file +
        " is compiled already, so it cannot go with --emit, --tune or "
        "--cotangent; for gradients, run its NAME_backward"));
  mlir::FailureOr<std::string> output =
      isModule ? contents.str() : compileFile(options, runner, **file);
  if (mlir::failed(output))
    return 1;
  return report(useOutput(options, std::move(*output), runner, compileTime));
}

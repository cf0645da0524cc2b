// Compiles a tile program and runs it on arrays from the command line.

#include "Run.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/WithColor.h"

#include <csignal>

using llvm::Error;
using llvm::Expected;
using llvm::StringRef;
using namespace mlir::tile;
using namespace tilerun;

namespace {

/// Prints its own diagnostics.
mlir::FailureOr<Compilation> compileFile(const Options &options,
                                         const std::string &arch,
                                         const llvm::MemoryBuffer &file) {
  StringRef text = file.getBuffer();
  text.consume_front("\xEF\xBB\xBF"); // A byte-order mark.
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(text, file.getBufferIdentifier()),
      {});
  mlir::DialectRegistry registry;
  registerTileDialects(registry);
  mlir::MLIRContext context(registry, mlir::MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  mlir::SourceMgrDiagnosticHandler handler(sources, &context);
  auto module = mlir::parseSourceFile<mlir::ModuleOp>(sources, &context);
  if (!module)
    return mlir::failure();
  CompileOptions settings{
      {arch, options.fastMath},
      {},
      options.emit,
      options.verifyEach,
      options.getGradients(
          module->lookupSymbol<mlir::FunctionOpInterface>(options.entry)),
      options.threads};
  if (!options.emits() || options.entry.getNumOccurrences() ||
      !options.cotangents.empty())
    settings.entry = options.entry;
  return compile(*module, settings);
}

Error useCompilation(const Options &options, const Compilation &compilation,
                     Runner &runner, const Stopwatch &compileTime) {
  std::vector<std::string> inputs(options.arguments.begin(),
                                  options.arguments.end());
  inputs.push_back(options.file);
  for (StringRef text :
       llvm::concat<const std::string>(options.expects, options.cotangents))
    inputs.emplace_back(text.split('=').second);
  OutputFiles files(inputs);
  if (options.emits() || !options.savePTX.empty()) {
    Expected<llvm::raw_ostream &> stream =
        files.open(options.emits() ? options.output : options.savePTX);
    if (!stream)
      return stream.takeError();
    *stream << (options.emits() ? compilation.output : compilation.ptx);
  }
  if (options.emits())
    return files.commit();

  if (Error error = runner.load(compilation))
    return error;
  double compileMilliseconds = compileTime.getMilliseconds();
  Run run(options, compilation, runner, files);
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
  mlir::FailureOr<Compilation> compilation =
      compileFile(options, runner.getArch(), **file);
  if (mlir::failed(compilation))
    return 1;
  return report(useCompilation(options, *compilation, runner, compileTime));
}

// mlir-opt, with the tile dialect and its passes beside all of upstream's.

#include "TileDialect/Compiler/Pipelines.h"
#include "TileDialect/Compiler/Text.h"
#include "TileDialect/Runtime/Error.h"
#include "TileDialect/Runtime/ModuleFile.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"

#include <csignal>

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
#ifndef TILE_OPT_MINIMAL
  mlir::registerAllPasses();
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
#endif
  mlir::tile::registerTilePasses();
  mlir::tile::registerTileDialects(registry);
  auto [from, to] = mlir::registerAndParseCLIOptions(
      argc, argv, "The tile optimizer\n", registry);
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return mlir::asMainReturnCode(
        mlir::MlirOptMain(argc, argv, from, to, registry));

  llvm::InitLLVM init(argc, argv);
  std::string problem;
  std::unique_ptr<llvm::MemoryBuffer> input =
      mlir::openInputFile(from, &problem);
  if (!input) {
    llvm::errs() << problem << "\n";
    return 1;
  }
  input = mlir::tile::prepareText(*input, llvm::errs());
  std::string output;
  llvm::raw_string_ostream stream(output);
  bool succeeded = input && mlir::succeeded(mlir::MlirOptMain(
                                stream, std::move(input), registry, config));
  // With --split-input-file, the parts that pass are worth seeing.
  if (to == "-")
    llvm::outs() << output;
  if (!succeeded || to == "-")
    return !succeeded;
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    tilert::writeFile(to, output);
  } catch (const tilert::Error &error) {
    llvm::errs() << error.what() << "\n";
    return 1;
  }
}

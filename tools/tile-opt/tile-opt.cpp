// mlir-opt, with the tile dialect and its passes beside all of upstream's.

#include "TileDialect/Compiler/Pipelines.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
#ifndef TILE_OPT_MINIMAL
  mlir::registerAllPasses();
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
#endif
  mlir::tile::registerTilePasses();
  mlir::tile::registerTileDialects(registry);
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "The tile optimizer\n", registry));
}

#include "TileDialect/C/MLIR.h"

#include "TileDialect/Compiler/Pipelines.h"
#include "TileDialect/IR/TileOps.h"
#include "mlir/CAPI/Registration.h"

// NOLINTNEXTLINE(readability-identifier-naming, bugprone-reserved-identifier)
MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Tile, tile, mlir::tile::TileDialect)

void mlirTileRegisterDialects(MlirDialectRegistry registry) {
  mlir::tile::registerTileDialects(*unwrap(registry));
}

void mlirTileRegisterPasses() { mlir::tile::registerTilePasses(); }

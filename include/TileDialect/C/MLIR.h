/* The dialect, for users of MLIR's C API. Link TileMLIRCAPI. */

#ifndef TILEDIALECT_C_MLIR_H
#define TILEDIALECT_C_MLIR_H

#include "mlir-c/IR.h"

// NOLINTBEGIN(modernize-*, readability-identifier-naming,
// bugprone-reserved-identifier)
#ifdef __cplusplus
extern "C" {
#endif

MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(Tile, tile);

/* The dialects of tile programs, and all that the passes need. */
MLIR_CAPI_EXPORTED void mlirTileRegisterDialects(MlirDialectRegistry registry);
/* The passes, and the pipelines `tile-to-llvm` and `tile-to-nvvm`. */
MLIR_CAPI_EXPORTED void mlirTileRegisterPasses(void);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, readability-identifier-naming,
// bugprone-reserved-identifier)

#endif

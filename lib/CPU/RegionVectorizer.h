// Runs the scalar region of a map or a reduction on many lanes at once.

#ifndef TILE_LIB_CPU_REGIONVECTORIZER_H
#define TILE_LIB_CPU_REGIONVECTORIZER_H

#include "VectorEmitter.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::tile::cpu {

/// Emits `body` for `width` lanes and returns what it yields. `outside` maps
/// the scalars that it captures. Values that all lanes share stay scalar.
SmallVector<Lanes> vectorizeRegion(VectorEmitter &e, Block &body,
                                   ArrayRef<Lanes> arguments, int64_t width,
                                   const IRMapping &outside);

} // namespace mlir::tile::cpu

#endif

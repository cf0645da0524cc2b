// The loops of tile.gather, tile.scatter and tile.atomic.

#ifndef TILE_LIB_CPU_INDEXED_H
#define TILE_LIB_CPU_INDEXED_H

#include "View.h"

namespace mlir::tile::cpu {

/// The operands and the result of an `IndexedAccess`.
struct IndexedViews {
  /// The memory that is indexed, and its extents in place of its shape.
  View whole;
  SmallVector<Expr> sizes;
  /// For each axis, one of these two counts.
  SmallVector<std::optional<View>> indices;
  SmallVector<Expr> offsets;
  /// All readable.
  std::optional<View> mask;
  std::optional<View> value;
  /// For the elements that are read, or the old ones.
  std::optional<View> result;
  Value pad;
};

/// Uses no synchronisation.
void emitIndexed(VectorEmitter &e, const IndexedAccess &access,
                 const IndexedViews &views);

} // namespace mlir::tile::cpu

#endif

// The loops that compute a band of few rows, for FewRows.h. One function serves
// all shapes and strides of each.

#ifndef TILE_LIB_CPU_BANDPRODUCTS_H
#define TILE_LIB_CPU_BANDPRODUCTS_H

#include "Matmul.h"

namespace mlir::tile::cpu {

enum class BandStep : uint8_t {
  /// `result = a * panels`, a few rows of the second at a time. The columns are
  /// whole panels.
  ByRows,
  /// The same, with more rows at a time.
  ByShortRows,
  /// The same for transposed `panels`, whose rows fill at least one vector.
  ByColumns,
  /// `result = a + addend`.
  Add,
  /// The same for an `a` that is transposed.
  AddTurned
};

int64_t getPanelWidth(const VectorEmitter &e, const ProductForm &form);

/// All views are matrices with contiguous rows.
void emitBandStep(VectorEmitter &e, BandStep step, Product product);

} // namespace mlir::tile::cpu

#endif

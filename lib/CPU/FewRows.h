// A sum of matmuls whose first operand has few rows. Its time goes in reading
// the second, so that is read once, in place, and in the order of its memory.
//
//   By rows      A tile's stripe would take a little from each of many pages.
//                So if a loop moves the tile to the right, one trip computes a
//                band of tiles, and the next trips only pick theirs up.
//   By columns   Each element of the result is a dot product.
//
// An element is summed in the same order however wide its band is.

#ifndef TILE_LIB_CPU_FEWROWS_H
#define TILE_LIB_CPU_FEWROWS_H

#include "Matmul.h"
#include "Window.h"

namespace mlir::tile::cpu {

/// So few rows do not repay the packing of the second operand.
constexpr int64_t kFewRows = 16;
/// More rows than this do not repay a band.
constexpr int64_t kBandRows = 8;

/// Whether the operands of `matmul` are loads, with the float type of its sum.
/// The second may be transposed.
bool multipliesLoads(MatmulOp matmul);

/// Where a tile lies among those that a loop takes from left to right.
struct Sweep {
  /// How many came before it, and how many are left with it.
  Expr before = 0;
  Expr left = 1;
};

/// The whole of such a sum, `a * b + addend`. The views are of the arrays.
struct FewRows {
  /// Computes it if that pays and if `isAllowed`. Returns whether it did.
  Expr emit(VectorEmitter &e, const Expr &isAllowed) const;

  /// Its `panels` are the second operand as a matrix, of the tile's width.
  Product product;
  /// The rows of the first operand's array, and the columns of the second's
  /// from the tile on.
  Expr allRows;
  Expr allColumns;
  std::optional<Sweep> sweep;
};

} // namespace mlir::tile::cpu

#endif

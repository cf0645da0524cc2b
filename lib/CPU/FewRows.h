// A sum of matmuls whose first operand has few rows. Its time goes in reading
// the second, so that is read once, in place, and in the order of its memory.
// A sum of few columns is the transpose of such a one.
//
//   By rows      A tile's stripe would take a little from each of many pages.
//                So if a loop moves the tile to the right, one trip computes a
//                band of tiles, and the next trips only pick theirs up.
//   By columns   Each element of the result is a dot product.
//
// An element is summed in the same order however wide its band is.

#ifndef TILE_LIB_CPU_FEWROWS_H
#define TILE_LIB_CPU_FEWROWS_H

#include "SumLoop.h"

namespace mlir::tile::cpu {

/// So few rows do not repay the packing of the second operand.
constexpr int64_t kFewRows = 16;
/// More rows than this do not repay a band.
constexpr int64_t kBandRows = 8;

/// Whether its operands have the float type of its sum, as those of a band
/// must.
bool hasOneFloatType(MatmulOp matmul);

/// Computes the first `rows` and `columns` of `result` if the loop is of this
/// kind. Returns whether it did.
Expr emitFewRows(SumLoop &sum, const View &addend, const View &result,
                 const Expr &rows, const Expr &columns);

} // namespace mlir::tile::cpu

#endif

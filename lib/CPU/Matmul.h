// The register-blocked matrix product.
//
// A few rows by a few vectors of the result stay in registers for a whole run
// over k. The second operand is read as vectors, from panels as wide as that
// block. The first is read in place, one broadcast element at a time, so its
// few rows stay in the L1 cache while the panels stream from L2.

#ifndef TILE_LIB_CPU_MATMUL_H
#define TILE_LIB_CPU_MATMUL_H

#include "ProductForm.h"

namespace mlir::tile::cpu {

/// A thread keeps this much of a sum's packed panels. Longer sums are packed
/// again by each block.
constexpr int64_t kKeptBytes = 4 << 20;

/// The second operand, with the shape [panel, k, column in the panel].
struct Panels {
  /// The shape of packed panels for `emitExactProduct`.
  static SmallVector<int64_t> getShape(const VectorEmitter &e, Type element,
                                       int64_t depth, int64_t columns);
  /// Copies a matrix into `packed`, converting its elements.
  static void pack(VectorEmitter &e, const View &matrix, const View &packed,
                   bool isUnsigned);
};

/// `result = a * b + addend`, for the real matrices of `form`.
struct Product {
  ProductForm form;
  View a;
  View panels;
  /// It may be the same view as `result`.
  std::optional<View> addend;
  View result;
  Expr depth;
  /// How much of the result is wanted.
  Expr rows;
  Expr columns;
};

/// Touches only what the extents of the product say, whatever shapes its views
/// have. They all need contiguous rows. The product must have an addend. One
/// function serves the whole module.
void emitExactProduct(VectorEmitter &e, const Product &product);

/// A whole `tile.matmul`, of whose result the first `rows` are wanted. Both
/// operands are zero beyond `usedDepth`. `result` may be the same view as
/// `acc`. If `shares`, matmuls of one form call one function.
void emitMatmul(VectorEmitter &e, MatmulOp op, const View &a, const View &b,
                const std::optional<View> &acc, const View &result,
                const Expr &rows, const Expr &usedDepth, bool shares);

} // namespace mlir::tile::cpu

#endif

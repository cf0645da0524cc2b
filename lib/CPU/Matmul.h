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

/// The second operand, with the shape [panel, k, column in the panel].
struct Panels {
  /// The width of the panels for a product with that many columns.
  static int64_t getWidth(const VectorEmitter &e, Type element,
                          int64_t columns);
  /// The shape of packed panels.
  static SmallVector<int64_t> getShape(const VectorEmitter &e, Type element,
                                       int64_t depth, int64_t columns);
  /// Copies a matrix into `packed`, converting its elements.
  static void pack(VectorEmitter &e, const View &matrix, const View &packed,
                   bool isUnsigned);
};

/// `result = a * b + addend`, for matrices.
struct Product {
  /// It has made the matrices below.
  const ProductForm &form;
  View a;
  View panels;
  /// How far k runs; a multiple of the extent of `a` on that axis.
  Expr depth;
  /// Gives `width` elements of the addend, or nothing if there is none.
  function_ref<std::optional<Lanes>(const Expr &row, const Expr &column,
                                    int64_t width)>
      readAddend;
  View result;
  /// How much of the result is wanted. The rest of it is left unspecified, and
  /// the other rows of `a` are not read.
  Expr rows;
  Expr columns;
  /// Whether `a` and `result` may be far from the L1 cache.
  bool prefetches = false;
};

void emitProduct(VectorEmitter &e, const Product &product);

/// A whole `tile.matmul`. `result` may be the same view as `acc`.
void emitMatmul(VectorEmitter &e, MatmulOp op, const View &a, const View &b,
                const std::optional<View> &acc, const View &result);

} // namespace mlir::tile::cpu

#endif

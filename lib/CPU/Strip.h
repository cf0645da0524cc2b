// What the products of Matmul.h are built from.

#ifndef TILE_LIB_CPU_STRIP_H
#define TILE_LIB_CPU_STRIP_H

#include "Matmul.h"

namespace mlir::tile::cpu {

/// A sum is cut short only in steps of this.
constexpr int64_t kUnrolling = 4;

int64_t getVectorWidth(const VectorEmitter &e, Type element, int64_t columns);
/// Of one row of a block.
int64_t getMostVectors(const VectorEmitter &e);

SmallVector<Expr> countFrom(const Expr &first, int64_t count);

/// Some rows of a product. The same row may come twice.
class Strip {
public:
  Strip(VectorEmitter &e, const Product &product, ArrayRef<Expr> rows);

  /// The columns that `panel` gives, from `column` on. With `end`, which is in
  /// the last vector or beyond, those from there on are left alone, and all
  /// views have the type of the real product. With `ahead`, that row of the
  /// first operand is prefetched, as is this block of the result.
  void emitBlock(const Expr &column, const View &panel,
                 const std::optional<Expr> &end = {},
                 const std::optional<Expr> &ahead = {}) const;

private:
  View getLeftRow(const Expr &row) const;
  Emitter::Values multiply(const View &panel,
                           const std::optional<View> &coming) const;
  Emitter::Values addSteps(ArrayRef<View> left, const View &panel,
                           const Expr &begin, const Expr &end, int64_t unroll,
                           ValueRange sums,
                           const std::optional<View> &coming = {}) const;

  VectorEmitter &e;
  const Product &product;
  const ProductForm &form;
  SmallVector<Expr> rows;
  SmallVector<Value> starts;
  int64_t width;
};

/// Has `emit` make a product in a function that others of its form share.
void callProduct(VectorEmitter &e, StringRef purpose, const Product &product,
                 void (*emit)(VectorEmitter &, const Product &));

} // namespace mlir::tile::cpu

#endif

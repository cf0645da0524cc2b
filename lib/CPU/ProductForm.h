// How a matmul becomes the real product that Matmul.h emits.
//
//   Plain     Both operands are converted to the type of the sum.
//   Complex   Memory already holds A as m x 2k real numbers, and the result as
//             m x 2n. Each element of B becomes the block [re im; -im re].
//   Bytes     Four neighbours along k are one i32, and one instruction adds
//             their four products. It wants one operand unsigned and the other
//             signed, so B is offset by 128, and each sum starts by undoing
//             that.

#ifndef TILE_LIB_CPU_PRODUCTFORM_H
#define TILE_LIB_CPU_PRODUCTFORM_H

#include "View.h"

namespace mlir::tile::cpu {

class ProductForm {
public:
  ProductForm(VectorEmitter &e, MatmulOp op);

  /// Extents of the real product, from those of the op.
  template <typename T>
  T getDepth(const T &k) const {
    return kind == Kind::Bytes ? k / 4 : getColumns(k);
  }
  template <typename T>
  T getColumns(const T &n) const {
    return kind == Kind::Complex ? n * 2 : n;
  }

  /// `a`, or a copy, with elements of type `left` and a stride that suits.
  View prepareLeft(const View &a) const;
  /// These three give real matrices. The first takes a prepared one.
  View viewLeft(const View &a) const;
  View viewResult(const View &result) const;
  View makeRight(const View &b) const;

  /// Part of a row of the real product, from a readable matrix.
  Lanes readAddend(const View &addend, const Expr &row, const Expr &column,
                   int64_t width) const;
  /// What the sums of one row of `viewLeft` start from, as a scalar.
  Value getStart(const View &row, const Expr &depth) const;
  /// One step of the sums, for an element of `viewLeft` and vectors of B.
  Value readLeft(const View &element) const;
  Value multiplyAdd(Value a, Value b, Value sums) const;

  /// The types of the op's sum, of the real product's, and of a prepared A.
  Type wide;
  Type real;
  Type left;
  bool isUnsigned;

private:
  enum class Kind : uint8_t { Plain, Complex, Bytes };

  VectorEmitter &e;
  Kind kind = Kind::Plain;
};

} // namespace mlir::tile::cpu

#endif

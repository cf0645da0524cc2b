// How a matmul becomes the real product that Matmul.h emits.
//
//   Plain     Both operands are converted to the type of the sum.
//   Complex   Memory already holds A as m x 2k real numbers, and the result as
//             m x 2n. Each element of B becomes the block [re im; -im re].
//   Bytes     Four neighbours along k are one i32, and one instruction adds
//             their four products. It wants one operand unsigned and the other
//             signed, so B is offset by 128, and each sum starts by undoing
//             that.
//   Shorts    Without that instruction, and for i16, another takes two i16.
//   Pairs     Likewise, two bf16 are moved as one f32. The instruction takes
//             subnormal numbers for zero, so it is used only where none can
//             arise.

#ifndef TILE_LIB_CPU_PRODUCTFORM_H
#define TILE_LIB_CPU_PRODUCTFORM_H

#include "View.h"

namespace mlir::tile::cpu {

/// The name of the instruction for pairs, up to its width.
constexpr llvm::StringLiteral kPairProduct = "llvm.x86.avx512bf16.dpbf16ps.";

class ProductForm {
public:
  /// Pairs repay their checks only in a sum that `isLong`.
  ProductForm(const Target &target, MatmulOp op, bool isLong);

  /// How many neighbours along k the real product takes as one.
  int64_t getGroup() const;
  /// Extents of the real product, from those of the op.
  template <typename T>
  T getDepth(const T &k) const {
    return getColumns(k) / getGroup();
  }
  template <typename T>
  T getColumns(const T &n) const {
    return kind == Kind::Complex ? n * 2 : n;
  }
  /// Differs between forms whose real products do.
  std::string describe() const;

  /// `a`, or a copy, with elements of type `left` and a stride that suits.
  View prepareLeft(VectorEmitter &e, const View &a) const;
  /// These three give real matrices. The first takes a prepared one.
  View viewLeft(const View &a) const;
  View viewResult(const View &result) const;
  View makeRight(VectorEmitter &e, const View &b) const;

  /// Part of a row of the real product, from a readable matrix.
  Lanes readAddend(VectorEmitter &e, const View &row, const Expr &column,
                   int64_t width) const;
  /// What the sums of one row of `viewLeft` start from, as a scalar.
  Value getStart(VectorEmitter &e, const View &row, const Expr &depth) const;
  /// One step of the sums, for an element of `viewLeft` and vectors of B.
  Value readLeft(VectorEmitter &e, const View &element) const;
  Value multiplyAdd(VectorEmitter &e, Value a, Value b, Value sums) const;

  bool hasPairs() const { return kind == Kind::Pairs; }
  /// Whether a real matrix of pairs rules out the instruction for them.
  Expr hasTinyPairs(VectorEmitter &e, const View &matrix, const Expr &rows,
                    const Expr &columns) const;

  /// The types of the op's sum, of the real product's, and of a prepared A.
  Type wide;
  Type real;
  Type left;
  bool isUnsigned;
  /// Whether pairs are taken apart, for plain multiply-adds.
  bool splitsPairs = false;

private:
  enum class Kind : uint8_t { Plain, Complex, Bytes, Shorts, Pairs };

  Kind kind = Kind::Plain;
};

} // namespace mlir::tile::cpu

#endif

// Straight-line code for small Fourier transforms.

#ifndef TILEDIALECT_CODEGEN_BUTTERFLY_H
#define TILEDIALECT_CODEGEN_BUTTERFLY_H

#include "TileDialect/Codegen/Emitter.h"

#include <complex>

namespace mlir::tile {

/// Complex scalars or vectors, with the two parts apart.
struct ComplexExpr {
  Expr re;
  Expr im;
};

ComplexExpr operator*(const ComplexExpr &a, const ComplexExpr &b);

/// The forward transform of `x`. Exchanging the parts of both the input and the
/// output gives the inverse.
SmallVector<ComplexExpr> emitButterfly(ArrayRef<ComplexExpr> x);

/// A constant of the given complex tile type.
DenseElementsAttr getComplexAttr(ShapedType type,
                                 ArrayRef<std::complex<double>> values);

} // namespace mlir::tile

#endif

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

using ButterflyInput = function_ref<ComplexExpr(int64_t)>;
using ButterflyOutput = function_ref<void(int64_t, const ComplexExpr &)>;

/// The forward transform of `n` points. Exchanging the parts of both the input
/// and the output gives the inverse. To spare registers, it asks for each point
/// as late as it can and gives each result at once, but only after the last
/// point has been read.
void emitButterfly(int64_t n, ButterflyInput input, ButterflyOutput output);
SmallVector<ComplexExpr> emitButterfly(ArrayRef<ComplexExpr> x);

/// A constant of the given complex tile type.
DenseElementsAttr getComplexAttr(ShapedType type,
                                 ArrayRef<std::complex<double>> values);

} // namespace mlir::tile

#endif

#include "TileDialect/Codegen/Butterfly.h"

#include "TileDialect/Codegen/FFTPlan.h"
#include "TileDialect/IR/TileTypes.h"

namespace mlir::tile {

static ComplexExpr operator+(const ComplexExpr &a, const ComplexExpr &b) {
  return {a.re + b.re, a.im + b.im};
}

static ComplexExpr operator-(const ComplexExpr &a, const ComplexExpr &b) {
  return {a.re - b.re, a.im - b.im};
}

static ComplexExpr operator*(const ComplexExpr &a, double scale) {
  return {a.re * scale, a.im * scale};
}

ComplexExpr operator*(const ComplexExpr &a, const ComplexExpr &b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/// `x * exp(-2 pi i k / n)`. Multiples of an eighth of a turn cost less, and
/// LLVM merges their negations into the additions that follow.
static ComplexExpr rotate(ComplexExpr x, int64_t k, int64_t n) {
  if (8 * k % n != 0) {
    std::complex<double> twiddle = getTwiddle(k, n);
    return x * ComplexExpr{twiddle.real(), twiddle.imag()};
  }
  int64_t eighths = 8 * k / n;
  if (eighths % 2 != 0)
    x = ComplexExpr{x.re + x.im, x.im - x.re} * getTwiddle(1, 8).real();
  for (int64_t quarter = 0; quarter < eighths / 2; ++quarter)
    x = {x.im, -x.re};
  return x;
}

/// Outputs k and n - k share their sums, which halves the multiplications.
static SmallVector<ComplexExpr> emitOddPrime(ArrayRef<ComplexExpr> x) {
  int64_t n = std::ssize(x);
  SmallVector<ComplexExpr> sums;
  SmallVector<ComplexExpr> differences;
  SmallVector<ComplexExpr> y(n, x[0]);
  for (int64_t j = 1; j <= n / 2; ++j) {
    sums.push_back(x[j] + x[n - j]);
    differences.push_back(x[j] - x[n - j]);
    y[0] = y[0] + sums.back();
  }
  for (int64_t k = 1; k <= n / 2; ++k) {
    ComplexExpr even = x[0];
    ComplexExpr odd;
    for (int64_t j = 1; j <= n / 2; ++j) {
      std::complex<double> twiddle = getTwiddle(j * k, n);
      even = even + sums[j - 1] * twiddle.real();
      ComplexExpr term = differences[j - 1] * twiddle.imag();
      odd = j == 1 ? term : odd + term;
    }
    y[k] = {even.re - odd.im, even.im + odd.re};
    y[n - k] = {even.re + odd.im, even.im - odd.re};
  }
  return y;
}

void emitButterfly(int64_t n, ButterflyInput input, ButterflyOutput output) {
  int64_t radix = n > 4 && n % 4 == 0 ? 4 : getSmallestFactor(n);
  if (radix == n) {
    auto x = llvm::map_to_vector(llvm::seq(n), input);
    if (n == 2)
      x = {x[0] + x[1], x[0] - x[1]};
    else if (n > 2)
      llvm::copy(emitOddPrime(x), x.begin());
    for (int64_t k = 0; k < n; ++k)
      output(k, x[k]);
    return;
  }

  // Cooley-Tukey: transform the columns of a radix-by-m matrix, then its rows.
  int64_t m = n / radix;
  SmallVector<ComplexExpr> matrix(n);
  for (int64_t j = 0; j < m; ++j)
    emitButterfly(
        radix, [&](int64_t q) { return input(j + q * m); },
        [&](int64_t q, const ComplexExpr &z) {
          matrix[j + q * m] = rotate(z, j * q, n);
        });
  for (int64_t q = 0; q < radix; ++q)
    emitButterfly(
        m, [&](int64_t j) { return matrix[j + q * m]; },
        [&](int64_t k, const ComplexExpr &z) { output(q + k * radix, z); });
}

SmallVector<ComplexExpr> emitButterfly(ArrayRef<ComplexExpr> x) {
  SmallVector<ComplexExpr> y(x.size());
  emitButterfly(
      std::ssize(x), [&](int64_t j) { return x[j]; },
      [&](int64_t k, const ComplexExpr &z) { y[k] = z; });
  return y;
}

DenseElementsAttr getComplexAttr(ShapedType type,
                                 ArrayRef<std::complex<double>> values) {
  if (getPartType(type.getElementType()).isF64())
    return DenseElementsAttr::get(type, values);
  return DenseElementsAttr::get(
      type, ArrayRef(llvm::map_to_vector(values, [](std::complex<double> z) {
        return std::complex<float>(z);
      })));
}

} // namespace mlir::tile

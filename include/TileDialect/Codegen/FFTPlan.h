// The arithmetic of planning an FFT; no IR is involved.

#ifndef TILEDIALECT_CODEGEN_FFTPLAN_H
#define TILEDIALECT_CODEGEN_FFTPLAN_H

#include <complex>
#include <cstdint>
#include <vector>

namespace mlir::tile {

/// The largest prime that gets a butterfly of its own, of quadratic size.
constexpr int64_t kLargestPrimeRadix = 31;

/// `exp(-2 pi i k / n)`, exact at multiples of a quarter turn.
std::complex<double> getTwiddle(int64_t k, int64_t n);

int64_t getSmallestFactor(int64_t n);

/// Whether butterflies alone can transform `n` points.
bool hasSmallFactors(int64_t n);

/// Splits `n`, which has small factors, into as few radices as possible, as
/// even as possible, and largest first. Only a prime may exceed `maxRadix`.
std::vector<int64_t> chooseRadices(int64_t n, int64_t maxRadix);

/// Bluestein's method turns a transform of any length into a convolution:
///
///   fft(x) = chirp * inverse(fft(pad(x * chirp)) * filter)[0 : n]
///
/// The padded length is that of `filter`, which includes the normalisation.
struct BluesteinPlan {
  BluesteinPlan(int64_t n, bool inverse);

  std::vector<std::complex<double>> chirp;
  std::vector<std::complex<double>> filter;
};

} // namespace mlir::tile

#endif

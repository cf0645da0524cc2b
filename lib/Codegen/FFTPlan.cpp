#include "TileDialect/Codegen/FFTPlan.h"

#include <algorithm>
#include <map>
#include <numbers>

namespace mlir::tile {

using Precise = std::complex<long double>;

static Precise getPreciseTwiddle(int64_t k, int64_t n) {
  int64_t quarters = 4 * (k % n);
  long double angle = std::numbers::pi_v<long double> / 2 *
                      static_cast<long double>(quarters % n) /
                      static_cast<long double>(n);
  Precise twiddle(std::cos(angle), -std::sin(angle));
  for (int64_t turn = 0; turn < quarters / n; ++turn)
    twiddle = {twiddle.imag(), -twiddle.real()};
  return twiddle;
}

std::complex<double> getTwiddle(int64_t k, int64_t n) {
  return std::complex<double>(getPreciseTwiddle(k, n));
}

int64_t getSmallestFactor(int64_t n) {
  for (int64_t factor = 2; factor * factor <= n; ++factor)
    if (n % factor == 0)
      return factor;
  return n;
}

bool hasSmallFactors(int64_t n) {
  for (int64_t factor = 2; factor <= kLargestPrimeRadix; ++factor)
    while (n % factor == 0)
      n /= factor;
  return n == 1;
}

std::vector<int64_t> chooseRadices(int64_t n, int64_t maxRadix) {
  std::map<int64_t, std::vector<int64_t>> best{{1, {}}};
  auto solve = [&](auto &self, int64_t length) -> std::vector<int64_t> {
    if (auto known = best.find(length); known != best.end())
      return known->second;
    std::vector<int64_t> choice;
    for (int64_t radix = 2; radix <= std::max(maxRadix, kLargestPrimeRadix);
         ++radix) {
      if (length % radix != 0 ||
          (radix > maxRadix && getSmallestFactor(radix) != radix))
        continue;
      std::vector<int64_t> radices = self(self, length / radix);
      radices.push_back(radix);
      std::ranges::sort(radices, std::greater());
      if (choice.empty() ||
          std::pair(radices.size(), radices) < std::pair(choice.size(), choice))
        choice = radices;
    }
    return best[length] = choice;
  };
  return solve(solve, n);
}

/// Writes the transform of every `stride`-th value of `in` to `out`.
/// `twiddles` belong to the outermost transform.
static void transformOnHost(const Precise *in, Precise *out, int64_t stride,
                            const std::vector<Precise> &twiddles) {
  int64_t total = std::ssize(twiddles);
  int64_t n = total / stride;
  if (n == 1) {
    *out = *in;
    return;
  }
  int64_t radix = getSmallestFactor(n);
  int64_t m = n / radix;
  for (int64_t q = 0; q < radix; ++q)
    transformOnHost(in + q * stride, out + q * m, stride * radix, twiddles);
  std::vector<Precise> column(radix);
  for (int64_t j = 0; j < m; ++j) {
    for (int64_t q = 0; q < radix; ++q)
      column[q] = out[j + q * m];
    for (int64_t k = j; k < n; k += m) {
      out[k] = column[0];
      for (int64_t q = 1; q < radix; ++q)
        out[k] += column[q] * twiddles[q * k * stride % total];
    }
  }
}

BluesteinPlan::BluesteinPlan(int64_t n, bool inverse) {
  // Mostly twos, so that the padded transforms fill whole vectors.
  int64_t length = INT64_MAX;
  for (int64_t candidate : {1, 3, 5}) {
    while (candidate < 2 * n - 1)
      candidate *= 2;
    length = std::min(length, candidate);
  }
  std::vector<Precise> kernel(length);
  for (int64_t j = 0; j < n; ++j) {
    Precise value = getPreciseTwiddle(j * j, 2 * n);
    if (inverse)
      value = std::conj(value);
    chirp.emplace_back(value);
    kernel[j] = kernel[(length - j) % length] =
        std::conj(value) / static_cast<long double>(length);
  }
  std::vector<Precise> twiddles(length);
  for (int64_t k = 0; k < length; ++k)
    twiddles[k] = getPreciseTwiddle(k, length);
  std::vector<Precise> spectrum(length);
  transformOnHost(kernel.data(), spectrum.data(), 1, twiddles);
  for (Precise value : spectrum)
    filter.emplace_back(value);
}

} // namespace mlir::tile

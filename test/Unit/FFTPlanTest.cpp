#include "TileDialect/Codegen/FFTPlan.h"

#include <gtest/gtest.h>

#include <numbers>
#include <numeric>

using namespace mlir::tile;
using Complex = std::complex<double>;
using Radices = std::vector<int64_t>;

static Complex turn(int64_t k, int64_t n) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(k % n) /
                             static_cast<double>(n));
}

TEST(FFTPlan, TwiddlesAreExactAtQuarterTurns) {
  EXPECT_EQ(getTwiddle(0, 12), Complex(1, 0));
  EXPECT_EQ(getTwiddle(3, 12), Complex(0, -1));
  EXPECT_EQ(getTwiddle(6, 12), Complex(-1, 0));
  EXPECT_EQ(getTwiddle(21, 12), Complex(0, 1));
  for (int64_t k = 0; k < 1000; ++k)
    EXPECT_LT(std::abs(getTwiddle(k, 1000) - turn(k, 1000)), 2e-15);
}

TEST(FFTPlan, RadicesAreFewAndEven) {
  EXPECT_EQ(chooseRadices(1, 16), Radices{});
  EXPECT_EQ(chooseRadices(64, 16), (Radices{8, 8}));
  EXPECT_EQ(chooseRadices(1000, 10), (Radices{10, 10, 10}));
  EXPECT_EQ(chooseRadices(62, 8), (Radices{31, 2}));
}

TEST(FFTPlan, RadicesMultiplyToTheLength) {
  EXPECT_FALSE(hasSmallFactors(74));
  for (int64_t n = 1; n < 3000; ++n) {
    if (!hasSmallFactors(n))
      continue;
    Radices radices = chooseRadices(n, 10);
    EXPECT_EQ(std::reduce(radices.begin(), radices.end(), int64_t{1},
                          std::multiplies()),
              n);
  }
}

TEST(FFTPlan, BluesteinTransformsAnImpulse) {
  constexpr int64_t kLength = 37;
  constexpr int64_t kPosition = 30;
  for (bool inverse : {false, true}) {
    BluesteinPlan plan(kLength, inverse);
    int64_t padded = std::ssize(plan.filter);
    ASSERT_GE(padded, 2 * kLength - 1);
    ASSERT_TRUE(hasSmallFactors(padded));
    for (int64_t k = 0; k < kLength; ++k) {
      Complex sum = 0;
      for (int64_t f = 0; f < padded; ++f)
        sum += plan.chirp[kPosition] * turn(kPosition * f, padded) *
               plan.filter[f] * std::conj(turn(k * f, padded));
      Complex expected = turn(kPosition * k, kLength);
      EXPECT_LT(std::abs(sum * plan.chirp[k] -
                         (inverse ? std::conj(expected) : expected)),
                1e-13);
    }
  }
}

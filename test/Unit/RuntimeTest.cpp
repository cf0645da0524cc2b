#include "TileDialect/Runtime/EntryPoint.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>

using namespace tilert;
using testing::HasSubstr;
using testing::Optional;

static Array view(std::vector<int64_t> shape, std::vector<int64_t> strides) {
  return {ElementType::F32, std::move(shape), std::move(strides), nullptr, {}};
}

static const Parameter kMatrix{
    "memref<?x?xf32>", ElementType::F32, true, {kDynamic, kDynamic}, {}};

TEST(Parameter, IdentityLayoutRefusesViewsAndNamesTheTypeToUse) {
  EXPECT_EQ(kMatrix.findMismatch(view({3, 4}, {4, 1})), std::nullopt);
  EXPECT_THAT(
      kMatrix.findMismatch(view({3, 4}, {8, 1})),
      Optional(HasSubstr("memref<?x?xf32, strided<[?, ?], offset: ?>>")));
}

TEST(Parameter, StridesThatAreNeverUsedDoNotMatter) {
  EXPECT_EQ(kMatrix.findMismatch(view({1, 4}, {99, 1})), std::nullopt);
  EXPECT_EQ(kMatrix.findMismatch(view({0, 4}, {99, 7})), std::nullopt);
}

TEST(Parameter, StridedLayoutTakesAnyView) {
  Parameter strided = kMatrix;
  strided.strides = {kDynamic, kDynamic};
  EXPECT_EQ(strided.findMismatch(view({3, 4}, {-1, 0})), std::nullopt);
}

TEST(Array, SizesThatOverflowAreRefused) {
  EXPECT_FALSE(Array::allocate(ElementType::F64, {1L << 31, 1L << 31}));
  EXPECT_FALSE(Array::allocate(ElementType::F64, {0, 1L << 40, 1L << 40}));
  EXPECT_FALSE(Array::allocate(ElementType::F64, {-1}));
}

TEST(Array, FindsAxesThatShareElements) {
  auto overlaps = [](std::vector<int64_t> strides) {
    return overlapsItself(std::vector<int64_t>{3, 4}, strides);
  };
  EXPECT_FALSE(overlaps({4, 1}));
  EXPECT_FALSE(overlaps({1, -3}));
  EXPECT_TRUE(overlaps({3, 1}));
  EXPECT_TRUE(overlaps({0, 1}));
}

TEST(Call, TellsInterleavedViewsFromOverlappingOnes) {
  // Two views of 3x2 bytes, in rows of 5.
  auto check = [](int64_t offset) {
    std::array<int64_t, 10> words{1000, 3, 2, 5, 1, 1000 + offset, 3, 2, 5, 1};
    TileEntry entry = [](int64_t *arrays) {
      constexpr std::array<int64_t, 4> kFormats{2, 1, 2, 1};
      if (!tileRtAreDisjoint(arrays, kFormats.data(), "a\0b", 2, 1))
        tileRtFail("no: ");
    };
    const char *error = tileRtCall(entry, words.data(), 1);
    return std::string(error ? error : "");
  };
  for (int64_t offset : {-7, -2, 2, 3, 7, 12})
    EXPECT_EQ(check(offset), "") << offset;
  for (int64_t offset : {-11, -1, 0, 1, 4, 5, 11})
    EXPECT_EQ(check(offset), "no: a overlaps b") << offset;
}

TEST(Call, TheTapeChecksTypesAndStartsEmpty) {
  TileEntry entry = [](int64_t *) {
    EXPECT_EQ(tileRtPop(8, 1), nullptr);
    *static_cast<int64_t *>(tileRtPush(8, 1)) = 42;
    tileRtPush(1 << 20, 2);
    EXPECT_EQ(tileRtPop(8, 1), nullptr);
    EXPECT_NE(tileRtPop(1 << 20, 2), nullptr);
    EXPECT_EQ(*static_cast<int64_t *>(tileRtPop(8, 1)), 42);
    tileRtPush(8, 1);
  };
  for (int i = 0; i < 2; ++i)
    tileRtCall(entry, nullptr, 1);
}

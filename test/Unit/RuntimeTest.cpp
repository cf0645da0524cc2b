#include "TileDialect/Runtime/EntryPoint.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <thread>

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

TEST(Invocation, DoesNotRunWithArgumentsThatWereRefused) {
  Invocation invocation;
  TileEntry code = [](int64_t *) { ADD_FAILURE(); };
  EXPECT_THAT(invocation.bind({"f", false, {kMatrix}, {}}, code, {}),
              Optional(HasSubstr("takes 1 arguments, but got 0")));
  EXPECT_NE(invocation.run(), std::nullopt);
}

constexpr int64_t kBlocks = 10007;

/// Counts the runs of each block, and fails if `words[1]` says so.
static void launch(int64_t *words) {
  TileBlocks run = [](const int64_t *given, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      ++std::bit_cast<std::atomic<int> *>(given[0])[i];
    if (given[1])
      tileRtFail("failed");
  };
  tileRtLaunch(run, words, kBlocks, /*cost=*/1000);
}

TEST(Launch, CallsFromSeveralThreadsKeepTheirErrorsApart) {
  auto work = [](bool fails) {
    for (int round = 0; round < 50; ++round) {
      std::vector<std::atomic<int>> counts(kBlocks);
      std::array<int64_t, 2> words{std::bit_cast<int64_t>(counts.data()),
                                   fails};
      EXPECT_STREQ(tileRtCall(launch, words.data(), 0),
                   fails ? "failed" : nullptr);
      if (!fails) {
        EXPECT_EQ(std::count(counts.begin(), counts.end(), 1), kBlocks);
      }
    }
  };
  std::jthread other(work, true);
  work(false);
}

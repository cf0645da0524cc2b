// Launches whose blocks are C++, so that the thread sanitizer sees what they
// touch. None of them synchronises by itself.

#include "TileDialect/Runtime/EntryPoint.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cfenv>
#include <chrono>
#include <cstring>
#include <thread>

using namespace tilert;

constexpr int64_t kBlocks = 10007;

/// Counts the runs of each block, and fails if `words[1]` says so.
static void launch(int64_t *words) {
  TileBlocks run = [](const int64_t *given, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      ++std::bit_cast<int *>(given[0])[i];
    if (given[1])
      tileRtFail("failed");
  };
  tileRtLaunch(run, words, kBlocks, /*cost=*/1000);
}

TEST(Launch, CallsFromSeveralThreadsKeepTheirErrorsApart) {
  auto work = [](bool fails) {
    for (int round = 0; round < 50; ++round) {
      std::vector<int> counts(kBlocks);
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

constexpr int64_t kRows = 64;
constexpr int64_t kColumns = 50;

/// Each block adds 1 to the sum of its row, through the tape and the arena.
/// The words are the grid, the array, and then the TileArrayUse.
static void addOnes(int64_t *words) {
  TileBlocks run = [](const int64_t *given, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      *static_cast<int64_t *>(tileRtPush(8, 0)) = 1;
      void *one = std::memcpy(tileRtScratch(8), tileRtPop(8, 0), 8);
      tileRtAwaitTurn();
      std::bit_cast<int64_t *>(given[3])[i / kColumns] +=
          *static_cast<int64_t *>(one);
    }
  };
  tileRtLaunchSums(run, words, 6, /*cost=*/100000,
                   std::bit_cast<TileArrayUse *>(words[6]), 1);
}

static void lockAndAddOnes(int64_t *words) {
  TileBlocks run = [](const int64_t *given, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      tileRtLock();
      ++std::bit_cast<int64_t *>(given[3])[i % kRows];
      tileRtUnlock();
    }
  };
  tileRtLaunch(run, words, kRows * kColumns, /*cost=*/100000);
}

static void expectSums(TileEntry entry, int64_t doesMore, int64_t separated) {
  auto work = [&] {
    for (int round = 0; round < 50; ++round) {
      std::vector<int64_t> sums(kRows);
      TileArrayUse use{3, 1,        static_cast<int64_t>(ElementType::I64),
                       1, doesMore, separated};
      std::array<int64_t, 7> words{kColumns,
                                   kRows,
                                   1,
                                   std::bit_cast<int64_t>(sums.data()),
                                   kRows,
                                   1,
                                   std::bit_cast<int64_t>(&use)};
      EXPECT_STREQ(tileRtCall(entry, words.data(), 0), nullptr);
      EXPECT_THAT(sums, testing::Each(kColumns));
    }
  };
  std::jthread other(work);
  work();
}

TEST(Sums, InPlaceByGroups) { expectSums(addOnes, 0, /*separated=*/2); }
TEST(Sums, InPrivateCopies) { expectSums(addOnes, 0, 0); }
TEST(Sums, InTurns) { expectSums(addOnes, /*doesMore=*/1, 0); }
TEST(Sums, UnderTheLock) { expectSums(lockAndAddOnes, 0, 0); }

/// Block i adds 1 / (i + 1) to one float. Block `words[6]` dawdles, so that
/// other threads take over the rest of its thread's work.
static void addFractions(int64_t *words) {
  TileBlocks run = [](const int64_t *given, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (i == given[6])
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
      *std::bit_cast<float *>(given[3]) += 1 / static_cast<float>(i + 1);
    }
  };
  TileArrayUse use{3, 1, static_cast<int64_t>(ElementType::F32), 1, 0, 0};
  tileRtLaunchSums(run, words, 7, /*cost=*/3000, &use, 1);
}

/// Each block counts itself in its row only if all before it have.
static void followRows(int64_t *words) {
  TileBlocks run = [](const int64_t *given, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      int64_t &done = std::bit_cast<int64_t *>(given[3])[i / kColumns];
      done += done == i % kColumns;
      std::this_thread::sleep_for(std::chrono::microseconds(1));
    }
  };
  TileArrayUse use{3, 1, static_cast<int64_t>(ElementType::I64), 1, 0, 2};
  tileRtLaunchSums(run, words, 6, /*cost=*/100000, &use, 1);
}

TEST(Sums, AGroupRunsInOrderThoughItChangesThreads) {
  int64_t cores = std::thread::hardware_concurrency();
  for (int64_t rows : {cores, cores + 1, 4 * cores + 1}) {
    std::vector<int64_t> done(rows);
    std::array<int64_t, 6> words{
        kColumns, rows, 1, std::bit_cast<int64_t>(done.data()), rows, 1};
    EXPECT_STREQ(tileRtCall(followRows, words.data(), 0), nullptr);
    EXPECT_THAT(done, testing::Each(kColumns));
  }
}

TEST(Sums, DoNotDependOnWhichThreadIsSlow) {
  for (int64_t blocks : {5, 19, 37, 100, 1009}) {
    auto getSum = [&](int64_t slow) {
      float sum = 0;
      std::array<int64_t, 7> words{blocks, 1, 1,   std::bit_cast<int64_t>(&sum),
                                   1,      1, slow};
      EXPECT_STREQ(tileRtCall(addFractions, words.data(), 0), nullptr);
      return sum;
    };
    double exact = 0;
    for (int64_t i = 0; i < blocks; ++i)
      exact += 1 / static_cast<double>(i + 1);
    float first = getSum(-1);
    EXPECT_NEAR(first, exact, 1e-5);
    for (int64_t slow = 0; slow < blocks; slow += 1 + blocks / 16)
      EXPECT_EQ(getSum(slow), first) << blocks << " blocks, slow at " << slow;
  }
}

/// Each block stores a third, and dawdles so that all threads get some.
static void storeThirds(int64_t *words) {
  TileBlocks run = [](const int64_t *given, int64_t begin, int64_t end) {
    volatile float three = 3;
    for (int64_t i = begin; i < end; ++i) {
      std::bit_cast<float *>(given[0])[i] = 1 / three;
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  };
  tileRtLaunch(run, words, kRows, /*cost=*/100000);
}

TEST(Launch, AllThreadsRoundAsTheCallerDoes) {
  for (auto [mode, third] : {std::pair{FE_UPWARD, 0x1.555556p-2F},
                             {FE_DOWNWARD, 0x1.555554p-2F},
                             {FE_TONEAREST, 0x1.555556p-2F}}) {
    std::vector<float> thirds(kRows);
    auto word = std::bit_cast<int64_t>(thirds.data());
    std::fesetround(mode);
    EXPECT_STREQ(tileRtCall(storeThirds, &word, 0), nullptr);
    EXPECT_THAT(thirds, testing::Each(third));
  }
}

TEST(Launch, RunsEachBlockOnceWheneverHelpersLeave) {
  // The pauses pass the time for which a helper waits, and the callers end
  // while theirs are still there.
  for (int pause = 0; pause < 200; ++pause)
    std::jthread([=] {
      std::vector<int> counts(kBlocks);
      std::array<int64_t, 2> words{std::bit_cast<int64_t>(counts.data()), 0};
      for (int round = 0; round < 5; ++round) {
        std::this_thread::sleep_for(std::chrono::microseconds(pause));
        EXPECT_STREQ(tileRtCall(launch, words.data(), 0), nullptr);
      }
      EXPECT_THAT(counts, testing::Each(5));
    });
}

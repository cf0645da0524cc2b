#include "GPU/Layout.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

using namespace mlir::tile::device;
using testing::ElementsAre;

TEST(Grid, CoordinatesLieSideBySideAndPaddingIsOutside) {
  Grid grid({3, 1, 30});
  EXPECT_EQ(grid.join({2, 0, 5}), 2 * 32 + 5);
  EXPECT_THAT(grid.split(2 * 32 + 5), ElementsAre(2, 0, 5));
  EXPECT_EQ(grid.getBits(1), 0);
  EXPECT_TRUE(grid.contains(grid.join({2, 0, 29})));
  EXPECT_FALSE(grid.contains(grid.join({2, 0, 30})));
  EXPECT_FALSE(grid.contains(grid.join({3, 0, 0})));
  EXPECT_EQ(Grid({}).getAllBits(), 0);
}

TEST(Layout, OwnersHoldEachElementOnce) {
  Layout layout({5, 70}, {4, 0, 8, 16, 128, 0, 32});
  std::map<Index, int> holders;
  for (int64_t thread = 0; thread < 128; ++thread) {
    Index own = 0;
    for (int bit = 0; bit < 7; ++bit)
      own |= thread >> bit & 1 ? layout.threads[bit] : 0;
    for (Index index : layout.getRegisters())
      if (!(thread & layout.getReplicaBits()) && layout.contains(own | index))
        ++holders[own | index];
  }
  EXPECT_EQ(holders.size(), 5 * 70U);
  EXPECT_THAT(holders, testing::Each(testing::Pair(testing::_, 1)));
  EXPECT_EQ(layout.countNeighbours(1, 16), 4);
  EXPECT_EQ(layout.countNeighbours(1, 2), 2);
  EXPECT_EQ(layout.countNeighbours(0, 16), 1);
  EXPECT_EQ(layout.getLaneAxis(), 1);
}

TEST(Layout, ConversionsGoNoFartherThanTheyMust) {
  auto plan = [](const std::vector<Index> &from, const std::vector<Index> &to) {
    return planConversion(Layout({1024}, from), Layout({1024}, to));
  };
  EXPECT_EQ(plan({1, 2, 4, 8, 16, 32}, {1, 2, 4, 8, 16, 32}),
            Conversion::Registers);
  EXPECT_EQ(plan({1, 2, 4, 8, 16, 0}, {1, 2, 4, 8, 16, 32}),
            Conversion::Registers);
  EXPECT_EQ(plan({1, 2, 4, 8, 16, 32}, {16, 8, 4, 2, 0, 32}),
            Conversion::Shuffles);
  EXPECT_EQ(plan({1, 2, 4, 8, 16, 64}, {2, 4, 8, 16, 32, 64}),
            Conversion::Shuffles);
  EXPECT_EQ(plan({1, 2, 4, 8, 16, 512}, {8, 16, 32, 64, 128, 512}),
            Conversion::SharedMemory);
  EXPECT_EQ(plan({1, 2, 4, 8, 16, 32}, {1, 2, 4, 8, 16, 0}),
            Conversion::SharedMemory);
}

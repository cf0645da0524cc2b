// Runs the blocks of a grid on as many threads as they are worth.

#include "Launch.h"

#include "Call.h"
#include "Threads.h"
#include "TileDialect/Runtime/Array.h"

#include <algorithm>
#include <cstdlib>
#include <thread>
#include <utility>

using tilert::Call;

/// The least work, in nanoseconds, that is worth handing to another thread.
static constexpr int64_t kLeastShare = 2000;

/// The first of the blocks that this thread is running, if they take turns.
static thread_local int64_t firstBlock = 0;

/// The launches whose blocks take turns. Kernels ask at each addition, and this
/// is quicker to read than the thread's own call.
static std::atomic<int> launchesInTurns = 0;

int64_t tilert::adjustCost(int64_t cost) {
  // For tests, whose small launches would otherwise never meet a second thread.
  static const bool alwaysShares = std::getenv("TILE_ALWAYS_SHARE");
  return alwaysShares ? 1'000'000 : cost;
}

int64_t tilert::getLeastBlocks(int64_t cost) {
  return cost == 0 ? INT64_MAX : std::max<int64_t>(kLeastShare / cost, 1);
}

int64_t tilert::countThreads(int64_t blocks, int64_t cost) {
  return std::clamp<int64_t>(blocks / getLeastBlocks(cost), 1,
                             getThreadLimit());
}

void tilert::runInTurns(TileBlocks run, const int64_t *words, int64_t blocks,
                        int64_t threads) {
  // Blocks are claimed in order by running threads, so each wait ends.
  Call &call = *Call::current();
  std::atomic<int64_t> next = 0;
  call.turn = 0;
  call.takesTurns = true;
  ++launchesInTurns;
  shareRanges(threads, 1, [&](int64_t, int64_t) {
    while (!call.error && (firstBlock = next++) < blocks) {
      run(words, firstBlock, firstBlock + 1);
      tileRtAwaitTurn();
      ++call.turn;
    }
  });
  --launchesInTurns;
  call.takesTurns = false;
}

void tileRtAwaitTurn() {
  if (launchesInTurns == 0)
    return;
  if (Call *call = Call::current(); call->takesTurns)
    while (call->turn != firstBlock)
      std::this_thread::yield();
}

void tileRtLaunch(TileBlocks run, const int64_t *words, int64_t blocks,
                  int64_t cost) {
  cost = tilert::adjustCost(cost);
  if (tilert::countThreads(blocks, cost) > 1)
    tilert::shareRanges(
        blocks, tilert::getLeastBlocks(cost),
        [&](int64_t begin, int64_t end) { run(words, begin, end); });
  else if (blocks > 0)
    run(words, 0, blocks);
}

/// Halves blocks for as long as `wants` accepts the number of parts, the cost
/// of each, and the threads that they are worth.
static int64_t countHalvings(int64_t blocks, int64_t products, int64_t most,
                             auto wants) {
  constexpr int64_t kProductsPerNanosecond = 128;
  int64_t halvings = 0;
  while (blocks > 0 && blocks < INT32_MAX && 2 << halvings <= most) {
    int64_t parts = blocks << (halvings + 1);
    int64_t cost = tilert::adjustCost(
        std::max<int64_t>(products / kProductsPerNanosecond / parts, 1));
    if (!wants(parts, cost, tilert::countThreads(parts, cost)))
      break;
    ++halvings;
  }
  return halvings;
}

int64_t tileRtCountHalvings(int64_t blocks, int64_t products, int64_t most) {
  return countHalvings(blocks, products, most,
                       [](int64_t parts, int64_t, int64_t threads) {
                         return threads > parts / 2;
                       });
}

int64_t tileRtCountSpareHalvings(int64_t blocks, int64_t products,
                                 int64_t most) {
  constexpr int64_t kPartsForThread = 8;
  constexpr int64_t kLeastCost = 6000;
  return countHalvings(blocks, products, most,
                       [](int64_t parts, int64_t cost, int64_t threads) {
                         return threads > 1 && cost >= kLeastCost &&
                                parts <= kPartsForThread * threads;
                       });
}

static thread_local bool isScratchKept = false;

void *tileRtScratch(int64_t bytes) {
  thread_local std::shared_ptr<std::byte> arena;
  thread_local int64_t capacity = 0;
  thread_local uint64_t lastJob = 0;
  uint64_t job = tilert::getCurrentJob();
  isScratchKept = std::exchange(lastJob, job) == job && job != 0;
  if (bytes > capacity) {
    arena.reset();
    arena = tilert::allocateBytes(bytes);
    capacity = arena ? bytes : 0;
  }
  return arena.get();
}

int32_t tileRtIsScratchKept() { return isScratchKept; }

void tileRtLock() {
  tileRtAwaitTurn();
  if (Call *call = Call::current(); call->isParallel)
    call->atomics.lock();
}

void tileRtUnlock() {
  if (Call *call = Call::current(); call->isParallel)
    call->atomics.unlock();
}

#include "Prefetcher.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::tile::cpu {

/// A larger tile would not stay in the L2 cache until it is used.
static constexpr int64_t kLargestTile = 128 << 10;
static constexpr int64_t kPage = 4096;
/// How far ahead of small tiles to fetch.
static constexpr int64_t kLeastDistance = 8192;

void Prefetcher::add(const View &tile, const Expr &advance, bool forWriting) {
  int64_t elementBytes = getByteSize(tile.element);
  int64_t bytes = ShapedType::getNumElements(tile.shape) * elementBytes;
  if (bytes > kLargestTile || bytes < kCacheLine)
    return;
  // Only a tile that is one run of memory is fetched. For another, the
  // prefetches fall harmlessly on the arena.
  Expr isOneRun = 1;
  int64_t span = 1;
  for (auto [extent, stride] :
       llvm::reverse(llvm::zip(tile.shape, tile.strides))) {
    if (extent > 1)
      isOneRun = isOneRun & below(stride, span + 1);
    span *= extent;
  }
  if (isOneRun.is(0))
    return;

  Value start = allocateWords(e, 1);
  {
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPointAfterValue(start);
    LLVM::StoreOp::create(e, e.scratch, start);
  }
  // The next trip reads this, so it is one trip further than the distance.
  int64_t trips = 1 + ceilDiv(kLeastDistance, bytes);
  Value ahead = e.advance(tile.getAddress(e), advance * (trips * elementBytes));
  LLVM::StoreOp::create(e, *select(isOneRun, e(ahead), e(e.scratch)), start);
  streams.push_back({start, bytes, forWriting});
}

namespace {
/// A block with no loop of known length in it.
struct Site {
  Block *block;
  /// How often it runs in one trip, and how many ops that makes.
  int64_t runs;
  int64_t work;
};
} // namespace

static void findSites(VectorEmitter &e, Block &block, int64_t runs,
                      SmallVector<Site> &sites) {
  size_t before = sites.size();
  for (auto loop : block.getOps<scf::ForOp>()) {
    std::optional<APInt> known = loop.getStaticTripCount();
    if (int64_t trips =
            known ? known->getSExtValue() : e.usualTrips.lookup(loop.getBody()))
      findSites(e, *loop.getBody(),
                std::min(runs * std::min(trips, kLargestTile), kLargestTile),
                sites);
  }
  if (sites.size() == before)
    sites.push_back({&block, runs, runs * std::ssize(block.getOperations())});
}

/// Prefetches the next `bytes` at `cursor`, between the ops from `position` on.
/// In one burst they would fill the queue of misses and stall.
static void emitSpread(VectorEmitter &e, Block &block, Block::iterator position,
                       Value cursor, int64_t bytes, bool forWriting) {
  e.setInsertionPoint(&block, position);
  Value at = LLVM::LoadOp::create(e, getPointerType(e), cursor);
  LLVM::StoreOp::create(e, e.advance(at, bytes), cursor);
  int64_t gap =
      (std::distance(position, block.end()) - 1) / ceilDiv(bytes, kCacheLine);
  for (int64_t offset = 0; offset < bytes; offset += kCacheLine) {
    e.setInsertionPoint(&block, position);
    e.prefetch(e.advance(at, offset), forWriting);
    std::advance(position, std::max<int64_t>(gap, 0));
  }
}

void Prefetcher::insert(Block &body) {
  if (streams.empty())
    return;
  SmallVector<Site> sites;
  findSites(e, body, 1, sites);
  // The processor keeps up by itself with one long loop over the tiles.
  if (sites.size() == 1 && sites.front().block != &body &&
      streams.front().bytes >= kPage)
    return;
  int64_t total = 0;
  for (const Site &site : sites)
    total += site.work;

  OpBuilder::InsertionGuard guard(e);
  Type pointer = getPointerType(e);
  for (const Stream &stream : streams) {
    Value cursor = allocateWords(e, 1);
    e.setInsertionPointToStart(&body);
    Operation *last = LLVM::StoreOp::create(
        e, LLVM::LoadOp::create(e, pointer, stream.start), cursor);
    // Each site gets its share, in whole lines when it has at least one. One
    // that would mostly repeat its prefetches leaves its share to the next.
    int64_t work = 0;
    int64_t fetched = 0;
    for (const Site &site : sites) {
      work += site.work;
      int64_t step = ceilDiv(stream.bytes * work / total - fetched, site.runs);
      if (step < kCacheLine / 4)
        continue;
      step = std::min(step, 16 * kCacheLine);
      fetched += step * site.runs;
      Block::iterator first = site.block == &body
                                  ? std::next(last->getIterator())
                                  : site.block->begin();
      emitSpread(e, *site.block, first, cursor, step, stream.forWriting);
    }
  }
}

} // namespace mlir::tile::cpu

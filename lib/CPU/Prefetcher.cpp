#include "Prefetcher.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::tile::cpu {

/// A larger tile would not stay in the L2 cache until it is used.
static constexpr int64_t kLargestTile = 128 << 10;
/// How far ahead of small tiles to fetch.
static constexpr int64_t kLeastDistance = 8192;
/// A processor follows a run of this length by itself, if one loop reads it in
/// order. One as recent as AVX-512 also does for several loops in turn.
static constexpr int64_t kLongRun = 4096;
static constexpr int64_t kLongestBurst = 16 * kCacheLine;

void Prefetcher::add(View tile, const Expr &advance, bool startsRows,
                     bool forWriting, const Expr &wanted) {
  int64_t elementBytes = getByteSize(tile.element);
  int64_t bytes = ShapedType::getNumElements(tile.shape) * elementBytes;
  if (bytes > kLargestTile || bytes < kCacheLine)
    return;
  collapse(&tile);
  bool hasRows = tile.getRank() == 2 && !startsRows &&
                 tile.shape[1] * elementBytes >= 2 * kCacheLine;
  int64_t runBytes = hasRows ? tile.shape[1] * elementBytes : bytes;
  // If the runs turn out not to be contiguous or wanted, the prefetches fall
  // harmlessly on the arena.
  Expr last = 0;
  for (int64_t axis = hasRows; axis < tile.getRank(); ++axis)
    last = last + tile.strides[axis] * (tile.shape[axis] - 1);
  Expr skips = equal(tile.strides.back(), 2);
  Expr pitch = select(skips, 2, 1);
  Expr isContiguous = wanted & below(last, pitch * (runBytes / elementBytes));
  if (isContiguous.is(0))
    return;

  Value next = allocateWords(e, 3, /*fill=*/0);
  // The next trip reads this, so it is one trip further than the distance.
  int64_t trips = 1 + ceilDiv(kLeastDistance, bytes);
  Value ahead = e.advance(tile.getAddress(e), advance * (trips * elementBytes));
  Expr stride = hasRows ? tile.strides[0] * elementBytes : 0;
  LLVM::StoreOp::create(e, *select(isContiguous, e(ahead), e(e.scratch)), next);
  storeWords(e, e.advance(next, 8), e.get(select(isContiguous, stride, 0)));
  if (!skips.is(0))
    storeWords(e, e.advance(next, 16), e.get(pitch));
  // Where tiles overlap, or overhang their rows, less of each is new.
  Expr distance = advance * elementBytes;
  Expr fresh =
      hasRows ? bytes : select(below(distance, bytes), distance, bytes);
  streams.push_back({next, bytes, runBytes, fresh, forWriting, !skips.is(0)});
}

namespace {
/// A block with no loop of known length in it.
struct Site {
  Block *block;
  /// How often it runs in one trip, and how many ops that makes.
  int64_t runs;
  int64_t work;
  /// Whether it may run less often.
  bool isUnsure;
};
} // namespace

static void findSites(VectorEmitter &e, Block &block, int64_t runs,
                      bool isUnsure, SmallVector<Site> &sites) {
  size_t before = sites.size();
  for (auto loop : block.getOps<scf::ForOp>()) {
    std::optional<APInt> known = loop.getStaticTripCount();
    if (int64_t trips =
            known ? known->getSExtValue() : e.usualTrips.lookup(loop.getBody()))
      findSites(e, *loop.getBody(),
                std::min(runs * std::min(trips, kLargestTile), kLargestTile),
                isUnsure || !known, sites);
  }
  if (sites.size() == before)
    sites.push_back(
        {&block, runs, runs * std::ssize(block.getOperations()), isUnsure});
}

/// Calls `emit` for each line of `bytes`, between the ops from the insertion
/// point on. In one burst, prefetches would fill the queue of misses and stall.
static void spread(VectorEmitter &e, int64_t bytes,
                   function_ref<void(int64_t)> emit) {
  Block *block = e.getBlock();
  Block::iterator position = e.getInsertionPoint();
  int64_t gap =
      (std::distance(position, block->end()) - 1) / ceilDiv(bytes, kCacheLine);
  for (int64_t offset = 0; offset < bytes; offset += kCacheLine) {
    e.setInsertionPoint(block, position);
    emit(offset);
    std::advance(position, std::max<int64_t>(gap, 0));
  }
}

void Prefetcher::insert(Block &body, bool isElementwise) {
  if (streams.empty())
    return;
  SmallVector<Site> sites;
  findSites(e, body, 1, /*isUnsure=*/false, sites);
  // A tile that may skip elements is read by a further loop, which stages it.
  bool isOneLoop = sites.size() == 1 && !streams.front().maySkip;
  if ((e.target.hasAVX512 ? sites.size() == 1 || isElementwise : isOneLoop) &&
      sites.front().block != &body && streams.front().runBytes >= kLongRun)
    return;
  int64_t total = 0;
  for (const Site &site : sites)
    total += site.work;

  OpBuilder::InsertionGuard guard(e);
  for (const Stream &stream : streams) {
    // Counts the bytes of the tile that this trip has fetched.
    Value counter = allocateWords(e, 1);
    e.setInsertionPointToStart(&body);
    Value tile = LLVM::LoadOp::create(e, getPointerType(e), stream.next);
    Expr stride = e(loadWords(e, e.advance(stream.next, 8), e.getI64Type())[0]);
    Expr pitch =
        stream.maySkip
            ? e(loadWords(e, e.advance(stream.next, 16), e.getI64Type())[0])
            : 1;
    storeWords(e, counter, e.get(0));
    Block::iterator top = e.getInsertionPoint();
    bool hasRows = stream.runBytes != stream.bytes;
    auto locate = [&](const Expr &byte) {
      if (!hasRows)
        return e.advance(tile, byte * pitch);
      Expr row = e.make<arith::DivUIOp>(*byte, e.get(stream.runBytes));
      return e.advance(tile,
                       byte * pitch + row * (stride - pitch * stream.runBytes));
    };

    bool fitsL1 = stream.bytes <= kLeastDistance;
    auto prefetch = [&](const Expr &byte) {
      e.prefetch(locate(byte), stream.forWriting && fitsL1, fitsL1);
      if (stream.maySkip)
        e.prefetch(locate(byte + kCacheLine / 2), stream.forWriting && fitsL1,
                   fitsL1);
    };

    // A site whose share is too small to be worth a prefetch on each run
    // leaves it to the next.
    int64_t work = 0;
    int64_t fetched = 0;
    for (const Site &site : sites) {
      work += site.work;
      int64_t step = ceilDiv(stream.bytes * work / total - fetched, site.runs);
      if (step < kCacheLine / 4)
        continue;
      step = std::min(step, kLongestBurst);
      fetched += step * site.runs;
      e.setInsertionPoint(site.block,
                          site.block == &body ? top : site.block->begin());
      Expr done = e(loadWords(e, counter, e.getI64Type())[0]);
      storeWords(e, counter, *(done + step));
      spread(e, step, [&](int64_t offset) { prefetch(done + offset); });
    }
    // Loops that stop short of a ragged edge leave some lines.
    if (llvm::any_of(sites, std::mem_fn(&Site::isUnsure))) {
      e.setInsertionPointToEnd(&body);
      Expr done = e(loadWords(e, counter, e.getI64Type())[0]);
      e.loop(done, min(stream.freshBytes, done + kLongestBurst), kCacheLine,
             prefetch);
    }
  }
}

} // namespace mlir::tile::cpu

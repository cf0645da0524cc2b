#include "Threads.h"

#include "Anchors.h"
#include "LiveRanges.h"
#include "PassDetail.h"

namespace mlir::tile::device {

static constexpr int64_t kRegisterBytes = 4;
static constexpr int64_t kRegisterFileBytes = 256 << 10;
/// ptxas keeps in local memory what registers cannot hold. Past this much, the
/// kernel would take long to compile and be slow.
static constexpr int64_t kMostLiveBytes = 4 * kRegisterFileBytes;

static int64_t countPadded(Value tile) {
  return Grid(getShapeOf(tile)).getAllBits() + 1;
}

static int64_t countElementBytes(Value tile) {
  return std::max(getByteSize(getElementTypeOrSelf(tile)), kRegisterBytes);
}

static LogicalResult checkSizes(KernelOp kernel) {
  LiveRanges ranges(kernel);
  SmallVector<Tenant> tiles;
  forEachTile(kernel, [&](Value tile) {
    tiles.push_back({tile.getLoc(), ranges.get(tile),
                     ShapedType::getNumElements(getShapeOf(tile)) *
                         countElementBytes(tile)});
    // These take no registers until they are used.
    if (Operation *op = tile.getDefiningOp();
        isa_and_present<arith::ConstantOp, BroadcastOp, IotaOp>(op))
      tiles.back().range.last = tiles.back().range.first;
  });
  for (const Tenant &tile : tiles)
    if (tile.bytes > kRegisterFileBytes)
      return refuseSize(kernel, tile.bytes, kRegisterFileBytes,
                        "of registers for one tile", tile);
  SmallVector<Tenant> peak = findPeak(tiles);
  int64_t live = 0;
  for (const Tenant &tile : peak)
    live += tile.bytes;
  if (live > kMostLiveBytes)
    return refuseSize(kernel, live, kMostLiveBytes,
                      "for the tiles that are live at once", peak);
  return success();
}

FailureOr<int64_t> chooseThreads(KernelOp kernel, const Target &target,
                                 int64_t hint) {
  if (failed(checkSizes(kernel)))
    return failure();
  constexpr int64_t kElementsPerThread = 8;
  int64_t wanted = 1;
  int64_t largest = 0;
  forEachTile(kernel, [&](Value tile) {
    wanted = std::max(wanted, countPadded(tile) / kElementsPerThread);
    largest = std::max(largest, countPadded(tile) * countElementBytes(tile));
  });
  kernel.walk([&](SimtOp simt) {
    wanted = std::max<int64_t>(wanted, simt.getLanes());
  });
  kernel.walk([&](MatmulOp op) {
    if (int64_t most = countGroupThreads(op);
        most != 0 && target.hasWarpGroups())
      wanted = std::min(wanted, most);
  });
  // Two butterflies of radix 8 for each thread, or of 16 where that saves a
  // pass.
  kernel.walk([&](FFTOp op) {
    if (countFFTNeighbours(op, kWarpSize) == 2)
      wanted = std::min(wanted, op.getType().getNumElements() /
                                    (op.getLength() > 512 ? 32 : 16));
  });
  // With 256 threads, each can still have the most registers that there are.
  int64_t threads = hint > 0 ? hint : std::min<int64_t>(wanted, 256);
  int64_t registersForOneTile = hint > 0 ? 256 : 128;
  threads = std::max(threads, largest / kRegisterBytes / registersForOneTile);
  return llvm::PowerOf2Ceil(std::clamp<int64_t>(threads, kWarpSize, 1024));
}

} // namespace mlir::tile::device

#include "LiveRanges.h"
#include "PassDetail.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILEGPUALLOCATESHARED
#include "TileDialect/GPU/Passes.h.inc"

using namespace device;

/// Sharing bytes costs barriers, which this little memory is not worth.
static constexpr int64_t kMostUnshared = 4 << 10;

/// Gives each tenant, in order, the lowest offset that is free throughout its
/// range. Returns the bytes that they take.
static int64_t placeFirstFit(ArrayRef<Tenant> tenants, ArrayRef<size_t> order,
                             MutableArrayRef<int64_t> offsets) {
  int64_t total = 0;
  SmallVector<size_t> placed; // By offset.
  for (size_t i : order) {
    int64_t offset = 0;
    for (size_t other : placed)
      if (tenants[other].range.meets(tenants[i].range) &&
          offsets[other] < offset + tenants[i].bytes)
        offset = std::max<int64_t>(
            offset, llvm::alignTo(offsets[other] + tenants[other].bytes,
                                  tenants[i].alignment));
    offsets[i] = offset;
    placed.insert(std::ranges::upper_bound(
                      placed, offset, {}, [&](size_t j) { return offsets[j]; }),
                  i);
    total = std::max(total, offset + tenants[i].bytes);
  }
  return total;
}

static LogicalResult allocate(gpu::GPUFuncOp function, const Target &target) {
  LiveRanges ranges(function);
  SmallVector<BufferOp> buffers;
  SmallVector<Tenant> tenants;
  int64_t sum = 0;
  function.walk([&](BufferOp buffer) {
    buffers.push_back(buffer);
    tenants.push_back({buffer.getLoc(), ranges.get(buffer),
                       static_cast<int64_t>(buffer.getBytes()),
                       static_cast<int64_t>(buffer.getAlignment())});
    sum += llvm::alignTo(buffer.getBytes(), buffer.getAlignment());
  });
  if (sum <= kMostUnshared)
    for (Tenant &tenant : tenants)
      tenant.range = {0, 0};

  // Neither order always leaves fewer gaps: as written, or the largest first.
  auto order = llvm::to_vector(llvm::seq(buffers.size()));
  SmallVector<int64_t> offsets(buffers.size());
  int64_t total = placeFirstFit(tenants, order, offsets);
  sortLargestFirst(order, [&](size_t i) { return tenants[i].bytes; });
  SmallVector<int64_t> others(buffers.size());
  if (int64_t less = placeFirstFit(tenants, order, others); less < total) {
    total = less;
    offsets = others;
  }
  if (total > target.sharedBytes)
    return refuseSize(function, total, target.sharedBytes,
                      "of shared memory on " + target.name, findPeak(tenants));
  for (auto [buffer, offset] : llvm::zip(buffers, offsets))
    buffer.setOffset(offset);
  // Each team has its own. Large ones fill a multiprocessor without sharing.
  constexpr int64_t kMostTeamBytes = 8 << 10;
  Builder builder(function);
  if (total > kMostTeamBytes)
    function->setAttr(kTeamsAttrName, builder.getI64IntegerAttr(1));
  else if (getNumber(function, kTeamsAttrName) > 1)
    total = llvm::alignTo(total, kBufferAlignment);
  function->setAttr(kSharedBytesAttrName, builder.getI64IntegerAttr(total));
  return success();
}

namespace {
struct AllocateSharedPass
    : impl::TileGPUAllocateSharedBase<AllocateSharedPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation(), arch);
    if (failed(target))
      return signalPassFailure();
    for (gpu::GPUFuncOp function : getDeviceFunctions(getOperation()))
      if (failed(allocate(function, *target)))
        return signalPassFailure();
  }
};
} // namespace

} // namespace mlir::tile

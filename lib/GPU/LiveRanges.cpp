#include "LiveRanges.h"

#include "mlir/Interfaces/LoopLikeInterface.h"

namespace mlir::tile::device {

LiveRanges::LiveRanges(Operation *function) {
  function->walk([&](Operation *op, const WalkStage &stage) {
    if (stage.isBeforeAllRegions())
      spans.try_emplace(op, LiveRange{size(), size()});
    spans[op].last = size() - 1;
  });
}

LiveRange LiveRanges::get(Value value, ArrayRef<Operation *> users) const {
  Block *home = value.getParentBlock();
  Operation *source = value.getDefiningOp();
  int64_t first = source ? spans.at(source).last : getPosition(&home->front());
  LiveRange range{first, first};
  for (Operation *user : users) {
    range.last = std::max(range.last, getPosition(user));
    while (user->getParentRegion() != home->getParent()) {
      user = user->getParentOp();
      if (isa<LoopLikeOpInterface>(user))
        range.last = std::max(range.last, spans.at(user).last);
    }
  }
  return range;
}

SmallVector<Tenant> findPeak(ArrayRef<Tenant> tenants) {
  std::map<int64_t, int64_t> changes;
  for (const Tenant &tenant : tenants) {
    changes[tenant.range.first] += tenant.bytes;
    changes[tenant.range.last + 1] -= tenant.bytes;
  }
  int64_t bytes = 0;
  std::pair<int64_t, int64_t> most{0, 0};
  for (auto [position, change] : changes)
    most = std::max(most, {bytes += change, position});
  auto peak = llvm::filter_to_vector(tenants, [&](const Tenant &tenant) {
    return tenant.range.meets({most.second, most.second});
  });
  sortLargestFirst(peak, std::mem_fn(&Tenant::bytes));
  return peak;
}

LogicalResult refuseSize(Operation *kernel, int64_t need, int64_t limit,
                         const Twine &where, ArrayRef<Tenant> peak) {
  InFlightDiagnostic error = emitError(kernel->getLoc())
                             << "this kernel needs " << need << " bytes "
                             << where << ", but the limit is " << limit
                             << "; use smaller tiles";
  for (const Tenant &tenant : peak.take_front(3))
    error.attachNote(tenant.loc) << tenant.bytes << " bytes are for this";
  return error;
}

} // namespace mlir::tile::device

// When the values of a function with structured control flow are live.

#ifndef TILE_LIB_GPU_LIVERANGES_H
#define TILE_LIB_GPU_LIVERANGES_H

#include "mlir/IR/Operation.h"

#include <map>

namespace mlir::tile::device {

/// Both ends are included.
struct LiveRange {
  bool meets(const LiveRange &other) const {
    return first <= other.last && other.first <= last;
  }
  auto getPositions() const { return llvm::seq_inclusive(first, last); }

  int64_t first;
  int64_t last;
};

/// Numbers the ops in the order in which they are written.
class LiveRanges {
public:
  explicit LiveRanges(Operation *function);

  int64_t size() const { return spans.size(); }
  int64_t getPosition(Operation *op) const { return spans.at(op).first; }
  /// A use inside a loop keeps a value from outside live until the loop ends.
  LiveRange get(Value value, ArrayRef<Operation *> users) const;
  LiveRange get(Value value) const {
    return get(value, llvm::to_vector(value.getUsers()));
  }

private:
  DenseMap<Operation *, LiveRange> spans;
};

/// Something that takes memory for a while.
struct Tenant {
  Location loc;
  LiveRange range;
  int64_t bytes;
  int64_t alignment = 1;
};

/// Items of equal size keep their order.
template <typename Items>
void sortLargestFirst(Items &items, auto getSize) {
  std::multimap<int64_t, typename Items::value_type, std::greater<>> sorted;
  for (const auto &item : items)
    sorted.emplace(getSize(item), item);
  llvm::copy(llvm::make_second_range(sorted), items.begin());
}

/// The tenants that are live when they take the most together, largest first.
SmallVector<Tenant> findPeak(ArrayRef<Tenant> tenants);
/// Refuses a kernel, with a note at each of the largest tenants.
LogicalResult refuseSize(Operation *kernel, int64_t need, int64_t limit,
                         const Twine &where, ArrayRef<Tenant> peak);

} // namespace mlir::tile::device

#endif

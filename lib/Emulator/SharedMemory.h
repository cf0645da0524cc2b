// A block's shared memory, which finds races whatever order the warps run in.
//
// Two accesses to a byte are ordered if one thread makes both, if a barrier
// lies between them, or if one warp makes both with a `bar.warp.sync` between.
// Other pairs race, unless both read, both are atomic, or both write the same
// value. A copy by TMA is also ordered before the warps that have seen its
// signal, which is the end of a phase of an mbarrier. So is all that a warp did
// before it arrived in that phase.

#ifndef TILE_LIB_EMULATOR_SHAREDMEMORY_H
#define TILE_LIB_EMULATOR_SHAREDMEMORY_H

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tileemu {

/// Who makes an access, and when.
struct Moment {
  static constexpr int kNoThread = -32;

  /// Block barriers passed, counted from 1.
  uint32_t barriers = 0;
  uint32_t warpBarriers = 0;
  int thread = 0;
  int line = 0;
  uint32_t signal = 0;
  /// How often its warp has arrived at an mbarrier.
  uint32_t arrivals = 0;
};

/// A number of arrivals for each warp.
using Clock = std::array<uint32_t, 32>;

class SharedMemory {
public:
  explicit SharedMemory(size_t bytes);

  void read(uint64_t offset, std::span<std::byte> to, const Moment &now);
  void write(uint64_t offset, std::span<const std::byte> from,
             const Moment &now);
  /// For an atomic update in place.
  std::byte *update(uint64_t offset, size_t bytes, const Moment &now);
  /// Claims bytes for an asynchronous copy. Nothing may touch them until
  /// `finishCopy`, which counts as the write.
  void startCopy(uint64_t offset, size_t bytes, const Moment &now);
  void finishCopy(uint64_t offset, std::span<const std::byte> from,
                  const Moment &now);

  uint32_t addSignal();
  void witness(uint32_t signal, const Clock &released, const Moment &now);
  /// `wgmma` sees plain writes only after a `fence.proxy.async`. Which thread
  /// runs that is not checked.
  void fence() { ++fences; }
  void readAsynchronously(uint64_t offset, std::span<std::byte> to,
                          const Moment &now);

private:
  struct History {
    Moment write;
    /// The last read, and the last before it that is not ordered before it.
    /// That one is from another warp if any is.
    Moment read;
    Moment otherRead;
    /// For a plain write, the fences before it, counted from 1.
    uint32_t fences = 0;
    bool isInFlight = false;
    bool isAtomic = false;
    bool hasManyWriters = false;
    /// Whether those atomic writers are in different warps.
    bool spansWarps = false;
  };

  std::span<History> claim(uint64_t offset, size_t bytes);
  void checkOrder(const History &history, const Moment &before,
                  const char *verb, const Moment &now) const;
  void checkReads(const History &history, const Moment &now) const;

  std::vector<std::byte> data;
  std::vector<History> histories;
  /// For each signal from 1, a bit for each warp.
  std::vector<uint32_t> witnesses{0};
  /// For each warp, the arrivals that it has seen.
  std::array<Clock, 32> seen{};
  uint32_t fences = 1;
};

} // namespace tileemu

#endif

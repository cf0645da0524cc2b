// The tapes of `tile.push` and `tile.pop`, in device memory.
//
// Each thread has one tape for its part of the block's values, and one for each
// lane that it runs. The tapes of a thread block lie side by side, a 32-bit
// word of each thread in turn, so accesses coalesce and no two threads ever
// touch one word. The runtime starts only as many thread blocks as can run at
// once.

#ifndef TILE_LIB_GPU_TAPES_H
#define TILE_LIB_GPU_TAPES_H

#include "ThreadEmitter.h"

namespace mlir::tile::device {

/// How many tapes each thread has.
struct TapeCounts {
  explicit TapeCounts(KernelOp kernel);
  int64_t getTotal() const { return forBlock + forLanes; }

  int64_t forBlock = 0;
  int64_t forLanes = 0;
};

/// The most that a push of this type adds to a tape.
int64_t countTapeWords(Type type);

class Tapes {
public:
  /// `memory` and `capacity` are as `TileLaunch` has them.
  Tapes(ThreadEmitter &e, TapeCounts counts, Value memory,
        const Expr &capacity);

  /// Empties them all.
  void reset();
  /// `round` is set for a lane: its number divided by the number of threads.
  /// `parts` are the scalars of a value, or one array.
  void push(const std::optional<Expr> &round, Type type, ArrayRef<Value> parts);
  Values pop(const std::optional<Expr> &round, Type type);

private:
  /// Moves the top of a tape, and returns the address of the words in between.
  Value move(const std::optional<Expr> &round, int64_t words);
  Value getWord(Value first, int64_t word);

  ThreadEmitter &e;
  TapeCounts counts;
  Expr capacity;
  Value bottom;
  Value heights;
};

} // namespace mlir::tile::device

#endif

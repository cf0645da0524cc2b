// The shared memory of a pipelined loop, and the copies that fill it.

#ifndef TILE_LIB_GPU_RING_H
#define TILE_LIB_GPU_RING_H

#include "Window.h"

namespace mlir::tile::device {

/// Each load has a buffer with a slot for each stage. Copies to a slot announce
/// nothing: the loop orders them itself, with `await` and one barrier a trip.
class Ring {
public:
  Ring(ThreadEmitter &e, ArrayRef<LoadOp> loads, int64_t stages, bool isMapped);

  SharedTile getTile(size_t load, const Expr &slot) const;
  /// Runs `copyAll`, unless the trip does not exist. It must copy each load.
  void fill(const Expr &slot, const Expr &tripExists,
            function_ref<void()> copyAll);
  /// By TMA. `map` is the address of the load's tensor map.
  void copyBoxes(size_t load, const Expr &slot, Value map,
                 ArrayRef<Expr> offsets);
  /// Comes after the first slots are filled, and ends all earlier copies.
  void start();
  /// Waits for the oldest slot; `parity` flips on each lap. Without TMA, a
  /// barrier must follow.
  void await(const Expr &slot, const Expr &parity);
  void finish();

private:
  Value getBarrier(const Expr &slot) const;
  void onOneThread(const Expr &condition, function_ref<void()> body);
  void awaitGroups(int64_t left);

  ThreadEmitter &e;
  int64_t stages;
  SmallVector<SharedTile> tiles;
  /// With TMA, an mbarrier for each slot.
  Value barriers;
};

} // namespace mlir::tile::device

#endif

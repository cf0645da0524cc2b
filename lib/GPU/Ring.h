// The shared memory of a pipelined loop, and the copies that fill it.

#ifndef TILE_LIB_GPU_RING_H
#define TILE_LIB_GPU_RING_H

#include "Window.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::tile::device {

/// Where a trip's tiles are, as i32.
struct Turn {
  Turn next(int64_t stages) const;

  Expr slot;
  /// It flips on each lap.
  Expr parity;
};

/// Each load has a buffer with a slot for each stage. Copies to a slot announce
/// nothing: the loop orders them itself.
class Ring {
public:
  /// With a producer, all threads must be here, that warp group's too.
  Ring(ThreadEmitter &e, scf::ForOp loop);

  SharedTile getTile(size_t load, const Expr &slot) const;
  /// Runs `copyAll`, unless the trip does not exist. It must copy each load.
  void fill(const Expr &slot, const Expr &tripExists,
            function_ref<void()> copyAll);
  /// By TMA. `map` is the address of the load's tensor map.
  void copyBoxes(size_t load, const Expr &slot, Value map,
                 ArrayRef<Expr> offsets);
  /// Comes after the first slots are filled, and ends all earlier copies.
  void start();
  /// Waits until a slot is full. Without TMA, a barrier must follow.
  void await(const Turn &turn);
  /// With a producer: a warp is done with a slot, and the wait for all of them.
  void release(const Expr &slot, const Expr &condition);
  void awaitRelease(const Turn &turn);
  void finish();
  /// On one thread of the given warp.
  void onOneThread(int64_t warp, const Expr &condition,
                   function_ref<void()> body);

  int64_t stages;
  bool isMapped;
  bool hasProducer;

private:
  Value getBarrier(const Expr &slot) const;
  void awaitPhase(Value barrier, const Expr &parity);
  void awaitGroups(int64_t left);

  ThreadEmitter &e;
  SmallVector<SharedTile> tiles;
  /// With TMA, an mbarrier for each slot that says when it is full. With a
  /// producer, as many more say when they are free.
  Value barriers;
};

} // namespace mlir::tile::device

#endif

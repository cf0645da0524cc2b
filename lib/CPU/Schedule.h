// Decides where each tile op is emitted, and how long each tile lives.
//
//   %x = tile.load ...            a view of the array; emits no loop
//   %e = tile.map (%x) {exp}      emitted inside the loop of %s, which also
//   %s = tile.reduce add %e         stores %e for its other user
//   %y = tile.map (%e, %s) {div}  emitted at the store, straight into the array
//   tile.store %y, ...

#ifndef TILE_LIB_CPU_SCHEDULE_H
#define TILE_LIB_CPU_SCHEDULE_H

#include "TileDialect/Analysis/Ownership.h"

namespace mlir::tile::cpu {

/// Whether the result of `op` may share memory with its first operand.
bool isViewOp(Operation *op);

/// For a loop that only sums matmuls of what it reads, the matmul of each sum.
SmallVector<MatmulOp> matchSums(scf::ForOp loop);
/// The matmul of such a loop with one sum; else null.
MatmulOp matchContraction(scf::ForOp loop);

/// Whether all users of `op` are loops that can read a clipped view.
bool feedsOnlyRowLoops(Operation *op);

/// The writes and the reduction that come straight after `map` and share its
/// loop, if there are several.
SmallVector<Operation *> findFollowers(MapOp map);

/// The load with no `pad` of which `tile` is a transpose, if any. `axis`
/// becomes the load's.
LoadOp findZeroPaddedLoad(Value tile, int64_t &axis);

/// The array that `op` writes, or null.
Value getWrittenArray(Operation *op);

/// Whether two loads or stores keep to different planes of one array, as those
/// at `[0, %i]` and `[1, %j]` do if their tiles have one axis.
bool areInDifferentPlanes(Operation *a, Operation *b);

class Schedule {
public:
  explicit Schedule(Region &function);

  /// Whether `op` is emitted by its first user, and not in its own place.
  bool isDeferred(Operation *op) const { return sites.contains(op); }
  /// The tiles that nothing reads once `op` has been emitted.
  ArrayRef<Value> getDying(Operation *op) const;
  /// The writes that may happen while `load` is still being read in place.
  SmallVector<Operation *> getWritesDuring(LoadOp load) const;
  ArrayRef<Operation *> getAllWrites() const { return writes; }
  /// Whether the next value of a carried tile can be written over the last.
  bool canUpdateInPlace(BlockArgument carried, Value next) const;

private:
  void plan(Block &block);
  Operation *findSite(Operation *op) const;
  /// The op of `block` at which `op` is emitted.
  Operation *getSite(Operation *op, Block &block) const;
  void recordLastUse(Value tile, Operation *earliest);

  DenseMap<Operation *, Operation *> sites;
  /// The last op that reads a tile or a view of it.
  DenseMap<Value, Operation *> lastUses;
  DenseMap<Operation *, SmallVector<Value>> dying;
  SmallVector<Operation *> writes;
};

} // namespace mlir::tile::cpu

#endif

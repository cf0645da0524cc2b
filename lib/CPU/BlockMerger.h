// Rewrites a kernel so that one block does the work of several neighbours.

#ifndef TILE_LIB_CPU_BLOCKMERGER_H
#define TILE_LIB_CPU_BLOCKMERGER_H

#include "TileDialect/IR/TileOps.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::tile::cpu {

/// The operands of a load, a store or an atomic addition.
struct Place {
  static std::optional<Place> match(Operation *op);

  /// How many axes of the array come before the tile's.
  int64_t countLeading() const {
    return std::ssize(offsets) - std::ssize(getShapeOf(tile));
  }

  Value tile;
  Value array;
  OperandRange offsets;
};

/// What differs between the blocks of a kernel along one axis of the grid.
struct Variation {
  /// Nothing unless those blocks can be merged.
  static std::optional<Variation> find(KernelOp kernel, unsigned axis);

  unsigned axis;
  DenseSet<Value> varying;
  /// For loads and writes: the axis of the array along which the next block's
  /// tile adjoins.
  llvm::MapVector<Operation *, int64_t> moves;
};

/// Fills the empty body of `merged`, whose blocks each stand for `count`.
void emitMerged(KernelOp kernel, const Variation &variation, int64_t count,
                KernelOp merged);

} // namespace mlir::tile::cpu

#endif

// Finds the tiles of which only the rows that a store keeps can matter.
//
//   %q = tile.load %Q[%row, 0]
//   %s = tile.matmul %q, %k         Row i of each comes from row i of the last.
//   %p = tile.map (%s) {exp}        So where %O ends within the tile, the other
//   tile.store %p, %O[%row, 0]      rows need not be computed.
//
// Those rows then hold anything, so only code that is safe on any data counts.

#ifndef TILE_LIB_CPU_WANTEDROWS_H
#define TILE_LIB_CPU_WANTEDROWS_H

#include "TileDialect/IR/TileOps.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::tile::cpu {

/// Whether each position on the first axis of a tile reaches only the same
/// position in the results of the op that uses it.
bool keepsRows(OpOperand &use);

/// Then the same holds for each position on every axis, all the way.
bool isOnlyMappedAndStored(Value tile);

class WantedRows {
public:
  explicit WantedRows(Region &function);

  /// The stores that take all that matters of `tile`; none if that is unknown.
  ArrayRef<Operation *> getStores(Value tile) const;

private:
  struct Demand {
    bool isWhole = false;
    llvm::SmallSetVector<Operation *, 2> stores;
  };

  DenseMap<Value, Demand> demands;
};

} // namespace mlir::tile::cpu

#endif

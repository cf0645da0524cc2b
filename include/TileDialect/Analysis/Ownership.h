// Proves that blocks, or the trips of a loop, keep to separate parts of an
// array.
//
//   %row = arith.muli %block_id_0, %c32
//   %a = tile.load %x[%row, %k] : ... -> tensor<32x8xf32>
//   tile.store %b, %x[%row, %c0] : tensor<16x8xf32>, ...
//
// On the first axis of %x both offsets are 32 times the block's position, and
// neither tile is longer than 32. So axis 0 of the grid separates the accesses.

#ifndef TILEDIALECT_ANALYSIS_OWNERSHIP_H
#define TILEDIALECT_ANALYSIS_OWNERSHIP_H

#include "TileDialect/IR/TileOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::tile {

/// An index as a constant plus constant multiples of other values.
struct LinearIndex {
  explicit LinearIndex(OpFoldResult index);

  /// Removes the terms that `matches`, and returns the sum of their factors.
  int64_t take(function_ref<bool(Value)> matches);
  int64_t takeBlockId(unsigned axis);

  int64_t constant = 0;
  llvm::SmallMapVector<Value, int64_t, 4> terms;
};

/// Whether pure scalar ops compute `value` from values that `isGiven` accepts.
bool dependsOnlyOn(Value value, function_ref<bool(Value)> isGiven);
/// Whether `value` is the same for all blocks of a launch.
bool isLaunchInvariant(Value value);

/// By how much an index grows with the loop's induction variable, if that is a
/// known constant.
std::optional<int64_t> getSlope(scf::ForOp loop, Value index);

/// A bit for each axis of the grid along which blocks never touch the same
/// element of `array`, an argument of a kernel.
unsigned findSeparatingAxes(Value array);

/// Whether different trips of the loops around `accesses`, which are all the
/// uses of `array` that touch it, never touch the same element.
bool tripsAreSeparate(Value array, ArrayRef<Operation *> accesses);

} // namespace mlir::tile

#endif

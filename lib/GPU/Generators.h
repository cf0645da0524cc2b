// The code of the ops that threads do together. Each has a file of its own.

#ifndef TILE_LIB_GPU_GENERATORS_H
#define TILE_LIB_GPU_GENERATORS_H

#include "Window.h"

namespace mlir::tile::device {

Tile emitConversion(ThreadEmitter &e, const Tile &tile, const Layout &to);

/// Combines two scalars, of which the first is earlier in the tile.
struct Combiner {
  function_ref<Value(Value, Value)> combine;
  /// Whether their order may be lost.
  bool commutesExactly;
  /// Whether it must never see padding, on which it might not end.
  bool loops;
};
Value combineBuiltIn(ThreadEmitter &e, ReduceOp op, Value a, Value b);
Tile emitReduction(ThreadEmitter &e, Tile tile, ArrayRef<int64_t> axes,
                   const Combiner &combiner);

/// `sum` is in the layout that `getMatmulLayout` gives, and in the accumulation
/// type.
Tile emitMatmul(ThreadEmitter &e, MatmulOp op, const SharedTile &a,
                const SharedTile &b, Tile sum);

/// The result has the layout of `source`.
Tile emitFFT(ThreadEmitter &e, FFTOp op, const Tile &source);

/// Returns the old value.
Value emitAtomic(ThreadEmitter &e, arith::AtomicRMWKind kind, Value address,
                 Value operand);
/// For scalars of any type.
void emitAtomicAdd(ThreadEmitter &e, Value address, Value operand);

/// An op of the `vector` dialect, on the elements of its operands.
SmallVector<Values> emitVectorOp(ThreadEmitter &e, Operation *op,
                                 ArrayRef<Values> operands);

} // namespace mlir::tile::device

#endif

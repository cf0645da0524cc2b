// The code of the ops that threads do together. Each has a file of its own.

#ifndef TILE_LIB_GPU_GENERATORS_H
#define TILE_LIB_GPU_GENERATORS_H

#include "Staging.h"

#include <variant>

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
Tile emitReduction(ThreadEmitter &e, Tile tile, ArrayRef<int64_t> axes,
                   const Combiner &combiner);

/// In registers if `takesRegisters` says so.
using LeftOperand = std::variant<SharedTile, Tile>;
/// `sum` is in the layout that `getMatmulLayout` gives, and in the accumulation
/// type.
Tile emitMatmul(ThreadEmitter &e, MatmulOp op, const LeftOperand &a,
                const SharedTile &b, Tile sum);
/// The same by `wgmma`. Unless `leftRunning` is 0, only another such matmul may
/// use the result before `awaitWarpGroups`.
Tile emitWarpGroupMatmul(ThreadEmitter &e, MatmulOp op, const LeftOperand &a,
                         const SharedTile &b, Tile sum, int64_t leftRunning);
/// Waits for all but the last `left` such matmuls.
Values awaitWarpGroups(ThreadEmitter &e, ArrayRef<Value> sums, int64_t left);
/// The four words that a thread gives to tensor cores, for a 16x16 part of `a`.
Values packFragment(ThreadEmitter &e, const Tile &a, int64_t row, int64_t k);

/// The result has the layout of `source`.
Tile emitFFT(ThreadEmitter &e, FFTOp op, const Tile &source);

/// Returns the old value.
Value emitAtomic(ThreadEmitter &e, arith::AtomicRMWKind kind, Value address,
                 Value operand);
/// For scalars of any type.
void emitAtomicAdd(ThreadEmitter &e, Value address, Value operand);
/// For aligned neighbours of f32, f16 or bf16, where the target has that.
void emitVectorAtomicAdd(ThreadEmitter &e, Value address, const Expr &wanted,
                         ArrayRef<Value> operands);

/// An op of the `vector` dialect, on the elements of its operands.
SmallVector<Values> emitVectorOp(ThreadEmitter &e, Operation *op,
                                 ArrayRef<Values> operands);

} // namespace mlir::tile::device

#endif

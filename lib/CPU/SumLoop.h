// A loop that `matchContraction` accepts, whose trips can be looked at in any
// order.

#ifndef TILE_LIB_CPU_SUMLOOP_H
#define TILE_LIB_CPU_SUMLOOP_H

#include "ProductForm.h"
#include "TileLowering.h"

namespace mlir::tile::cpu {

/// The ops of a loop body that some values need.
struct Slice {
  Slice(scf::ForOp loop, ValueRange roots);

  SmallVector<Operation *> ops;
  SmallVector<Value> captured;
};

struct SumLoop {
  SumLoop(TileLowering &lowering, scf::ForOp loop);

  /// Emits a slice for the trip with the given number.
  void enter(const Slice &slice, const Expr &trip);
  /// Whether successive trips load tiles that adjoin on `axis`.
  bool slides(LoadOp load, int64_t axis);
  /// Where `load` reads in that trip, as a tile of `shape`.
  Window getWindow(LoadOp load, const Expr &trip, ArrayRef<int64_t> shape);
  Window getWindow(LoadOp load, const Expr &trip) {
    return getWindow(load, trip, getShapeOf(load));
  }

  TileLowering &lowering;
  VectorEmitter &e;
  scf::ForOp loop;
  MatmulOp matmul;
  ProductForm form;
  /// Of one trip's matmul.
  int64_t depth;
  Expr begin;
  Expr step;
  Expr trips;
};

} // namespace mlir::tile::cpu

#endif

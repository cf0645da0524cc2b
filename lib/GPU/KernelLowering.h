// Walks a kernel, and writes what one thread does for each op.

#ifndef TILE_LIB_GPU_KERNELLOWERING_H
#define TILE_LIB_GPU_KERNELLOWERING_H

#include "CommonSums.h"
#include "Generators.h"
#include "Ring.h"
#include "Tapes.h"
#include "TileDialect/Analysis/Accesses.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::tile::device {

/// Where the block is in the grid, as i64.
struct Position {
  std::array<Expr, 3> ids;
  std::array<Expr, 3> extents;
};

/// Each value of the kernel becomes a list of parts: the registers of a tile,
/// the elements of a vector, the buffer and start of a shared tile, or just
/// itself. All threads compute the scalars outside of maps and lanes, so they
/// take the same branches.
class KernelLowering {
public:
  /// `tapes` and the address of the tensor `maps` are null if the kernel has
  /// none.
  KernelLowering(ThreadEmitter &e, KernelOp kernel, const Position &position,
                 CommonSums &sums, Tapes *tapes, Value maps)
      : e(e), accesses(kernel), position(position), sums(sums), tapes(tapes),
        maps(maps) {}

  /// Returns the parts of all that the block yields. `arguments` has those of
  /// all its arguments.
  Values emit(Block &block, ValueRange arguments);

private:
  Values getParts(ValueRange values) const;
  Value getScalar(Value value) const {
    return value ? parts.at(value).front() : Value();
  }
  /// Shares `all` out among `values`.
  void setParts(ValueRange values, ValueRange all);
  SmallVector<Type> getPartTypes(TypeRange types) const;
  Values getZeros(TypeRange types);

  // KernelLowering.cpp: control flow and scalars.
  void emit(Operation *op);
  void emitCommonSum(AtomicAddOp op);
  void emitControlFlow(Operation *op);
  void emitPlain(Operation *op);
  /// A load, store or atomic of one element, by this thread.
  Value emitScalarAccess(Operation *op);
  /// The same, for the whole block.
  Value emitUniformAccess(Operation *op);
  void emitPrint(PrintOp op);
  void emitSimt(SimtOp op);
  Values emitLane(SimtOp op, const Expr &round, const Expr &isActive,
                  ValueRange inputs);

  // PipelinedLoops.cpp.
  void emitPipelinedLoop(scf::ForOp loop);
  /// Comes first in the kernel. Only the other threads go on.
  void emitProducer(scf::ForOp loop);
  void startLoads(scf::ForOp loop, Ring &ring, const Expr &slot,
                  const Expr &trip);
  Expr countTrips(scf::ForOp loop);
  Value getInductionValue(scf::ForOp loop, const Expr &trip);

  // TileOps.cpp.
  Tile getTile(Value tile) const;
  Tile getTile(Value tile, const Layout &layout) {
    return emitConversion(e, getTile(tile), layout);
  }
  SharedTile getShared(Value tile);
  void setTile(Value result, const Tile &tile);
  void setShared(Value result, const SharedTile &tile) {
    parts[result] = {tile.buffer, e.get(tile.start, e.getI32Type())};
  }
  Window getWindow(LoadOp op) {
    return {e, getScalar(op.getArray()), getParts(op.getOffsets()),
            op.getType()};
  }
  SmallVector<Expr> getOffsets(ValueRange offsets);
  /// Returns false if `op` is none of the ops that compute with tiles.
  bool emitTileOp(Operation *op);
  void emitLoad(LoadOp op);
  void emitRearrangement(Operation *op);
  void emitConstant(arith::ConstantOp op);
  void emitMap(MapOp op);
  void emitReduce(ReduceOp op);
  void emitProduct(MatmulOp op);
  /// Stages as much of the operands at a time as shared memory should hold.
  Tile multiplyInRounds(MatmulOp op, Tile sum);
  Tile emitSlice(Value source, ValueRange offsets, Value pad,
                 const Layout &layout);
  void emitUpdate(UpdateOp op);

  // Indexed.cpp.
  void emitIndexed(Operation *op, const IndexedAccess &access);

  ThreadEmitter &e;
  Accesses accesses;
  Position position;
  CommonSums &sums;
  Tapes *tapes;
  Value maps;
  /// A `wgmma` that its loop waits for.
  MatmulOp runningSum;
  std::optional<Ring> producerRing;
  DenseMap<Value, Values> parts;
  /// Inside `tile.simt`: which of this thread's lanes is running.
  std::optional<Expr> round;
};

} // namespace mlir::tile::device

#endif

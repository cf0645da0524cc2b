// Copies a function, op by op, with its tiles turned into views and loops.

#ifndef TILE_LIB_CPU_TILELOWERING_H
#define TILE_LIB_CPU_TILELOWERING_H

#include "Elementwise.h"
#include "Prefetcher.h"
#include "RegionVectorizer.h"
#include "Schedule.h"
#include "WantedRows.h"
#include "Window.h"

namespace mlir::tile::cpu {

class TileLowering {
public:
  /// `body` has one block, whose arguments become `arguments`.
  TileLowering(VectorEmitter &e, Region &body, ValueRange arguments);

  /// Emits all of `block` but its terminator.
  void emit(Block &block);
  /// Emits one op here, whether or not it is deferred.
  void emit(Operation *op);

  View getView(Value tile) const { return views.at(tile); }
  Expr getIndex(Value index);
  Window getWindow(Value array, ValueRange offsets, Value tile);
  Window getWindow(Value array, ValueRange offsets, ArrayRef<int64_t> shape);
  /// Whether one of `writes` may change `array`, as known at run time.
  Expr mayChange(Value array, ArrayRef<Operation *> writes);
  /// Whether `value` is the same for all the blocks that the function runs.
  bool isFixed(Value value) const { return value.getParentBlock() == &entry; }

  VectorEmitter &e;
  const Schedule schedule;
  /// From the old function to the new; everything but tiles.
  IRMapping scalars;
  DenseMap<Value, View> views;

private:
  /// What fills a window, which decides the views that it can be given.
  enum class Producer : uint8_t { RowLoop, Matmul, ExactProduct, Other };

  /// If `access` moves steadily through its array from one trip of a loop to
  /// the next, has its next tile prefetched.
  void prefetchNext(Operation *access, Value array, ValueRange offsets,
                    const Window &window, const Expr &wanted = 1);
  /// Whether what is stored to `array` would leave the caches before any use.
  Expr outgrowsCaches(Value array);
  /// How much of the first axis of `tiles` matters, if that may not be all.
  std::optional<Expr> getWantedRows(ValueRange tiles) {
    return getWantedExtent(tiles, 0);
  }
  /// Another axis counts only for tiles that are only mapped and stored.
  std::optional<Expr> getWantedExtent(ValueRange tiles, int64_t axis);
  View getDestination(Value tile);
  Source getSource(Value tile);
  /// The results that `isKept` accepts are written to their destinations.
  Source prepareMap(MapOp map, function_ref<bool(Value)> isKept);
  void emitMapWithUsers(MapOp map);
  /// One loop for a map and the `users` that `findFollowers` gives.
  void emitTogether(Source &source, ArrayRef<Operation *> users);
  Window getWindow(const View &tile, ValueRange offsets,
                   ArrayRef<int64_t> shape);
  /// For the ops that need no loop of their own.
  View makeView(Operation *op);
  bool isElementwise(Value tile) const;
  /// Computes the tile if it is deferred, and copies it otherwise.
  void emitInto(Value tile, const View &target);
  /// These take a store or an atomic addition. The first has `produce` fill its
  /// window.
  void write(Operation *op, Producer producer, const Expr &mustCopy,
             function_ref<void(const View &)> produce);
  void emitWrite(Operation *op);
  void emitProductOf(MatmulOp op);
  void emitExtract(ExtractOp op);
  /// A gather, a scatter or an atomic.
  void emitAccess(Operation *op);
  void emitControlFlow(Operation *op);
  void assign(ValueRange tiles, ArrayRef<View> targets);

  Block &entry;
  const WantedRows wantedRows;
  /// Whether there are so many matmuls that their code is worth sharing.
  bool sharesMatmuls = false;
  std::optional<LaneTapes> laneTapes;
  /// For the bodies that are being emitted.
  DenseMap<Block *, Prefetcher *> prefetchers;
  /// Where a tile should be computed, when its user has said.
  DenseMap<Value, View> destinations;
};

/// Emits a loop that `matchContraction` accepts, as one blocked product. Only
/// the first `rows` and `columns` of `result` are wanted.
void emitContraction(TileLowering &lowering, scf::ForOp loop,
                     const View &result, const Expr &rows, const Expr &columns);

} // namespace mlir::tile::cpu

#endif

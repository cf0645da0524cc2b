// Elements that are computed where they are needed.

#ifndef TILE_LIB_CPU_ELEMENTWISE_H
#define TILE_LIB_CPU_ELEMENTWISE_H

#include "View.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::tile::cpu {

/// A tile that a loop reads one vector at a time: a view, or a map over views.
/// Reading a map also writes those of its results that have an output, so the
/// loop must read each element exactly once.
struct Source {
  explicit Source(const View &view) : inputs{view} {}
  Source(MapOp map, const IRMapping &scalars) : map(map), scalars(&scalars) {}

  /// All its views, which have one shape, for changes that apply to them all.
  SmallVector<View *> getViews();
  /// In these views and `other`, drops the axes of extent 1, and puts `axis`
  /// last, or just before the vectors' axis.
  void putLast(int64_t axis, View &other);
  /// Covers the wanted part of the first axis with bands of one height, each
  /// with the position of its first row; or else gives the whole, with none.
  using BandBody = function_ref<void(Source, const std::optional<Expr> &)>;
  void forEachBand(VectorEmitter &e, BandBody body) const;
  /// Fixes all axes but the last, and reads what is constant along that one.
  Source getRow(VectorEmitter &e, ArrayRef<Expr> position) const;
  /// Of a row.
  Lanes read(VectorEmitter &e, const Expr &first, int64_t width) const;
  /// Of a row: `count` vectors in a run.
  SmallVector<Lanes> readRun(VectorEmitter &e, const Expr &first, int64_t width,
                             int64_t count) const;
  /// Of a row of `extent` elements: how many steps of `step` no view clips, and
  /// the same row for reading just those. Nothing if it is not worth a loop.
  std::optional<std::pair<Expr, Source>> getUnclipped(int64_t extent,
                                                      int64_t step) const;
  /// Of a row: where the last of its clipped views ends, and the same row for
  /// reading past there.
  std::pair<Expr, Source> getPadding() const;
  /// The width at which its widest element type fills a register.
  int64_t getNativeWidth(const VectorEmitter &e) const;
  /// How many vectors a trip of a loop should handle.
  int64_t getUnrolling(const VectorEmitter &e) const;

  /// Each is readable in the sense of `makeReadable`.
  SmallVector<View> inputs;
  MapOp map;
  const IRMapping *scalars = nullptr;
  /// The result of `map` that `read` returns.
  unsigned result = 0;
  /// Results of `map`, by number, and where they go.
  SmallVector<std::pair<unsigned, View>> outputs;
  /// Set if only so much of the first axis is wanted.
  std::optional<Expr> rows;
  /// Set if even inputs that do not vary are read as vectors. Padding then gets
  /// the same math functions, and so the same bits, as the rest of its row.
  bool readsVectors = false;
};

/// Reads all of a source, so that it writes its outputs.
void emitMap(VectorEmitter &e, const Source &source);

/// `scalars` maps the values that the combining region captures.
void emitReduce(VectorEmitter &e, ReduceOp op, const Source &source,
                const View &result, const IRMapping &scalars);

/// Combines vectors as a built-in reduction does.
Lanes combineLanes(Emitter &e, ReduceKind kind, bool isUnsigned, const Lanes &a,
                   const Lanes &b);

/// For these two, `result` must not overlap the inputs of `source`.
void emitScan(VectorEmitter &e, ScanOp op, Source source, View result);
void emitFFT(VectorEmitter &e, FFTOp op, Source source, View result);

} // namespace mlir::tile::cpu

#endif

// A tile placed at run-time offsets in an array, or in another tile.
//
// A tile that lies inside its array with contiguous rows is used in place. So
// is one whose rows only stop short, if its user takes a clipped view. Any
// other is staged: copied to or from the arena, with masks. The caller gets one
// view for all these cases, so its loops are emitted once.

#ifndef TILE_LIB_CPU_WINDOW_H
#define TILE_LIB_CPU_WINDOW_H

#include "Staging.h"

namespace mlir::tile::cpu {

class Window {
public:
  Window(VectorEmitter &e, Value array, ArrayRef<Expr> offsets,
         ArrayRef<int64_t> shape);
  /// `tile` must be in memory.
  Window(VectorEmitter &e, const View &tile, ArrayRef<Expr> offsets,
         ArrayRef<int64_t> shape);

  /// As the ops of a view do, but a slice may reach past the tile.
  Window transpose(ArrayRef<int64_t> permutation) const;
  Window slice(int64_t axis, const Expr &first, int64_t extent) const;

  /// Lets `read` and `write` give the views that suit a map or a reduction:
  /// clipped ones, or dense ones if the rows are much narrower than a vector.
  void prepareForRowLoops();
  /// Gives the rows of the views a constant stride.
  void requireDenseRows() { needsDenseRows = place.getVectorAxis() > 0; }
  /// For a `write` that touches only what `getReach` says is inside.
  void allowOverhang() { mayOverhang = true; }
  /// Lets `write` pass the caches by if `wanted` holds. Returns whether it
  /// will.
  Expr allowStreaming(const Expr &wanted);
  /// The tile's elements; `pad` may be null for zero.
  View read(Value pad, const Expr &mustCopy = 0) const;
  /// Copies them to `target`, which has contiguous rows. Those beyond what is
  /// `wanted` may be left out.
  void readInto(const View &target, Value pad,
                const std::optional<Extents> &wanted = {}) const;
  /// Has `produce` fill a view, and leaves its contents in the window.
  void write(function_ref<void(const View &)> produce,
             const Expr &mustCopy = 0) const;
  /// Has `produce` write each element of a view once, and adds those to the
  /// window, with no synchronisation.
  void add(function_ref<void(const View &)> produce,
           const Expr &mustCopy = 0) const;

  /// Whether the tile's first `extents` elements on each axis are inside.
  Expr contains(ArrayRef<Expr> extents) const;
  /// How far the array reaches along an axis of the tile, from 0 to `limit`.
  Expr getReach(int64_t axis, const Expr &limit) const;
  const Expr &getSize(int64_t axis) const { return sizes[axis]; }
  /// The elements in place, with whatever strides the array has.
  const View &getPlace() const { return place; }

private:
  void locate(View whole, ArrayRef<Expr> allSizes, ArrayRef<Expr> allOffsets,
              ArrayRef<int64_t> shape);
  Expr isDirect() const;
  View allocateUnless(const Expr &direct) const;
  /// `place` if `direct` holds, or else `staged`.
  View choose(const Expr &direct, const View &staged, Value pad) const;
  void stage(const View &tile, Direction direction, Value pad = {},
             const std::optional<Extents> &wanted = {}) const;

  VectorEmitter &e;
  View place;
  /// Of the axes that the tile covers.
  SmallVector<Expr> sizes;
  SmallVector<Expr> offsets;
  /// Whether the offsets on the other axes are inside.
  Expr leadingInside = 1;
  bool mayClip = false;
  bool mayOverhang = false;
  bool needsDenseRows = false;
  Expr streams = 0;
};

/// Whether the address ranges of two arrays meet.
Expr mayOverlap(Emitter &e, Value a, Value b);

} // namespace mlir::tile::cpu

#endif

// Where the elements of a tile are while a block runs.
//
// A view is an address with a stride for each axis, in an array or in the
// arena. Broadcasts, transposes and most reshapes only change the strides, so
// they cost nothing. Splats and iotas are views with no memory behind them.

#ifndef TILE_LIB_CPU_VIEW_H
#define TILE_LIB_CPU_VIEW_H

#include "VectorEmitter.h"

namespace mlir::tile::cpu {

struct View {
  enum class Kind : uint8_t {
    /// `base` is an address.
    Memory,
    /// `base` is the value of every element.
    Splat,
    /// Each element's value is its offset.
    Iota,
  };

  /// A row-major view of the given memory.
  static View of(Value address, Type element, ArrayRef<int64_t> shape);
  /// A row-major view of a new range of the arena.
  static View allocate(VectorEmitter &e, Type element, ArrayRef<int64_t> shape);
  static View splat(Value scalar, ArrayRef<int64_t> shape);
  static View iota(Type element, ArrayRef<int64_t> shape, int64_t axis);

  int64_t getRank() const { return std::ssize(shape); }
  /// The last axis of extent above 1, along which vectors run; or else -1.
  int64_t getVectorAxis() const;
  bool isSameAs(const View &other) const;

  View broadcast(ArrayRef<int64_t> to) const;
  View transpose(ArrayRef<int64_t> permutation) const;
  /// Nothing if the strides cannot express the new shape.
  std::optional<View> reshape(ArrayRef<int64_t> to) const;
  /// Fixes the leading axes.
  View operator[](ArrayRef<Expr> position) const;
  /// Part of one axis.
  View slice(int64_t axis, const Expr &first, int64_t extent) const;

  /// What `tile.slice` gives, if constant offsets show that it is inside.
  std::optional<View> sliceInside(ArrayRef<Expr> offsets,
                                  ArrayRef<int64_t> to) const;

  /// The same view, with its offset added once and for all.
  View settle(VectorEmitter &e) const;
  Value getAddress(VectorEmitter &e) const;
  /// Of a view of rank 1: `width` elements, or a scalar if they are all equal.
  /// A width above 1 needs a constant stride, and is slow unless `isReadable`.
  Lanes read(VectorEmitter &e, const Expr &first, int64_t width) const;
  /// Of a view of rank 0.
  Lanes readScalar(VectorEmitter &e) const;
  /// Of a view of rank 1.
  void write(VectorEmitter &e, const Expr &first, int64_t width,
             const Lanes &lanes) const;

  Kind kind = Kind::Memory;
  Type element;
  Value base;
  SmallVector<int64_t, 3> shape;
  /// Both count elements.
  SmallVector<Expr, 2> strides;
  Expr offset = 0;
  /// Set if the rows may stop short in memory. Past `end`, reads give `pad` and
  /// writes are dropped. Only maps and reductions are given such views.
  struct Clip {
    Expr end;
    Value pad;
  };
  std::shared_ptr<const Clip> clip;
  /// Whether writes add to the elements. Each must then be written only once.
  bool adds = false;
  /// Set if writes may pass the caches by, as they do when it is true.
  Value streams;
  /// Keeps the arena from reusing the memory.
  Arena::Handle storage;
};

/// Gives views of one shape as few axes as possible, but at least one, by
/// dropping axes of extent 1 and merging those that are contiguous in all.
void collapse(ArrayRef<View *> views);

/// Copies between views of one shape that do not overlap, converting the
/// elements. It transposes in registers when their contiguous axes differ.
void copy(VectorEmitter &e, View from, View to, bool isUnsigned = false);

/// Whether the stride of its vector axis is 0, 1, -1 or 2.
bool isReadable(const View &view);
/// `view`, or a copy of it, that is readable and has the given element type.
View makeReadable(VectorEmitter &e, const View &view, Type element = {},
                  bool isUnsigned = false);
/// `view`, or a copy of it, in memory with a stride of 1 on its vector axis.
View makeContiguous(VectorEmitter &e, const View &view);

} // namespace mlir::tile::cpu

#endif

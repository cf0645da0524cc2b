// Moving tiles between registers, arrays and shared memory.

#ifndef TILE_LIB_GPU_WINDOW_H
#define TILE_LIB_GPU_WINDOW_H

#include "ThreadEmitter.h"

namespace mlir::tile::device {

struct SharedTile : SharedLayout {
  SharedTile(ThreadEmitter &e, const SharedLayout &layout)
      : SharedTile(layout, e.allocate(layout.bytes, layout.getAlignment())) {}
  SharedTile(const SharedLayout &layout, Value buffer)
      : SharedLayout(layout), buffer(buffer) {}

  Value buffer;
  /// The bytes before this tile in the buffer, as an i32.
  Expr start = 0;
};

/// Where the elements of a tile are in memory, and which of them exist there.
/// Making one announces nothing.
struct Window {
  /// All of a tile.
  Window(ThreadEmitter &e, const SharedTile &tile);
  /// A part of the given shape, at offsets of type index or i64.
  Window(ThreadEmitter &e, const SharedTile &tile, ArrayRef<Expr> offsets,
         ArrayRef<int64_t> shape);
  Window(ThreadEmitter &e, Value array, ValueRange offsets, Type tile);

  /// The address of the tile's first element, which may not exist.
  Value origin;
  Type element;
  /// In elements.
  SmallVector<Expr> strides;
  /// On each axis, the first coordinate that exists and their number, as i32.
  SmallVector<Expr> begins;
  SmallVector<Expr> counts;
  /// False if nothing exists.
  Expr exists = 1;
  /// Vectors along this axis work if its stride is 1 and their bytes divide
  /// `alignment`.
  int64_t axis;
  Expr alignment;
  /// Only a whole shared tile can have one.
  Swizzle swizzle;

private:
  void clip(ThreadEmitter &e, Value data, ArrayRef<Expr> sizes,
            ArrayRef<Expr> allStrides, ArrayRef<Expr> offsets,
            ArrayRef<int64_t> shape);
};

/// Finds this thread's elements in a window.
class Locator {
public:
  Locator(ThreadEmitter &e, const Window &window, const Layout &layout);

  Value getAddress(Index index);
  Expr exists(Index index);

private:
  ThreadEmitter &e;
  const Window &window;
  const Layout &layout;
  Value first;
  /// With a swizzle, in place of that: its offset.
  Expr swizzled;
  /// Counted from the first that exists.
  SmallVector<Expr> coordinates;
  DenseMap<std::pair<int64_t, int64_t>, Expr> tests;
};

/// `pad` gives what a register holds if its element does not exist; by default,
/// zero.
Tile read(ThreadEmitter &e, const Window &window, const Layout &layout,
          function_ref<Value(Index)> pad = nullptr);
/// Only owners write.
void write(ThreadEmitter &e, const Window &window, const Tile &tile);
/// Adds each element atomically.
void add(ThreadEmitter &e, const Window &window, const Tile &tile);

/// Starts to fill `to` from an array. A null `pad` is zero.
void copy(ThreadEmitter &e, const Window &from, const SharedTile &to,
          Value pad);

} // namespace mlir::tile::device

#endif

// Tiles from registers to new buffers, and back. These functions announce their
// accesses.

#ifndef TILE_LIB_GPU_STAGING_H
#define TILE_LIB_GPU_STAGING_H

#include "Window.h"

namespace mlir::tile::device {

/// Puts a tile in a new buffer.
SharedTile stage(ThreadEmitter &e, const Tile &tile,
                 const SharedLayout &layout);
/// The same, in the order that suits the tile's lanes.
SharedTile stage(ThreadEmitter &e, const Tile &tile);
/// The same, for `count` positions from `first` along one axis.
SharedTile stagePart(ThreadEmitter &e, const Tile &tile, int64_t axis,
                     int64_t first, int64_t count);
/// The window of the whole tile in such a part.
Window placePart(ThreadEmitter &e, const SharedTile &part, const Layout &whole,
                 int64_t axis, int64_t first);
Tile fetch(ThreadEmitter &e, const SharedTile &tile, const Layout &layout);

/// Row-major, with no gaps.
SharedLayout getDenseLayout(ArrayRef<int64_t> shape, Type element);

} // namespace mlir::tile::device

#endif

// Moves a matrix between the arena and an array that may hold only part of it,
// with any strides.

#ifndef TILE_LIB_CPU_STAGING_H
#define TILE_LIB_CPU_STAGING_H

#include "View.h"

namespace mlir::tile::cpu {

enum class Direction : uint8_t { In, Out, Add };

struct Span {
  Expr begin;
  Expr end;
};

/// The rows of `tile` are contiguous. `array` has only the given rows and
/// columns; if it has no column, it must have no row. On the way in, the rest
/// of the tile becomes `pad`.
void stageMatrix(VectorEmitter &e, Direction direction, const View &tile,
                 const View &array, const Span &rows, const Span &columns,
                 Value pad);

} // namespace mlir::tile::cpu

#endif

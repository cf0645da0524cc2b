// Moves a matrix between the arena and an array that may hold only part of it,
// with any strides.

#ifndef TILE_LIB_CPU_STAGING_H
#define TILE_LIB_CPU_STAGING_H

#include "View.h"

namespace mlir::tile::cpu {

enum class Direction : uint8_t { In, Out, Add };

/// The positions on an axis of a tile that its array has.
struct Span {
  /// The tile starts at `offset` in an array of that `size`.
  static Span find(const Expr &offset, const Expr &size, const Expr &extent);

  Expr begin;
  Expr end;
};

struct Extents {
  Expr rows;
  Expr columns;
};

/// The rows of `tile` are contiguous. `array` starts at `offsets` in a matrix
/// of those `sizes`. On the way in, what lies outside becomes `pad`. What
/// lies beyond the `wanted` rows and columns need not move.
void stageMatrix(VectorEmitter &e, Direction direction, const View &tile,
                 const View &array, ArrayRef<Expr> offsets,
                 ArrayRef<Expr> sizes, Value pad,
                 const std::optional<Extents> &wanted);

} // namespace mlir::tile::cpu

#endif

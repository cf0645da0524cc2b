// Short ways to build tile ops, for the passes that write tile code.

#ifndef TILEDIALECT_TRANSFORMS_TILES_H
#define TILEDIALECT_TRANSFORMS_TILES_H

#include "TileDialect/Codegen/Emitter.h"
#include "TileDialect/IR/TileOps.h"

namespace mlir::tile {

using Shape = SmallVector<int64_t>;
using Exprs = SmallVector<Expr>;

/// A map over `tiles`, which it broadcasts to one shape.
Emitter::Values mapMany(Emitter &e, ValueRange tiles,
                        function_ref<Exprs(ArrayRef<Expr>)> body);
Value mapTiles(Emitter &e, ValueRange tiles,
               function_ref<Expr(ArrayRef<Expr>)> body);

/// A tile.simt over the last axis of `tiles`. The lane's number is an i64.
Emitter::Values
emitLanes(Emitter &e, TypeRange results, ValueRange tiles,
          function_ref<Emitter::Values(const Expr &lane, ValueRange)> body);

/// Converts a scalar, vector or tile. To a real type, it takes the real part.
Value convertElements(Emitter &e, Value value, Type element);
/// Of a scalar. A real one is returned as it is.
Expr conjugate(Emitter &e, const Expr &x);
/// Whether `x` is `extreme`, a maximum or a minimum, which may be NaN.
Expr isExtreme(const Expr &x, const Expr &extreme);

Value broadcast(Emitter &e, Value source, ArrayRef<int64_t> shape);
Value reshape(Emitter &e, Value tile, ArrayRef<int64_t> shape);
Value transpose(Emitter &e, Value tile, ArrayRef<int64_t> permutation);
/// The permutation that exchanges the last two axes.
Shape getMatrixTranspose(Value tile);
Value transposeMatrices(Emitter &e, Value tile);
/// The conjugate transpose.
Value getAdjointMatrix(Emitter &e, Value tile);

/// `count` positions of one axis, from the i64 `first`.
Value slice(Emitter &e, Value tile, int64_t axis, const Expr &first,
            int64_t count, Value pad = {});
Value concat(Emitter &e, ValueRange tiles, int64_t axis);
Value reduce(Emitter &e, ReduceKind kind, Value tile, ArrayRef<int64_t> axes);
/// The i32 positions along one axis of `tile`. Its other extents are 1.
Value getPositions(Emitter &e, Value tile, int64_t axis);
/// The number of each element in row-major order, as i32.
Value getNumbers(Emitter &e, ArrayRef<int64_t> shape);
/// `tile` with three axes: those before `axis`, `axis`, and those after it.
Value isolateAxis(Emitter &e, Value tile, int64_t axis);
/// The elements that `index` picks along one axis.
Value takeAlong(Emitter &e, Value tile, int64_t axis, Value index);

/// These address `whole` by `indices`. The mask may be null.
Value gather(Emitter &e, Value whole, ValueRange indices,
             ArrayRef<int64_t> shape, Value mask = {});
/// Returns the new tile, or null for an array.
Value scatter(Emitter &e, std::optional<UpdateKind> kind, Value value,
              Value whole, ValueRange indices, Value mask = {},
              bool unique = false);

/// Which elements of an access are inside its array or tile, and not masked.
Value findPresent(Emitter &e, const IndexedAccess &access);
/// Those of them that no later one overwrites.
Value findWinners(Emitter &e, const IndexedAccess &access);

} // namespace mlir::tile

#endif

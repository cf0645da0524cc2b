// Host code that works on whole arrays.

#ifndef TILE_LIB_AUTODIFF_HOSTARRAYS_H
#define TILE_LIB_AUTODIFF_HOSTARRAYS_H

#include "TileDialect/Codegen/Emitter.h"
#include "mlir/IR/SymbolTable.h"

namespace mlir::tile {

Value emitEmptyLike(Emitter &e, Value model);
/// A new array with the contents of `array`.
Value emitSnapshot(Emitter &e, Value array);
void emitClear(Emitter &e, Value array);

/// The message gets the axis added.
void requireSameShape(Emitter &e, Value a, Value b, const Twine &message);

/// Gathers the operands of a tile.assert_disjoint.
class DisjointArrays {
public:
  void add(Value array, bool isWritten, const Twine &name);
  /// Emits nothing if no array is written.
  void emit(Emitter &e) const;

private:
  SmallVector<Value> arrays;
  SmallVector<Attribute> names;
  size_t written = 0;
};

/// Sets `target` to what `compute` makes of tiles of `sources`, which are
/// scalars, or arrays of its shape.
void launchMap(Emitter &e, ValueRange sources, Value target,
               SymbolTable &symbols,
               function_ref<Value(Emitter &, ValueRange tiles)> compute);

/// Sets `target` from a scalar, or from an array of its shape that it does not
/// overlap, converting the elements. It launches a kernel made for the purpose.
void launchAssignment(Emitter &e, Value source, Value target,
                      SymbolTable &symbols);

} // namespace mlir::tile

#endif

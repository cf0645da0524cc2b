// The tile dialect and its ops.

#ifndef TILEDIALECT_IR_TILEOPS_H
#define TILEDIALECT_IR_TILEOPS_H

#include "TileDialect/IR/TileTypes.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir::tile {

/// Builds the ops of a scalar region and returns the values that it yields.
using ScalarBodyBuilder =
    function_ref<SmallVector<Value>(OpBuilder &, Location, ValueRange)>;

/// The attribute by which a function or a kernel names its own adjoint.
constexpr llvm::StringLiteral kAdjointAttrName = "tile.adjoint";

/// Whether `op` has an operand or a result that is a tile.
bool touchesTiles(Operation *op);

/// Whether the region of `op` is pure scalar code, which cannot fail.
bool hasPureRegion(Operation *op);
bool isInPureRegion(Operation *op);

/// Whether `function` can be called from outside: it has a body, takes arrays
/// and scalars, and returns only scalars.
bool hasEntrySignature(FunctionOpInterface function);

/// The zero of a scalar, vector or tile type.
Value createZero(OpBuilder &builder, Location loc, Type type);

/// The scalar that every element of `tile` is known to hold, or null. For a
/// splat constant it is created with `builder`.
Value getSplatValue(OpBuilder &builder, Value tile);

/// Converts a scalar, or a vector or tile of real ones, to the element type
/// `to`: between integers, between floats, or from a narrower kind of number to
/// a wider one (integer, float, complex).
Value createConversion(OpBuilder &builder, Location loc, Value value, Type to,
                       bool isUnsigned = false);

} // namespace mlir::tile

#include "TileDialect/IR/TileDialect.h.inc"
#include "TileDialect/IR/TileEnums.h.inc"

#define GET_OP_CLASSES
#include "TileDialect/IR/TileOps.h.inc"

namespace mlir::tile {

/// What `tile.gather`, `tile.scatter` and `tile.atomic` have in common.
struct IndexedAccess {
  /// Nothing for any other op.
  static std::optional<IndexedAccess> match(Operation *op);

  /// The axis of the tile along which an offset on `axis` advances, or -1.
  int64_t getWalkedAxis(int64_t axis) const {
    return isTile(indices[axis])
               ? -1
               : std::max<int64_t>(
                     axis + std::ssize(shape) - std::ssize(indices), -1);
  }
  bool hasOnlyOffsets() const { return llvm::none_of(indices, isTile); }

  /// The array or the tile that is indexed.
  Value whole;
  SmallVector<Value> indices;
  /// Of the elements that move.
  ArrayRef<int64_t> shape;
  /// These may be null.
  Value mask;
  Value value;
  /// Unset for a gather, and for a scatter that stores.
  std::optional<UpdateKind> kind;
  bool isUnsigned = false;
};

/// Whether `op` adds to an array and does not return the old values.
bool isArraySum(Operation *op);

} // namespace mlir::tile

#endif

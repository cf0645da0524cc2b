// From a tile.vjp to the host function that does its work.

#ifndef TILE_LIB_AUTODIFF_VJP_H
#define TILE_LIB_AUTODIFF_VJP_H

#include "Reverser.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::tile {

/// The operands of a tile.vjp, as the function that replaces it names them.
struct VjpOperands {
  VjpOperands(VjpOp op, func::FuncOp host);

  struct Pair {
    Value primal;
    /// Either may be null. To accumulate, they are one array.
    Value cotangent;
    Value gradient;
    std::string name;
    /// Of an active array: a stand-in, until `bindShadows`.
    Value shadow;
  };

  ValueRange grid;
  ValueRange arguments;
  ValueRange resultCotangents;
  /// For the arguments, and then for the globals.
  SmallVector<Pair> pairs;
  /// A placeholder between the checks and the forward pass.
  Operation *start = nullptr;
};

/// Checks at run time that the arrays fit and do not overlap.
void checkArrays(func::FuncOp host, const VjpOperands &operands);

/// Appends the reverse pass to `host`, whose launches are isolated. Returns the
/// shadows of the arrays that it allocates.
FailureOr<SmallVector<Value>> differentiateHost(func::FuncOp host,
                                                VjpOperands &operands,
                                                bool keepsForward,
                                                SymbolTable &symbols);

/// Removes what `host` does not need, and then gives each shadow its first
/// contents and hands over its last.
void bindShadows(func::FuncOp host, const VjpOperands &operands,
                 ValueRange locals, bool keepsForward, SymbolTable &symbols);

/// Replaces each tile.vjp with a call.
LogicalResult expandVjps(ModuleOp module);

} // namespace mlir::tile

#endif

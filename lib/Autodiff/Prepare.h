// Brings copies of functions into the form that the rules expect.

#ifndef TILE_LIB_AUTODIFF_PREPARE_H
#define TILE_LIB_AUTODIFF_PREPARE_H

#include "Reverser.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::tile {

/// Marks the kernels that were made for one launch, and so may be changed.
constexpr llvm::StringLiteral kOwnedAttrName = "tile.owned";
inline bool isOwnedByOneLaunch(Operation *kernel) {
  return kernel->hasAttr(kOwnedAttrName);
}
/// Adds such a copy of `kernel` to the module.
KernelOp cloneKernel(KernelOp kernel, const Twine &name, SymbolTable &symbols);
/// Gives such a kernel one more argument, of the type of `array`.
Value addArgument(KernelOp kernel, Value array);
/// An array with a tile for each block, which `launch` then also passes.
Value allocateBlockTiles(Emitter &host, LaunchOp launch, Type tile);
/// In the kernel: the offsets of its block's tile in such an array.
SmallVector<Value> getBlockTile(Emitter &e, LaunchOp launch, Type tile);

/// Inlines every call but those with a custom adjoint.
LogicalResult inlinePlainCalls(Operation *function, SymbolTable &symbols);

/// Of a host function whose calls are inlined: gives each launch its own
/// kernel, with calls inlined, no array passed twice, and globals as arguments.
/// Each global is then named once, at the top of `host`.
LogicalResult isolateLaunches(func::FuncOp host, SymbolTable &symbols);

/// Rewrites the launches whose atomic updates of active arrays need more than
/// one block's knowledge: maxima, minima, exchanges and active old values.
LogicalResult rewriteAtomics(func::FuncOp host, ValueRange sources,
                             ValueRange sinks, SymbolTable &symbols);

/// Replaces the active ops that have no rule of their own with ops that have.
void expandForRules(Operation *function, ValueRange sources, ValueRange sinks,
                    SymbolTable &symbols);

/// Makes room in loops and branches for what the reverse pass will need: a trip
/// count in each scf.while, and a twin beside each array that they carry.
class Twins {
public:
  explicit Twins(Operation *function);

  /// Gives each active view and carried array a shadow. `r` must have those of
  /// the arguments and allocations.
  void addShadows(Reverser &r) const;

private:
  Operation *function;
  DenseMap<Value, Value> twins;
};

/// How often the second region has run.
inline Value getTripCount(scf::WhileOp op) { return op.getResults().back(); }

} // namespace mlir::tile

#endif

// The reverse of launches and of calls, and the kernels that it runs.

#ifndef TILE_LIB_AUTODIFF_LAUNCHES_H
#define TILE_LIB_AUTODIFF_LAUNCHES_H

#include "Reverser.h"

namespace mlir::tile {

/// Has the run fail if a launch or a call writes an array that overlaps another
/// of its arguments.
void checkOverlap(Operation *op, const Accesses &accesses);

/// Refuses a kernel that repeats forward atomics for their old values, which a
/// second launch would find different.
LogicalResult checkRepeatable(KernelOp kernel);

/// Writes the adjoint of the kernel that `launch` runs, saves the arrays that
/// it will need, and gives `r` the rule. If it `isLast`, nothing that follows
/// needs what the launch writes. With `mayFuse`, one kernel may then do both
/// passes, and the launch is added to `fused`, for the caller to erase.
LogicalResult planLaunch(LaunchOp launch, Reverser &r, bool isLast,
                         bool mayFuse, SymbolTable &symbols,
                         SmallVector<Operation *> &fused);

/// Checks the signature of the adjoint that `function` names, if it names one.
LogicalResult checkCustomAdjoint(FunctionOpInterface function,
                                 const SymbolTable &symbols);
/// As `planLaunch`, for a launch or a call in a host function that has a custom
/// adjoint.
void planCustomAdjoint(Operation *op, Reverser &r);

/// Launches `adjoint` on the grid of `launch`, with `arguments` and then a
/// gradient array for each argument of `launch` whose number is in `paired`.
LaunchOp emitReverseLaunch(LaunchOp launch, Reverser &r, KernelOp adjoint,
                           ValueRange arguments, ArrayRef<unsigned> paired);

/// Whether `regrid` would change a launch of this adjoint.
bool canRegrid(KernelOp adjoint, int64_t gridAxes);
/// Splits off each gradient that a loop of matmuls adds to, as a launch whose
/// blocks each own their part of it.
void regrid(LaunchOp launch, SymbolTable &symbols);

} // namespace mlir::tile

#endif

// For the passes that change how a kernel's work is cut into blocks.

#ifndef TILE_LIB_CPU_LAUNCHES_H
#define TILE_LIB_CPU_LAUNCHES_H

#include "TileDialect/Codegen/Emitter.h"
#include "TileDialect/IR/TileOps.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::tile::cpu {

/// The kernels that nothing else can launch, each with its launches.
inline llvm::MapVector<KernelOp, SmallVector<LaunchOp>>
findPrivateKernels(SymbolTable &symbols) {
  llvm::MapVector<KernelOp, SmallVector<LaunchOp>> kernels;
  symbols.getOp()->walk([&](LaunchOp launch) {
    auto kernel = symbols.lookup<KernelOp>(launch.getKernel());
    if (kernel.isPrivate() && kernel.getBody().hasOneBlock())
      kernels[kernel].push_back(launch);
  });
  return kernels;
}

inline Value addIndexArgument(KernelOp kernel) {
  (void)kernel.insertArgument(kernel.getNumArguments(),
                              IndexType::get(kernel.getContext()), {},
                              kernel.getLoc());
  return kernel.getArguments().back();
}

/// Has `replace` make what stands in for each `Op` on `axis`, in one op or
/// none, from its result and `given`.
template <typename Op>
void replaceGridOps(KernelOp kernel, unsigned axis, Value given, auto replace) {
  SmallVector<Op> ops;
  kernel.walk([&](Op op) {
    if (op.getAxis() == axis)
      ops.push_back(op);
  });
  for (Op op : ops) {
    Emitter e(op->getNextNode());
    Value value = *replace(e(op.getResult()), e(given));
    op.getResult().replaceUsesWithIf(value, [&](OpOperand &use) {
      return use.getOwner() != value.getDefiningOp();
    });
  }
}

} // namespace mlir::tile::cpu

#endif

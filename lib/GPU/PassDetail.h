// What each pass of the back end needs to include.

#ifndef TILE_LIB_GPU_PASSDETAIL_H
#define TILE_LIB_GPU_PASSDETAIL_H

#include "Encodings.h"
#include "TileDialect/GPU/Passes.h"
#include "TileDialect/GPU/Target.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::tile::device {

/// Reports an unknown name on `module`.
FailureOr<Target> getTarget(ModuleOp module, StringRef arch);

/// Fails unless the kernel is in the form that the front end leaves.
LogicalResult checkCoreOps(KernelOp kernel);
/// Also requires a number of threads, and layouts for that many.
LogicalResult checkLayouts(KernelOp kernel);

/// Calls `visit` on each argument and result that is a tile, in order.
void forEachTile(Operation *root, function_ref<void(Value)> visit);

/// Erases the loads, views and maps with no effects whose results are unused.
void eraseUnusedTiles(Operation *root);

/// Whether a launch has only as many thread blocks as can run at once, which
/// take the blocks in turn.
bool takesTurns(KernelOp kernel);

constexpr int64_t kMapBytes = 128;
constexpr int64_t kMostParameterBytes = 4096;
/// With its tensor maps, if it has any.
int64_t countParameterBytes(KernelOp kernel);

/// In the order of their `TileKernel`s.
SmallVector<gpu::GPUFuncOp> getDeviceFunctions(ModuleOp module);

} // namespace mlir::tile::device

#endif

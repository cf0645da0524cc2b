#include "PassDetail.h"

#include "Anchors.h"
#include "CommonSums.h"
#include "Pipelines.h"
#include "Tapes.h"
#include "TileDialect/Codegen/ABI.h"
#include "TileDialect/Codegen/CoreOps.h"
#include "mlir/IR/Iterators.h"

namespace mlir::tile::device {

FailureOr<Target> getTarget(ModuleOp module, StringRef arch) {
  llvm::Expected<Target> target = Target::get(arch);
  if (!target)
    return module.emitError(llvm::toString(target.takeError()));
  return *target;
}

LogicalResult checkCoreOps(KernelOp kernel) {
  WalkResult walk = kernel.getBody().walk([](Operation *op) -> WalkResult {
    if (isa<ConvertOp>(op) ||
        (isCoreOp(op) && !isa<CallOpInterface, LaunchOp>(op)))
      return WalkResult::advance();
    return op->emitError("cannot lower '")
           << op->getName()
           << "' for a GPU; run tile-inline and tile-normalize first";
  });
  return failure(walk.wasInterrupted());
}

LogicalResult checkLayouts(KernelOp kernel) {
  if (failed(checkCoreOps(kernel)))
    return failure();
  uint64_t threads = kernel.getThreads().value_or(0);
  bool fits =
      llvm::isPowerOf2_64(threads) && threads >= kWarpSize && threads <= 1024;
  forEachTile(kernel, [&](Value tile) {
    auto layout = dyn_cast_if_present<LayoutAttr>(
        cast<RankedTensorType>(tile.getType()).getEncoding());
    if (layout)
      fits &= uint64_t{kWarpSize} << layout.getWarps().size() == threads;
    else
      fits &= isShared(tile.getType()) &&
              isa_and_present<LoadOp, ConvertOp, TransposeOp>(
                  tile.getDefiningOp()) &&
              llvm::all_of(tile.getUses(), [](OpOperand &use) {
                return isSharedOperand(use) || isa<TransposeOp>(use.getOwner());
              });
  });
  return fits ? success()
              : kernel.emitError("run tile-gpu-assign-layouts first");
}

void forEachTile(Operation *root, function_ref<void(Value)> visit) {
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    for (Region &region : op->getRegions())
      llvm::for_each(llvm::make_filter_range(region.getArguments(), isTile),
                     visit);
    llvm::for_each(llvm::make_filter_range(op->getResults(), isTile), visit);
  });
}

void eraseUnusedTiles(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isa<LoadOp, TransposeOp, ConvertOp, MapOp>(op) && isOpTriviallyDead(op))
      op->erase();
  });
}

bool takesTurns(KernelOp kernel) {
  return TapeCounts(kernel).getTotal() != 0 || !findCommonSums(kernel).empty();
}

int64_t countParameterBytes(KernelOp kernel) {
  int64_t bytes =
      int64_t{sizeof(TileLaunch)} + 8 * countWords(kernel.getArgumentTypes());
  int64_t maps = std::ssize(getMappedLoads(kernel));
  return maps == 0
             ? bytes
             : (llvm::divideCeilSigned(bytes, kMapBytes) + maps) * kMapBytes;
}

SmallVector<gpu::GPUFuncOp> getDeviceFunctions(ModuleOp module) {
  SmallVector<gpu::GPUFuncOp> functions;
  for (auto code : module.getOps<gpu::GPUModuleOp>())
    llvm::append_range(functions, code.getOps<gpu::GPUFuncOp>());
  return functions;
}

} // namespace mlir::tile::device

#include "CommonSums.h"

#include "Pipelines.h"
#include "TileDialect/Analysis/Ownership.h"
#include "TileDialect/Codegen/CoreOps.h"

namespace mlir::tile::device {

SmallVector<AtomicAddOp> findCommonSums(KernelOp kernel) {
  // Beside a loop of tensor cores, the atomics hardly count.
  if (kernel->hasAttr(kVariantAttrName) || !getMappedLoads(kernel).empty())
    return {};
  SmallVector<AtomicAddOp> found;
  int64_t registers = 32;
  for (AtomicAddOp op : kernel.getOps<AtomicAddOp>()) {
    Type type = op.getValue().getType();
    Type element = getElementTypeOrSelf(type);
    int64_t needed = countParts(type) * ThreadEmitter::countWords(element);
    if (isa<BlockArgument>(op.getArray()) && !isa<ComplexType>(element) &&
        needed <= registers &&
        llvm::all_of(op.getOffsets(), isLaunchInvariant)) {
      found.push_back(op);
      registers -= needed;
    }
  }
  return found;
}

CommonSums::CommonSums(ThreadEmitter &e, KernelOp kernel) : e(e) {
  for (AtomicAddOp op : findCommonSums(kernel)) {
    Type type = op.getValue().getType();
    Type element = getElementTypeOrSelf(type);
    starts[op] = totals.size();
    totals.append(countParts(type), element.isFloat() ? e.get(-0.0, element)
                                                      : e.getZero(element));
  }
}

ArrayRef<Value> CommonSums::add(Operation *op, ArrayRef<Value> parts) {
  auto own = MutableArrayRef(totals).slice(starts.at(op), parts.size());
  for (auto [total, part] : llvm::zip(own, parts))
    total = combineScalars(e, ReduceKind::Add, false, total, part);
  return own;
}

} // namespace mlir::tile::device

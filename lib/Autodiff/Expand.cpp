// Ops whose derivative is best had by writing them with other ops.

#include "HostArrays.h"
#include "Prepare.h"
#include "TileDialect/Transforms/Steps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::tile {

using Values = Emitter::Values;

/// A loop needs a tape, which lanes have and the elements of a map do not.
static void convertLoopingMap(MapOp map) {
  if (!map.walk([](LoopLikeOpInterface) { return WalkResult::interrupt(); })
           .wasInterrupted())
    return;
  Emitter e(map);
  int64_t lanes = ShapedType::getNumElements(map.getShape());
  auto flatten = [&](Type tile) { return cast<ShapedType>(tile).clone(lanes); };
  Values inputs = llvm::map_to_vector(map.getInputs(), [&](Value v) -> Value {
    return ReshapeOp::create(e, flatten(v.getType()), v);
  });
  auto simt = SimtOp::create(
      e, SmallVector<Type>(llvm::map_range(map.getResultTypes(), flatten)),
      lanes, inputs);
  simt.getRegion().takeBody(map.getRegion());
  simt.getBody()->insertArgument(0U, e.getIndexType(), map.getLoc());
  for (auto [result, flat] : llvm::zip(map.getResults(), simt.getResults()))
    result.replaceAllUsesWith(ReshapeOp::create(e, result.getType(), flat));
  map.erase();
}

/// As launches, they get the derivatives of load, broadcast and store.
static void expandToLaunch(Operation *op, const Accesses &accesses,
                           SymbolTable &symbols) {
  Emitter e(op);
  Value source = op->getOperand(0);
  Value target = op->getOperand(1);
  Value saved;
  if (isArray(source)) {
    requireSameShape(e, source, target, "memref.copy has different sizes");
    if (accesses.mayAlias(source, target)) {
      saved = emitEmptyLike(e, source);
      launchAssignment(e, source, saved, symbols);
    }
  }
  launchAssignment(e, saved ? saved : source, target, symbols);
  if (saved)
    memref::DeallocOp::create(e, saved);
  op->erase();
}

void expandForRules(Operation *function, ValueRange sources, ValueRange sinks,
                    SymbolTable &symbols) {
  Activity activity(function, sources, sinks);
  SmallVector<Operation *> ops;
  function->walk([&](Operation *op) {
    auto reduce = dyn_cast<ReduceOp>(op);
    if (activity.isActive(op) &&
        (reduce ? reduce.getKind().value_or(ReduceKind::Mul) == ReduceKind::Mul
                : isa<FillOp, memref::CopyOp>(op) &&
                      activity.isActive(op->getOperand(0))))
      ops.push_back(op);
  });
  for (Operation *op : ops)
    if (auto reduce = dyn_cast<ReduceOp>(op)) {
      Emitter e(op);
      op->replaceAllUsesWith(expandToTree(e, reduce));
      op->erase();
    } else {
      expandToLaunch(op, activity.accesses, symbols);
    }
  if (!isa<KernelOp>(function))
    return;
  Activity expanded(function, sources, sinks);
  function->walk([&](MapOp map) {
    if (expanded.isActive(map.getOperation()))
      convertLoopingMap(map);
  });
}

} // namespace mlir::tile

// Ops whose derivative is best had by writing them with other ops.

#include "HostArrays.h"
#include "Prepare.h"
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

/// Combines halves until one element is left. Unlike a quotient, that gives the
/// derivative of a product even where a factor is zero.
static void expandToTree(ReduceOp op) {
  Emitter e(op);
  Type element = op.getType().getElementType();
  auto combine = [&](Value a, Value b) {
    auto map = MapOp::create(
        e, a.getType(), ValueRange{a, b},
        [&](OpBuilder &, Location, ValueRange x) {
          if (op.getKind())
            return Values{*(e(x[0]) * e(x[1]))};
          Block &body = op.getCombiner().front();
          IRMapping mapping;
          mapping.map(body.getArguments(), x);
          for (Operation &inner : body.without_terminator())
            e.clone(inner, mapping);
          return Values{mapping.lookupOrDefault(body.back().getOperand(0))};
        });
    return map.getResult(0);
  };
  Value tile = convertElements(
      e, op.getSource(), op.getKind() ? getCotangentType(element) : element);
  for (int64_t axis : op.getAxes()) {
    auto cut = [&](int64_t first, int64_t count) -> Value {
      SmallVector<int64_t> shape(getShapeOf(tile));
      Values offsets(shape.size(), e.toIndex(0));
      shape[axis] = count;
      offsets[axis] = e.toIndex(first);
      return SliceOp::create(e, cast<ShapedType>(tile.getType()).clone(shape),
                             tile, offsets, Value());
    };
    Values odd;
    for (int64_t extent = getShapeOf(tile)[axis]; extent > 1; extent /= 2) {
      if (extent % 2 != 0)
        odd.push_back(cut(extent - 1, 1));
      Value low = cut(0, extent / 2);
      tile = combine(low, cut(extent / 2, extent / 2));
    }
    for (Value rest : odd)
      tile = combine(tile, rest);
  }
  op.replaceAllUsesWith(convertElements(e, tile, element));
  op.erase();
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
    if (auto reduce = dyn_cast<ReduceOp>(op))
      expandToTree(reduce);
    else
      expandToLaunch(op, activity.accesses, symbols);
  if (!isa<KernelOp>(function))
    return;
  Activity expanded(function, sources, sinks);
  function->walk([&](MapOp map) {
    if (expanded.isActive(map.getOperation()))
      convertLoopingMap(map);
  });
}

} // namespace mlir::tile

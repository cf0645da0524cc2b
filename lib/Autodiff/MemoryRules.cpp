// The derivatives of memory ops. A read adds to the array's shadow, a write
// takes the cotangent from it and clears it, and an addition takes it and
// leaves it.

#include "Reverser.h"
#include "TileDialect/Analysis/Ownership.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::tile {

using Values = Reverser::Values;

static void addToShadow(Reverser &r, Value array, ValueRange at, Value g) {
  if (!r.isActive(array))
    return;
  Emitter &e = r.e;
  Value shadow = r.getShadow(array);
  Values offsets = r.getPrimal(at);
  if (e.getEntryBlock().getParent()->getParentOfType<KernelOp>()) {
    AtomicAddOp::create(e, g, shadow, offsets);
    return;
  }
  Value sum = r.getSum(memref::LoadOp::create(e, shadow, offsets), g);
  memref::StoreOp::create(e, sum, shadow, offsets);
}

static Value readShadow(Reverser &r, Value array, ValueRange at, Value value) {
  Value shadow = r.getShadow(array);
  if (!isTile(value))
    return memref::LoadOp::create(r.e, shadow, r.getPrimal(at));
  return LoadOp::create(r.e, getCotangentType(value.getType()), shadow,
                        r.getPrimal(at), Value());
}

/// Whether all blocks along `axis` run `store`, and to the same place.
static bool isRepeatedAlong(Operation *store, ValueRange place, unsigned axis) {
  // Counters and lanes are the same for all blocks if their bounds are.
  Values needed(place);
  DenseSet<Value> given;
  for (Operation *op = store->getParentOp(); !isa<KernelOp>(op);
       op = op->getParentOp())
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      needed.append(
          {loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
      given.insert(loop.getInductionVar());
    } else if (auto simt = dyn_cast<SimtOp>(op)) {
      given.insert(simt.getLane());
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      needed.push_back(branch.getCondition());
    } else {
      return false;
    }
  given.insert_range(store->getParentOfType<KernelOp>().getArguments());
  return llvm::all_of(needed, [&](Value value) {
    return dependsOnlyOn(value, [&](Value v) {
      auto id = v.getDefiningOp<BlockIdOp>();
      return given.contains(v) || (id && id.getAxis() != axis);
    });
  });
}

/// Blocks or lanes that all store one value to one element are strictly a race,
/// but a common one. Where that shows in the indices, only one takes the
/// cotangent.
static void reverseStore(Operation *op, Reverser &r, Value array,
                         ValueRange at) {
  Emitter &e = r.e;
  Value value = op->getOperand(0);
  Expr isFirst = 1;
  for (unsigned axis : r.gridAxes)
    if (isRepeatedAlong(op, op->getOperands().drop_front(), axis))
      isFirst = isFirst & equal(e.make<BlockIdOp>(axis), 0);
  auto simt = op->getParentOfType<SimtOp>();
  bool lanesMeet =
      simt && value.getType().isFloat() && llvm::all_of(at, [&](Value index) {
        return dependsOnlyOn(index, [&](Value v) {
          return v.getDefiningOp<BlockIdOp>() ||
                 !simt.getRegion().isAncestor(v.getParentRegion());
        });
      });
  auto takeAndClear = [&]() -> Values {
    Value shadow = r.getShadow(array);
    Value zero = r.getZero(value);
    if (lanesMeet)
      return {memref::AtomicRMWOp::create(e, arith::AtomicRMWKind::assign, zero,
                                          shadow, r.getPrimal(at))};
    Value g = readShadow(r, array, at, value);
    if (isTile(value))
      StoreOp::create(e, zero, shadow, r.getPrimal(at));
    else
      memref::StoreOp::create(e, zero, shadow, r.getPrimal(at));
    return {g};
  };
  r.add(value, e.choose(isFirst, takeAndClear,
                        [&] { return Values{r.getZero(value)}; })[0]);
}

static void reverseAtomicAdd(AtomicAddOp op, Reverser &r) {
  if (isTile(op.getValue()))
    return r.add(op.getValue(),
                 readShadow(r, op.getArray(), op.getOffsets(), op.getValue()));
  // A scalar outside the array is dropped, but loading it would be an error.
  Emitter &e = r.e;
  Value shadow = r.getShadow(op.getArray());
  Values offsets = r.getPrimal(op.getOffsets());
  Expr inside = 1;
  for (auto [offset, size] :
       llvm::zip(offsets, memref::getMixedSizes(e, e.getLoc(), shadow)))
    inside = inside & below(e.toI64(offset), e.toI64(size));
  Values g = e.choose(
      inside,
      [&] { return Values{memref::LoadOp::create(e, shadow, offsets)}; },
      [&] { return Values{e.get(0, getElementTypeOrSelf(shadow))}; });
  r.add(op.getValue(), g[0]);
}

void attachMemoryRules(MLIRContext &context) {
  attachValueRule<LoadOp>(context, [](auto op, Reverser &r, Value g) {
    addToShadow(r, op.getArray(), op.getOffsets(), g);
    addPadding(
        r, op.getPad(), g, r.getPrimal(op.getOffsets()),
        memref::getMixedSizes(r.e, r.e.getLoc(), r.getPrimal(op.getArray())));
  });
  attachValueRule<memref::LoadOp>(context, [](auto op, Reverser &r, Value g) {
    addToShadow(r, op.getMemref(), op.getIndices(), g);
  });
  attachRule<StoreOp>(context, [](auto op, Reverser &r) {
    reverseStore(op, r, op.getArray(), op.getOffsets());
  });
  attachRule<memref::StoreOp>(context, [](auto op, Reverser &r) {
    reverseStore(op, r, op.getMemref(), op.getIndices());
  });
  attachRule<AtomicAddOp>(
      context, [](auto op, Reverser &r) { reverseAtomicAdd(op, r); });
  attachRule<memref::AtomicRMWOp>(context, [](auto op, Reverser &r) {
    if (op.getKind() != arith::AtomicRMWKind::addf)
      r.refuse(op) << "of these updates, only 'addf' has a derivative; use "
                      "'tile.atomic'";
    else if (r.isActive(op.getResult()))
      r.refuse(op) << "its old value depends on the order of the blocks; pass "
                      "it through tile.stop_gradient";
    else
      r.add(op.getValue(),
            readShadow(r, op.getMemref(), op.getIndices(), op.getValue()));
  });
  // `prepare` has made launches of those whose source is active.
  attachRule<FillOp, memref::CopyOp>(context, [](Operation *op, Reverser &r) {
    Value shadow = r.getShadow(op->getOperand(1));
    FillOp::create(r.e, r.e.get(0, getElementTypeOrSelf(shadow)), shadow);
  });
}

} // namespace mlir::tile

// The derivatives of memory ops. A read adds to the array's shadow, a write
// takes the cotangent from it and clears it, and an addition takes it and
// leaves it.

#include "Reverser.h"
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

static void takeFromShadow(Reverser &r, Value array, ValueRange at, Value value,
                           bool clears) {
  Emitter &e = r.e;
  Value shadow = r.getShadow(array);
  Values offsets = r.getPrimal(at);
  Type type = Emitter::withElement(value, getElementTypeOrSelf(shadow));
  r.add(value, isTile(value)
                   ? Value(LoadOp::create(e, type, shadow, offsets, Value()))
                   : memref::LoadOp::create(e, shadow, offsets));
  if (clears && isTile(value))
    StoreOp::create(e, createZero(e, e.getLoc(), type), shadow, offsets);
  else if (clears)
    memref::StoreOp::create(e, createZero(e, e.getLoc(), type), shadow,
                            offsets);
}

static void reverseAtomicAdd(AtomicAddOp op, Reverser &r) {
  if (isTile(op.getValue()))
    return takeFromShadow(r, op.getArray(), op.getOffsets(), op.getValue(),
                          /*clears=*/false);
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
    takeFromShadow(r, op.getArray(), op.getOffsets(), op.getValue(),
                   /*clears=*/true);
  });
  attachRule<memref::StoreOp>(context, [](auto op, Reverser &r) {
    takeFromShadow(r, op.getMemref(), op.getIndices(), op.getValue(),
                   /*clears=*/true);
  });
  attachRule<AtomicAddOp>(
      context, [](auto op, Reverser &r) { reverseAtomicAdd(op, r); });
  attachRule<memref::AtomicRMWOp>(context, [](auto op, Reverser &r) {
    if (op.getKind() != arith::AtomicRMWKind::addf)
      r.refuse(op) << "of the atomic updates, only 'addf' has a derivative";
    else if (r.isActive(op.getResult()))
      r.refuse(op) << "its old value depends on the order of the blocks; pass "
                      "it through tile.stop_gradient";
    else
      takeFromShadow(r, op.getMemref(), op.getIndices(), op.getValue(),
                     /*clears=*/false);
  });
  // `prepare` has made launches of those whose source is active.
  attachRule<FillOp, memref::CopyOp>(context, [](Operation *op, Reverser &r) {
    Value shadow = r.getShadow(op->getOperand(1));
    FillOp::create(r.e, r.e.get(0, getElementTypeOrSelf(shadow)), shadow);
  });
}

} // namespace mlir::tile

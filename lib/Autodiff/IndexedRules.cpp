// The derivatives of gathers and scatters. They follow those of loads, stores
// and additions; the cotangent of a tile plays the part of an array's shadow.

#include "Reverser.h"

namespace mlir::tile {

/// The access of `op`, as the reverse pass can repeat it.
static IndexedAccess getAccess(Operation *op, const Reverser &r) {
  IndexedAccess access = *IndexedAccess::match(op);
  access.whole = r.getPrimal(access.whole);
  access.indices = r.getPrimal(access.indices);
  if (access.mask)
    access.mask = r.getPrimal(access.mask);
  return access;
}

static void reverseGather(GatherOp op, Reverser &r, Value g) {
  Emitter &e = r.e;
  IndexedAccess access = getAccess(op, r);
  if (Value pad = op.getPad(); pad && r.isActive(pad)) {
    Value outside =
        mapTiles(e, {findPresent(e, access), g},
                 [](ArrayRef<Expr> x) { return select(x[0], 0, x[1]); });
    r.add(pad, sumTo(e, outside, pad.getType()));
  }
  Value source = op.getSource();
  if (!r.isActive(source))
    return;
  Value sum = isArray(source) ? r.getShadow(source) : r.takeOrZero(source);
  r.add(source,
        scatter(e, UpdateKind::Add, g, sum, access.indices, access.mask));
}

static void reverseWrite(Operation *op, Reverser &r) {
  Emitter &e = r.e;
  Value dest = op->getOperand(1);
  IndexedAccess access = getAccess(op, r);
  if (access.kind.value_or(UpdateKind::Add) != UpdateKind::Add ||
      (isa<AtomicOp>(op) && r.isActive(op->getResult(0)))) {
    r.refuse(op) << "it must update an argument of the kernel, not a view, and "
                    "the kernel must change that array in no other way; a "
                    "maximum or a minimum must not read it either";
    return;
  }
  Value g = isArray(dest) ? r.getShadow(dest) : r.take(op->getResult(0));
  if (!g)
    return;
  if (!access.kind && !cast<ScatterOp>(op).getUnique())
    access.mask = findWinners(e, access);
  r.add(access.value, gather(e, g, access.indices, access.shape, access.mask));
  if (!access.kind)
    g = scatter(e, std::nullopt, r.getZero(access.value), g, access.indices,
                access.mask, /*unique=*/true);
  if (isTile(dest))
    r.add(dest, g);
}

void attachIndexedRules(MLIRContext &context) {
  attachValueRule<GatherOp>(
      context, [](auto op, Reverser &r, Value g) { reverseGather(op, r, g); });
  attachRule<ScatterOp, AtomicOp>(
      context, [](Operation *op, Reverser &r) { reverseWrite(op, r); });
}

} // namespace mlir::tile

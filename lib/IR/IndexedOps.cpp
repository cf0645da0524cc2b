// Ops that reach elements by tiles of indices.

#include "Verifiers.h"

using namespace mlir;
using namespace mlir::tile;

std::optional<IndexedAccess> IndexedAccess::match(Operation *op) {
  auto describeWrite = [](auto write) {
    return IndexedAccess{
        write.getDest(),      write.getIndices(), getShapeOf(write.getValue()),
        write.getMask(),      write.getValue(),   write.getKind(),
        write.getIsUnsigned()};
  };
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return describeWrite(scatter);
  if (auto atomic = dyn_cast<AtomicOp>(op))
    return describeWrite(atomic);
  auto gather = dyn_cast<GatherOp>(op);
  if (!gather)
    return std::nullopt;
  return IndexedAccess{gather.getSource(),
                       gather.getIndices(),
                       getShapeOf(gather),
                       gather.getMask(),
                       Value(),
                       std::nullopt};
}

bool tile::isArraySum(Operation *op) {
  auto scatter = dyn_cast<ScatterOp>(op);
  return isa<AtomicAddOp>(op) || (scatter && isArray(scatter.getDest()) &&
                                  scatter.getKind() == UpdateKind::Add);
}

static LogicalResult verifyAccess(Operation *op, Type moved) {
  IndexedAccess access = *IndexedAccess::match(op);
  Type whole = access.whole.getType();
  size_t rank = getShapeOf(access.whole).size();
  if (access.indices.size() != rank)
    return op->emitOpError("expected ")
           << rank << " indices, one for each axis of " << whole << ", but got "
           << access.indices.size();
  if (access.hasOnlyOffsets() && access.shape.size() > rank)
    return op->emitOpError("expected a tile of rank at most ")
           << rank << ", but got " << moved;
  for (auto [i, index] : llvm::enumerate(access.indices))
    if (isTile(index) &&
        failed(verifyBroadcast(op, "index " + Twine(i), getShapeOf(index),
                               access.shape)))
      return failure();
  Type element = getElementTypeOrSelf(whole);
  if (access.kind >= UpdateKind::And && !element.isIntOrIndex())
    return op->emitOpError("expected integers for '")
           << stringifyUpdateKind(*access.kind) << "', but got " << element;
  bool compares =
      access.kind == UpdateKind::Max || access.kind == UpdateKind::Min;
  return success(
      succeeded(verifyOrder(op, element, compares, access.isUnsigned)) &&
      succeeded(verifyElementType(op, whole, moved)));
}

LogicalResult GatherOp::verify() { return verifyAccess(*this, getType()); }

LogicalResult ScatterOp::verify() {
  if (getKind() == UpdateKind::Exchange)
    return emitOpError("has no old values to exchange; leave out the kind, or "
                       "use 'tile.atomic'");
  if (isArray(getDest()) && getResult())
    return emitOpError("changes its array, and so has no result");
  if (isTile(getDest()) &&
      (!getResult() || getResult().getType() != getDest().getType()))
    return emitOpError("expected a result of type ") << getDest().getType();
  return verifyAccess(*this, getValue().getType());
}

LogicalResult AtomicOp::verify() {
  if (isa<ComplexType>(getType().getElementType()))
    return emitOpError("cannot update a complex number in one step; use "
                       "'tile.scatter add' or 'tile.atomic_add'");
  return verifyAccess(*this, getType());
}

using Effects = SmallVectorImpl<MemoryEffects::EffectInstance>;

void GatherOp::getEffects(Effects &effects) {
  if (isArray(getSource()))
    effects.emplace_back(MemoryEffects::Read::get(), &getSourceMutable());
}

void ScatterOp::getEffects(Effects &effects) {
  if (!isArray(getDest()))
    return;
  if (getKind())
    effects.emplace_back(MemoryEffects::Read::get(), &getDestMutable());
  effects.emplace_back(MemoryEffects::Write::get(), &getDestMutable());
}

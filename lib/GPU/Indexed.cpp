// The part of KernelLowering for gathers, scatters and atomics. Each thread
// moves its own elements; a tile that is indexed is in shared memory.

#include "KernelLowering.h"
#include "TileDialect/Codegen/CoreOps.h"

namespace mlir::tile::device {

void KernelLowering::emitIndexed(Operation *op, const IndexedAccess &access) {
  Value moved = access.value ? access.value : op->getResult(0);
  Layout layout = getLayout(moved.getType());
  Type element = getElementTypeOrSelf(moved);
  auto find = [&](Value tile) {
    return tile && isTile(tile) ? std::optional(getTile(tile, layout))
                                : std::nullopt;
  };
  auto indices = llvm::map_to_vector<2>(access.indices, find);
  std::optional<Tile> mask = find(access.mask);
  std::optional<Tile> value = find(access.value);

  std::optional<SharedTile> shared;
  Value data;
  SmallVector<Expr> sizes;
  SmallVector<Expr> strides;
  if (isTile(access.whole)) {
    shared = value ? stage(e, getTile(access.whole)) : getShared(access.whole);
    data = e.advance(shared->buffer, shared->start);
    sizes.assign(shared->shape.begin(), shared->shape.end());
    strides.assign(shared->strides.begin(), shared->strides.end());
  } else {
    ArrayLayout array(e, getScalar(access.whole));
    data = e.toGlobal(array.data);
    sizes = array.sizes;
    strides = array.strides;
  }
  e.announce(!value           ? AccessKind::Reads
             : isArraySum(op) ? AccessKind::Adds
                              : AccessKind::Writes,
             shared ? ValueRange(shared->buffer) : ValueRange());

  auto read = dyn_cast<GatherOp>(op);
  Value pad =
      read && read.getPad() ? getScalar(read.getPad()) : e.getZero(element);
  Tile result(layout, element, [&](Index index) {
    Expr present = e.holdsElement(layout, index);
    if (value)
      present = present & e.isOwner(layout);
    if (mask)
      present = present & e((*mask)[index]);
    Expr distance = 0;
    for (auto [axis, tile] : llvm::enumerate(indices)) {
      Expr at = tile ? e.widen(e((*tile)[index]))
                     : e.toI64(getScalar(access.indices[axis]));
      if (int64_t walked = access.getWalkedAxis(axis); walked >= 0)
        at = at + e.widen(e.getCoordinate(layout, walked) +
                          layout.getCoordinate(index, walked));
      present = present & below(at, sizes[axis]);
      distance = distance + at * strides[axis];
    }
    Value address = e.advance(data, distance * getByteSize(element));
    if (!value)
      return e.load(address, present, pad)[0];
    Value operand = (*value)[index];
    if (!access.kind) {
      e.store(address, present, operand);
      return pad;
    }
    auto update = [&]() -> Values {
      if (!isa<ComplexType>(element))
        return {emitAtomic(
            e, getAtomicKind(*access.kind, access.isUnsigned, element), address,
            operand)};
      emitAtomicAdd(e, address, operand);
      return {pad};
    };
    return e.choose(present, update, [&] { return Values{pad}; })[0];
  });

  if (op->use_empty())
    return;
  Value out = op->getResult(0);
  if (shared && value)
    setTile(out, fetch(e, *shared, getLayout(out.getType())));
  else if (value && layout.getReplicaBits() != 0)
    setTile(out, fetch(e, stage(e, result), layout)); // Only owners have it.
  else
    setTile(out, result);
}

} // namespace mlir::tile::device

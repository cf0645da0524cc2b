#include "Staging.h"

namespace mlir::tile::device {

/// Writes 16-bit results of tensor cores as 8x8 matrices, four at a time.
/// Returns false for any other tile.
static bool writeMatrices(ThreadEmitter &e, const SharedTile &to,
                          const Tile &tile) {
  const Layout &layout = tile.layout;
  if (!e.target.hasMatrixStores() || layout.getRank() != 2 || to.axis != 1 ||
      getByteSize(tile.element) != 2 || tile.values.size() < 8 ||
      layout.getReplicaBits() != 0 ||
      !llvm::isPowerOf2_64(to.shape[0] * to.shape[1]) || to.shape[1] < 8 ||
      !(layout.getRegisterBits() & 1) ||
      ArrayRef(layout.threads).take_front(kLaneBits) !=
          ArrayRef<Index>({2, 4, layout.place(0, 1), layout.place(0, 2),
                           layout.place(0, 4)}))
    return false;
  // Each lane gives the address of one row of one matrix.
  Index rest = layout.getRegisterBits() & ~1;
  Index low = takeLowest(rest);
  Index high = takeLowest(rest);
  Layout rows = layout;
  llvm::copy(std::array{layout.threads[2], layout.threads[3], layout.threads[4],
                        low, high},
             rows.threads.begin());
  Window window(e, to);
  Locator locator(e, window, rows);
  forEachSubset(rest, [&](Index first) {
    Values operands{*e.toNumber(locator.getAddress(first))};
    for (Index index : {first, first | low, first | high, first | low | high})
      operands.append(e.pack({tile[index], tile[index | 1]}));
    e.run("stmatrix.sync.aligned.m8n8.x4.shared.b16 [$0], {$1,$2,$3,$4};",
          operands);
  });
  return true;
}

SharedTile stage(ThreadEmitter &e, const Tile &tile,
                 const SharedLayout &layout) {
  SharedTile shared(e, layout);
  e.announce(AccessKind::Writes, shared.buffer);
  if (!writeMatrices(e, shared, tile))
    write(e, Window(e, shared), tile);
  if (layout.isSwizzled())
    fenceForWarpGroups(e);
  return shared;
}

SharedTile stage(ThreadEmitter &e, const Tile &tile) {
  return stage(e, tile, getSharedLayout(tile.layout, tile.element));
}

SharedTile stagePart(ThreadEmitter &e, const Tile &tile, int64_t axis,
                     int64_t first, int64_t count) {
  Coordinates shape(tile.layout.getShape());
  if (std::exchange(shape[axis], count) == count)
    return stage(e, tile);
  SharedTile part(e, {shape, tile.element, getLaneOrder(tile.layout)});
  e.announce(AccessKind::Writes, part.buffer);
  write(e, placePart(e, part, tile.layout, axis, first), tile);
  return part;
}

Window placePart(ThreadEmitter &e, const SharedTile &part, const Layout &whole,
                 int64_t axis, int64_t first) {
  SmallVector<Expr> offsets(whole.getRank(), 0);
  offsets[axis] = -first;
  return {e, part, offsets, whole.getShape()};
}

Tile fetch(ThreadEmitter &e, const SharedTile &tile, const Layout &layout) {
  e.announce(AccessKind::Reads, tile.buffer);
  return read(e, Window(e, tile), layout);
}

SharedLayout getDenseLayout(ArrayRef<int64_t> shape, Type element) {
  int64_t rank = std::ssize(shape);
  return {shape, element, orderAxes(rank, rank - 1), /*padBytes=*/0};
}

} // namespace mlir::tile::device

// From one layout to another.

#include "Generators.h"

namespace mlir::tile::device {

static Tile convertInSharedMemory(ThreadEmitter &e, const Tile &tile,
                                  const Layout &to) {
  int64_t bytes = getSharedLayout(tile.layout, tile.element).bytes;
  if (bytes <= kMostCopiedBytes)
    return fetch(e, stage(e, tile), to);
  ArrayRef<int64_t> shape = to.getShape();
  int64_t axis = llvm::max_element(shape) - shape.begin();
  int64_t step = countPerRound(shape[axis], bytes);
  Tile result(to, tile.element, [&](Index) { return e.getZero(tile.element); });
  for (int64_t first = 0; first < shape[axis]; first += step) {
    SharedTile part =
        stagePart(e, tile, axis, first, std::min(step, shape[axis] - first));
    e.announce(AccessKind::Reads, part.buffer);
    result = read(e, placePart(e, part, to, axis, first), to,
                  [&](Index index) { return result[index]; });
  }
  return result;
}

Tile emitConversion(ThreadEmitter &e, const Tile &tile, const Layout &to) {
  const Layout &from = tile.layout;
  if (from == to)
    return tile;
  Conversion how = planConversion(from, to);
  if (how == Conversion::SharedMemory)
    return convertInSharedMemory(e, tile, to);

  // The element that this thread wants is in its own warp. Its index there
  // gives the lane that has it, and the register.
  auto getLane = [&](Index index) {
    int64_t lane = 0;
    for (int64_t i : llvm::seq(kLaneBits))
      lane |= int64_t{(index & from.threads[i]) != 0} << i;
    return lane;
  };
  Expr lane = e.weigh(llvm::map_to_vector(to.threads, getLane));
  Index held = from.getRegisterBits();
  Expr ownPart = e.weigh(
      llvm::map_to_vector(to.threads, [&](Index bit) { return bit & held; }));
  return {to, tile.element, [&](Index index) {
            Value chosen;
            forEachSubset(held & to.getThreadBits(), [&](Index part) {
              Value value = tile[(index & held) | part];
              if (!value)
                return;
              if (how == Conversion::Shuffles)
                value = e.shuffle(value, lane + getLane(index),
                                  /*isRelative=*/false);
              chosen = chosen
                           ? *select(equal(ownPart, part), e(value), e(chosen))
                           : value;
            });
            return chosen;
          }};
}

} // namespace mlir::tile::device

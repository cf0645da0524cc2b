#include "TileDialect/Codegen/Narrow.h"

namespace mlir::tile {

/// What `tile` is, apart from transposes and exact conversions.
static Value findSource(Value tile, SmallVector<TransposeOp> &transposes) {
  while (true) {
    if (auto transpose = tile.getDefiningOp<TransposeOp>()) {
      transposes.push_back(transpose);
      tile = transpose.getSource();
      continue;
    }
    auto map = tile.getDefiningOp<MapOp>();
    if (!map)
      return tile;
    auto extension = map.getYielded()[cast<OpResult>(tile).getResultNumber()]
                         .getDefiningOp<arith::ExtFOp>();
    auto input = extension ? dyn_cast<BlockArgument>(extension.getIn())
                           : BlockArgument();
    if (!input || input.getOwner() != map.getBody())
      return tile;
    tile = map.getInputs()[input.getArgNumber()];
  }
}

void narrowOperands(MatmulOp op) {
  std::array<SmallVector<TransposeOp>, 2> transposes;
  std::array sources{findSource(op.getA(), transposes[0]),
                     findSource(op.getB(), transposes[1])};
  Type element = getElementTypeOrSelf(sources[0]);
  if (!isHalfType(element) || element != getElementTypeOrSelf(sources[1]) ||
      !op.getAccumulationType().isF32())
    return;
  OpBuilder builder(op);
  for (auto [i, tile] : llvm::enumerate(sources)) {
    if (getElementTypeOrSelf(op.getOperand(i)) == element)
      continue;
    for (TransposeOp transpose : llvm::reverse(transposes[i]))
      tile = TransposeOp::create(builder, transpose.getLoc(),
                                 transpose.getType().clone(element), tile,
                                 transpose.getPermutation());
    op.setOperand(i, tile);
  }
}

} // namespace mlir::tile

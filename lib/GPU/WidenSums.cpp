#include "PassDetail.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILEGPUWIDENSUMS
#include "TileDialect/GPU/Passes.h.inc"

/// The matmuls that lead from a carried value to its next one, if nothing else
/// sees the sums.
static SmallVector<MatmulOp> findChain(scf::ForOp loop, BlockArgument carried) {
  SmallVector<MatmulOp> chain;
  for (Value sum = carried; sum.hasOneUse(); sum = chain.back()) {
    OpOperand &use = *sum.use_begin();
    if (&use == loop.getTiedLoopYieldedValue(carried))
      return chain;
    auto matmul = dyn_cast<MatmulOp>(use.getOwner());
    if (!matmul || matmul.getAcc() != sum)
      break;
    chain.push_back(matmul);
  }
  return {};
}

static MapOp convertTile(OpBuilder &builder, Value tile, Type element) {
  return MapOp::create(
      builder, tile.getLoc(), cast<ShapedType>(tile.getType()).clone(element),
      tile, [&](OpBuilder &b, Location loc, ValueRange x) {
        return SmallVector<Value>{createConversion(b, loc, x[0], element)};
      });
}

static void widen(scf::ForOp loop, BlockArgument carried) {
  SmallVector<MatmulOp> chain = findChain(loop, carried);
  Type narrow = getElementTypeOrSelf(carried);
  Type wide = narrow;
  for (MatmulOp matmul : chain)
    if (getByteSize(matmul.getAccumulationType()) > getByteSize(wide))
      wide = matmul.getAccumulationType();
  if (wide == narrow || !wide.isFloat())
    return;

  OpBuilder builder(loop);
  OpOperand &initial = *loop.getTiedLoopInit(carried);
  initial.set(convertTile(builder, initial.get(), wide).getResult(0));
  Type type = initial.get().getType();
  carried.setType(type);
  for (MatmulOp matmul : chain)
    matmul->getResult(0).setType(type);
  Value result = loop.getTiedLoopResult(carried);
  result.setType(type);
  builder.setInsertionPointAfter(loop);
  MapOp rounded = convertTile(builder, result, narrow);
  result.replaceAllUsesExcept(rounded.getResult(0), rounded);
}

namespace {
struct WidenSumsPass : impl::TileGPUWidenSumsBase<WidenSumsPass> {
  void runOnOperation() override {
    getOperation().walk([](scf::ForOp loop) {
      for (BlockArgument carried : loop.getRegionIterArgs())
        if (isTile(carried))
          widen(loop, carried);
    });
  }
};
} // namespace

} // namespace mlir::tile

#include "SavedSums.h"

#include "DeadCode.h"
#include "Prepare.h"
#include "TileDialect/Analysis/Ownership.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::tile {

static constexpr StringLiteral kSumAttrName = "tile.sum";

void markSums(KernelOp primal) {
  int64_t largest = 0;
  for (StoreOp store : primal.getOps<StoreOp>())
    if (findSeparatingAxes(store.getArray()) != 0)
      largest = std::max(
          largest, ShapedType::getNumElements(getShapeOf(store.getValue())));
  for (auto [number, loop] : llvm::enumerate(primal.getOps<scf::ForOp>()))
    if (llvm::all_of(loop.getYieldedValues(), [&](Value sum) {
          auto matmul = sum.getDefiningOp<MatmulOp>();
          return matmul && matmul.getType().getRank() == 2 &&
                 matmul.getType().getNumElements() <= largest;
        }))
      loop->setAttr(kSumAttrName, Builder(loop).getI64IntegerAttr(number));
}

static bool onlyReads(scf::ForOp loop) {
  return llvm::all_of(*loop.getBody(), [](Operation &op) {
    return isa<LoadOp>(op) || isMemoryEffectFree(&op);
  });
}

SmallVector<Value> saveSums(LaunchOp launch, KernelOp primal,
                            KernelOp adjoint) {
  DenseMap<Attribute, scf::ForOp> originals;
  for (scf::ForOp loop : primal.getOps<scf::ForOp>())
    if (Attribute number = loop->removeAttr(kSumAttrName))
      originals[number] = loop;
  Emitter host(launch);
  SmallVector<Value> arrays;
  for (scf::ForOp loop : adjoint.getOps<scf::ForOp>()) {
    scf::ForOp original = originals.lookup(loop->removeAttr(kSumAttrName));
    if (!original || original.getResultTypes() != loop.getResultTypes() ||
        !onlyReads(loop))
      continue;
    Emitter saver(original->getNextNode());
    Emitter loader(loop);
    for (auto [sum, again] :
         llvm::zip(original.getResults(), loop.getResults())) {
      Value array = allocateBlockTiles(host, launch, sum.getType());
      arrays.push_back(array);
      StoreOp::create(saver, sum, addArgument(primal, array),
                      getBlockTile(saver, launch, sum.getType()));
      again.replaceAllUsesWith(
          LoadOp::create(loader, sum.getType(), addArgument(adjoint, array),
                         getBlockTile(loader, launch, sum.getType()), Value()));
    }
  }
  if (!arrays.empty())
    removeDeadCode(adjoint, /*keepsForward=*/false);
  return arrays;
}

} // namespace mlir::tile

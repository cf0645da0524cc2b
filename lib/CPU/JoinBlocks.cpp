// A joined block is a loop over neighbouring blocks, in which FewRows.h can
// compute many tiles at once.

#include "FewRows.h"
#include "Launches.h"
#include "Schedule.h"
#include "TileDialect/Analysis/Accesses.h"
#include "TileDialect/Analysis/Ownership.h"
#include "TileDialect/CPU/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILECPUJOINBLOCKS
#include "TileDialect/CPU/Passes.h.inc"

namespace {
/// A sum of matmuls whose columns are shared out along `axis` of the grid.
struct SharedColumns {
  static std::optional<SharedColumns> find(KernelOp kernel);

  BlockArgument a;
  BlockArgument b;
  unsigned axis;
};
} // namespace

std::optional<SharedColumns> SharedColumns::find(KernelOp kernel) {
  // A loop would hide which blocks add to the same elements.
  WalkResult adds = kernel.walk([](Operation *op) {
    return isArraySum(op) ? WalkResult::interrupt() : WalkResult::advance();
  });
  if (adds.wasInterrupted())
    return std::nullopt;
  for (scf::ForOp loop : kernel.getOps<scf::ForOp>()) {
    MatmulOp matmul = cpu::matchContraction(loop);
    if (!matmul || !cpu::hasOneFloatType(matmul))
      continue;
    auto left = matmul.getA().getDefiningOp<LoadOp>();
    auto right = matmul.getB().getDefiningOp<LoadOp>();
    if (!left || !right)
      continue;
    auto a = dyn_cast<BlockArgument>(left.getArray());
    auto b = dyn_cast<BlockArgument>(right.getArray());
    LinearIndex column(right.getOffsets().back());
    for (unsigned axis : llvm::seq(3U))
      if (a && b && column.takeBlockId(axis) == getShapeOf(right)[1])
        return SharedColumns{a, b, axis};
  }
  return std::nullopt;
}

/// The new arguments are the blocks to join, and the old extent of the grid.
static void join(KernelOp kernel, unsigned axis) {
  Value count = cpu::addIndexArgument(kernel);
  Value extent = cpu::addIndexArgument(kernel);
  auto take = [](const Expr &, const Expr &given) { return given; };
  cpu::replaceGridOps<GridDimOp>(kernel, axis, extent, take);

  Block old;
  old.getOperations().splice(old.end(), kernel.front().getOperations(),
                             kernel.front().begin(),
                             kernel.front().back().getIterator());
  Emitter e(&kernel.front().back());
  Expr first = e.make<BlockIdOp>(axis) * e(count);
  auto loop = scf::ForOp::create(
      e, *first, *(first + min(e(count), e(extent) - first)), e.toIndex(1));
  old.walk([&](BlockIdOp id) {
    if (id.getAxis() == axis)
      id.replaceAllUsesWith(loop.getInductionVar());
  });
  loop.getBody()->getOperations().splice(loop.getBody()->begin(),
                                         old.getOperations());
  loop.walk([&](arith::ConstantOp constant) {
    if (constant->getParentOp() == loop)
      constant->moveBefore(loop);
  });
}

static void chooseCount(LaunchOp launch, const SharedColumns &sum) {
  Emitter e(launch);
  auto getSizes = [&](BlockArgument argument) {
    return ArrayLayout(e, launch.getArguments()[argument.getArgNumber()]).sizes;
  };
  Expr rows = getSizes(sum.a).end()[-2];
  Value extent = launch.getGrid()[sum.axis];
  Expr blocks = e.toI64(extent);
  auto share = [&] {
    // Reading an element takes about as long as this many multiply-adds.
    Expr products = cpu::kFewRows;
    for (const Expr &size : getSizes(sum.b))
      products = products * size;
    Expr shift = e(callExternal(e, "tileRtCountHalvings", e.getI64Type(),
                                {e.get(1), e.get(products), e.get(blocks)}));
    return Emitter::Values{e.get(((blocks - 1) >> shift) + 1)};
  };
  Expr count = e(e.choose((rows <= cpu::kBandRows) & (blocks > 1), share,
                          [&] { return Emitter::Values{e.get(1)}; })[0]);
  launch.getGridMutable()[sum.axis].set(e.toIndex((blocks - 1) / count + 1));
  launch.getArgumentsMutable().append({e.toIndex(count), extent});
}

namespace {
struct JoinBlocksPass : impl::TileCPUJoinBlocksBase<JoinBlocksPass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto &[kernel, launches] : cpu::findPrivateKernels(symbols)) {
      std::optional<SharedColumns> sum = SharedColumns::find(kernel);
      if (!sum || llvm::any_of(launches, [&](LaunchOp launch) {
            return launch.getGrid().size() <= sum->axis;
          }))
        continue;
      for (LaunchOp launch : launches)
        chooseCount(launch, *sum);
      join(kernel, sum->axis);
    }
  }
};
} // namespace

} // namespace mlir::tile

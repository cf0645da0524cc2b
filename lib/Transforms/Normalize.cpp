#include "Rewrites.h"
#include "TileDialect/Analysis/Accesses.h"
#include "TileDialect/IR/TileOps.h"
#include "TileDialect/Transforms/Passes.h"
#include "TileDialect/Transforms/Steps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Transforms/Transforms.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILENORMALIZE
#include "TileDialect/Transforms/Passes.h.inc"

using Values = SmallVector<Value>;

bool convertToMap(RewriterBase &rewriter, Operation *op) {
  if (!op->hasTrait<OpTrait::Elementwise>() || !touchesTiles(op))
    return false;
  rewriter.setInsertionPoint(op);
  Values tiles(llvm::make_filter_range(op->getOperands(), isTile));
  rewriter.replaceOpWithNewOp<MapOp>(
      op, op->getResultTypes(), tiles,
      [&](OpBuilder &b, Location, ValueRange elements) {
        IRMapping mapping;
        mapping.map(tiles, elements);
        Operation *scalar = b.clone(*op, mapping);
        for (Value result : scalar->getResults())
          result.setType(getElementTypeOrSelf(result));
        return Values(scalar->getResults());
      });
  return true;
}

static void convertToBranches(IRRewriter &rewriter, scf::IndexSwitchOp op) {
  Location loc = op.getLoc();
  Region *rest = &op.getDefaultRegion();
  Operation *last = nullptr;
  for (auto [key, region] : llvm::zip(op.getCases(), op.getCaseRegions())) {
    rewriter.setInsertionPoint(op);
    Value matches = arith::CmpIOp::create(
        rewriter, loc, arith::CmpIPredicate::eq, op.getArg(),
        arith::ConstantIndexOp::create(rewriter, loc, key));
    auto branch = scf::IfOp::create(rewriter, loc, op.getResultTypes(), matches,
                                    /*addThenBlock=*/false,
                                    /*addElseBlock=*/false);
    branch.getThenRegion().takeBody(region);
    if (last) {
      Block *block = rewriter.createBlock(&branch.getElseRegion());
      last->moveBefore(block, block->end());
      scf::YieldOp::create(rewriter, loc, last->getResults());
    } else {
      branch.getElseRegion().takeBody(*rest);
    }
    last = branch;
  }
  rewriter.replaceOp(op, last);
}

/// Replaces `op` with the only block of its only region.
static void inlineRegion(IRRewriter &rewriter, Operation *op) {
  Block &body = op->getRegion(0).front();
  Operation *yield = body.getTerminator();
  rewriter.inlineBlockBefore(&body, op);
  rewriter.replaceOp(op, yield->getOperands());
  rewriter.eraseOp(yield);
}

LogicalResult normalizeControlFlow(Operation *root) {
  IRRewriter rewriter(root->getContext());
  WalkResult walk = root->walk([&](Operation *op) -> WalkResult {
    rewriter.setInsertionPoint(op);
    if (auto forall = dyn_cast<scf::ForallOp>(op))
      return scf::forallToForLoop(rewriter, forall);
    if (auto parallel = dyn_cast<scf::ParallelOp>(op);
        parallel && failed(scf::parallelForToNestedFors(rewriter, parallel)))
      return op->emitError(
          "cannot lower a reducing 'scf.parallel'; use scf.for");
    return success();
  });
  root->walk([&](Operation *op) {
    rewriter.setInsertionPoint(op);
    auto cases = dyn_cast<scf::IndexSwitchOp>(op);
    if (cases && !cases.getCases().empty())
      convertToBranches(rewriter, cases);
    else if (cases ||
             (isa<scf::ExecuteRegionOp>(op) && op->getRegion(0).hasOneBlock()))
      inlineRegion(rewriter, op);
  });
  return failure(walk.wasInterrupted());
}

/// Code for any float type converts by way of f64. MLIR folds that detour
/// unless the type grows, and on a CPU it would halve every vector of its map.
static void shortenConversion(IRRewriter &rewriter, arith::TruncFOp op) {
  auto extension = op.getIn().getDefiningOp<arith::ExtFOp>();
  if (extension && isHalfType(extension.getIn().getType()) &&
      op.getType().isF32())
    rewriter.replaceOpWithNewOp<arith::ExtFOp>(op, op.getType(),
                                               extension.getIn());
}

static void normalize(IRRewriter &rewriter, Operation *op) {
  rewriter.setInsertionPoint(op);
  if (convertToMap(rewriter, op))
    return;
  if (auto truncation = dyn_cast<arith::TruncFOp>(op))
    return shortenConversion(rewriter, truncation);
  auto atomic = dyn_cast<memref::AtomicRMWOp>(op);
  if (!atomic || !onlyAdds(atomic) || !op->getParentOfType<KernelOp>())
    return;
  AtomicAddOp::create(rewriter, op->getLoc(), atomic.getValue(),
                      atomic.getMemref(), atomic.getIndices());
  rewriter.eraseOp(op);
}

namespace {
struct NormalizePass : impl::TileNormalizeBase<NormalizePass> {
  using Base::Base;

  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    if (failed(normalizeControlFlow(getOperation())))
      return signalPassFailure();
    for (auto function : getOperation().getOps<FunctionOpInterface>())
      expandComposites(function,
                       forCPU ? ExpandFor::CPU : ExpandFor::AnyTarget);
    getOperation().walk([&](Operation *op) { normalize(rewriter, op); });
    if (failed(expandComplexArithmetic(getOperation())))
      signalPassFailure();
  }
};
} // namespace

} // namespace mlir::tile

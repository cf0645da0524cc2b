#include "TileDialect/Codegen/Passes.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Rewrite/PatternApplicator.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILEFLATTEN
#include "TileDialect/Codegen/Passes.h.inc"

/// Inner ops come before those that hold them.
template <typename Dialect>
static SmallVector<Operation *> findOps(ModuleOp module) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isa_and_present<Dialect>(op->getDialect()) &&
        !op->hasTrait<OpTrait::IsTerminator>())
      ops.push_back(op);
  });
  return ops;
}

static LogicalResult expandViews(ModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  memref::populateExpandStridedMetadataPatterns(patterns);
  return applyOpPatternsGreedily(
      findOps<memref::MemRefDialect>(module), std::move(patterns),
      GreedyRewriteConfig().setStrictness(
          GreedyRewriteStrictness::ExistingAndNewOps));
}

/// From the back, so that each split of a block moves only a few ops.
template <typename Dialect>
static LogicalResult lowerAll(ModuleOp module,
                              void (*populate)(RewritePatternSet &)) {
  RewritePatternSet patterns(module.getContext());
  populate(patterns);
  FrozenRewritePatternSet frozen(std::move(patterns));
  PatternApplicator applicator(frozen);
  applicator.applyDefaultCostModel();
  PatternRewriter rewriter(module.getContext());
  SmallVector<Operation *> ops = findOps<Dialect>(module);
  for (Operation *op : llvm::reverse(ops))
    if (failed(applicator.matchAndRewrite(op, rewriter)))
      return op->emitOpError("cannot be lowered to branches and arithmetic");
  return success();
}

namespace {
struct FlattenPass : impl::TileFlattenBase<FlattenPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(expandViews(module)) ||
        failed(lowerAll<affine::AffineDialect>(
            module, populateAffineToStdConversionPatterns)) ||
        failed(lowerAll<scf::SCFDialect>(
            module, populateSCFToControlFlowConversionPatterns)))
      signalPassFailure();
  }
};
} // namespace

} // namespace mlir::tile

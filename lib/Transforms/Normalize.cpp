#include "Rewrites.h"
#include "TileDialect/Analysis/Accesses.h"
#include "TileDialect/Codegen/Butterfly.h"
#include "TileDialect/Codegen/FFTPlan.h"
#include "TileDialect/IR/TileOps.h"
#include "TileDialect/Transforms/Passes.h"
#include "TileDialect/Transforms/Steps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Transforms/Transforms.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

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

/// The real and the imaginary parts of a tile, as tiles of `part`.
static ValueRange split(OpBuilder &builder, Value tile, Type part,
                        bool isUnsigned) {
  Type type = Emitter::withElement(tile, part);
  return MapOp::create(builder, tile.getLoc(), TypeRange{type, type}, tile,
                       [&](OpBuilder &b, Location loc, ValueRange x) {
                         Value z = createConversion(
                             b, loc, x[0], ComplexType::get(part), isUnsigned);
                         return Values{complex::ReOp::create(b, loc, z),
                                       complex::ImOp::create(b, loc, z)};
                       })
      .getResults();
}

static void expandComplexMatmul(IRRewriter &rewriter, MatmulOp op) {
  Location loc = op.getLoc();
  Type part = getPartType(op.getAccumulationType());
  ValueRange a = split(rewriter, op.getA(), part, op.getIsUnsigned());
  ValueRange b = split(rewriter, op.getB(), part, op.getIsUnsigned());
  Values acc(2);
  if (op.getAcc())
    acc = split(rewriter, op.getAcc(), part, /*isUnsigned=*/false);
  auto product = [&](Value left, Value right, Value sum) -> Value {
    return MatmulOp::create(rewriter, loc, op.getType().clone(part), left,
                            right, sum, /*isUnsigned=*/false, op.getTf32Attr());
  };
  Values parts{product(a[0], b[0], acc[0]), product(a[1], b[1], {}),
               product(a[0], b[1], product(a[1], b[0], acc[1]))};
  Type element = op.getType().getElementType();
  rewriter.replaceOpWithNewOp<MapOp>(
      op, op.getType(), parts, [&](OpBuilder &b, Location, ValueRange x) {
        Value z = complex::CreateOp::create(
            b, loc, ComplexType::get(part),
            arith::SubFOp::create(b, loc, x[0], x[1]), x[2]);
        return Values{createConversion(b, loc, z, element)};
      });
}

static void expandBluestein(IRRewriter &rewriter, FFTOp op) {
  Location loc = op.getLoc();
  int64_t axis = op.getTransformAxis();
  BluesteinPlan plan(op.getLength(), op.getInverse());
  auto multiply = [&](Value tile, ArrayRef<std::complex<double>> factors) {
    SmallVector<int64_t> shape(op.getType().getRank(), 1);
    shape[axis] = std::ssize(factors);
    Value line = arith::ConstantOp::create(
        rewriter, loc, getComplexAttr(op.getType().clone(shape), factors));
    Value all = BroadcastOp::create(rewriter, loc, tile.getType(), line);
    return MapOp::create(rewriter, loc, tile.getType(), ValueRange{tile, all},
                         [](OpBuilder &b, Location at, ValueRange x) {
                           return Values{
                               complex::MulOp::create(b, at, x[0], x[1])};
                         })
        .getResult(0);
  };
  // A slice both pads with zeros and crops.
  Values origin(op.getType().getRank(),
                arith::ConstantIndexOp::create(rewriter, loc, 0));
  auto resize = [&](Value tile, int64_t length) -> Value {
    SmallVector<int64_t> shape(op.getType().getShape());
    shape[axis] = length;
    return SliceOp::create(rewriter, loc, op.getType().clone(shape), tile,
                           origin, Value());
  };
  auto transform = [&](Value tile, bool inverse) -> Value {
    return FFTOp::create(rewriter, loc, tile, inverse, op.getAxisAttr());
  };
  Value padded =
      resize(multiply(op.getSource(), plan.chirp), std::ssize(plan.filter));
  Value convolved =
      transform(multiply(transform(padded, false), plan.filter), true);
  rewriter.replaceOp(op,
                     multiply(resize(convolved, op.getLength()), plan.chirp));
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

static void normalize(IRRewriter &rewriter, Operation *op) {
  rewriter.setInsertionPoint(op);
  if (convertToMap(rewriter, op))
    return;
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](MatmulOp matmul) {
        if (isa<ComplexType>(matmul.getType().getElementType()))
          expandComplexMatmul(rewriter, matmul);
      })
      .Case([&](FFTOp fft) {
        if (!hasSmallFactors(fft.getLength()))
          expandBluestein(rewriter, fft);
      })
      .Case([&](StopGradientOp stop) {
        rewriter.replaceOp(stop, stop.getSource());
      })
      .Case([&](memref::AtomicRMWOp atomic) {
        if (!onlyAdds(atomic) || !op->getParentOfType<KernelOp>())
          return;
        AtomicAddOp::create(rewriter, op->getLoc(), atomic.getValue(),
                            atomic.getMemref(), atomic.getIndices());
        rewriter.eraseOp(op);
      });
}

namespace {
struct NormalizePass : impl::TileNormalizeBase<NormalizePass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    if (failed(normalizeControlFlow(getOperation())))
      return signalPassFailure();
    getOperation().walk([&](Operation *op) { normalize(rewriter, op); });
    if (failed(expandComplexArithmetic(getOperation())))
      signalPassFailure();
  }
};
} // namespace

} // namespace mlir::tile

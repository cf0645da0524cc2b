// Chooses which composite ops to expand, and holds the short expansions.

#include "Expansions.h"
#include "TileDialect/Codegen/CoreOps.h"
#include "TileDialect/Codegen/FFTPlan.h"
#include "TileDialect/Transforms/Steps.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile {

using Expansion = std::optional<Values>;

static Values expandConcat(Emitter &e, ConcatOp op) {
  Value whole = createZero(e, e.getLoc(), op.getType());
  Values offsets(op.getType().getRank(), e.toIndex(0));
  int64_t first = 0;
  for (Value input : op.getInputs()) {
    offsets[op.getAxis()] = e.toIndex(first);
    whole = UpdateOp::create(e, input, whole, offsets);
    first += getShapeOf(input)[op.getAxis()];
  }
  return {whole};
}

static Values expandFlip(Emitter &e, FlipOp op) {
  int64_t axis = op.getAxis();
  Expr positions = e(getPositions(e, op, axis));
  return {takeAlong(e, op.getSource(), axis,
                    *(op.getType().getDimSize(axis) - 1 - positions))};
}

/// One line for each element.
static Values expandPrint(Emitter &e, PrintOp op) {
  Value first = *llvm::find_if(op.getValues(), isTile);
  SmallVector<StringRef> places(getShapeOf(first).size(), "{}");
  std::string text = "[" + llvm::join(places, ", ") + "]" +
                     (op.getText().empty() ? "" : " ") + op.getText().str();
  e.nest(getShapeOf(first), [&](ArrayRef<Expr> at) {
    Values position =
        llvm::map_to_vector(at, [&](const Expr &i) { return e.toIndex(i); });
    Values scalars = position;
    for (Value value : op.getValues())
      scalars.push_back(isTile(value)
                            ? ExtractOp::create(e, getElementTypeOrSelf(value),
                                                value, position, Value())
                            : value);
    PrintOp::create(e, text, scalars);
  });
  return {};
}

/// The ops that neither autodiff nor a back end knows.
static Expansion expandAlways(Emitter &e, Operation *op) {
  return llvm::TypeSwitch<Operation *, Expansion>(op)
      .Case<ArgMaxOp, ArgMinOp>([&](auto) { return expandSearch(e, op); })
      .Case([&](SortOp sort) { return expandSort(e, sort); })
      .Case([&](RFFTOp fft) { return expandRFFT(e, fft); })
      .Case([&](IRFFTOp fft) { return expandIRFFT(e, fft); })
      .Case([&](FFT2Op fft) {
        Value tile = fft.getSource();
        for (int64_t axis : fft.getTransformAxes())
          tile = FFTOp::create(e, tile, fft.getInverse(),
                               e.getI64IntegerAttr(axis));
        return Values{tile};
      })
      .Case([&](ReduceOp reduce) {
        return op->getNumResults() > 1 ? Expansion(expandToTree(e, reduce))
                                       : std::nullopt;
      })
      .Case<GatherOp, ScatterOp, AtomicOp>(
          [&](auto) { return simplifyAccess(e, op); })
      .Default(std::nullopt);
}

static Expansion expandForGradients(Emitter &e, Operation *op) {
  auto scan = dyn_cast<ScanOp>(op);
  if (scan && scan.getKind() >= ReduceKind::Max &&
      isDifferentiable(scan.getType(0)) && !scan.getExclusive())
    return expandExtremeScan(e, scan);
  if (scan && (scan.getKind() != ReduceKind::Add || scan.getExclusive()))
    return expandScan(e, scan);
  if (Expansion simpler = expandAlways(e, op))
    return simpler;
  auto scatter = dyn_cast<ScatterOp>(op);
  auto isFrozen = [](Value v) { return v.getDefiningOp<StopGradientOp>(); };
  if (scatter && scatter.getKind() >= UpdateKind::Max && scatter.getResult() &&
      isDifferentiable(scatter.getValue().getType()) &&
      !(isFrozen(scatter.getValue()) && isFrozen(scatter.getDest())))
    return expandExtremeScatter(e, scatter);
  return std::nullopt;
}

static Expansion expandForBackEnd(Emitter &e, Operation *op, bool isCPU) {
  auto when = [&](bool applies, auto expand, auto typed) {
    return applies ? Expansion(expand(e, typed)) : std::nullopt;
  };
  return llvm::TypeSwitch<Operation *, Expansion>(op)
      .Case([&](ScanOp scan) {
        return when(!isCPU || !isCoreOpOnCPU(op), expandScan, scan);
      })
      .Case([&](CholeskyOp factor) { return expandCholesky(e, factor); })
      .Case([&](TriangularSolveOp solve) {
        return expandTriangularSolve(e, solve);
      })
      .Case([&](RandomOp random) { return expandRandom(e, random); })
      .Case<StopGradientOp, StraightThroughOp>(
          [&](auto) { return Values{op->getOperand(0)}; })
      .Case([&](FFTOp fft) {
        return when(!hasSmallFactors(fft.getLength()), expandBluestein, fft);
      })
      .Case([&](PrintOp print) {
        return when(touchesTiles(op), expandPrint, print);
      })
      .Case([&](MatmulOp matmul) {
        return when(!isCPU && isa<ComplexType>(getElementTypeOrSelf(matmul)),
                    expandComplexMatmul, matmul);
      })
      .Case([&](ConcatOp join) { return when(!isCPU, expandConcat, join); })
      .Case([&](FlipOp flip) { return when(!isCPU, expandFlip, flip); })
      .Default([&](Operation *) { return expandAlways(e, op); });
}

namespace {

struct Worklist : OpBuilder::Listener {
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    // A map may be a draft that is erased again; it is never composite.
    if (isa<TileDialect>(op->getDialect()) && !isa<MapOp, YieldOp>(op))
      ops.push_back(op);
  }

  SmallVector<Operation *> ops;
};

} // namespace

void expandComposites(FunctionOpInterface function, ExpandFor user) {
  Worklist worklist;
  function.getFunctionBody().walk(
      [&](Operation *op) { worklist.notifyOperationInserted(op, {}); });
  if (worklist.ops.empty())
    return;
  Emitter e(worklist.ops.front());
  e.setListener(&worklist);
  // In this order, an op is expanded before the one whose region holds it.
  for (size_t i = 0; i < worklist.ops.size(); ++i) {
    Operation *op = worklist.ops[i];
    e.setInsertionPoint(op);
    e.setLoc(op->getLoc());
    Expansion results = user == ExpandFor::Gradients
                            ? expandForGradients(e, op)
                            : expandForBackEnd(e, op, user == ExpandFor::CPU);
    if (results) {
      for (auto [old, value] : llvm::zip(op->getResults(), *results))
        old.replaceAllUsesWith(value);
      op->erase();
    } else if (user != ExpandFor::Gradients && IndexedAccess::match(op)) {
      normalizeAccess(e, op, /*writesInOrder=*/user == ExpandFor::CPU);
    }
  }
}

} // namespace mlir::tile

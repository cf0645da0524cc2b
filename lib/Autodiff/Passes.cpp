// The two passes, and the registration of the rules.

#include "TileDialect/Autodiff/Passes.h"

#include "TileDialect/Autodiff/GradientEntry.h"
#include "TileDialect/Transforms/Steps.h"
#include "Vjp.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILEAUTODIFF
#define GEN_PASS_DEF_TILEEXPANDVJP
#include "TileDialect/Autodiff/Passes.h.inc"

void registerDerivativeRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, TileDialect *,
                            func::FuncDialect *, math::MathDialect *,
                            memref::MemRefDialect *, scf::SCFDialect *,
                            vector::VectorDialect *) {
    attachScalarRules(*context);
    attachVectorRules(*context);
    attachTileRules(*context);
    attachAlgebraRules(*context);
    attachIndexedRules(*context);
    attachMemoryRules(*context);
    attachRegionRules(*context);
    attachCallRule(*context);
  });
}

namespace {
struct ExpandVjpPass : impl::TileExpandVjpBase<ExpandVjpPass> {
  void runOnOperation() override {
    if (failed(expandVjps(getOperation())))
      signalPassFailure();
  }
};

struct AutodiffPass : impl::TileAutodiffBase<AutodiffPass> {
  using Base::Base;

  FailureOr<func::FuncOp> addEntry(FunctionOpInterface primal) {
    GradientRequest request{{}, {}, accumulate, !forward, {}};
    if (!wanted.empty())
      request.wanted.emplace(wanted.begin(), wanted.end());
    if (!seeded.empty())
      request.seeded.emplace(seeded.begin(), seeded.end());
    FailureOr<func::FuncOp> entry = addGradientEntry(primal, request);
    if (failed(entry) || !function.empty())
      return entry;
    auto vjp = cast<VjpOp>(entry->front().front());
    bool hasOutputs = !vjp.getResultCotangents().empty() ||
                      !vjp.getCotangents().empty() || accumulate;
    if (vjp.getGradients().empty() || !hasOutputs)
      entry->erase();
    return entry;
  }

  LogicalResult run() {
    ModuleOp module = getOperation();
    SmallVector<FunctionOpInterface> primals;
    bool hasVjp = module.walk([](VjpOp) { return WalkResult::interrupt(); })
                      .wasInterrupted();
    DenseSet<Attribute> adjoints;
    for (Operation &op : module)
      if (auto name = op.getAttrOfType<FlatSymbolRefAttr>(kAdjointAttrName))
        adjoints.insert(name.getAttr());
    for (auto candidate : module.getOps<FunctionOpInterface>())
      if (hasEntrySignature(candidate) &&
          (function.empty() ? !hasVjp && candidate.isPublic() &&
                                  !adjoints.contains(candidate.getNameAttr())
                            : candidate.getName() == function))
        primals.push_back(candidate);
    if (primals.empty() && !function.empty())
      return module.emitError("there is no kernel or host function @")
             << function;
    for (FunctionOpInterface primal : primals)
      if (failed(addEntry(primal)))
        return failure();
    return expandVjps(module);
  }

  void runOnOperation() override {
    if (failed(checkCalls(getOperation())) || failed(run()))
      signalPassFailure();
  }
};
} // namespace

} // namespace mlir::tile

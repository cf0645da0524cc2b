#include "TileDialect/IR/TileOps.h"
#include "TileDialect/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Verifier.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILEINLINE
#include "TileDialect/Transforms/Passes.h.inc"

static bool needsHost(Operation *op) {
  return isa<LaunchOp, FillOp, memref::AllocOp, memref::AllocaOp,
             memref::DeallocOp, memref::CopyOp>(op);
}

static bool needsKernel(Operation *op) {
  return touchesTiles(op) || isa<BlockIdOp, GridDimOp>(op);
}

static Operation *findOp(Operation *root, bool (*matches)(Operation *)) {
  Operation *found = nullptr;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    found = matches(op) ? op : nullptr;
    return found ? WalkResult::interrupt() : WalkResult::advance();
  });
  return found;
}

namespace {
class InlinePass : public impl::TileInlineBase<InlinePass> {
  void runOnOperation() override {
    SymbolTable table(getOperation());
    symbols = &table;
    flattened.clear();
    open.clear();
    for (auto kernel : getOperation().getOps<KernelOp>())
      if (failed(inlineKernel(kernel)))
        return signalPassFailure();
    if (failed(removeHelpers()))
      signalPassFailure();
  }

  LogicalResult inlineKernel(KernelOp kernel) {
    if (failed(flatten(kernel)))
      return failure();
    if (Operation *op = findOp(kernel, needsHost))
      return op->emitOpError("belongs in a host function, not in a kernel");
    // Only now can the verifier see whether the calls in maps were pure.
    return verify(kernel);
  }

  /// Inlines all calls in `function`, callees first.
  LogicalResult flatten(Operation *function) {
    if (!flattened.insert(function).second)
      return success();
    open.insert(function);
    SmallVector<func::CallOp> calls;
    function->walk([&](func::CallOp call) { calls.push_back(call); });
    for (func::CallOp call : calls) {
      auto callee = symbols->lookup<func::FuncOp>(call.getCallee());
      if (open.contains(callee))
        return call.emitOpError("is recursive, which kernels do not allow");
      if (!callee.getBody().hasOneBlock())
        return call.emitOpError("needs a callee whose body is one block, since "
                                "a kernel runs it; use scf for control flow");
      if (failed(flatten(callee)))
        return failure();
      inlineCall(call, callee.front());
    }
    open.erase(function);
    return success();
  }

  static void inlineCall(func::CallOp call, Block &body) {
    OpBuilder builder(call);
    IRMapping mapping;
    mapping.map(body.getArguments(), call.getOperands());
    for (Operation &op : body.without_terminator())
      builder.clone(op, mapping)->walk([&](Operation *copy) {
        copy->setLoc(CallSiteLoc::get(copy->getLoc(), call.getLoc()));
      });
    for (auto [result, returned] :
         llvm::zip(call.getResults(), body.back().getOperands()))
      result.replaceAllUsesWith(mapping.lookup(returned));
    call.erase();
  }

  /// Deletes the functions that no host code can reach or run, and checks that
  /// the rest are host functions.
  LogicalResult removeHelpers() {
    auto functions = llvm::to_vector(getOperation().getOps<func::FuncOp>());
    SetVector<Operation *> hosts;
    for (func::FuncOp function : functions)
      if (function.isPublic() && hasEntrySignature(function) &&
          !(flattened.contains(function) && findOp(function, needsKernel)))
        hosts.insert(function);
    for (size_t i = 0; i < hosts.size(); ++i) {
      if (Operation *op = findOp(hosts[i], needsKernel))
        return op->emitOpError("belongs in a kernel, not in a host function");
      hosts[i]->walk([&](func::CallOp call) {
        hosts.insert(symbols->lookup(call.getCallee()));
      });
    }
    for (func::FuncOp function : functions)
      if (!hosts.contains(function))
        symbols->erase(function);
    return success();
  }

  SymbolTable *symbols = nullptr;
  DenseSet<Operation *> flattened;
  /// The chain of calls being inlined.
  DenseSet<Operation *> open;
};
} // namespace

} // namespace mlir::tile

#include "TileDialect/Analysis/Accesses.h"
#include "TileDialect/Transforms/Passes.h"
#include "TileDialect/Transforms/Steps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Verifier.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILEINLINE
#include "TileDialect/Transforms/Passes.h.inc"

/// Each level of calls can double the size.
static constexpr size_t kMaxInlinedOps = 1'000'000;

static bool needsHost(Operation *op) {
  return isa<LaunchOp, FillOp, VjpOp, EmptyLikeOp, AssertDisjointOp,
             memref::AllocOp, memref::AllocaOp, memref::DeallocOp,
             memref::CopyOp>(op);
}

static bool needsKernel(Operation *op) {
  return touchesTiles(op) || isa<BlockIdOp, GridDimOp, SimtOp, AtomicAddOp>(op);
}

/// A constant may be anywhere, since only lanes can use it.
static bool isStrayVectorOp(Operation *op) {
  auto holdsVectors = [](TypeRange types) {
    return llvm::any_of(types, llvm::IsaPred<VectorType>);
  };
  return (holdsVectors(op->getOperandTypes()) ||
          holdsVectors(op->getResultTypes())) &&
         !isa<arith::ConstantOp>(op) && !op->getParentOfType<SimtOp>();
}

static Operation *findOp(Operation *root, bool (*matches)(Operation *)) {
  Operation *found = nullptr;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    found = matches(op) ? op : nullptr;
    return found ? WalkResult::interrupt() : WalkResult::advance();
  });
  return found;
}

LogicalResult checkPlaces(FunctionOpInterface function) {
  bool isKernel = isa<KernelOp>(*function);
  if (Operation *op = findOp(function, isKernel ? needsHost : needsKernel))
    return op->emitOpError(isKernel
                               ? "belongs in a host function, not in a kernel"
                               : "belongs in a kernel, not in a host function");
  if (Operation *op = findOp(function, isStrayVectorOp))
    return op->emitOpError("uses a vector, which only 'tile.simt' allows");
  // Only now can the verifier see whether the calls in maps were pure.
  return verify(function);
}

/// Returns all the ops that it made.
static SmallVector<Operation *> inlineCall(func::CallOp call, Block &body) {
  OpBuilder builder(call);
  IRMapping mapping;
  SmallVector<Operation *> copies;
  mapping.map(body.getArguments(), call.getOperands());
  for (Operation &op : body.without_terminator())
    builder.clone(op, mapping)->walk([&](Operation *copy) {
      copy->setLoc(CallSiteLoc::get(copy->getLoc(), call.getLoc()));
      copies.push_back(copy);
    });
  for (auto [result, returned] :
       llvm::zip(call.getResults(), body.back().getOperands()))
    result.replaceAllUsesWith(mapping.lookup(returned));
  call.erase();
  return copies;
}

LogicalResult inlineCalls(Operation *function, const SymbolTable &symbols,
                          function_ref<bool(func::FuncOp)> shouldInline) {
  // Each call, with the chain of functions that led to it.
  SmallVector<std::pair<func::CallOp, SmallVector<Operation *>>> pending;
  function->walk([&](func::CallOp call) { pending.push_back({call, {}}); });
  for (size_t count = 0; !pending.empty();) {
    auto [call, chain] = pending.pop_back_val();
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (!shouldInline(callee))
      continue;
    if (llvm::is_contained(chain, callee))
      return call.emitOpError("is recursive, which kernels and differentiated "
                              "functions do not allow");
    if (!callee.getBody().hasOneBlock())
      return call.emitOpError(
          "needs a callee whose body is one block, since it is in a kernel or "
          "is differentiated; use scf for control flow");
    chain.push_back(callee);
    if (count > kMaxInlinedOps)
      return function->emitError("its calls are past the limit of ")
             << kMaxInlinedOps << " ops in all";
    for (Operation *copy : inlineCall(call, callee.front())) {
      ++count;
      if (failed(checkNesting(copy)))
        return failure();
      if (auto inner = dyn_cast<func::CallOp>(copy))
        pending.emplace_back(inner, chain);
    }
  }
  return success();
}

namespace {
class InlinePass : public impl::TileInlineBase<InlinePass> {
  void runOnOperation() override {
    SymbolTable table(getOperation());
    symbols = &table;
    inlined.clear();
    if (Operation *op = findOp(getOperation(),
                               [](Operation *op) { return isa<VjpOp>(op); })) {
      op->emitError("run tile-expand-vjp first");
      return signalPassFailure();
    }
    for (auto function : getOperation().getOps<FunctionOpInterface>())
      if (auto adjoint = dyn_cast_if_present<FlatSymbolRefAttr>(
              function->removeAttr(kAdjointAttrName)))
        inlined.insert(table.lookup(adjoint.getValue()));
    auto note = [&](func::FuncOp callee) {
      inlined.insert(callee);
      return true;
    };
    for (auto kernel : getOperation().getOps<KernelOp>())
      if (failed(inlineCalls(kernel, table, note)) ||
          failed(checkPlaces(kernel)))
        return signalPassFailure();
    if (failed(removeHelpers()))
      signalPassFailure();
  }

  static bool reachesKernelOp(Operation *function) {
    bool found = false;
    walkReachable(function, [&](Operation *op) {
      // A host function may launch kernels, whose ops are in their place.
      found |= (needsKernel(op) || isStrayVectorOp(op)) &&
               !op->getParentOfType<KernelOp>();
    });
    return found;
  }

  /// Deletes the functions that no host code can reach or run, and checks that
  /// the rest are host functions.
  LogicalResult removeHelpers() {
    auto functions = llvm::to_vector(getOperation().getOps<func::FuncOp>());
    SetVector<Operation *> hosts;
    for (func::FuncOp function : functions)
      if (function.isPublic() && hasEntrySignature(function) &&
          !(inlined.contains(function) && reachesKernelOp(function)))
        hosts.insert(function);
    for (size_t i = 0; i < hosts.size(); ++i) {
      if (failed(checkPlaces(cast<FunctionOpInterface>(hosts[i]))))
        return failure();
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
  /// The functions that kernels call, and the custom adjoints.
  DenseSet<Operation *> inlined;
};
} // namespace

} // namespace mlir::tile

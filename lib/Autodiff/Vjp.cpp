#include "Vjp.h"

#include "DeadCode.h"
#include "Launches.h"
#include "Prepare.h"
#include "TileDialect/Transforms/Steps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::tile {

VjpOperands::VjpOperands(VjpOp op, func::FuncOp host) {
  auto get = [&](OperandRange operands) {
    return operands.empty()
               ? ValueRange()
               : ValueRange(host.getArguments().slice(
                     operands.getBeginOperandIndex(), operands.size()));
  };
  grid = get(op.getGrid());
  arguments = get(op.getArguments());
  resultCotangents = get(op.getResultCotangents());
  for (auto [i, argument] : llvm::enumerate(arguments))
    pairs.push_back({argument, {}, {}, "argument " + std::to_string(i), {}});
  for (auto [i, array] : llvm::zip(op.getSeeded(), get(op.getCotangents())))
    pairs[i].cotangent = array;
  for (auto [i, array] : llvm::zip(op.getWanted(), get(op.getGradients()))) {
    pairs[i].gradient = array;
    if (op.getAccumulate())
      pairs[i].cotangent = array;
  }
}

namespace {
class Expander {
public:
  explicit Expander(ModuleOp module) : module(module), symbols(module) {}

  LogicalResult run() {
    for (auto function : module.getOps<FunctionOpInterface>())
      if (failed(checkCustomAdjoint(function, symbols)))
        return failure();
    if (failed(expandAllIn(module)))
      return failure();
    tidyKernels();
    return success();
  }

private:
  LogicalResult expandAllIn(Operation *root) {
    SmallVector<VjpOp> ops;
    root->walk([&](VjpOp op) { ops.push_back(op); });
    return success(
        llvm::all_of(ops, [&](VjpOp op) { return succeeded(expand(op)); }));
  }

  /// A function that takes the operands of `op` and runs only the primal.
  func::FuncOp createHost(VjpOp op) {
    auto callee = symbols.lookup<FunctionOpInterface>(op.getCallee());
    OpBuilder builder(op.getContext());
    auto host = func::FuncOp::create(
        builder, op.getLoc(), (op.getCallee() + ".gradients").str(),
        builder.getFunctionType(op.getOperandTypes(), callee.getResultTypes()));
    host.setPrivate();
    symbols.insert(host);
    Emitter e(op.getLoc(), host.addEntryBlock());
    VjpOperands operands(op, host);
    ValueRange results;
    if (auto function = dyn_cast<func::FuncOp>(*callee))
      results =
          func::CallOp::create(e, function, operands.arguments).getResults();
    else
      LaunchOp::create(e, op.getCallee(), operands.grid, operands.arguments);
    func::ReturnOp::create(e, results);
    return host;
  }

  LogicalResult expand(VjpOp op) {
    if (!open.insert(op.getCalleeAttr()))
      return op.emitOpError("is recursive");
    func::FuncOp host = createHost(op);
    // A tile.vjp within becomes ordinary code first.
    if (failed(inlinePlainCalls(host, symbols)) || failed(expandAllIn(host)) ||
        failed(inlinePlainCalls(host, symbols)) ||
        failed(isolateLaunches(host, symbols)))
      return failure();
    open.pop_back();

    VjpOperands operands(op, host);
    auto builder = OpBuilder::atBlockBegin(&host.front());
    for (auto global : host.getOps<memref::GetGlobalOp>()) {
      operands.pairs.push_back(
          {global, {}, {}, ("@" + global.getName()).str(), {}});
      builder.setInsertionPointAfter(global);
    }
    operands.start = UnrealizedConversionCastOp::create(
        builder, op.getLoc(), TypeRange(), ValueRange());
    checkArrays(host, operands);
    bool keepsForward = !op.getBackward();
    auto locals = differentiateHost(host, operands, keepsForward, symbols);
    if (failed(locals))
      return failure();
    if (!keepsForward) {
      host.front().back().setOperands({});
      host.setType(builder.getFunctionType(host.getArgumentTypes(), {}));
    }
    bindShadows(host, operands, *locals, keepsForward, symbols);
    operands.start->erase();
    IRRewriter(op).replaceOpWithNewOp<func::CallOp>(op, host,
                                                    op->getOperands());
    return success();
  }

  /// Erases the launches that have nothing left to do, and the kernels that are
  /// unused or the same as an earlier one.
  void tidyKernels() {
    SmallVector<KernelOp> distinct;
    SmallVector<KernelOp> owned;
    for (auto kernel : module.getOps<KernelOp>())
      if (kernel->removeAttr(kOwnedAttrName))
        owned.push_back(kernel);
      else if (!kernel->hasAttr(kAdjointAttrName))
        distinct.push_back(kernel);
    llvm::for_each(owned, removeMarks);
    DenseSet<Operation *> used;
    module.walk([&](LaunchOp launch) {
      auto kernel = symbols.lookup<KernelOp>(launch.getKernel());
      if (!llvm::is_contained(owned, kernel))
        return;
      if (llvm::all_of(kernel.front(),
                       [](Operation &op) { return isMemoryEffectFree(&op); }))
        return launch.erase();
      const auto *same = llvm::find_if(distinct, [&](KernelOp other) {
        return other.getFunctionType() == kernel.getFunctionType() &&
               other.getThreads() == kernel.getThreads() &&
               OperationEquivalence::isRegionEquivalentTo(
                   &other.getBody(), &kernel.getBody(),
                   OperationEquivalence::None);
      });
      kernel = same == distinct.end() ? distinct.emplace_back(kernel) : *same;
      launch.setKernel(kernel.getName());
      used.insert(kernel);
    });
    for (KernelOp kernel : owned)
      if (!used.contains(kernel))
        symbols.erase(kernel);
  }

  ModuleOp module;
  SymbolTable symbols;
  /// The callees of the ops that are being expanded.
  SetVector<Attribute> open;
};
} // namespace

LogicalResult expandVjps(ModuleOp module) {
  return failure(failed(checkSupported(module)) ||
                 failed(Expander(module).run()));
}

} // namespace mlir::tile

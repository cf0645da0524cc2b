// The first step on a differentiated function: it and its kernels become copies
// that hide nothing behind a call or a global.

#include "Prepare.h"
#include "TileDialect/Transforms/Steps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::tile {

KernelOp cloneKernel(KernelOp kernel, const Twine &name, SymbolTable &symbols) {
  KernelOp copy = kernel.clone();
  copy.setName(name.str());
  copy.setPrivate();
  copy->setAttr(kOwnedAttrName, UnitAttr::get(copy.getContext()));
  symbols.insert(copy);
  return copy;
}

Value addArgument(KernelOp kernel, Value array) {
  Value argument = kernel.front().addArgument(array.getType(), array.getLoc());
  kernel.setType(FunctionType::get(kernel.getContext(),
                                   kernel.front().getArgumentTypes(), {}));
  return argument;
}

Value allocateBlockTiles(Emitter &host, LaunchOp launch, Type tile) {
  SmallVector<int64_t> shape(launch.getGrid().size(), ShapedType::kDynamic);
  llvm::append_range(shape, cast<ShapedType>(tile).getShape());
  Value array = memref::AllocOp::create(
      host, MemRefType::get(shape, getElementTypeOrSelf(tile)),
      launch.getGrid());
  launch.getArgumentsMutable().append(array);
  return array;
}

SmallVector<Value> getBlockTile(Emitter &e, LaunchOp launch, Type tile) {
  SmallVector<Value> offsets;
  for (int64_t axis : llvm::seq(std::ssize(launch.getGrid())))
    offsets.push_back(BlockIdOp::create(e, axis));
  offsets.append(cast<ShapedType>(tile).getRank(), e.toIndex(0));
  return offsets;
}

LogicalResult inlinePlainCalls(Operation *function, SymbolTable &symbols) {
  return inlineCalls(function, symbols, [](func::FuncOp callee) {
    return !callee->hasAttr(kAdjointAttrName);
  });
}

static LogicalResult simplify(FunctionOpInterface function) {
  WalkResult walk = function.walk([](Operation *op) -> WalkResult {
    if (!isa<PushOp, PopOp>(op))
      return WalkResult::advance();
    return op->emitError("cannot differentiate code that uses the tape, as the "
                         "reverse pass of this op does");
  });
  if (walk.wasInterrupted() || failed(checkPlaces(function)) ||
      failed(normalizeControlFlow(function)))
    return failure();
  expandComposites(function, ExpandFor::Gradients);
  return success();
}

static LogicalResult isolate(LaunchOp launch, SymbolTable &symbols) {
  auto original = symbols.lookup<KernelOp>(launch.getKernel());
  KernelOp kernel =
      cloneKernel(original, original.getName() + ".primal", symbols);
  launch.setKernel(kernel.getName());
  if (failed(inlinePlainCalls(kernel, symbols)) || failed(simplify(kernel)))
    return failure();

  OpBuilder builder(launch);
  Block &body = kernel.front();
  SmallVector<Value> arguments(launch.getArguments());
  kernel.walk([&](memref::GetGlobalOp global) {
    arguments.push_back(builder.clone(*global)->getResult(0));
    global.replaceAllUsesWith(
        body.addArgument(global.getType(), global.getLoc()));
    global.erase();
  });
  launch.getArgumentsMutable().assign(arguments);
  kernel.removeArgAttrsAttr();
  kernel.setType(builder.getFunctionType(body.getArgumentTypes(), {}));
  return success();
}

/// The argument stays, so that messages can give the user's numbers.
static void mergeRepeatedArrays(LaunchOp launch, KernelOp kernel) {
  DenseMap<Value, Value> first;
  for (auto [array, argument] :
       llvm::zip(launch.getArguments(), kernel.getArguments()))
    if (isArray(array) && !first.try_emplace(array, argument).second)
      argument.replaceAllUsesWith(first[array]);
}

LogicalResult isolateLaunches(func::FuncOp host, SymbolTable &symbols) {
  if (failed(simplify(host)))
    return failure();
  SmallVector<LaunchOp> launches;
  host.walk([&](LaunchOp launch) {
    if (!getCustomAdjoint(launch))
      launches.push_back(launch);
  });
  for (LaunchOp launch : launches)
    if (failed(isolate(launch, symbols)))
      return failure();

  SmallVector<memref::GetGlobalOp> globals;
  host.walk([&](memref::GetGlobalOp global) { globals.push_back(global); });
  DenseMap<Attribute, Value> named;
  for (memref::GetGlobalOp global : globals) {
    auto [entry, isNew] = named.try_emplace(global.getNameAttr(), global);
    if (isNew) {
      global->moveBefore(&host.front().front());
    } else {
      global.replaceAllUsesWith(entry->second);
      global.erase();
    }
  }
  for (LaunchOp launch : launches)
    mergeRepeatedArrays(launch, symbols.lookup<KernelOp>(launch.getKernel()));
  return success();
}

} // namespace mlir::tile

// Functions and kernels that name their own adjoint.

#include "HostArrays.h"
#include "Launches.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::tile {

using Values = Emitter::Values;

static FunctionType getAdjointType(FunctionOpInterface primal) {
  SmallVector<Type> inputs(primal.getArgumentTypes());
  SmallVector<Type> results;
  llvm::append_range(inputs, primal.getResultTypes());
  for (Type type :
       llvm::make_filter_range(primal.getArgumentTypes(), isDifferentiable))
    if (isa<MemRefType>(type) || isa<KernelOp>(*primal))
      inputs.push_back(getShadowType(type));
    else
      results.push_back(getCotangentType(type));
  for (Type type :
       llvm::make_filter_range(primal.getResultTypes(), isDifferentiable))
    inputs.push_back(getCotangentType(type));
  return FunctionType::get(primal.getContext(), inputs, results);
}

/// An op by which `function`, or one that it runs, reaches a global that may
/// change.
static Operation *findMutableGlobal(Operation *function,
                                    const SymbolTable &symbols) {
  Operation *found = nullptr;
  walkReachable(function, [&](Operation *op) {
    auto global = dyn_cast<memref::GetGlobalOp>(op);
    if (global &&
        !symbols.lookup<memref::GlobalOp>(global.getName()).getConstant())
      found = op;
  });
  return found;
}

LogicalResult checkCustomAdjoint(FunctionOpInterface function,
                                 const SymbolTable &symbols) {
  Attribute attribute = function->getAttr(kAdjointAttrName);
  if (!attribute)
    return success();
  auto name = dyn_cast<FlatSymbolRefAttr>(attribute);
  auto adjoint =
      name ? symbols.lookup<FunctionOpInterface>(name.getValue()) : nullptr;
  if (!adjoint || adjoint->getName() != function->getName() ||
      adjoint.isExternal())
    return function.emitOpError("expected '")
           << kAdjointAttrName << "' to name a '" << function->getName()
           << "' with a body, but got " << attribute;
  if (llvm::any_of(function.getResultTypes(), llvm::IsaPred<MemRefType>))
    return function.emitOpError(
        "returns an array, so it cannot name an adjoint");
  if (adjoint.getFunctionType() != getAdjointType(function))
    return adjoint.emitOpError("is the adjoint of @")
           << function.getName() << ", so expected the type "
           << getAdjointType(function) << ", but got "
           << adjoint.getFunctionType();
  for (Operation *root : {function.getOperation(), adjoint.getOperation()})
    if (Operation *global = findMutableGlobal(root, symbols))
      return global->emitOpError("hides an array from the adjoint of @")
             << function.getName()
             << "; make it constant, or pass it as an argument";
  return success();
}

static void emitReverseCall(func::CallOp call, Reverser &r,
                            ValueRange arguments) {
  Emitter &e = r.e;
  Values inputs = r.getPrimal(arguments);
  inputs.append(r.getPrimal(call.getResults()));
  Values receivers;
  for (Value operand : call.getOperands())
    if (!isDifferentiable(operand.getType()))
      continue;
    else if (isArray(operand))
      inputs.push_back(r.getShadow(operand));
    else
      receivers.push_back(operand);
  for (Value result : call.getResults())
    if (isDifferentiable(result.getType()))
      inputs.push_back(r.takeOrZero(result));
  auto reverse = func::CallOp::create(
      e, cast<func::FuncOp>(*getCustomAdjoint(call)), inputs);
  for (auto [operand, g] : llvm::zip(receivers, reverse.getResults()))
    r.add(operand, g);
}

void planCustomAdjoint(Operation *op, Reverser &r) {
  FunctionOpInterface adjoint = getCustomAdjoint(op);
  Accesses needed(adjoint);
  Emitter e(op);
  e.setInsertionPointAfter(op);
  Values arguments(getCallee(op).second);
  Values snapshots;
  SmallVector<unsigned> paired;
  for (auto [i, argument] : llvm::enumerate(arguments)) {
    if (isDifferentiable(argument.getType()))
      paired.push_back(i);
    unsigned effects =
        isArray(argument) ? needed.getEffects(adjoint.getArgument(i)) : 0;
    if (effects != 0 && (effects != Access::Reads ||
                         r.activity.accesses.mayChangeAfter(op, argument)))
      argument = snapshots.emplace_back(emitSnapshot(e, argument));
  }
  r.setRule(op, [=, &r] {
    if (auto launch = dyn_cast<LaunchOp>(op))
      emitReverseLaunch(launch, r, cast<KernelOp>(*adjoint), arguments, paired);
    else
      emitReverseCall(cast<func::CallOp>(op), r, arguments);
    for (Value snapshot : snapshots)
      memref::DeallocOp::create(r.e, r.getPrimal(snapshot));
  });
}

void attachCallRule(MLIRContext &context) {
  // In a kernel, which cannot save an array.
  attachRule<func::CallOp>(context, [](func::CallOp call, Reverser &r) {
    for (const Access &access : r.activity.accesses.by(call))
      if (access.changes() ||
          r.activity.accesses.mayChangeAfter(call, access.array)) {
        r.refuse(call)
            << "in a kernel, a function with a custom adjoint can take "
               "only arrays that neither it nor later ops change";
        return;
      }
    emitReverseCall(call, r, call.getOperands());
  });
}

} // namespace mlir::tile

// An adjoint kernel has the grid of its primal. It takes the primal's
// arguments, as they were before the launch, and a shadow for each active one.
// Each block runs as much of the primal again as it needs, and then the
// reverse.

#include "Launches.h"

#include "DeadCode.h"
#include "HostArrays.h"
#include "Prepare.h"
#include "SavedSums.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::tile {

using Values = Emitter::Values;

static StringRef getUserName(FunctionOpInterface function) {
  return function.getName().rsplit(".primal").first;
}

/// A store to a view that repeats an element would give each repeat the
/// cotangent.
static void checkViews(KernelOp kernel, const Activity &activity) {
  kernel.walk([&](memref::SubViewOp view) {
    if (!activity.isActive(view.getResult()) ||
        !(activity.accesses.getEffects(view) & Access::Writes))
      return;
    Emitter e(view);
    for (auto [size, stride] :
         llvm::zip(view.getMixedSizes(), view.getMixedStrides()))
      if (Expr holds = (e.toI64(size) <= 1) | !equal(e.toI64(stride), 0);
          !holds.is(1))
        markNeeded(cf::AssertOp::create(
            e, e.get(holds, e.getI1Type()),
            "cannot differentiate a view with a stride of 0 of an array that "
            "the kernel stores to"));
  });
}

/// Appends the shadows' arguments and the reverse pass to `kernel`.
static LogicalResult differentiate(KernelOp kernel, ValueRange grid,
                                   ArrayRef<unsigned> paired,
                                   SymbolTable &symbols) {
  Values active = llvm::map_to_vector(
      paired, [&](unsigned i) -> Value { return kernel.getArgument(i); });
  expandForRules(kernel, active, active, symbols);
  Twins twins(kernel);
  Activity activity(kernel, active, active);
  Reverser r(kernel, activity);
  Emitter &e = r.e;
  Block &body = kernel.front();
  for (Value argument : active)
    r.shadows[argument] =
        body.addArgument(getShadowType(argument.getType()), argument.getLoc());
  kernel.setType(e.getFunctionType(body.getArgumentTypes(), {}));
  for (auto [axis, extent] : llvm::enumerate(grid))
    if (!isOneInteger(extent))
      r.gridAxes.push_back(axis);
  checkViews(kernel, activity);
  twins.addShadows(r);
  if (failed(r.run()))
    return failure();
  for (Value scalar : active)
    if (Value g = r.take(scalar))
      AtomicAddOp::create(e, g, r.shadows.at(scalar), ValueRange());
  return success();
}

LogicalResult checkRepeatable(KernelOp kernel) {
  WalkResult walk = kernel.walk([](Operation *op) -> WalkResult {
    if (!isa<memref::AtomicRMWOp, AtomicOp>(op) || op->use_empty() ||
        !isForward(op) || isNeeded(op))
      return WalkResult::advance();
    return op->emitError("cannot differentiate '")
           << op->getName()
           << "': the reverse pass needs its old value, which differs from run "
              "to run; store that in an earlier launch";
  });
  return failure(walk.wasInterrupted());
}

void checkOverlap(Operation *op, const Accesses &accesses) {
  auto [callee, arguments] = getCallee(op);
  Accesses inside(callee);
  SmallVector<unsigned> effects = llvm::map_to_vector(
      callee.getArguments(), [&](Value v) { return inside.getEffects(v); });
  DisjointArrays arrays;
  for (auto [i, array] : llvm::enumerate(arguments)) {
    bool changes = effects[i] & ~Access::Reads;
    // A view may repeat an element. Arguments of the function that are not
    // views of one array have been checked at its start.
    bool mayClash =
        changes &&
        !cast<MemRefType>(array.getType()).getLayout().isIdentity() &&
        !llvm::is_contained(
            op->getParentOfType<FunctionOpInterface>().getArguments(), array);
    for (auto [j, other] : llvm::enumerate(arguments))
      mayClash |= i != j && effects[i] && effects[j] &&
                  (effects[i] | effects[j]) != Access::Reads &&
                  accesses.mayAlias(array, other);
    if (mayClash)
      arrays.add(array, changes,
                 "argument " + Twine(i) + " of @" + getUserName(callee));
  }
  Emitter e(op);
  arrays.emit(e);
}

LaunchOp emitReverseLaunch(LaunchOp launch, Reverser &r, KernelOp adjoint,
                           ValueRange arguments, ArrayRef<unsigned> paired) {
  Emitter &e = r.e;
  Values all = r.getPrimal(arguments);
  SmallVector<std::pair<Value, Value>> scalars;
  for (unsigned i : paired) {
    Value argument = launch.getArguments()[i];
    if (isArray(argument)) {
      all.push_back(r.getShadow(argument));
      continue;
    }
    all.push_back(
        memref::AllocOp::create(e, getShadowType(argument.getType())));
    emitClear(e, all.back());
    scalars.emplace_back(argument, all.back());
  }
  auto reverse = LaunchOp::create(e, adjoint.getName(),
                                  r.getPrimal(launch.getGrid()), all);
  for (auto [scalar, sum] : scalars) {
    r.add(scalar, memref::LoadOp::create(e, sum, ValueRange()));
    memref::DeallocOp::create(e, sum);
  }
  return reverse;
}

LogicalResult planLaunch(LaunchOp launch, Reverser &r, bool isLast,
                         bool mayFuse, SymbolTable &symbols,
                         SmallVector<Operation *> &fused) {
  const Accesses &accesses = r.activity.accesses;
  auto primal = symbols.lookup<KernelOp>(launch.getKernel());
  StringRef name = getUserName(primal);

  SmallVector<unsigned> paired;
  for (BlockArgument argument : primal.getArguments())
    if (r.isActive(argument) && !argument.use_empty())
      paired.push_back(argument.getArgNumber());
  // The last launch may not have to run at all.
  if (!isLast)
    markSums(primal);
  KernelOp both = cloneKernel(primal, name + ".vjp", symbols);
  if (failed(differentiate(both, launch.getGrid(), paired, symbols)))
    return failure();
  KernelOp adjoint = cloneKernel(both, name + ".adjoint", symbols);
  removeDeadCode(adjoint, /*keepsForward=*/false);
  bool fuses =
      isLast && mayFuse && !canRegrid(adjoint, std::ssize(launch.getGrid()));
  symbols.erase(fuses ? adjoint : both);

  Values arguments(launch.getArguments());
  Values snapshots;
  Values sums;
  if (fuses) {
    adjoint = both;
    removeDeadCode(adjoint, /*keepsForward=*/true);
    removeMarks(adjoint);
    fused.push_back(launch);
  } else {
    if (failed(checkRepeatable(adjoint)))
      return failure();
    sums = saveSums(launch, primal, adjoint);
    Emitter e(launch);
    Accesses needed(adjoint);
    for (auto [i, array] : llvm::enumerate(arguments)) {
      auto changes = [&](const Access &access) {
        return access.changes() && access.array == array;
      };
      if (isArray(array) && needed.getEffects(adjoint.getArgument(i)) &&
          (llvm::any_of(accesses.by(launch), changes) ||
           accesses.mayChangeAfter(launch, array)))
        array = snapshots.emplace_back(emitSnapshot(e, array));
    }
  }
  r.setRule(launch, [=, &r, &symbols] {
    LaunchOp reverse = emitReverseLaunch(launch, r, adjoint, arguments, paired);
    reverse.getArgumentsMutable().append(r.getPrimal(sums));
    if (!fuses)
      regrid(reverse, symbols);
    for (Value array : llvm::concat<const Value>(snapshots, sums))
      memref::DeallocOp::create(r.e, r.getPrimal(array));
  });
  return success();
}

} // namespace mlir::tile

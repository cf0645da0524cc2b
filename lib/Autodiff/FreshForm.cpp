#include "FreshForm.h"

#include "HostArrays.h"
#include "Prepare.h"
#include "TileDialect/Analysis/Ownership.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::tile {

SmallVector<BlockArgument> FreshForm::findArguments(Operation *op,
                                                    Value array) const {
  SmallVector<BlockArgument> found;
  auto [kernel, operands] = getCallee(op);
  if (isa<LaunchOp>(op) && isOwnedByOneLaunch(kernel))
    for (auto [operand, argument] : llvm::zip(operands, kernel.getArguments()))
      if (operand == array)
        found.push_back(argument);
  return found;
}

static Operation *getFunction(BlockArgument argument) {
  return argument.getOwner()->getParentOp();
}

/// Whether `all`, the accesses to some arrays, has `op` only with `array`,
/// once.
static bool isOnlyAccess(ArrayRef<Access> all, Operation *op, Value array) {
  return llvm::count_if(all, [&](const Access &a) { return a.op == op; }) ==
             1 &&
         llvm::any_of(all, [&](const Access &a) {
           return a.op == op && a.array == array;
         });
}

/// Erases the stores of zeros that no load of their block can see.
static void dropClears(BlockArgument shadow) {
  Accesses accesses(getFunction(shadow));
  ArrayRef<Access> all = accesses.to(shadow);
  // Control flow may put another array in its place.
  for (Value other : shadow.getOwner()->getArguments())
    if (other != shadow && accesses.mayAlias(other, shadow))
      return;
  auto ops = llvm::map_to_vector(all, [](const Access &a) { return a.op; });
  bool loopsMatter = !tripsAreSeparate(shadow, ops);
  SmallVector<Operation *> dead;
  for (const Access &write : all) {
    auto sees = [&](const Access &read) {
      return read.effects & Access::Reads &&
             (&read > &write || (loopsMatter && mayPrecede(write.op, read.op)));
    };
    if (isa<StoreOp, ScatterOp, memref::StoreOp>(write.op) &&
        write.effects == Access::Writes && llvm::none_of(all, sees))
      dead.push_back(write.op);
  }
  for (Operation *op : dead)
    op->erase();
}

void FreshForm::dropLastClears(Value shadow) const {
  Accesses accesses(host);
  ArrayRef<Access> all = accesses.to(shadow);
  for (const Access &last : llvm::reverse(all)) {
    if (last.op->getParentOp() != host || !isOnlyAccess(all, last.op, shadow))
      return;
    if (isa<FillOp>(last.op)) {
      last.op->erase();
      continue;
    }
    for (BlockArgument argument : findArguments(last.op, shadow))
      dropClears(argument);
    if (last.effects & Access::Reads)
      return;
  }
}

/// For each axis of the array, the axis of the grid that steps along it by
/// whole tiles from zero, or -1 if the offset is zero.
static std::optional<SmallVector<int64_t>>
matchTiling(AtomicAddOp add, ArrayRef<int64_t> extents, int64_t gridAxes) {
  SmallVector<int64_t> axes;
  for (auto [offset, extent] : llvm::zip(add.getOffsets(), extents)) {
    LinearIndex index(offset);
    int64_t &found = axes.emplace_back(-1);
    for (int64_t axis : llvm::seq(gridAxes))
      if (int64_t step = index.takeBlockId(axis)) {
        if (step != extent || found >= 0)
          return std::nullopt;
        found = axis;
      }
    if (index.constant != 0 || !index.terms.empty())
      return std::nullopt;
  }
  if (!llvm::all_of(llvm::seq(gridAxes),
                    [&](int64_t axis) { return llvm::count(axes, axis) == 1; }))
    return std::nullopt;
  return axes;
}

bool FreshForm::overwriteFirst(Value shadow) const {
  Accesses accesses(host);
  ArrayRef<Access> all = accesses.to(shadow);
  if (all.empty() || all[0].op->getParentOp() != host ||
      !isOnlyAccess(all, all[0].op, shadow))
    return false;
  SmallVector<BlockArgument> arguments = findArguments(all[0].op, shadow);
  if (arguments.size() != 1 || !arguments[0].hasOneUse())
    return false;
  auto launch = cast<LaunchOp>(all[0].op);
  auto add = dyn_cast<AtomicAddOp>(*arguments[0].user_begin());
  if (!add || !isa<KernelOp>(add->getParentOp()) || !isTile(add.getValue()))
    return false;
  SmallVector<int64_t> extents(add.getOffsets().size(), 1);
  llvm::copy(llvm::reverse(getShapeOf(add.getValue())), extents.rbegin());
  auto axes = matchTiling(add, extents, std::ssize(launch.getGrid()));
  if (!axes)
    return false;

  OpBuilder builder(add);
  StoreOp::create(builder, add.getLoc(), add.getValue(), add.getArray(),
                  add.getOffsets());
  add.erase();
  Emitter e(launch);
  Expr covers = 1;
  for (auto [size, extent, axis] :
       llvm::zip(memref::getMixedSizes(e, e.getLoc(), shadow), extents, *axes))
    covers = covers & ((e.toI64(size) + (extent - 1)) / extent <=
                       (axis < 0 ? 1 : e.toI64(launch.getGrid()[axis])));
  e.when(!covers, [&] { emitClear(e, shadow); });
  return true;
}

bool FreshForm::narrow(Value shadow, Type element) const {
  SmallVector<BlockArgument> arguments;
  SmallVector<FillOp> fills;
  for (Operation *user :
       SetVector<Operation *>(shadow.user_begin(), shadow.user_end())) {
    SmallVector<BlockArgument> found = findArguments(user, shadow);
    arguments.append(found);
    if (auto fill = dyn_cast<FillOp>(user))
      fills.push_back(fill);
    else if (found.empty() && !isa<memref::DimOp>(user))
      return false;
  }
  for (BlockArgument argument : arguments)
    if (!llvm::all_of(argument.getUsers(), llvm::IsaPred<LoadOp, StoreOp>))
      return false;

  shadow.setType(Emitter::withElement(shadow, element));
  for (FillOp fill : fills)
    fill.getValueMutable().assign(Emitter(fill).get(0, element));
  for (BlockArgument argument : arguments) {
    auto kernel = cast<KernelOp>(getFunction(argument));
    argument.setType(shadow.getType());
    kernel.setType(FunctionType::get(kernel.getContext(),
                                     kernel.front().getArgumentTypes(), {}));
    for (Operation *user : llvm::to_vector(argument.getUsers())) {
      Emitter e(user);
      if (auto store = dyn_cast<StoreOp>(user)) {
        store.getValueMutable().assign(
            convertElements(e, store.getValue(), element));
        continue;
      }
      auto load = cast<LoadOp>(user);
      Value tile = LoadOp::create(e, load.getType().clone(element), argument,
                                  load.getOffsets(), Value());
      load.replaceAllUsesWith(
          convertElements(e, tile, load.getType().getElementType()));
      load.erase();
    }
  }
  return true;
}

} // namespace mlir::tile

#include "FreshForm.h"

#include "HostArrays.h"
#include "Prepare.h"
#include "TileDialect/Analysis/Ownership.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"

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

/// Whether `index` takes each of the first multiples of `extent` once, upwards
/// or downwards, in the trips of `loop`.
static bool stepsThrough(LinearIndex index, int64_t extent, scf::ForOp loop) {
  int64_t step =
      index.take([&](Value v) { return v == loop.getInductionVar(); });
  if (step == -extent) {
    LinearIndex trips(loop.getUpperBound());
    index.constant -= (trips.constant - 1) * extent;
    for (auto [value, times] : trips.terms)
      index.terms[value] -= times * extent;
  }
  return std::abs(step) == extent && index.constant == 0 &&
         llvm::all_of(index.terms,
                      [](auto term) { return term.second == 0; }) &&
         isZeroInteger(loop.getLowerBound()) && isOneInteger(loop.getStep());
}

static bool canComputeOnHost(Value value) {
  bool isSafe = value.getType().isIndex();
  return isLaunchInvariant(value) &&
         dependsOnlyOn(value,
                       [&](Value v) {
                         Operation *op = v.getDefiningOp();
                         isSafe &= !op || (isPure(op) && !isa<GridDimOp>(op));
                         return !op;
                       }) &&
         isSafe;
}

static Value computeOnHost(Emitter &e, Value value, IRMapping &mapping) {
  if (!mapping.contains(value)) {
    for (Value operand : value.getDefiningOp()->getOperands())
      computeOnHost(e, operand, mapping);
    e.clone(*value.getDefiningOp(), mapping);
  }
  return mapping.lookup(value);
}

namespace {
/// How an addition steps along one axis of its array, by whole tiles from zero.
struct Tiling {
  int64_t extent = 1;
  /// An extent of the grid, or the trips of a loop; null for one tile.
  Value count;
};
} // namespace

/// Set if `add` meets no element twice in the launch.
static std::optional<SmallVector<Tiling>> matchTiling(AtomicAddOp add,
                                                      LaunchOp launch) {
  auto loop = dyn_cast<scf::ForOp>(add->getParentOp());
  if (!isTile(add.getValue()) ||
      !isa<KernelOp>(loop ? loop->getParentOp() : add->getParentOp()) ||
      (loop && !canComputeOnHost(loop.getUpperBound())))
    return std::nullopt;
  SmallVector<Tiling> tilings(add.getOffsets().size());
  for (auto [tiling, extent] : llvm::zip(
           llvm::reverse(tilings), llvm::reverse(getShapeOf(add.getValue()))))
    tiling.extent = extent;
  // How many axes of the array follow each axis of the grid, and the loop.
  SmallVector<int> uses(launch.getGrid().size() + (loop ? 1 : 0));
  for (auto [offset, tiling] : llvm::zip(add.getOffsets(), tilings)) {
    LinearIndex index(offset);
    if (loop && stepsThrough(index, tiling.extent, loop)) {
      tiling.count = loop.getUpperBound();
      ++uses.back();
      continue;
    }
    for (auto [axis, blocks] : llvm::enumerate(launch.getGrid()))
      if (int64_t step = index.takeBlockId(axis)) {
        if (step != tiling.extent || tiling.count)
          return std::nullopt;
        tiling.count = blocks;
        ++uses[axis];
      }
    if (index.constant != 0 || !index.terms.empty())
      return std::nullopt;
  }
  if (llvm::count(uses, 1) != std::ssize(uses))
    return std::nullopt;
  return tilings;
}

/// Makes `add` the first use of its array, if the others are additions that can
/// wait, and that no other block meets.
static bool putFirst(AtomicAddOp add, LaunchOp launch) {
  Value array = add.getArray();
  if (array.hasOneUse())
    return true;
  Block &body = *array.getParentBlock();
  Operation *own = body.findAncestorOpInBlock(*add);
  SmallVector<Operation *> earlier;
  for (Operation *user : array.getUsers()) {
    Operation *outer = body.findAncestorOpInBlock(*user);
    if (!isa<AtomicAddOp>(user) || !outer || (outer == own && user != add))
      return false;
    if (outer->isBeforeInBlock(own))
      earlier.push_back(outer);
  }
  unsigned axes = (1U << launch.getGrid().size()) - 1;
  if ((findSeparatingAxes(array) & axes) != axes ||
      !llvm::all_of(earlier, llvm::IsaPred<AtomicAddOp>))
    return false;
  for (Operation *op : earlier)
    op->moveAfter(own);
  return true;
}

bool FreshForm::overwriteFirst(Value shadow) const {
  Accesses accesses(host);
  ArrayRef<Access> all = accesses.to(shadow);
  if (all.empty() || all[0].op->getParentOp() != host ||
      !isOnlyAccess(all, all[0].op, shadow))
    return false;
  SmallVector<BlockArgument> arguments = findArguments(all[0].op, shadow);
  if (arguments.size() != 1)
    return false;
  auto launch = cast<LaunchOp>(all[0].op);
  for (Operation *user : arguments[0].getUsers()) {
    auto add = dyn_cast<AtomicAddOp>(user);
    auto tilings = add ? matchTiling(add, launch) : std::nullopt;
    if (!tilings || !putFirst(add, launch))
      continue;
    Emitter e(launch);
    IRMapping mapping;
    mapping.map(arguments[0].getOwner()->getArguments(), launch.getArguments());
    mapping.map(launch.getGrid(), launch.getGrid());
    Expr covers = 1;
    for (auto [size, tiling] :
         llvm::zip(memref::getMixedSizes(e, e.getLoc(), shadow), *tilings))
      covers = covers &
               ((e.toI64(size) + (tiling.extent - 1)) / tiling.extent <=
                (tiling.count ? e.toI64(computeOnHost(e, tiling.count, mapping))
                              : 1));
    e.when(!covers, [&] { emitClear(e, shadow); });

    OpBuilder builder(add);
    StoreOp::create(builder, add.getLoc(), add.getValue(), add.getArray(),
                    add.getOffsets());
    add.erase();
    return true;
  }
  return false;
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

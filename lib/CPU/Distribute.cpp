#include "Launches.h"
#include "TileDialect/Analysis/Accesses.h"
#include "TileDialect/Analysis/Ownership.h"
#include "TileDialect/CPU/Passes.h"
#include "TileDialect/Runtime/ABI.h"
#include "VectorEmitter.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

namespace mlir::tile {
#define GEN_PASS_DEF_TILECPUDISTRIBUTE
#include "TileDialect/CPU/Passes.h.inc"

using Axes = std::array<unsigned, 3>;

namespace {
/// What a launch needs to know about its kernel.
struct Plan {
  /// The axes of the grid, from the one that varies fastest.
  Axes order;
  int64_t cost;
  /// Set if the kernel has a `tile.atomic_add`.
  std::optional<SmallVector<TileArrayUse>> uses;
};
} // namespace

static bool isNamedByHost(memref::GetGlobalOp global) {
  return llvm::any_of(
      global->getParentOfType<ModuleOp>().getOps<func::FuncOp>(),
      [&](func::FuncOp host) {
        return !SymbolTable::symbolKnownUseEmpty(global.getNameAttr().getAttr(),
                                                 &host.getBody());
      });
}

/// The bits of `separated` are in the grid's own order here.
static std::optional<SmallVector<TileArrayUse>> findUses(KernelOp kernel) {
  Accesses accesses(kernel);
  bool adds = false;
  bool hasOtherArrays = false;
  kernel.walk([&](Operation *op) {
    adds |= isArraySum(op);
    // An array from the tape could be any. A global that only kernels name, and
    // that this one only reads, is no argument and is in no block's way.
    hasOtherArrays |= isa<UnrealizedConversionCastOp>(op);
    if (auto global = dyn_cast<memref::GetGlobalOp>(op))
      hasOtherArrays |=
          accesses.getEffects(global) & ~Access::Reads || isNamedByHost(global);
  });
  if (!adds)
    return std::nullopt;
  SmallVector<TileArrayUse> uses;
  int64_t word = 3;
  for (Value argument : kernel.getArguments()) {
    ArrayRef<Access> all = accesses.to(argument);
    auto count = llvm::count_if(
        all, [](const Access &access) { return isArraySum(access.op); });
    if (!all.empty() && !hasOtherArrays)
      uses.push_back({word, std::ssize(getShapeOf(argument)),
                      static_cast<int64_t>(getRuntimeType(argument.getType())),
                      count != 0, count != std::ssize(all),
                      findSeparatingAxes(argument)});
    word += countWords(argument.getType());
  }
  return uses;
}

/// First come the axes along which blocks add to the same elements, so that
/// such blocks are neighbours. Next is an axis along which a matmul's second
/// operand stays the same, so that it is packed once; then the axis that moves
/// least far through memory.
static Axes orderAxes(KernelOp kernel, ArrayRef<TileArrayUse> uses) {
  constexpr int64_t kUnused = INT64_MAX;
  std::array<int64_t, 3> distance{kUnused, kUnused, kUnused};
  DenseMap<Value, unsigned> dependsOn; // A bit for each axis.
  unsigned movesOnlyA = 0;
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    unsigned axes = 0;
    if (auto id = dyn_cast<BlockIdOp>(op))
      axes = 1U << id.getAxis();
    for (Value operand : op->getOperands())
      axes |= dependsOn.lookup(operand);
    for (Value result : op->getResults())
      dependsOn[result] = axes;
    for (Region &region : op->getRegions())
      for (Value argument : region.getArguments())
        dependsOn[argument] = axes;

    if (auto matmul = dyn_cast<MatmulOp>(op))
      movesOnlyA |=
          dependsOn.lookup(matmul.getA()) & ~dependsOn.lookup(matmul.getB());
    llvm::TypeSwitch<Operation *>(op).Case<LoadOp, StoreOp, AtomicAddOp>(
        [&](auto access) {
          int64_t fromLast = std::ssize(access.getOffsets());
          for (Value offset : access.getOffsets()) {
            --fromLast;
            for (unsigned axis = 0; axis < 3; ++axis)
              if (dependsOn.lookup(offset) >> axis & 1)
                distance[axis] = std::min(distance[axis], fromLast);
          }
        });
  });
  Axes order{0, 1, 2};
  auto getRank = [&](unsigned axis) {
    auto separates = llvm::count_if(uses, [&](const TileArrayUse &use) {
      return use.adds && use.separated >> axis & 1;
    });
    return std::tuple(distance[axis] == kUnused, separates,
                      !(movesOnlyA >> axis & 1), distance[axis], axis);
  };
  llvm::sort(order,
             [&](unsigned a, unsigned b) { return getRank(a) < getRank(b); });
  return order;
}

/// Roughly the nanoseconds that `block` takes. It only decides whether a launch
/// is worth waking other threads for.
static double estimateCost(Block &block, double lockedWeight = 1) {
  constexpr double kPerElement = 0.03;
  constexpr double kUnknownTrips = 64;
  double cost = 0;
  for (Operation &op : block) {
    double elements = 1;
    for (Value value : llvm::concat<Value>(ValueRange(op.getOperands()),
                                           ValueRange(op.getResults())))
      if (auto tile = dyn_cast<RankedTensorType>(value.getType()))
        elements = std::max<double>(elements, tile.getNumElements());
    if (auto simt = dyn_cast<SimtOp>(op))
      elements = simt.getLanes();
    double inner = 0;
    for (Region &region : op.getRegions())
      for (Block &nested : region)
        inner += estimateCost(nested, lockedWeight);

    if (auto matmul = dyn_cast<MatmulOp>(op)) {
      cost += kPerElement / 3 * matmul.getType().getNumElements() *
              getShapeOf(matmul.getA()).back();
    } else if (auto fft = dyn_cast<FFTOp>(op)) {
      cost += 2 * kPerElement * elements * std::log2(fft.getLength());
    } else if (auto access = IndexedAccess::match(&op)) {
      cost += 0.3 * ShapedType::getNumElements(access->shape) *
              (cpu::needsLock(&op) ? lockedWeight : 1);
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      std::optional<APInt> trips = loop.getStaticTripCount();
      cost += inner * (trips ? trips->roundToDouble() : kUnknownTrips);
    } else if (isa<scf::WhileOp>(op)) {
      cost += inner * kUnknownTrips;
    } else if (isa<math::MathDialect>(op.getDialect())) {
      cost += 1;
    } else {
      cost += std::max(0.1, elements * (kPerElement + inner / 8));
    }
  }
  return cost;
}

static FunctionType getWorkerType(Builder &builder) {
  return builder.getFunctionType(
      {getPointerType(builder), builder.getI64Type(), builder.getI64Type()},
      {});
}

/// Replaces `kernel` with a `TileBlocks` function. Its words are the three
/// extents of the grid, in `order`, and then the kernel's arguments.
static void convertToWorker(KernelOp kernel, const Axes &order) {
  OpBuilder builder(kernel);
  auto worker = func::FuncOp::create(builder, kernel.getLoc(), kernel.getName(),
                                     getWorkerType(builder));
  worker.setVisibility(kernel.getVisibility());
  worker->setDiscardableAttrs(kernel->getDiscardableAttrDictionary());
  Emitter e(kernel.getLoc(), worker.addEntryBlock());
  SmallVector<Type> types(3, e.getI64Type());
  llvm::append_range(types, kernel.getArgumentTypes());
  SmallVector<Value> words = loadWords(e, worker.getArgument(0), types);
  for (BlockArgument argument : kernel.getArguments())
    argument.replaceAllUsesWith(words[3 + argument.getArgNumber()]);

  // Dividing once for each line of the grid keeps it out of the inner loop.
  Expr begin = e(worker.getArgument(1));
  Expr end = e(worker.getArgument(2));
  Expr length = e(words[0]);
  Expr lines = e(words[1]);
  e.loop(begin / length, (end - 1) / length + 1, 1, [&](Expr line) {
    std::array<Expr, 3> ids;
    ids[order[1]] = line % lines;
    ids[order[2]] = line / lines;
    Expr first = line * length;
    e.loop(max(begin - first, 0), min(end - first, length), 1, [&](Expr id) {
      ids[order[0]] = id;
      kernel.walk([&](Operation *op) {
        if (auto position = dyn_cast<BlockIdOp>(op))
          position.replaceAllUsesWith(e.toIndex(ids[position.getAxis()]));
        else if (auto extent = dyn_cast<GridDimOp>(op))
          extent.replaceAllUsesWith(e.toIndex(
              e(words[llvm::find(order, extent.getAxis()) - order.begin()])));
        if (isa<BlockIdOp, GridDimOp, ReturnOp>(op))
          op->erase();
      });
      e.getBlock()->getOperations().splice(e.getInsertionPoint(),
                                           kernel.front().getOperations());
    });
  });
  func::ReturnOp::create(e);
  kernel.erase();
}

static void lowerLaunch(LaunchOp launch, const Plan &plan) {
  Emitter e(launch);
  SmallVector<Value> words;
  Expr blocks = 1;
  for (unsigned axis : plan.order) {
    OperandRange grid = launch.getGrid();
    words.push_back(e.get(axis < grid.size() ? e.toI64(grid[axis]) : 1));
    blocks = blocks * e(words.back());
  }
  llvm::append_range(words, launch.getArguments());
  Value worker =
      func::ConstantOp::create(e, getWorkerType(e), launch.getKernelAttr());
  Value address =
      UnrealizedConversionCastOp::create(e, getPointerType(e), worker)
          .getResult(0);
  if (plan.uses) {
    // A constant cannot be empty, so the table ends in a spare word.
    SmallVector<int64_t> table(plan.uses->size_in_bytes() / 8 + 1);
    std::memcpy(table.data(), plan.uses->data(), plan.uses->size_in_bytes());
    callExternal(e, "tileRtLaunchSums", {},
                 {address, packWords(e, words),
                  e.get(countWords(ValueRange(words).getTypes())),
                  e.get(plan.cost),
                  getConstantAddress(e, e.getI64TensorAttr(table)),
                  e.get(plan.uses->size())});
  } else {
    callExternal(
        e, "tileRtLaunch", {},
        {address, packWords(e, words), e.get(blocks), e.get(plan.cost)});
  }
  launch.erase();
}

static void lowerAtomic(memref::AtomicRMWOp op) {
  if (op->getParentOfType<SimtOp>())
    return;
  Emitter e(op);
  cpu::emitLocked(e, [&] {
    Value old = memref::LoadOp::create(e, op.getMemref(), op.getIndices());
    memref::StoreOp::create(
        e, combineAtomically(e, op.getKind(), old, op.getValue()),
        op.getMemref(), op.getIndices());
    op.replaceAllUsesWith(old);
  });
  op.erase();
}

static Plan makePlan(KernelOp kernel) {
  auto uses = findUses(kernel);
  MutableArrayRef<TileArrayUse> all;
  if (uses)
    all = *uses;
  Axes order = orderAxes(kernel, all);
  for (TileArrayUse &use : all) {
    int64_t byAxis = std::exchange(use.separated, 0);
    for (auto [i, axis] : llvm::enumerate(order))
      use.separated |= (byAxis >> axis & 1) << i;
  }
  // Threads that would mostly wait for the lock only slow each other down.
  double cost = estimateCost(kernel.front());
  bool isSerial = estimateCost(kernel.front(), /*lockedWeight=*/0) < cost / 2;
  return {order,
          isSerial ? 0 : static_cast<int64_t>(std::clamp(cost, 1.0, 1e9)),
          uses};
}

/// An adjoint takes all the arrays of its kernel, and often needs few.
static void dropUnusedArguments(ModuleOp module) {
  SymbolTable symbols(module);
  for (auto &[kernel, launches] : cpu::findPrivateKernels(symbols))
    for (unsigned i : llvm::reverse(llvm::seq(kernel.getNumArguments()))) {
      if (!kernel.getArgument(i).use_empty())
        continue;
      (void)kernel.eraseArgument(i);
      for (LaunchOp launch : launches)
        launch.getArgumentsMutable().erase(i);
    }
}

namespace {
struct DistributePass : impl::TileCPUDistributeBase<DistributePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    dropUnusedArguments(module);
    llvm::StringMap<Plan> plans;
    auto kernels = llvm::to_vector(module.getOps<KernelOp>());
    for (KernelOp kernel : kernels)
      plans[kernel.getName()] = makePlan(kernel);
    for (KernelOp kernel : kernels)
      convertToWorker(kernel, plans.at(kernel.getName()).order);
    module.walk([&](LaunchOp launch) {
      lowerLaunch(launch, plans.at(launch.getKernel()));
    });
    module.walk(lowerAtomic);
  }
};
} // namespace

} // namespace mlir::tile

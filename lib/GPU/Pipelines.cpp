#include "Pipelines.h"

#include "Anchors.h"
#include "LiveRanges.h"
#include "PassDetail.h"
#include "SharedBudget.h"
#include "TileDialect/Analysis/Accesses.h"
#include "mlir/IR/Matchers.h"

#include <numeric>

namespace mlir::tile {
#define GEN_PASS_DEF_TILEGPUPIPELINE
#include "TileDialect/GPU/Passes.h.inc"

using namespace device;

std::optional<SmallVector<Operation *>>
device::findEarlyOps(Block &block, ValueRange values) {
  SetVector<Value> needed(llvm::from_range, values);
  SetVector<Operation *> ops;
  for (size_t i = 0; i < needed.size(); ++i) {
    Operation *op = needed[i].getDefiningOp();
    if (Value(needed[i]).getParentBlock() != &block ||
        scf::getForInductionVarOwner(needed[i]) ||
        (!op && isa<KernelOp>(block.getParentOp())))
      continue;
    if (!op || op->getNumRegions() != 0 || touchesTiles(op) ||
        !(isPure(op) || isa<BlockIdOp, GridDimOp>(op)))
      return std::nullopt;
    ops.insert(op);
    needed.insert_range(op->getOperands());
  }
  SmallVector<Operation *> sorted = ops.takeVector();
  llvm::sort(sorted, std::mem_fn(&Operation::isBeforeInBlock));
  return sorted;
}

std::optional<SmallVector<Operation *>>
device::findProducerOps(scf::ForOp loop) {
  SmallVector<Value> values(loop.getOperands().take_front(3));
  for (LoadOp load : getLoadsAhead(loop)) {
    llvm::append_range(values, load.getOperands());
    for (Operation *op : findEarlyOps(*loop.getBody(), load.getOperands())
                             .value_or(SmallVector<Operation *>()))
      llvm::append_range(values, op->getOperands());
  }
  return findEarlyOps(*loop->getBlock(), values);
}

scf::ForOp device::findProducerLoop(KernelOp kernel) {
  for (scf::ForOp loop : kernel.getOps<scf::ForOp>())
    if (loop->hasAttr(kProducerAttrName))
      return loop;
  return {};
}

SmallVector<LoadOp> device::getLoadsAhead(scf::ForOp loop) {
  return llvm::filter_to_vector(loop.getOps<LoadOp>(), [](LoadOp load) {
    return load->hasAttr(kAheadAttrName);
  });
}

SmallVector<LoadOp> device::getMappedLoads(Operation *kernel) {
  SmallVector<LoadOp> loads;
  kernel->walk([&](scf::ForOp loop) {
    if (loop->hasAttr(kMappedAttrName))
      loads.append(getLoadsAhead(loop));
  });
  return loads;
}

std::array<int64_t, 2> device::getBox(const SharedLayout &tile) {
  return {tile.strides[1 - tile.axis], tile.shape[1 - tile.axis]};
}

/// A power of two, up to 16, that divides `index`.
static int64_t findDivisor(Value index, int depth = 8) {
  if (std::optional<int64_t> number = getConstantIntValue(index))
    return std::gcd(*number & 15, 16);
  if (depth == 0)
    return 1;
  auto recurse = [&](Value part) { return findDivisor(part, depth - 1); };
  if (scf::ForOp loop = scf::getForInductionVarOwner(index))
    return std::min(recurse(loop.getLowerBound()), recurse(loop.getStep()));
  Operation *op = index.getDefiningOp();
  if (isa_and_present<arith::AddIOp, arith::SubIOp>(op))
    return std::min(recurse(op->getOperand(0)), recurse(op->getOperand(1)));
  if (isa_and_present<arith::MulIOp>(op))
    return std::gcd(recurse(op->getOperand(0)) * recurse(op->getOperand(1)),
                    16);
  return isa_and_present<arith::IndexCastOp>(op) ? recurse(op->getOperand(0))
                                                 : 1;
}

static bool isKernelArgument(Value array) {
  return isa<BlockArgument>(array) &&
         isa<KernelOp>(array.getParentBlock()->getParentOp());
}

/// Whether TMA can do a load, if the array turns out to be aligned.
static bool canMap(LoadOp load) {
  constexpr int64_t kLongestBox = 256;
  SharedLayout tile(load.getType());
  int64_t bytes = getByteSize(tile.element);
  if (!isKernelArgument(load.getArray()) || tile.shape.size() != 2 ||
      load.getOffsets().size() > 5 || bytes > 8 || !isZeroPad(load.getPad()))
    return false;
  auto [length, rows] = getBox(tile);
  Value offset = load.getOffsets().take_back(2)[tile.axis];
  return std::max(length, rows) <= kLongestBox &&
         (length | findDivisor(offset)) * bytes % kVectorBytes == 0;
}

static void markAlignedWrites(scf::ForOp loop) {
  loop.walk([](Operation *op) {
    if (!isa<StoreOp, AtomicAddOp>(op) || !touchesTiles(op))
      return;
    Value tile = op->getOperand(0);
    int64_t rank = std::ssize(getShapeOf(tile));
    if (rank != 0 &&
        getContiguousAxis(op->getOperand(1), tile.getType()) == rank - 1 &&
        (getShapeOf(tile).back() | findDivisor(op->getOperands().back())) *
                getByteSize(getElementTypeOrSelf(tile)) % kVectorBytes ==
            0)
      op->setAttr(kAlignedAttrName, UnitAttr::get(op->getContext()));
  });
}

static bool mayFail(Operation *root) {
  return root
      ->walk([](Operation *op) {
        return WalkResult(failure(isa<cf::AssertOp, PushOp, PopOp>(op)));
      })
      .wasInterrupted();
}

namespace {
class Planner {
public:
  Planner(KernelOp kernel, const Target &target, int64_t stages)
      : kernel(kernel), accesses(kernel), ranges(kernel), used(ranges.size()),
        budget(getSharedBudget(target)), stages(stages) {
    kernel.walk([&](Operation *op) {
      used[ranges.getPosition(op)] +=
          countScratchBytes(op, *kernel.getThreads(), [](OpOperand &use) {
            return isShared(use.get().getType());
          });
      if (!isa<LoadOp, ConvertOp>(op) || !isShared(op->getResultTypes()[0]))
        return;
      for (int64_t i : getRange(op->getResult(0)).getPositions())
        used[i] += SharedLayout(op->getResultTypes()[0]).bytes;
    });
  }

  /// Marks the innermost loops that gain. Returns whether any uses TMA.
  bool run(bool mayMap) {
    DenseSet<Operation *> outer;
    bool hasMaps = false;
    kernel.walk([&](scf::ForOp loop) {
      if (outer.contains(loop))
        return;
      bool isMapped = mayMap && plan(loop, /*maps=*/true);
      hasMaps |= isMapped;
      if (isMapped || plan(loop, /*maps=*/false))
        for (Operation *op = loop; op != kernel; op = op->getParentOp())
          outer.insert(op);
    });
    return hasMaps;
  }

private:
  LiveRange getRange(Value shared) const {
    SmallVector<Operation *> users(shared.getUsers());
    for (size_t i = 0; i < users.size(); ++i)
      if (isa<TransposeOp>(users[i]))
        llvm::append_range(users, users[i]->getUsers());
    return ranges.get(shared, users);
  }

  /// Any array may overlap any other, unless the launch checks it.
  bool mayChange(scf::ForOp loop, Value array, bool isChecked) const {
    bool changes = false;
    loop.walk([&](Operation *op) {
      for (const Access &access : accesses.by(op))
        changes |= access.changes() &&
                   (!isChecked || !isKernelArgument(access.array) ||
                    accesses.mayAlias(access.array, array));
    });
    return changes;
  }

  bool plan(scf::ForOp loop, bool maps) {
    constexpr int64_t kLeastMappedBytes = 1 << 10;
    SmallVector<LoadOp> loads;
    int64_t bytes = 0;
    for (LoadOp load : loop.getOps<LoadOp>())
      if (isShared(load.getType()) &&
          findEarlyOps(*loop.getBody(), load.getOperands()) &&
          !mayChange(loop, load.getArray(), maps)) {
        loads.push_back(load);
        bytes += SharedLayout(load.getType()).getAlignedBytes();
      }
    if (loads.empty() || !loop.getInductionVar().getType().isIndex())
      return false;
    // A block must not end, as it does on failure, while TMA is writing to it.
    if (maps && (bytes < kLeastMappedBytes || !llvm::all_of(loads, canMap) ||
                 mayFail(loop)))
      return false;
    int64_t count = countStages(loop, loads, bytes);
    if (count < 2)
      return false;
    Builder builder(loop);
    loop->setAttr(kStagesAttrName, builder.getI64IntegerAttr(count));
    if (maps) {
      loop->setAttr(kMappedAttrName, builder.getUnitAttr());
      markAlignedWrites(loop);
    }
    for (LoadOp load : loads)
      load->setAttr(kAheadAttrName, builder.getUnitAttr());
    if (maps && gainsFromProducer(loop, count * bytes))
      loop->setAttr(kProducerAttrName, builder.getUnitAttr());
    return true;
  }

  /// With a producer, two warp groups need no barrier in the loop, so one can
  /// compute while the other waits for its `wgmma`. The three fill a
  /// multiprocessor, which costs nothing if the ring leaves no room for a
  /// second block anyway.
  bool gainsFromProducer(scf::ForOp loop, int64_t ringBytes) {
    if (loop->getParentOp() != kernel ||
        kernel.getThreads() != 2 << kGroupBits || ringBytes <= budget / 2 ||
        findProducerLoop(kernel) || mayFail(kernel) || !findProducerOps(loop) ||
        llvm::none_of(loop.getOps<MatmulOp>(), usesWarpGroups))
      return false;
    // It starts with the kernel, and the ring is in use from then on.
    int64_t start = ranges.getPosition(loop);
    int64_t end = ranges.getPosition(&loop.getBody()->back());
    return !kernel.getBody()
                .walk([&](Operation *op) {
                  int64_t i = ranges.getPosition(op);
                  bool needsBarrier = i > start && isa<ConvertOp>(op) &&
                                      isShared(op->getResultTypes()[0]);
                  return WalkResult(
                      failure(i < end &&
                              (needsBarrier ||
                               op->hasAttr(kStagesAttrName) != (op == loop) ||
                               llvm::any_of(accesses.by(op),
                                            std::mem_fn(&Access::changes)) ||
                               (i < start && used[i] + ringBytes > budget))));
                })
                .wasInterrupted();
  }

  int64_t countStages(scf::ForOp loop, ArrayRef<LoadOp> loads,
                      int64_t bytes) const {
    auto positions = llvm::seq_inclusive(
        ranges.getPosition(loop), ranges.getPosition(&loop.getBody()->back()));
    int64_t rest = 0;
    for (int64_t i : positions) {
      int64_t others = used[i];
      for (LoadOp load : loads)
        if (getRange(load).meets({i, i}))
          others -= SharedLayout(load.getType()).bytes;
      rest = std::max(rest, others);
    }
    // Three stages are better than four if a second block then fits.
    int64_t wanted = (budget / 2 - rest) / bytes == 3 ? 3 : 4;
    int64_t count =
        std::min(stages > 0 ? stages : wanted, (budget - rest) / bytes);
    if (std::optional<APInt> trips = loop.getStaticTripCount())
      count = std::min<int64_t>(count, trips->getLimitedValue(INT32_MAX));
    return count;
  }

  KernelOp kernel;
  Accesses accesses;
  LiveRanges ranges;
  /// At each op, about the bytes of shared memory with no pipelines.
  SmallVector<int64_t> used;
  int64_t budget;
  int64_t stages;
};

struct PipelinePass : impl::TileGPUPipelineBase<PipelinePass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation(), arch);
    if (failed(target))
      return signalPassFailure();
    SymbolTable symbols(getOperation());
    for (KernelOp kernel : llvm::to_vector(getOperation().getOps<KernelOp>())) {
      if (failed(checkLayouts(kernel)))
        return signalPassFailure();
      OwningOpRef<KernelOp> variant = kernel.clone();
      if (target->hasTMA() && Planner(*variant, *target, stages).run(true) &&
          countParameterBytes(*variant) <= kMostParameterBytes) {
        variant->setPrivate();
        variant->setName(kernel.getName().str() + "_tma");
        kernel->setAttr(kVariantAttrName,
                        FlatSymbolRefAttr::get(symbols.insert(
                            variant.release(), ++Block::iterator(kernel))));
      }
      Planner(kernel, *target, stages).run(/*mayMap=*/false);
    }
  }
};
} // namespace

} // namespace mlir::tile

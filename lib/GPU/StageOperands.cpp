#include "Anchors.h"
#include "LiveRanges.h"
#include "PassDetail.h"
#include "SharedBudget.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILEGPUSTAGEOPERANDS
#include "TileDialect/GPU/Passes.h.inc"

using namespace device;

namespace {
/// A tile that ops read from shared memory, as it is or rearranged.
struct Candidate {
  Value tile;
  SmallVector<OpOperand *> uses;
  /// Set if it can be loaded there, since nothing needs it in registers.
  bool isDirect = false;
  Coordinates order;
  bool isSwizzled = false;
};
} // namespace

/// Whether `op` is no work at all for a tile in shared memory.
static bool isView(Operation *op) {
  return isa_and_present<TransposeOp, ConvertOp>(op);
}

static bool hasOnlySharedUses(Value tile) {
  return llvm::all_of(tile.getUses(), [](OpOperand &use) {
    return isSharedOperand(use) ||
           (isView(use.getOwner()) &&
            hasOnlySharedUses(use.getOwner()->getResult(0)));
  });
}

static SmallVector<Candidate> findCandidates(KernelOp kernel) {
  llvm::MapVector<Value, Candidate> found;
  kernel.walk([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands()) {
      Value tile = use.get();
      if (!isSharedOperand(use) || isShared(tile.getType()))
        continue;
      while (isView(tile.getDefiningOp()))
        tile = tile.getDefiningOp()->getOperand(0);
      if (!isShared(tile.getType()))
        found[tile].uses.push_back(&use);
    }
  });
  SmallVector<Candidate> candidates;
  for (auto &[tile, candidate] : found) {
    auto load = tile.getDefiningOp<LoadOp>();
    candidate.tile = tile;
    candidate.isDirect = load && hasOnlySharedUses(tile);
    candidate.order =
        candidate.isDirect
            ? orderAxes(load.getType().getRank(),
                        getContiguousAxis(load.getArray(), load.getType()))
            : getLaneOrder(getLayout(tile.getType()));
    candidates.push_back(candidate);
  }
  return candidates;
}

/// Repeats on `shared` the transposes that lead from `root` to `tile`.
static Value rearrange(OpBuilder &builder, Value root, Value shared,
                       Value tile) {
  if (tile == root)
    return shared;
  Operation *view = tile.getDefiningOp();
  Value source = rearrange(builder, root, shared, view->getOperand(0));
  auto transpose = dyn_cast<TransposeOp>(view);
  if (!transpose)
    return source;
  SmallVector<int64_t> movesTo =
      invertPermutationVector(transpose.getPermutation());
  auto encoding =
      cast<SharedAttr>(cast<RankedTensorType>(source.getType()).getEncoding());
  auto order = llvm::map_to_vector(encoding.getOrder(),
                                   [&](int64_t axis) { return movesTo[axis]; });
  return TransposeOp::create(
      builder, view->getLoc(),
      withSharedOrder(tile.getType(), order, encoding.getSwizzled()), source,
      transpose.getPermutation());
}

/// Only `wgmma` reads swizzled tiles, and it reads no others.
static void chooseSwizzles(MutableArrayRef<Candidate> candidates,
                           int64_t threads) {
  DenseSet<OpOperand *> swizzled;
  for (Candidate &candidate : candidates) {
    candidate.isSwizzled = true;
    swizzled.insert_range(candidate.uses);
  }
  auto suitsWarpGroups = [&](OpOperand *use) {
    auto op = dyn_cast<MatmulOp>(use->getOwner());
    return op && op->hasAttr(kByRowsAttrName) &&
           threads <= countGroupThreads(op) &&
           llvm::all_of(op->getOpOperands(), [&](OpOperand &other) {
             return !isSharedOperand(other) || swizzled.contains(&other);
           });
  };
  for (size_t before = 0;
       std::exchange(before, swizzled.size()) != swizzled.size();)
    for (Candidate &candidate : candidates)
      if (!llvm::all_of(candidate.uses, suitsWarpGroups)) {
        candidate.isSwizzled = false;
        for (OpOperand *use : candidate.uses)
          swizzled.erase(use);
      }
}

static void moveToShared(const Candidate &candidate) {
  Value tile = candidate.tile;
  Type type =
      withSharedOrder(tile.getType(), candidate.order, candidate.isSwizzled);
  OpBuilder builder(tile.getContext());
  builder.setInsertionPointAfterValue(tile);
  Value shared = candidate.isDirect
                     ? Value(builder.clone(*tile.getDefiningOp())->getResult(0))
                     : ConvertOp::create(builder, tile.getLoc(), type, tile);
  shared.setType(type);
  for (OpOperand *use : candidate.uses) {
    builder.setInsertionPoint(use->getOwner());
    use->set(rearrange(builder, tile, shared, use->get()));
  }
}

static void stageOperands(KernelOp kernel, const Target &target) {
  int64_t threads = *kernel.getThreads();
  LiveRanges ranges(kernel);
  DenseSet<OpOperand *> staged;
  // At each op, the bytes of the tiles that stay.
  SmallVector<int64_t> kept(ranges.size());
  SmallVector<Operation *> ops(ranges.size());
  kernel.walk([&](Operation *op) { ops[ranges.getPosition(op)] = op; });
  SmallVector<Candidate> candidates = findCandidates(kernel);
  sortLargestFirst(candidates, std::mem_fn(&Candidate::isDirect));
  llvm::erase_if(candidates, [&](const Candidate &candidate) {
    auto positions =
        ranges
            .get(candidate.tile,
                 llvm::map_to_vector(candidate.uses,
                                     std::mem_fn(&OpOperand::getOwner)))
            .getPositions();
    int64_t bytes =
        SharedLayout(getShapeOf(candidate.tile),
                     getElementTypeOrSelf(candidate.tile), candidate.order)
            .bytes;
    staged.insert_range(candidate.uses);
    if (llvm::any_of(positions, [&](int64_t i) {
          return kept[i] + bytes +
                     countScratchBytes(ops[i], threads,
                                       [&](OpOperand &use) {
                                         return staged.contains(&use);
                                       }) >
                 getSharedBudget(target);
        })) {
      for (OpOperand *use : candidate.uses)
        staged.erase(use);
      return true;
    }
    for (int64_t i : positions)
      kept[i] += bytes;
    return false;
  });
  if (target.hasWarpGroups() && threads >> kGroupBits != 0)
    chooseSwizzles(candidates, threads);
  llvm::for_each(candidates, moveToShared);
  eraseUnusedTiles(kernel);
}

namespace {
struct StageOperandsPass : impl::TileGPUStageOperandsBase<StageOperandsPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation(), arch);
    if (failed(target))
      return signalPassFailure();
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      if (failed(checkLayouts(kernel)))
        return signalPassFailure();
      stageOperands(kernel, *target);
    }
  }
};
} // namespace

} // namespace mlir::tile

#include "Anchors.h"
#include "LiveRanges.h"
#include "PassDetail.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Iterators.h"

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

static int64_t countBytes(Value tile, ArrayRef<int64_t> order) {
  return SharedLayout(getShapeOf(tile), getElementTypeOrSelf(tile), order)
      .bytes;
}

/// What a tile takes if it is copied for one op.
static int64_t countCopyBytes(Value tile) {
  return isShared(tile.getType())
             ? SharedLayout(tile.getType()).bytes
             : countBytes(tile, getLaneOrder(getLayout(tile.getType())));
}

/// About the shared memory that `op` takes for itself, if the operands in
/// `staged` are there already.
static int64_t countScratchBytes(Operation *op, int64_t threads,
                                 const DenseSet<OpOperand *> &staged) {
  if (isa<ReduceOp>(op))
    return countCopyBytes(op->getResult(0)) * threads / kWarpSize;
  int64_t bytes = 0;
  for (OpOperand &use : op->getOpOperands())
    if (isSharedOperand(use) ? !staged.contains(&use)
                             : isa<FFTOp, ConvertOp>(op) ||
                                   (isa<ReshapeOp>(op) && !getSourceMap(op)))
      bytes += countCopyBytes(use.get());
  return isa<MatmulOp, ConvertOp>(op) ? std::min(bytes, kMostCopiedBytes)
                                      : bytes;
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
  auto order = llvm::map_to_vector(
      cast<SharedAttr>(cast<RankedTensorType>(source.getType()).getEncoding())
          .getOrder(),
      [&](int64_t axis) { return movesTo[axis]; });
  return TransposeOp::create(builder, view->getLoc(),
                             withSharedOrder(tile.getType(), order), source,
                             transpose.getPermutation());
}

static void moveToShared(const Candidate &candidate) {
  Value tile = candidate.tile;
  Type type = withSharedOrder(tile.getType(), candidate.order);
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

static void stageOperands(KernelOp kernel, int64_t limit) {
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
    int64_t bytes = countBytes(candidate.tile, candidate.order);
    staged.insert_range(candidate.uses);
    if (llvm::any_of(positions, [&](int64_t i) {
          return kept[i] + bytes +
                     countScratchBytes(ops[i], *kernel.getThreads(), staged) >
                 limit;
        })) {
      for (OpOperand *use : candidate.uses)
        staged.erase(use);
      return true;
    }
    for (int64_t i : positions)
      kept[i] += bytes;
    return false;
  });
  llvm::for_each(candidates, moveToShared);
  kernel.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if ((isView(op) || isa<LoadOp>(op)) && op->use_empty())
      op->erase();
  });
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
      // The margin is for small buffers, and for gaps between large ones.
      stageOperands(kernel, target->sharedBytes / 16 * 15);
    }
  }
};
} // namespace

} // namespace mlir::tile

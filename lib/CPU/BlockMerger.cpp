// A merged kernel holds each tile that differs between blocks in one of two
// forms. For 16 blocks and a tile of 4x3:
//
//   stacked   16x4x3   any op can take it, with its axes moved up by one
//   joined    64x3     as blocks whose tiles adjoin load it
//
// A tile stays joined for as long as ops keep its rows apart.

#include "BlockMerger.h"

#include "TileDialect/Analysis/Ownership.h"
#include "TileDialect/Codegen/Emitter.h"
#include "WantedRows.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile::cpu {

std::optional<Place> Place::match(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::optional<Place>>(op)
      .Case([](LoadOp load) {
        return Place{load, load.getArray(), load.getOffsets()};
      })
      .Case<StoreOp, AtomicAddOp>([](auto write) {
        return Place{write.getValue(), write.getArray(), write.getOffsets()};
      })
      .Default(std::nullopt);
}

static bool varies(const Variation &variation, ValueRange values) {
  return llvm::any_of(values,
                      [&](Value v) { return variation.varying.contains(v); });
}

/// These two return whether the op can be merged.
static bool addAccess(Variation &variation, Operation *op, const Place &place) {
  auto &[axis, varying, moves] = variation;
  if (!isTile(place.tile) || getShapeOf(place.tile).empty())
    return false;
  int64_t leading = place.countLeading();
  for (auto [i, offset] : llvm::enumerate(place.offsets)) {
    if (!varying.contains(offset))
      continue;
    LinearIndex index(offset);
    int64_t step =
        std::cmp_less(i, leading) ? 1 : getShapeOf(place.tile).front();
    if (std::cmp_greater(i, leading) || index.takeBlockId(axis) != step ||
        varies(variation, llvm::to_vector(index.terms.keys())) ||
        !moves.try_emplace(op, i).second)
      return false;
  }
  auto load = dyn_cast<LoadOp>(op);
  if (load && moves.contains(op))
    varying.insert(load);
  if (varying.contains(place.array) ||
      (load && varying.contains(load.getPad())))
    return false;
  return load || moves.contains(op) ||
         (isa<AtomicAddOp>(op) &&
          !getElementTypeOrSelf(place.tile).isInteger(1));
}

static bool add(Variation &variation, Operation *op) {
  constexpr int64_t kMostAxes = 8;
  if (llvm::any_of(op->getResults(), [&](Value v) {
        return isTile(v) && std::ssize(getShapeOf(v)) >= kMostAxes;
      }))
    return false;
  if (std::optional<Place> place = Place::match(op))
    return place->offsets.size() < kMostAxes &&
           addAccess(variation, op, *place);
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  bool holdsPosition = false;
  op->walk([&](BlockIdOp inner) { holdsPosition |= inner != op; });
  if (holdsPosition || !isMemoryEffectFree(op) ||
      varies(variation, captured.getArrayRef()))
    return false;
  auto id = dyn_cast<BlockIdOp>(op);
  if (!varies(variation, op->getOperands()) &&
      !(id && id.getAxis() == variation.axis))
    return true;
  variation.varying.insert_range(op->getResults());
  if (!touchesTiles(op))
    return op->getNumRegions() == 0;
  return isa<MapOp, ReduceOp, ScanOp, FFTOp, MatmulOp, BroadcastOp, ReshapeOp,
             TransposeOp, FlipOp>(op) &&
         llvm::all_of(op->getOperands(), [&](Value v) {
           return isTile(v) || !variation.varying.contains(v);
         });
}

std::optional<Variation> Variation::find(KernelOp kernel, unsigned axis) {
  Variation variation{axis, {}, {}};
  for (Operation &op : kernel.front().without_terminator())
    if (!add(variation, &op))
      return std::nullopt;
  return variation.moves.empty() ? std::nullopt : std::optional(variation);
}

namespace {
class Merger {
public:
  Merger(KernelOp merged, const Variation &variation, int64_t count)
      : e(merged.getLoc(), &merged.front()), variation(variation),
        count(count) {}

  void emit(KernelOp kernel, ValueRange arguments) {
    same.map(kernel.getArguments(), arguments);
    for (Operation &op : kernel.front()) {
      e.setLoc(op.getLoc());
      if (std::optional<Place> place = Place::match(&op))
        emitAccess(&op, *place);
      else if (touchesTiles(&op) && variation.varying.contains(op.getResult(0)))
        emitCompute(&op);
      else
        e.clone(op, same);
      if (auto id = dyn_cast<BlockIdOp>(op);
          id && id.getAxis() == variation.axis)
        same.map(id, *(e(same.lookup(id.getResult())) * count));
    }
  }

private:
  /// With `units` axes of extent 1 after the first.
  Type getStackedType(Value tile, int64_t units = 0) const {
    SmallVector<int64_t> shape{count};
    shape.append(units, 1);
    llvm::append_range(shape, getShapeOf(tile));
    return cast<RankedTensorType>(tile.getType()).clone(shape);
  }

  Type getJoinedType(Value tile) const {
    SmallVector<int64_t> shape(getShapeOf(tile));
    shape[0] *= count;
    return cast<RankedTensorType>(tile.getType()).clone(shape);
  }

  /// The tile of all blocks, as `type`.
  Value get(Value tile, Type type) {
    Value all = merged.lookup(tile);
    if (!all)
      all = BroadcastOp::create(e, getStackedType(tile), same.lookup(tile));
    return all.getType() == type ? all : ReshapeOp::create(e, type, all);
  }

  void emitAccess(Operation *op, const Place &place) {
    IRMapping mapping;
    for (Value operand : op->getOperands())
      mapping.map(operand, same.lookupOrNull(operand));
    const auto *move = variation.moves.find(op);
    if (move == variation.moves.end() && isa<LoadOp>(op)) {
      e.clone(*op, same);
    } else if (move == variation.moves.end()) {
      // All the blocks add to one place.
      auto type = cast<RankedTensorType>(getStackedType(place.tile));
      SmallVector<int64_t> shape(type.getShape());
      shape[0] = 1;
      Value sum =
          ReduceOp::create(e, type.clone(shape), get(place.tile, type),
                           ReduceKindAttr::get(e.getContext(), ReduceKind::Add),
                           /*isUnsigned=*/false, ArrayRef<int64_t>{0})
              .getResult();
      mapping.map(place.tile, *e.make<ReshapeOp>(place.tile.getType(), sum));
      e.clone(*op, mapping);
    } else {
      int64_t between = place.countLeading() - 1 - move->second;
      Type type = between < 0 ? getJoinedType(place.tile)
                              : getStackedType(place.tile, between);
      if (!isa<LoadOp>(op))
        mapping.map(place.tile, get(place.tile, type));
      for (Value tile : e.clone(*op, mapping)->getResults()) {
        tile.setType(type);
        merged[place.tile] = tile;
      }
    }
  }

  void emitCompute(Operation *op) {
    bool staysJoined = llvm::all_of(op->getOpOperands(), [&](OpOperand &use) {
      Value all = merged.lookup(use.get());
      return all && keepsRows(use) && getShapeOf(use.get())[0] > 1 &&
             all.getType() == getJoinedType(use.get());
    });
    SmallVector<Value> operands;
    for (Value operand : op->getOperands()) {
      if (!isTile(operand)) {
        operands.push_back(same.lookup(operand));
        continue;
      }
      // A broadcast adds its axes after the one of the blocks.
      int64_t units = isa<BroadcastOp>(op)
                          ? std::ssize(getShapeOf(op->getResult(0))) -
                                std::ssize(getShapeOf(operand))
                          : 0;
      operands.push_back(get(operand, staysJoined
                                          ? getJoinedType(operand)
                                          : getStackedType(operand, units)));
    }
    Operation *copy = e.clone(*op, same);
    copy->setOperands(operands);
    for (auto [tile, all] : llvm::zip(op->getResults(), copy->getResults())) {
      all.setType(staysJoined ? getJoinedType(tile) : getStackedType(tile));
      merged[tile] = all;
    }
    if (!staysJoined)
      shiftAxes(copy);
  }

  static void shiftAxes(Operation *op) {
    auto shift = [](ArrayRef<int64_t> axes) {
      return llvm::map_to_vector(axes, [](int64_t axis) { return axis + 1; });
    };
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](ReduceOp reduce) { reduce.setAxes(shift(reduce.getAxes())); })
        .Case<ScanOp, FlipOp>([](auto op) { op.setAxis(op.getAxis() + 1); })
        .Case([](FFTOp fft) {
          if (std::optional<uint64_t> axis = fft.getAxis())
            fft.setAxis(*axis + 1);
        })
        .Case([&](TransposeOp transpose) {
          auto order = shift(transpose.getPermutation());
          order.insert(order.begin(), 0);
          transpose.setPermutation(order);
        });
  }

  Emitter e;
  const Variation &variation;
  int64_t count;
  /// What all the blocks share, or else what the first of them has.
  IRMapping same;
  DenseMap<Value, Value> merged;
};
} // namespace

void emitMerged(KernelOp kernel, const Variation &variation, int64_t count,
                KernelOp merged) {
  Merger(merged, variation, count).emit(kernel, merged.getArguments());
}

} // namespace mlir::tile::cpu

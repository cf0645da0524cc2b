// A merged kernel holds each tile that differs between blocks in one of two
// forms. For 16 blocks and a tile of 4x3:
//
//   stacked   16x4x3   any op can take it, with its axes moved up by one
//   joined    64x3     as blocks whose tiles adjoin load it
//
// A tile stays joined for as long as ops keep its rows apart.

#include "TileDialect/Analysis/Ownership.h"
#include "TileDialect/CPU/Passes.h"
#include "TileDialect/Codegen/ABI.h"
#include "WantedRows.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILECPUMERGEBLOCKS
#include "TileDialect/CPU/Passes.h.inc"

namespace {

/// In bytes: the largest tile that is too small on its own, what it should grow
/// to, and the most that rows of a column-major array may grow to.
constexpr int64_t kSmallTile = 512;
constexpr int64_t kMergedTile = 4096;
constexpr int64_t kLargestMergedTile = 1 << 20;
constexpr int64_t kLeastBlocks = 16;
constexpr int64_t kMostBlocks = 256;

struct Place {
  static std::optional<Place> match(Operation *op) {
    return llvm::TypeSwitch<Operation *, std::optional<Place>>(op)
        .Case([](LoadOp load) {
          return Place{load, load.getArray(), load.getOffsets()};
        })
        .Case<StoreOp, AtomicAddOp>([](auto write) {
          return Place{write.getValue(), write.getArray(), write.getOffsets()};
        })
        .Default(std::nullopt);
  }

  /// How many axes of the array come before the tile's.
  int64_t countLeading() const {
    return std::ssize(offsets) - std::ssize(getShapeOf(tile));
  }

  Value tile;
  Value array;
  OperandRange offsets;
};

/// What differs between the blocks of a kernel along one axis of the grid.
class Variation {
public:
  static std::optional<Variation> find(KernelOp kernel, unsigned axis) {
    Variation variation(axis);
    for (Operation &op : kernel.front().without_terminator())
      if (!variation.add(&op))
        return std::nullopt;
    return variation.moves.empty() ? std::nullopt : std::optional(variation);
  }

  unsigned axis;
  DenseSet<Value> varying;
  /// For loads and writes: the axis of the array along which the next block's
  /// tile adjoins.
  llvm::MapVector<Operation *, int64_t> moves;

private:
  explicit Variation(unsigned axis) : axis(axis) {}

  bool varies(ValueRange values) const {
    return llvm::any_of(values, [&](Value v) { return varying.contains(v); });
  }

  /// Each of these returns whether the op can be merged.
  bool addAccess(Operation *op, const Place &place) {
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
          varies(llvm::to_vector(index.terms.keys())) ||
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

  bool add(Operation *op) {
    constexpr int64_t kMostAxes = 8;
    if (llvm::any_of(op->getResults(), [&](Value v) {
          return isTile(v) && std::ssize(getShapeOf(v)) >= kMostAxes;
        }))
      return false;
    if (std::optional<Place> place = Place::match(op))
      return place->offsets.size() < kMostAxes && addAccess(op, *place);
    SetVector<Value> captured;
    getUsedValuesDefinedAbove(op->getRegions(), captured);
    if (!isMemoryEffectFree(op) || varies(captured.getArrayRef()))
      return false;
    auto id = dyn_cast<BlockIdOp>(op);
    if (!varies(op->getOperands()) && !(id && id.getAxis() == axis))
      return true;
    varying.insert_range(op->getResults());
    if (!touchesTiles(op))
      return op->getNumRegions() == 0;
    return isa<MapOp, ReduceOp, ScanOp, FFTOp, BroadcastOp, ReshapeOp,
               TransposeOp, FlipOp>(op) &&
           llvm::all_of(op->getOperands(), [&](Value v) {
             return isTile(v) || !varying.contains(v);
           });
  }
};

/// Emits the body of the merged kernel.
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
      if (auto id = dyn_cast<BlockIdOp>(op); id && id.getAxis() == variation.axis)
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
      Value sum = ReduceOp::create(
                      e, type.clone(shape), get(place.tile, type),
                      ReduceKindAttr::get(e.getContext(), ReduceKind::Add),
                      /*isUnsigned=*/false, ArrayRef<int64_t>{0})
                      .getResult();
      mapping.map(place.tile,
                  *e.make<ReshapeOp>(place.tile.getType(), sum));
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
      return all && cpu::keepsRows(use) && getShapeOf(use.get())[0] > 1 &&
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

static int64_t measureLargestTile(KernelOp kernel) {
  int64_t largest = 1;
  for (Operation &op : kernel.front())
    for (Value tile : llvm::make_filter_range(op.getResults(), isTile))
      largest = std::max(largest, ShapedType::getNumElements(getShapeOf(tile)) *
                                      getByteSize(getElementTypeOrSelf(tile)));
  return largest;
}

/// The arguments of which each block takes a row, and that may be column-major.
static SmallVector<unsigned> findColumnArrays(const Variation &variation) {
  SmallVector<unsigned> numbers;
  for (auto [op, axis] : variation.moves) {
    Place place = *Place::match(op);
    auto array = dyn_cast<BlockArgument>(place.array);
    auto strides =
        cast<MemRefType>(place.array.getType()).getStridesAndOffset().first;
    if (array && axis + 2 == std::ssize(strides) && strides.back() != 1 &&
        getShapeOf(place.tile).back() == ShapedType::getNumElements(getShapeOf(place.tile)) &&
        (strides[axis] == 1 || ShapedType::isDynamic(strides[axis])))
      numbers.push_back(array.getArgNumber());
  }
  return numbers;
}

/// Adds an index argument, from which `replace` makes what stands in for each
/// `Op` on `axis`.
template <typename Op>
static void takeFromHost(KernelOp kernel, unsigned axis, auto replace) {
  Type index = IndexType::get(kernel.getContext());
  (void)kernel.insertArgument(kernel.getNumArguments(), index, {},
                              kernel.getLoc());
  for (Op op : llvm::to_vector(kernel.front().getOps<Op>())) {
    if (op.getAxis() != axis)
      continue;
    Emitter e(op->getNextNode());
    Value value = *replace(e(op.getResult()), e(kernel.getArguments().back()));
    op.getResult().replaceUsesWithIf(value, [&](OpOperand &use) {
      return use.getOwner() != value.getDefiningOp();
    });
  }
}

static void merge(KernelOp kernel, unsigned axis, int64_t count,
                  ArrayRef<unsigned> columnArrays, ArrayRef<LaunchOp> launches,
                  SymbolTable &symbols) {
  takeFromHost<GridDimOp>(kernel, axis,
                          [](const Expr &, const Expr &all) { return all; });
  auto merged = cast<KernelOp>(kernel->cloneWithoutRegions());
  merged.setName((kernel.getName() + ".merged").str());
  symbols.insert(merged);
  merged.addEntryBlock();
  Merger(merged, *Variation::find(kernel, axis), count)
      .emit(kernel, merged.getArguments());
  takeFromHost<BlockIdOp>(
      kernel, axis, [](const Expr &id, const Expr &done) { return id + done; });

  for (LaunchOp launch : launches) {
    Emitter e(launch);
    Expr pays = columnArrays.empty();
    for (unsigned number : columnArrays) {
      ArrayLayout layout(e, launch.getArguments()[number]);
      pays = pays | equal(layout.strides[layout.strides.size() - 2], 1);
    }
    SmallVector<Value> grid(launch.getGrid());
    Expr all = e(grid[axis]);
    Expr groups = select(pays, all / count, 0);
    launch.getArgumentsMutable().append(*all);
    e.when(groups > 0, [&] {
      grid[axis] = *groups;
      LaunchOp::create(e, merged.getName(), grid, launch.getArguments());
    });
    launch.getArgumentsMutable().append(*(groups * count));
    launch.getGridMutable()[axis].set(*(all - groups * count));
  }
}

static void mergeIfItPays(KernelOp kernel, ArrayRef<LaunchOp> launches,
                          SymbolTable &symbols) {
  int64_t bytes = measureLargestTile(kernel);
  for (unsigned axis : {2, 1, 0}) {
    auto hasEnough = [&](LaunchOp launch) {
      return axis < launch.getGrid().size() &&
             getConstantIntValue(launch.getGrid()[axis]).value_or(INT64_MAX) >=
                 kLeastBlocks;
    };
    if (!llvm::all_of(launches, hasEnough))
      continue;
    std::optional<Variation> variation = Variation::find(kernel, axis);
    if (!variation)
      continue;
    if (bytes <= kSmallTile)
      return merge(kernel, axis,
                   std::clamp<int64_t>(kMergedTile / llvm::PowerOf2Ceil(bytes),
                                       kLeastBlocks, kMostBlocks),
                   {}, launches, symbols);
    SmallVector<unsigned> columnArrays = findColumnArrays(*variation);
    if (!columnArrays.empty() && bytes * kLeastBlocks <= kLargestMergedTile)
      return merge(kernel, axis, kLeastBlocks, columnArrays, launches, symbols);
  }
}

namespace {
struct MergeBlocksPass : impl::TileCPUMergeBlocksBase<MergeBlocksPass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    llvm::MapVector<KernelOp, SmallVector<LaunchOp>> launches;
    getOperation().walk([&](LaunchOp launch) {
      launches[symbols.lookup<KernelOp>(launch.getKernel())].push_back(launch);
    });
    for (auto &[kernel, all] : launches)
      if (kernel.isPrivate() && kernel.getBody().hasOneBlock())
        mergeIfItPays(kernel, all, symbols);
  }
};
} // namespace

} // namespace mlir::tile

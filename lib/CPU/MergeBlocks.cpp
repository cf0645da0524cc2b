#include "BlockMerger.h"
#include "Launches.h"
#include "TileDialect/CPU/Passes.h"
#include "TileDialect/Codegen/ABI.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILECPUMERGEBLOCKS
#include "TileDialect/CPU/Passes.h.inc"

using cpu::Place;
using cpu::Variation;

/// In bytes: the largest tile that is too small on its own, what it should grow
/// to, and the most that rows of a column-major array may grow to.
static constexpr int64_t kSmallTile = 512;
static constexpr int64_t kMergedTile = 4096;
static constexpr int64_t kLargestMergedTile = 1 << 20;
static constexpr int64_t kLeastBlocks = 16;
static constexpr int64_t kMostBlocks = 256;

static int64_t measureLargestTile(KernelOp kernel) {
  int64_t largest = 1;
  for (Operation &op : kernel.front())
    for (Value tile : llvm::make_filter_range(op.getResults(), isTile))
      largest = std::max(largest, ShapedType::getNumElements(getShapeOf(tile)) *
                                      getByteSize(getElementTypeOrSelf(tile)));
  return largest;
}

/// Of an access to an argument whose last two axes may be column-major.
static std::optional<unsigned> findColumnArgument(const Place &place) {
  auto array = dyn_cast<BlockArgument>(place.array);
  SmallVector<int64_t> strides =
      cast<MemRefType>(place.array.getType()).getStridesAndOffset().first;
  if (!array || strides.size() < 2 || strides.pop_back_val() == 1 ||
      !(strides.back() == 1 || ShapedType::isDynamic(strides.back())))
    return std::nullopt;
  return array.getArgNumber();
}

/// The reduction along its rows that is all that uses a loaded matrix, or null.
static ReduceOp findRowReduction(Operation *op) {
  auto reduce = isa<LoadOp>(op) && op->hasOneUse()
                    ? dyn_cast<ReduceOp>(*op->user_begin())
                    : ReduceOp();
  return reduce && reduce.getType().getRank() == 2 &&
                 reduce.getAxes() == ArrayRef<int64_t>(1)
             ? reduce
             : ReduceOp();
}

/// The arguments that may be column-major, and of which a block would then read
/// too little of each column.
static SmallVector<unsigned> findColumnArrays(const Variation &variation) {
  SmallVector<unsigned> numbers;
  for (auto [op, axis] : variation.moves) {
    Place place = *Place::match(op);
    ArrayRef<int64_t> shape = getShapeOf(place.tile);
    std::optional<unsigned> number = findColumnArgument(place);
    if (number && axis + 2 == std::ssize(place.offsets) &&
        (shape.back() == ShapedType::getNumElements(shape) ||
         findRowReduction(op)))
      numbers.push_back(*number);
  }
  return numbers;
}

/// Has a reduction read a column-major array as it lies, down its columns.
static void turnReduction(LoadOp load) {
  ReduceOp reduce = findRowReduction(load);
  if (!reduce || !findColumnArgument(*Place::match(load)))
    return;
  Emitter e(load);
  auto turn = [](auto list) {
    std::swap(list.back(), list[list.size() - 2]);
    return list;
  };
  SmallVector<Value> offsets = turn(llvm::to_vector(load.getOffsets()));
  AffineMap order = AffineMap::getPermutationMap(
      turn(llvm::to_vector(llvm::seq<unsigned>(offsets.size()))),
      e.getContext());
  load.getArrayMutable().set(memref::TransposeOp::create(
      e, load.getArray(), AffineMapAttr::get(order)));
  load.getOffsetsMutable().assign(offsets);
  RankedTensorType column = reduce.getType();
  for (Value tile : {Value(load), Value(reduce)})
    tile.setType(column.clone(turn(llvm::to_vector(getShapeOf(tile)))));
  reduce.setAxes({0});
  e.setInsertionPointAfter(reduce);
  auto result = ReshapeOp::create(e, column, reduce);
  reduce.getResult().replaceAllUsesExcept(result, result);
}

static void merge(KernelOp kernel, const Variation &variation, int64_t count,
                  ArrayRef<unsigned> columnArrays, ArrayRef<LaunchOp> launches,
                  SymbolTable &symbols) {
  unsigned axis = variation.axis;
  cpu::replaceGridOps<GridDimOp>(
      kernel, axis, cpu::addIndexArgument(kernel),
      [](const Expr &, const Expr &all) { return all; });
  auto merged = cast<KernelOp>(kernel->cloneWithoutRegions());
  merged.setName((kernel.getName() + ".merged").str());
  symbols.insert(merged);
  merged.addEntryBlock();
  emitMerged(kernel, variation, count, merged);
  if (!columnArrays.empty())
    merged.walk(turnReduction);
  cpu::replaceGridOps<BlockIdOp>(
      kernel, axis, cpu::addIndexArgument(kernel),
      [](const Expr &id, const Expr &done) { return id + done; });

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
      return merge(kernel, *variation,
                   std::clamp<int64_t>(kMergedTile / llvm::PowerOf2Ceil(bytes),
                                       kLeastBlocks, kMostBlocks),
                   {}, launches, symbols);
    SmallVector<unsigned> columnArrays = findColumnArrays(*variation);
    if (!columnArrays.empty() && bytes * kLeastBlocks <= kLargestMergedTile)
      return merge(kernel, *variation, kLeastBlocks, columnArrays, launches,
                   symbols);
  }
}

namespace {
struct MergeBlocksPass : impl::TileCPUMergeBlocksBase<MergeBlocksPass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto &[kernel, launches] : cpu::findPrivateKernels(symbols))
      mergeIfItPays(kernel, launches, symbols);
  }
};
} // namespace

} // namespace mlir::tile

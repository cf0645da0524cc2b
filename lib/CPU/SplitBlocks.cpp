// A part of a block is the same code, with its tiles moved down by some rows,
// and with the array that it stores to cut off below the part. The product then
// computes only the rows that are left.

#include "FewRows.h"
#include "Launches.h"
#include "Matmul.h"
#include "Schedule.h"
#include "TileDialect/CPU/Passes.h"
#include "Window.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILECPUSPLITBLOCKS
#include "TileDialect/CPU/Passes.h.inc"

/// Fewer rows would not repay the packing of the second operand.
static constexpr int64_t kLeastRows = 32;

namespace {
/// A kernel that does nothing but store one sum of matmuls.
struct LoneProduct {
  static std::optional<LoneProduct> match(KernelOp kernel);

  StoreOp store;
  /// The loads of the first operand and of any initial sum, each with the
  /// offset that chooses its rows of the product.
  SmallVector<std::pair<LoadOp, OpOperand *>> movers;
  /// The other arguments that it reads, the first operand's first.
  SetVector<BlockArgument> inputs;
  MatmulOp matmul;
};
} // namespace

static OpOperand &getOffset(auto access, int64_t axis) {
  return access.getOffsetsMutable()[access.getOffsets().size() - 2 + axis];
}

std::optional<LoneProduct> LoneProduct::match(KernelOp kernel) {
  auto store =
      dyn_cast_if_present<StoreOp>(kernel.front().back().getPrevNode());
  auto loop = store ? store.getValue().getDefiningOp<scf::ForOp>() : nullptr;
  MatmulOp matmul = loop ? cpu::matchContraction(loop) : nullptr;
  if (!matmul || !loop->hasOneUse() || !isa<BlockArgument>(store.getArray()) ||
      matmul.getType().getDimSize(0) < 2 * kLeastRows)
    return std::nullopt;
  int64_t axis = 0;
  LoadOp left = cpu::findZeroPaddedLoad(matmul.getA(), axis);
  Value turned = matmul.getA();
  if (!left || !left->hasOneUse() || !turned.hasOneUse() ||
      (turned != left && turned.getDefiningOp() != *left->user_begin()))
    return std::nullopt;
  LoneProduct product{store, {{left, &getOffset(left, axis)}}, {}, matmul};

  Value start = loop.getInitArgs()[0];
  auto old = start.getDefiningOp<LoadOp>();
  if (old && old->hasOneUse() && old.getArray() == store.getArray() &&
      llvm::equal(old.getOffsets(), store.getOffsets()))
    product.movers.emplace_back(old, &getOffset(old, 0));
  else if (SplatElementsAttr splat; !matchPattern(start, m_Constant(&splat)))
    return std::nullopt;

  auto addInput = [&](LoadOp load) {
    auto array = dyn_cast<BlockArgument>(load.getArray());
    product.inputs.insert(array);
    return array && array.getOwner() == &kernel.front();
  };
  addInput(left);
  WalkResult walk = kernel.front().walk([&](Operation *op) {
    auto load = dyn_cast<LoadOp>(op);
    bool fits = load ? load == old || addInput(load)
                     : op == store || op == loop || isMemoryEffectFree(op);
    return fits ? WalkResult::advance() : WalkResult::interrupt();
  });
  return walk.wasInterrupted() ? std::nullopt : std::optional(product);
}

/// The new argument is the base-2 logarithm of the number of parts.
static void split(KernelOp kernel, LoneProduct &product) {
  Value shift = cpu::addIndexArgument(kernel);
  auto divide = [](const Expr &x, const Expr &by) { return x >> by; };
  cpu::replaceGridOps<BlockIdOp>(kernel, 0, shift, divide);
  cpu::replaceGridOps<GridDimOp>(kernel, 0, shift, divide);

  Emitter e(&kernel.front().front());
  StoreOp store = product.store;
  Expr height = e(e.toIndex(getShapeOf(store.getValue())[0]));
  Expr part = e.make<BlockIdOp>(0) & ((e(e.toIndex(1)) << e(shift)) - 1);
  Expr first = (part * height) >> e(shift);
  Expr last = ((part + 1) * height) >> e(shift);
  for (auto [load, offset] : product.movers) {
    e.setInsertionPoint(load);
    offset->set(*(e(offset->get()) + first));
  }

  e.setInsertionPoint(store);
  OpOperand &row = getOffset(store, 0);
  SmallVector<OpFoldResult> sizes =
      memref::getMixedSizes(e, e.getLoc(), store.getArray());
  OpFoldResult &rows = sizes[sizes.size() - 2];
  rows = *max(min(e(row.get()) + last,
                  e(getValueOrCreateConstantIndexOp(e, e.getLoc(), rows))),
              0);
  row.set(*(e(row.get()) + first));
  auto fill = [&](int64_t number) {
    return SmallVector<OpFoldResult>(sizes.size(), e.getIndexAttr(number));
  };
  store.getArrayMutable().set(
      memref::SubViewOp::create(e, store.getArray(), fill(0), sizes, fill(1)));
}

/// Whether the parts of a block repeat none of its work. They do not if they
/// read the first operand in place, and share the packed panels of the second.
static Expr arePartsFree(MatmulOp matmul, const ArrayLayout &left) {
  if (!matmul.getA().getDefiningOp<LoadOp>() || !cpu::hasOneFloatType(matmul))
    return 0;
  ArrayRef<int64_t> shape = getShapeOf(matmul);
  int64_t rowBytes = shape[1] * getByteSize(matmul.getAccumulationType());
  return equal(left.strides.back(), 1) & (left.sizes.end()[-2] >= shape[0]) &
         (left.sizes.back() <= cpu::kKeptBytes / rowBytes);
}

static void chooseParts(LaunchOp launch, const LoneProduct &product,
                        BlockArgument output) {
  Emitter e(launch);
  auto getArray = [&](BlockArgument argument) {
    return launch.getArguments()[argument.getArgNumber()];
  };
  Expr blocks = 1;
  for (Value extent : launch.getGrid())
    blocks = blocks * e.toI64(extent);
  // Roughly. It is only a matter of speed.
  Expr products = ArrayLayout(e, getArray(output)).sizes.back();
  ArrayLayout left(e, getArray(product.inputs[0]));
  for (const Expr &size : left.sizes)
    products = products * size;
  Expr most = getShapeOf(product.store->getOperand(0))[0] / kLeastRows;
  // One part must not overwrite what another has yet to read.
  for (BlockArgument input : product.inputs)
    most =
        select(cpu::mayOverlap(e, getArray(input), getArray(output)), 1, most);
  auto count = [&](StringRef function, const Expr &limit) {
    return e(callExternal(e, function, e.getI64Type(),
                          {e.get(blocks), e.get(products), e.get(limit)}));
  };
  Expr halvings = count("tileRtCountHalvings", most);
  if (Expr isFree = arePartsFree(product.matmul, left); !isFree.is(0))
    halvings = max(halvings,
                   count("tileRtCountSpareHalvings", select(isFree, most, 1)));
  Value shift = e.toIndex(halvings);
  launch.getGridMutable()[0].set(*(e(launch.getGrid()[0]) << e(shift)));
  launch.getArgumentsMutable().append(shift);
}

namespace {
struct SplitBlocksPass : impl::TileCPUSplitBlocksBase<SplitBlocksPass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto &[kernel, launches] : cpu::findPrivateKernels(symbols)) {
      std::optional<LoneProduct> product = LoneProduct::match(kernel);
      if (!product)
        continue;
      for (LaunchOp launch : launches)
        chooseParts(launch, *product,
                    cast<BlockArgument>(product->store.getArray()));
      split(kernel, *product);
    }
  }
};
} // namespace

} // namespace mlir::tile

#include "PassDetail.h"
#include "Pipelines.h"
#include "Tapes.h"
#include "TileDialect/Analysis/Accesses.h"
#include "TileDialect/Analysis/Ownership.h"
#include "TileDialect/Codegen/CoreOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILEGPULOWERHOST
#include "TileDialect/GPU/Passes.h.inc"

using namespace device;

namespace {
/// Computes, before a launch, the most words that any one tape can hold.
class TapeBound {
public:
  TapeBound(Emitter &e, KernelOp kernel, LaunchOp launch, ArrayRef<Expr> grid)
      : e(e), grid(grid) {
    mapping.map(kernel.getArguments(), launch.getArguments());
  }

  /// Nothing if a loop that pushes has a length that only its block knows.
  std::optional<Expr> count(Operation *op) {
    if (auto push = dyn_cast<PushOp>(op))
      return countTapeWords(push.getValue().getType());
    Expr words = 0;
    for (Region &region : op->getRegions())
      for (Operation &inner : region.getOps()) {
        std::optional<Expr> more = count(&inner);
        if (!more)
          return std::nullopt;
        words = words + *more;
      }
    if (words.is(0) || !isa<LoopLikeOpInterface>(op))
      return words;
    auto loop = dyn_cast<scf::ForOp>(op);
    if (!loop ||
        !llvm::all_of(op->getOperands().take_front(3), isLaunchInvariant))
      return std::nullopt;
    auto getBound = [&](unsigned i) {
      return e(createConversion(e, e.getLoc(), copy(op->getOperand(i)),
                                e.getI64Type(), loop.getUnsignedCmp()));
    };
    Expr begin = getBound(0);
    Expr end = getBound(1);
    Expr trips = e.countTrips(begin, end, getBound(2), loop.getUnsignedCmp());
    return limit(trips) * limit(words);
  }

private:
  /// No tape is longer, and products of such numbers do not overflow.
  static Expr limit(const Expr &count) {
    constexpr int64_t kMost = 1 << 30;
    return select(below(count, kMost), count, kMost);
  }

  /// The guard has made all that such a value needs safe to compute.
  Value copy(Value value) {
    DenseSet<Operation *> seen;
    dependsOnlyOn(value, [&](Value part) {
      if (!mapping.contains(part))
        seen.insert(part.getDefiningOp());
      return mapping.contains(part);
    });
    value.getParentRegion()->getParentOfType<KernelOp>().walk(
        [&](Operation *op) {
          if (!seen.contains(op))
            return;
          if (auto extent = dyn_cast<GridDimOp>(op))
            mapping.map(extent, e.toIndex(grid[extent.getAxis()]));
          else
            e.clone(*op, mapping);
        });
    return mapping.lookup(value);
  }

  Emitter &e;
  ArrayRef<Expr> grid;
  IRMapping mapping;
};
} // namespace

/// The words of a `TileMappedArray` for each load that uses TMA, and for each
/// array that their loops change.
static SmallVector<int64_t> describeMaps(KernelOp kernel) {
  SmallVector<int64_t> words;
  auto add = [&](Value array, ArrayRef<int64_t> rest) {
    words.append({countWords(kernel.getArgumentTypes().take_front(
                      cast<BlockArgument>(array).getArgNumber())),
                  std::ssize(getShapeOf(array)),
                  getByteSize(getElementTypeOrSelf(array))});
    llvm::append_range(words, rest);
  };
  Accesses accesses(kernel);
  llvm::MapVector<Value, bool> changed;
  for (LoadOp load : getMappedLoads(kernel)) {
    SharedLayout tile(load.getType());
    auto [length, rows] = getBox(tile);
    add(load.getArray(), {tile.axis == 0, length, rows, tile.swizzle.rowBytes});
    load->getParentOp()->walk([&](Operation *op) {
      for (const Access &access : accesses.by(op))
        if (access.changes())
          changed[access.array] |= op->hasAttr(kAlignedAttrName);
    });
  }
  for (auto [array, isAligned] : changed)
    add(array, {0, 0, isAligned, 0});
  return words;
}

/// Each kernel and its number, by name.
using Kernels = llvm::StringMap<std::pair<KernelOp, int64_t>>;

static void lowerLaunch(LaunchOp launch, const Kernels &kernels) {
  auto [kernel, number] = kernels.at(launch.getKernel());
  Emitter e(launch);
  SmallVector<Expr> grid(3, 1);
  for (auto [axis, extent] : llvm::enumerate(launch.getGrid()))
    grid[axis] = e.toI64(extent);
  Values words{
      e.get(TapeBound(e, kernel, launch, grid).count(kernel).value_or(-1))};
  for (const Expr &extent : grid)
    words.push_back(e.get(extent));
  llvm::append_range(words, launch.getArguments());
  constexpr int64_t kFirst = offsetof(TileLaunch, tapeWords);
  static_assert(kFirst + 8 == offsetof(TileLaunch, grid) &&
                kFirst + 32 == sizeof(TileLaunch));
  Value all =
      allocateWords(e, kFirst / 8 + countWords(ValueRange(words).getTypes()));
  storeWords(e, e.advance(all, kFirst), words);
  if (auto name = kernel->getAttrOfType<FlatSymbolRefAttr>(kVariantAttrName)) {
    auto [variant, other] = kernels.at(name.getValue());
    SmallVector<int64_t> maps = describeMaps(variant);
    callExternal(e, "tileRtLaunchMapped", {},
                 {e.get(number), all, e.get(other),
                  getConstantAddress(e, e.getI64TensorAttr(maps)),
                  e.get(8 * maps.size() / sizeof(TileMappedArray))});
  } else {
    callExternal(
        e, takesTurns(kernel) ? "tileRtLaunchInTurns" : "tileRtLaunchKernel",
        {}, {e.get(number), all});
  }
  launch.erase();
}

static Value getAddress(Emitter &e, Value array, ValueRange indices) {
  ArrayLayout layout(e, array);
  Expr distance = 0;
  for (auto [index, stride] : llvm::zip(indices, layout.strides))
    distance = distance + e.toI64(index) * stride;
  return e.advance(layout.data,
                   distance * getByteSize(getElementTypeOrSelf(array)));
}

static Value emitRead(Emitter &e, Value address, Type type) {
  Value words = allocateWords(e, countWords(type), /*fill=*/0);
  callExternal(e, "tileRtRead", {}, {words, address, e.get(getByteSize(type))});
  propagateFailure(e);
  return loadWords(e, words, type)[0];
}

static void emitWrite(Emitter &e, Value address, Value value) {
  Value array =
      packWords(e, *e.make<LLVM::PtrToIntOp>(e.getI64Type(), address));
  callExternal(e, "tileRtFill", {},
               {array, packWords(e, value), e.get(0),
                e.get(getByteSize(value.getType()))});
}

static Value findGlobal(Emitter &e, memref::GetGlobalOp op) {
  MemRefType type = op.getType();
  Value address = callExternal(
      e, "tileRtGlobal", getPointerType(e),
      getConstantAddress(e, e.getStringAttr(op.getName().str() + '\0')));
  propagateFailure(e);
  Values words{*e.make<LLVM::PtrToIntOp>(e.getI64Type(), address)};
  SmallVector<int64_t> strides = type.getStridesAndOffset().first;
  for (int64_t number :
       llvm::concat<const int64_t>(type.getShape(), ArrayRef(strides)))
    words.push_back(e.get(number));
  return loadWords(e, packWords(e, words), type)[0];
}

/// Whether `op` might loop for ever and never learn that a kernel has failed.
static bool maySpin(Operation *op) {
  return isa<BranchOpInterface>(op) ||
         (isa<scf::WhileOp>(op) && !op->walk([](LaunchOp) {
                                        return WalkResult::interrupt();
                                      }).wasInterrupted());
}

static void lowerAccess(Operation *op) {
  if (!isa<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp,
           memref::GetGlobalOp>(op))
    return;
  Emitter e(op);
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](memref::LoadOp load) {
        load.replaceAllUsesWith(
            emitRead(e, getAddress(e, load.getMemref(), load.getIndices()),
                     load.getType()));
      })
      .Case([&](memref::StoreOp store) {
        emitWrite(e, getAddress(e, store.getMemref(), store.getIndices()),
                  store.getValue());
      })
      .Case([&](memref::AtomicRMWOp atomic) {
        Value address = getAddress(e, atomic.getMemref(), atomic.getIndices());
        Value old = emitRead(e, address, atomic.getType());
        emitWrite(
            e, address,
            combineAtomically(e, atomic.getKind(), old, atomic.getValue()));
        atomic.replaceAllUsesWith(old);
      })
      .Case([&](memref::GetGlobalOp global) {
        global.replaceAllUsesWith(findGlobal(e, global));
      });
  op->erase();
}

namespace {
struct LowerHostPass : impl::TileGPULowerHostBase<LowerHostPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    Kernels kernels;
    for (auto [number, kernel] : llvm::enumerate(module.getOps<KernelOp>())) {
      if (failed(checkLayouts(kernel)))
        return signalPassFailure();
      kernels[kernel.getName()] = {kernel, number};
    }
    // PTX allows few characters in a name.
    SymbolTable symbols(module);
    for (auto [number, global] :
         llvm::enumerate(module.getOps<memref::GlobalOp>()))
      if (failed(
              symbols.rename(global, "tile_global" + std::to_string(number))))
        return signalPassFailure();

    for (auto host : llvm::to_vector(module.getOps<func::FuncOp>())) {
      host.walk([](Operation *op) {
        if (!maySpin(op))
          return;
        Emitter e(op);
        callExternal(e, "tileRtSettle", {}, {});
        propagateFailure(e);
      });
      host.walk([&](LaunchOp launch) { lowerLaunch(launch, kernels); });
      host.walk(lowerAccess);
    }
  }
};
} // namespace

} // namespace mlir::tile

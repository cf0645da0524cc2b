// Tiles that must agree, such as the operands and results of a map, form a
// class. Each anchor offers a layout to its class, the first offer wins, and it
// spreads to the classes that transposes, reshapes, broadcasts and reductions
// join to that one. Each class is decided once, so this always ends.

#include "Anchors.h"
#include "LiveRanges.h"
#include "PassDetail.h"
#include "Threads.h"
#include "TileDialect/Analysis/Accesses.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILEGPUASSIGNLAYOUTS
#include "TileDialect/GPU/Passes.h.inc"

using namespace device;

/// Tiles that cost the same in any layout get a copy for each use, so that they
/// join no classes.
static void separateFreeTiles(KernelOp kernel) {
  SmallVector<Operation *> free;
  kernel.walk([&](Operation *op) {
    if (isa<arith::ConstantOp, IotaOp, BroadcastOp>(op) &&
        isTile(op->getResult(0)) && llvm::none_of(op->getOperands(), isTile))
      free.push_back(op);
  });
  for (Operation *op : free) {
    for (OpOperand &use : llvm::make_early_inc_range(op->getUses()))
      use.set(OpBuilder(use.getOwner()).clone(*op)->getResult(0));
    op->erase();
  }
}

/// The tile that a load, a store or an addition moves, and its array.
static std::pair<Value, Value> getTransfer(Operation *op) {
  if (auto load = dyn_cast<LoadOp>(op))
    return {load, load.getArray()};
  if (isa<StoreOp, AtomicAddOp>(op) && touchesTiles(op))
    return {op->getOperand(0), op->getOperand(1)};
  return {};
}

/// The matmuls whose results `tile` is computed from, element by element.
static SmallVector<MatmulOp> findProducts(Value tile) {
  SetVector<Value> sources;
  sources.insert(tile);
  SmallVector<MatmulOp> products;
  for (size_t i = 0; i < sources.size(); ++i)
    if (auto map = sources[i].getDefiningOp<MapOp>())
      sources.insert_range(map.getInputs());
    else if (auto matmul = sources[i].getDefiningOp<MatmulOp>())
      products.push_back(matmul);
  return products;
}

static void markMatmuls(KernelOp kernel, const Target &target,
                        int64_t threads) {
  auto mark = [](MatmulOp op) {
    op->setAttr(kByRowsAttrName, UnitAttr::get(op.getContext()));
  };
  kernel.walk([&](MatmulOp op) {
    for (auto [name, operand] : llvm::zip(kTurnedAttrNames, op.getOperands()))
      if (operand.getDefiningOp<TransposeOp>())
        op->setAttr(name, UnitAttr::get(op.getContext()));
    if (target.hasWarpGroups() && threads >> kGroupBits != 0 &&
        threads <= countGroupThreads(op))
      mark(op);
    for (MatmulOp source : findProducts(op.getA()))
      if (threads <= std::min(countRowThreads(op), countRowThreads(source))) {
        mark(op);
        mark(source);
      }
  });
}

namespace {
class Assignment {
public:
  Assignment(KernelOp kernel, int64_t threads)
      : kernel(kernel), threads(threads) {}

  void run() {
    forEachTile(kernel, [&](Value tile) { classes.insert(tile); });
    kernel.walk([&](Operation *op) { join(op); });
    kernel.walk([&](Operation *op) {
      if (!getSourceMap(op) && !isa<ReduceOp>(op))
        return;
      links[classes.getLeaderValue(op->getOperand(0))].push_back(op);
      links[classes.getLeaderValue(op->getResult(0))].push_back(op);
    });
    offerAnchors();
    forEachTile(kernel, [&](Value tile) {
      setLayout(tile, layouts.at(classes.getLeaderValue(tile)));
    });
    SmallVector<Operation *> ops;
    kernel.walk<WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : ops)
      addConversions(op);
  }

private:
  void join(Operation *op) {
    auto unite = [&](Value a, Value b) {
      if (isTile(a))
        classes.unionSets(a, b);
    };
    // The tape holds registers, so what comes back has the layout that went in.
    auto onTape = [&](Value value) {
      unite(value, taped.try_emplace(value.getType(), value).first->second);
    };
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](MapOp map) {
          for (Value tile : llvm::concat<Value>(ValueRange(map.getInputs()),
                                                ValueRange(map.getResults())))
            unite(tile, map.getResult(0));
        })
        .Case([&](FFTOp fft) { unite(fft.getSource(), fft); })
        .Case([&](UpdateOp update) { unite(update.getDest(), update); })
        .Case<GatherOp, ScatterOp, AtomicOp>([&](auto) {
          IndexedAccess access = *IndexedAccess::match(op);
          Value moved = access.value ? access.value : op->getResult(0);
          for (Value tile : op->getOperands().drop_front(access.value ? 2 : 1))
            unite(tile, moved);
          if (op->getNumResults() != 0)
            unite(op->getResult(0), isa<ScatterOp>(op) ? access.whole : moved);
        })
        .Case([&](PushOp push) { onTape(push.getValue()); })
        .Case([&](PopOp pop) { onTape(pop); })
        .Case<scf::ForOp, scf::IfOp, scf::WhileOp>([&](auto) {
          forEachFlow(
              op, [&](OpOperand &from, Value to) { unite(from.get(), to); });
        });
  }

  void offerAnchors() {
    kernel.walk([&](MatmulOp op) {
      offer(op, getMatmulLayout(op, threads));
      if (op.getAcc())
        offer(op.getAcc(), getMatmulLayout(op, threads));
    });
    kernel.walk([&](FFTOp op) {
      std::vector<int64_t> radices = getRadices(op, threads);
      if (auto layout =
              getPassLayout(op, radices.empty() ? 1 : radices[0], threads))
        offer(op, *layout);
    });
    // With fewer lanes than threads, others would repeat the lanes' work.
    kernel.walk([&](SimtOp op) {
      for (Value tile : llvm::concat<Value>(ValueRange(op.getInputs()),
                                            ValueRange(op.getResults())))
        if (Layout layout = getLaneLayout(getShapeOf(tile), threads);
            layout.getReplicaBits() == 0)
          offer(tile, layout);
    });

    // Large tiles decide for the small ones that they broadcast or reduce to.
    SmallVector<std::pair<Value, int64_t>> rest;
    kernel.walk([&](Operation *op) {
      if (auto [tile, array] = getTransfer(op); tile)
        rest.emplace_back(tile, getContiguousAxis(array, tile.getType()));
    });
    forEachTile(kernel, [&](Value tile) {
      rest.emplace_back(tile, std::ssize(getShapeOf(tile)) - 1);
    });
    sortLargestFirst(rest, [](const auto &entry) {
      return ShapedType::getNumElements(getShapeOf(entry.first));
    });
    for (auto [tile, axis] : rest)
      offer(tile, getBlockedLayout(tile.getType(), axis, threads));
  }

  void offer(Value first, const Layout &offered) {
    SmallVector<Value> pending;
    auto decide = [&](Value tile, const Layout &layout) {
      if (layouts.try_emplace(classes.getLeaderValue(tile), layout).second)
        pending.push_back(classes.getLeaderValue(tile));
    };
    decide(first, offered);
    while (!pending.empty()) {
      Value leader = pending.pop_back_val();
      Layout layout = layouts.at(leader);
      for (Operation *op : links.lookup(leader)) {
        Value source = op->getOperand(0);
        Value result = op->getResult(0);
        auto reduce = dyn_cast<ReduceOp>(op);
        if (classes.isEquivalent(leader, result) && !reduce)
          decide(source, layout.map(getShapeOf(source), getSourceMap(op)));
        if (classes.isEquivalent(leader, source) && !isa<BroadcastOp>(op))
          decide(result, reduce ? getReducedLayout(layout, reduce.getAxes())
                                : mapForward(op, layout));
      }
    }
  }

  /// For an op that only renames bits.
  static Layout mapForward(Operation *op, const Layout &source) {
    auto toSource = getSourceMap(op);
    return source.map(getShapeOf(op->getResult(0)), [&](Index bit) {
      Index image = bit == 0 ? 0 : 1;
      while (toSource(image) != bit)
        image *= 2;
      return image;
    });
  }

  static void setLayout(Value tile, const Layout &layout) {
    RankedTensorType type = withLayout(tile.getType(), layout);
    tile.setType(type);
    if (auto constant = tile.getDefiningOp<arith::ConstantOp>())
      constant.setValueAttr(
          cast<DenseElementsAttr>(constant.getValue()).reshape(type));
  }

  /// Converts outside of any loop that does not change the tile.
  void require(OpOperand &use, const Layout &layout) {
    Value tile = use.get();
    if (getLayout(tile.getType()) == layout)
      return;
    Type type = withLayout(tile.getType(), layout);
    Value &converted = conversions[{tile, type}];
    if (!converted) {
      OpBuilder builder(
          tile.getParentBlock()->findAncestorOpInBlock(*use.getOwner()));
      converted = ConvertOp::create(builder, tile.getLoc(), type, tile);
    }
    use.set(converted);
  }

  static void produce(Value result, const Layout &layout) {
    Type wanted = result.getType();
    if (getLayout(wanted) == layout)
      return;
    setLayout(result, layout);
    OpBuilder builder(result.getDefiningOp()->getNextNode());
    auto convert = ConvertOp::create(builder, result.getLoc(), wanted, result);
    result.replaceAllUsesExcept(convert, convert);
  }

  void addConversions(Operation *op) {
    if (auto [tile, array] = getTransfer(op); tile) {
      Layout layout = getLayout(tile.getType());
      int64_t axis = getContiguousAxis(array, tile.getType());
      if (layout.getReplicaBits() != 0 ||
          isCoalesced(layout, getElementTypeOrSelf(tile), axis,
                      isa<AtomicAddOp>(op)))
        return;
      Layout blocked = getBlockedLayout(tile.getType(), axis, threads);
      return isa<LoadOp>(op) ? produce(tile, blocked)
                             : require(op->getOpOperand(0), blocked);
    }
    if (auto toSource = getSourceMap(op))
      return require(op->getOpOperand(0),
                     getLayout(op->getResult(0).getType())
                         .map(getShapeOf(op->getOperand(0)), toSource));
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](ReduceOp reduce) {
          produce(reduce,
                  getReducedLayout(getLayout(reduce.getSource().getType()),
                                   reduce.getAxes()));
        })
        .Case([&](MatmulOp matmul) {
          Layout layout = getMatmulLayout(matmul, threads);
          for (OpOperand &acc : matmul.getAccMutable())
            require(acc, layout);
          produce(matmul, layout);
        })
        .Case([&](SimtOp simt) {
          for (OpOperand &input : simt->getOpOperands())
            require(input, getLaneLayout(getShapeOf(input.get()), threads));
          for (Value result : simt.getResults())
            produce(result, getLaneLayout(getShapeOf(result), threads));
        });
  }

  KernelOp kernel;
  int64_t threads;
  llvm::EquivalenceClasses<Value> classes;
  DenseMap<Type, Value> taped;
  /// Both by the leader of a class.
  DenseMap<Value, SmallVector<Operation *>> links;
  DenseMap<Value, Layout> layouts;
  DenseMap<std::pair<Value, Type>, Value> conversions;
};

struct AssignLayoutsPass : impl::TileGPUAssignLayoutsBase<AssignLayoutsPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation(), arch);
    if (failed(target))
      return signalPassFailure();
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      if (failed(checkCoreOps(kernel)))
        return signalPassFailure();
      separateFreeTiles(kernel);
      FailureOr<int64_t> count = chooseThreads(
          kernel, *target,
          threads > 0 ? threads : kernel.getThreads().value_or(0));
      if (failed(count))
        return signalPassFailure();
      kernel.setThreads(*count);
      markMatmuls(kernel, *target, *count);
      Assignment(kernel, *count).run();
    }
  }
};
} // namespace

} // namespace mlir::tile

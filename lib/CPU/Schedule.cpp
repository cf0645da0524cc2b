#include "Schedule.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile::cpu {

bool isViewOp(Operation *op) {
  return isa<BroadcastOp, TransposeOp, ReshapeOp, SliceOp, FlipOp>(op);
}

/// Whether each element of `tile` is only ever read at its own position.
static bool hasNoViews(Value tile) {
  return llvm::none_of(tile.getUsers(), isViewOp);
}

Value getWrittenArray(Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<StoreOp, AtomicAddOp>([](auto write) { return write.getArray(); })
      .Case<ScatterOp, AtomicOp>([](auto write) {
        return isArray(write.getDest()) ? Value(write.getDest()) : Value();
      })
      .Case<memref::StoreOp, memref::AtomicRMWOp>(
          [](auto write) { return write.getMemref(); })
      .Default(Value());
}

bool feedsOnlyRowLoops(Operation *op) {
  auto isPlainReduce = [](Operation *user) {
    auto reduce = dyn_cast<ReduceOp>(user);
    return reduce && reduce.getKind();
  };
  // A map may be emitted inside one of its users.
  auto mayAbsorb = [&](Operation *user) {
    return isa<FFTOp, ReduceOp, ScanOp>(user) && !isPlainReduce(user);
  };
  return llvm::all_of(op->getUsers(), [&](Operation *user) {
    return isPlainReduce(user) || isa<StoreOp, AtomicAddOp>(user) ||
           (isa<MapOp>(user) && llvm::none_of(user->getUsers(), mayAbsorb));
  });
}

LoadOp findZeroPaddedLoad(Value tile, int64_t &axis) {
  while (auto transpose = tile.getDefiningOp<TransposeOp>()) {
    axis = transpose.getPermutation()[axis];
    tile = transpose.getSource();
  }
  auto load = tile.getDefiningOp<LoadOp>();
  return load && !load.getPad() ? load : LoadOp();
}

SmallVector<Operation *> findFollowers(MapOp map) {
  SmallVector<Operation *> followers;
  for (Operation *op = map->getNextNode();; op = op->getNextNode()) {
    auto reduce = dyn_cast<ReduceOp>(op);
    if (!(reduce ? reduce.getKind().has_value()
                 : isa<StoreOp, AtomicAddOp>(op)) ||
        op->getOperand(0).getDefiningOp() != map)
      break;
    followers.push_back(op);
    if (reduce)
      break;
  }
  return followers.size() > 1 ? followers : SmallVector<Operation *>();
}

SmallVector<MatmulOp> matchSums(scf::ForOp loop) {
  if (loop.getUnsignedCmp() || !loop.getInductionVar().getType().isIndex())
    return {};
  SmallVector<MatmulOp> matmuls;
  for (auto [sum, next] :
       llvm::zip(loop.getRegionIterArgs(), loop.getYieldedValues())) {
    auto matmul = next.getDefiningOp<MatmulOp>();
    if (!matmul || matmul.getAcc() != sum || !sum.hasOneUse() ||
        !matmul->hasOneUse() || matmul.getType().getRank() != 2)
      return {};
    matmuls.push_back(matmul);
  }
  bool onlyReads =
      llvm::all_of(loop.getBody()->without_terminator(), [&](Operation &op) {
        return llvm::is_contained(matmuls, &op) || isViewOp(&op) ||
               isa<LoadOp, MapOp, IotaOp>(op) ||
               (op.getNumRegions() == 0 && isMemoryEffectFree(&op) &&
                !touchesTiles(&op));
      });
  return onlyReads ? matmuls : SmallVector<MatmulOp>();
}

MatmulOp matchContraction(scf::ForOp loop) {
  SmallVector<MatmulOp> matmuls = matchSums(loop);
  return matmuls.size() == 1 ? matmuls[0] : MatmulOp();
}

Schedule::Schedule(Region &function) {
  function.walk([&](Operation *op) {
    if (getWrittenArray(op))
      writes.push_back(op);
  });
  function.walk<WalkOrder::PostOrder>([&](Block *block) { plan(*block); });
}

Operation *Schedule::getSite(Operation *op, Block &block) const {
  Operation *ancestor = block.findAncestorOpInBlock(*op);
  return sites.lookup_or(ancestor, ancestor);
}

/// An FFT repeats the map that it absorbs for each input of a butterfly.
static bool isSmall(MapOp map) {
  return map.getBody()->getOperations().size() <= 32 &&
         llvm::none_of(*map.getBody(), [](Operation &op) {
           return op.getNumRegions() != 0 ||
                  isa<math::MathDialect>(op.getDialect());
         });
}

Operation *Schedule::findSite(Operation *op) const {
  auto loop = dyn_cast<scf::ForOp>(op);
  if (op->use_empty() ||
      !(isa<MapOp, MatmulOp, FFTOp, ScanOp, ConcatOp, GatherOp>(op) ||
        (loop && matchContraction(loop))))
    return nullptr;
  Block &block = *op->getBlock();
  auto isBefore = [&](Operation *a, Operation *b) {
    return block.findAncestorOpInBlock(*a)->isBeforeInBlock(
        block.findAncestorOpInBlock(*b));
  };
  Operation *first = *llvm::min_element(op->getUsers(), isBefore);
  if (first->getBlock() != &block)
    return nullptr;
  auto map = dyn_cast<MapOp>(op);
  if (map && (isa<ReduceOp, ScanOp>(first) ||
              (isa<FFTOp>(first) && op->hasOneUse() && isSmall(map)))) {
    // A scan may itself wait for a store, and other users cannot.
    Operation *site = getSite(first, block);
    return llvm::any_of(op->getUsers(),
                        [&](Operation *user) {
                          return getSite(user, block)->isBeforeInBlock(site);
                        })
               ? nullptr
               : site;
  }

  // A map can write to an array and keep a copy for other users. An FFT and a
  // loop hold partial work in their result, so they cannot add it to an array.
  if (!isa<StoreOp, AtomicAddOp>(first) || !(map || op->hasOneUse()) ||
      (isa<AtomicAddOp>(first) && !isa<MapOp, MatmulOp>(op)))
    return nullptr;
  // These read memory themselves, so they cannot move past a write.
  if (loop || isa<GatherOp>(op))
    for (Operation *next = op->getNextNode(); next != first;
         next = next->getNextNode())
      if (!isMemoryEffectFree(next))
        return nullptr;
  return first;
}

void Schedule::recordLastUse(Value tile, Operation *earliest) {
  Block &block = *tile.getParentBlock();
  Operation *last = earliest;
  for (Operation *user : tile.getUsers()) {
    // A view in a nested block dies within the op that holds that block.
    Operation *site = isViewOp(user) && user->getBlock() == &block
                          ? lastUses.lookup(user->getResult(0))
                          : getSite(user, block);
    if (last->isBeforeInBlock(site))
      last = site;
  }
  lastUses[tile] = last;
  dying[last].push_back(tile);
}

void Schedule::plan(Block &block) {
  for (Operation &op : llvm::reverse(block)) {
    SmallVector<Operation *> followers;
    if (auto map = dyn_cast<MapOp>(op))
      followers = findFollowers(map);
    for (Operation *follower : followers)
      sites[follower] = &op;
    if (Operation *site = followers.empty() ? findSite(&op) : nullptr)
      sites[&op] = site;
    for (Value tile : llvm::make_filter_range(op.getResults(), isTile))
      recordLastUse(tile, getSite(&op, block));
  }
  for (Value tile : llvm::make_filter_range(block.getArguments(), isTile))
    recordLastUse(tile, &block.front());
}

ArrayRef<Value> Schedule::getDying(Operation *op) const {
  auto found = dying.find(op);
  return found == dying.end() ? ArrayRef<Value>() : found->second;
}

bool areInDifferentPlanes(Operation *a, Operation *b) {
  using Plane = std::pair<Value, ValueRange>;
  auto getPlane = [](Operation *op) -> Plane {
    if (auto load = dyn_cast<LoadOp>(op))
      return {load.getArray(),
              load.getOffsets().drop_back(getShapeOf(load).size())};
    if (auto store = dyn_cast<StoreOp>(op))
      return {store.getArray(), store.getOffsets().drop_back(
                                    getShapeOf(store.getValue()).size())};
    return {};
  };
  auto [array, offsets] = getPlane(a);
  auto [other, otherOffsets] = getPlane(b);
  // The planes of a strided array may share memory.
  return array && array == other &&
         cast<MemRefType>(array.getType()).getLayout().isIdentity() &&
         llvm::any_of(llvm::zip(offsets, otherOffsets), [](auto pair) {
           auto first = getConstantIntValue(std::get<0>(pair));
           auto second = getConstantIntValue(std::get<1>(pair));
           return first && second && first != second;
         });
}

SmallVector<Operation *> Schedule::getWritesDuring(LoadOp load) const {
  Operation *last = lastUses.lookup(load);
  // `x = f(x)` reads each element before it writes the same one.
  auto isInPlaceMap = [&](StoreOp store) {
    auto map = store.getValue().getDefiningOp<MapOp>();
    return map && sites.lookup_or(store, store) == last &&
           sites.lookup_or(map, map) == last && hasNoViews(load) &&
           store.getArray() == load.getArray() &&
           llvm::equal(store.getOffsets(), load.getOffsets()) &&
           store.getValue().getType() == load.getType() &&
           load.getArray().getType().getLayout().isIdentity();
  };
  return llvm::filter_to_vector(writes, [&](Operation *write) {
    Operation *at = load->getBlock()->findAncestorOpInBlock(*write);
    at = sites.lookup_or(at, at);
    auto store = dyn_cast<StoreOp>(write);
    return at && load->isBeforeInBlock(at) && !last->isBeforeInBlock(at) &&
           !(store && isInPlaceMap(store)) &&
           !areInDifferentPlanes(load, write);
  });
}

bool Schedule::canUpdateInPlace(BlockArgument carried, Value next) const {
  Block &body = *carried.getOwner();
  Operation *producer = next.getDefiningOp();
  if (!producer || producer->getBlock() != &body)
    return false;
  Operation *site = getSite(producer, body);
  Operation *last = lastUses.lookup(carried);
  if (last != site)
    return last->isBeforeInBlock(site);
  if (llvm::any_of(carried.getUsers(), [&](Operation *user) {
        return isViewOp(user) && (user->getBlock() != &body ||
                                  lastUses.lookup(user->getResult(0)) == site);
      }))
    return false;

  // The producer reads the old tile. That is safe only if it finishes with each
  // element before it writes that element.
  return llvm::all_of(carried.getUses(), [&](OpOperand &use) {
    if (getSite(use.getOwner(), body) != site)
      return true;
    if (use.getOwner() != producer)
      return false;
    return llvm::TypeSwitch<Operation *, bool>(producer)
        .Case([](MapOp) { return true; })
        .Case([&](MatmulOp) { return use.getOperandNumber() == 2; })
        .Case([&](UpdateOp update) { return &use == &update.getDestMutable(); })
        .Case([&](scf::ForOp loop) {
          return loop.getTiedLoopResult(&use) == next;
        })
        .Default(false);
  });
}

} // namespace mlir::tile::cpu

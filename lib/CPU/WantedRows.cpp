#include "WantedRows.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile::cpu {

bool keepsRows(OpOperand &use) {
  ArrayRef<int64_t> shape = getShapeOf(use.get());
  auto hasSameRows = [&](Value result) {
    return !getShapeOf(result).empty() && getShapeOf(result)[0] == shape[0];
  };
  return !shape.empty() &&
         llvm::TypeSwitch<Operation *, bool>(use.getOwner())
             .Case([](MapOp) { return true; })
             .Case([&](ReduceOp op) { return hasSameRows(op); })
             .Case([&](ReshapeOp op) { return hasSameRows(op); })
             .Case([&](BroadcastOp op) {
               return getShapeOf(op).size() == shape.size() && hasSameRows(op);
             })
             .Case([&](MatmulOp) {
               return shape.size() == 2 && use.getOperandNumber() != 1;
             })
             .Default(false);
}

bool isOnlyMappedAndStored(Value tile) {
  SetVector<Operation *> users(tile.user_begin(), tile.user_end());
  for (size_t i = 0; i < users.size(); ++i) {
    if (!isa<MapOp, StoreOp>(users[i]))
      return false;
    users.insert_range(users[i]->getUsers());
  }
  return true;
}

static bool isSafeOnAnyData(Operation *root) {
  return !root->walk([](Operation *op) {
                return isa<LoopLikeOpInterface>(op) || !isMemoryEffectFree(op)
                           ? WalkResult::interrupt()
                           : WalkResult::advance();
              })
              .wasInterrupted();
}

/// A tile that a loop carries may reach a store of a later trip.
static bool canLimitRows(StoreOp store) {
  constexpr int64_t kLeastRows = 32;
  ArrayRef<int64_t> shape = getShapeOf(store.getValue());
  for (Operation *op = store->getParentOp(); op; op = op->getParentOp())
    if (isa<scf::WhileOp>(op) ||
        (isa<scf::ForOp>(op) && llvm::any_of(op->getResults(), isTile)))
      return false;
  return !shape.empty() && shape[0] >= kLeastRows;
}

/// The values whose rows are made from those of a tile; nothing if unknown.
static std::optional<SmallVector<Value>> findSuccessors(OpOperand &use) {
  Operation *user = use.getOwner();
  if (keepsRows(use) && isSafeOnAnyData(user))
    return SmallVector<Value>(user->getResults());
  auto loop = dyn_cast<scf::ForOp>(isa<scf::YieldOp>(user) ? user->getParentOp()
                                                           : user);
  if (!loop)
    return std::nullopt;
  unsigned number = use.getOperandNumber() -
                    (user == loop ? loop.getNumControlOperands() : 0);
  return SmallVector<Value>{loop.getRegionIterArg(number),
                            loop.getResult(number)};
}

WantedRows::WantedRows(Region &function) {
  DenseMap<Value, SmallVector<Value>> sources;
  SetVector<Value> pending;
  function.walk([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands()) {
      if (!isTile(use.get()))
        continue;
      pending.insert(use.get());
      auto store = dyn_cast<StoreOp>(op);
      if (store && canLimitRows(store))
        demands[use.get()].stores.insert(op);
      else if (auto successors = findSuccessors(use))
        for (Value successor : *successors)
          sources[successor].push_back(use.get());
      else
        demands[use.get()].isWhole = true;
    }
  });
  // More stores would cost more to ask than they save.
  constexpr size_t kMostStores = 3;
  while (!pending.empty()) {
    Value tile = pending.pop_back_val();
    Demand demand = demands.lookup(tile);
    demand.isWhole |= demand.stores.size() > kMostStores;
    for (Value source : sources.lookup(tile)) {
      Demand &earlier = demands[source];
      if (earlier.isWhole)
        continue;
      earlier.isWhole = demand.isWhole;
      if (demand.isWhole || earlier.stores.set_union(demand.stores))
        pending.insert(source);
    }
  }
}

ArrayRef<Operation *> WantedRows::getStores(Value tile) const {
  auto found = demands.find(tile);
  if (found == demands.end() || found->second.isWhole)
    return {};
  return found->second.stores.getArrayRef();
}

} // namespace mlir::tile::cpu

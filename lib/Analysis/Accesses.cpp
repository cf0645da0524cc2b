#include "TileDialect/Analysis/Accesses.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile {

bool forEachFlow(Operation *op, function_ref<void(OpOperand &, Value)> visit) {
  auto connect = [&](MutableArrayRef<OpOperand> from, ValueRange to) {
    for (auto [operand, value] : llvm::zip(from.take_back(to.size()), to))
      visit(operand, value);
  };
  auto yielded = [](Region &region) {
    return region.front().getTerminator()->getOpOperands();
  };
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    for (auto from : {op->getOpOperands(), yielded(loop.getRegion())}) {
      connect(from, loop.getRegionIterArgs());
      connect(from, loop.getResults());
    }
  } else if (auto repeat = dyn_cast<scf::WhileOp>(op)) {
    connect(op->getOpOperands(), repeat.getBeforeArguments());
    connect(yielded(repeat.getAfter()), repeat.getBeforeArguments());
    connect(yielded(repeat.getBefore()), repeat.getAfterArguments());
    connect(yielded(repeat.getBefore()), repeat.getResults());
  } else if (isa<scf::IfOp, MapOp, SimtOp>(op)) {
    for (Region &region : op->getRegions()) {
      if (region.empty())
        continue;
      connect(op->getOpOperands(),
              region.getArguments().take_back(op->getNumOperands()));
      connect(yielded(region), op->getResults());
    }
  } else {
    return false;
  }
  return true;
}

bool mayPrecede(Operation *a, Operation *b) {
  Operation *common = a->getParentOp();
  while (!common->isProperAncestor(b))
    common = common->getParentOp();
  if (isa<LoopLikeOpInterface>(common) ||
      common->getParentOfType<LoopLikeOpInterface>())
    return true;
  for (Region &region : common->getRegions()) {
    Operation *first = region.findAncestorOpInRegion(*a);
    Operation *second = region.findAncestorOpInRegion(*b);
    if (first && second)
      return !region.hasOneBlock() || first->isBeforeInBlock(second) ||
             (first == second && a != b);
  }
  return false;
}

std::pair<FunctionOpInterface, OperandRange> getCallee(Operation *op) {
  auto lookup = [&](FlatSymbolRefAttr name) {
    return SymbolTable::lookupNearestSymbolFrom<FunctionOpInterface>(op, name);
  };
  if (auto launch = dyn_cast<LaunchOp>(op))
    return {lookup(launch.getKernelAttr()), launch.getArguments()};
  auto call = dyn_cast<func::CallOp>(op);
  return {call ? lookup(call.getCalleeAttr()) : nullptr, op->getOperands()};
}

void walkReachable(Operation *function, function_ref<void(Operation *)> visit) {
  SetVector<Operation *> reached;
  reached.insert(function);
  for (size_t i = 0; i < reached.size(); ++i)
    reached[i]->walk([&](Operation *op) {
      visit(op);
      if (auto vjp = dyn_cast<VjpOp>(op))
        reached.insert(
            SymbolTable::lookupNearestSymbolFrom(op, vjp.getCalleeAttr()));
      else if (FunctionOpInterface callee = getCallee(op).first)
        reached.insert(callee);
    });
}

bool onlyAdds(memref::AtomicRMWOp op) {
  return op->use_empty() && (op.getKind() == arith::AtomicRMWKind::addf ||
                             op.getKind() == arith::AtomicRMWKind::addi);
}

Accesses::Accesses(Operation *function) : Accesses(function, Summaries()) {}

Accesses::Accesses(Operation *function, Summaries &summaries) {
  findAliases(function);
  function->walk([&](Operation *op) { record(op, summaries); });
}

void Accesses::findAliases(Operation *function) {
  // An array may come back from a global's name, or from the tape (null).
  DenseMap<Attribute, Value> stored;
  auto store = [&](Attribute place, Value array) {
    if (isArray(array))
      aliases.unionSets(stored.try_emplace(place, array).first->second, array);
  };
  auto unite = [&](Value a, Value b) {
    if (isArray(a) && isArray(b))
      aliases.unionSets(a, b);
  };
  function->walk([&](Operation *op) {
    if (forEachFlow(op,
                    [&](OpOperand &from, Value to) { unite(from.get(), to); }))
      return;
    if (auto global = dyn_cast<memref::GetGlobalOp>(op))
      store(global.getNameAttr(), global);
    else if (isa<PushOp, PopOp>(op))
      store({}, isa<PushOp>(op) ? op->getOperand(0) : op->getResult(0));
    else if (!isa<EmptyLikeOp>(op))
      for (Value result : op->getResults())
        for (Value operand : op->getOperands())
          unite(operand, result);
  });
}

void Accesses::record(Operation *op, Summaries &summaries) {
  constexpr unsigned kAll = Access::Reads | Access::Writes;
  auto add = [&](Value array, unsigned effects) {
    if (!isArray(array) || effects == 0)
      return;
    byRoot[getRoot(array)].push_back({op, array, effects});
    byOp[op].push_back({op, array, effects});
  };
  if (auto [callee, arguments] = getCallee(op); callee) {
    // A function that is met again on the way counts as doing everything.
    if (summaries.try_emplace(callee, arguments.size(), kAll).second &&
        !callee.isExternal()) {
      Accesses inner(callee, summaries);
      summaries[callee] = llvm::map_to_vector(
          callee.getArguments(), [&](Value a) { return inner.getEffects(a); });
    }
    for (auto [argument, effects] : llvm::zip(arguments, summaries[callee]))
      add(argument, effects);
    return;
  }
  unsigned effects =
      llvm::TypeSwitch<Operation *, unsigned>(op)
          .Case<LoadOp, GatherOp, memref::LoadOp>(
              [](auto) { return Access::Reads; })
          .Case<StoreOp, FillOp, memref::StoreOp>(
              [](auto) { return Access::Writes; })
          .Case([](AtomicAddOp) { return Access::Adds; })
          .Case([&](ScatterOp scatter) -> unsigned {
            if (!scatter.getKind())
              return Access::Writes;
            return isArraySum(op) ? unsigned{Access::Adds} : kAll;
          })
          .Case([&](memref::AtomicRMWOp atomic) -> unsigned {
            return onlyAdds(atomic) ? unsigned{Access::Adds} : kAll;
          })
          .Case([&](memref::CopyOp copy) {
            add(copy.getSource(), Access::Reads);
            add(copy.getTarget(), Access::Writes);
            return 0;
          })
          .Case<ViewLikeOpInterface, memref::TransposeOp, memref::DimOp,
                memref::RankOp, memref::DeallocOp,
                memref::ExtractStridedMetadataOp, arith::SelectOp, EmptyLikeOp,
                AssertDisjointOp, PushOp, scf::ForOp, scf::WhileOp,
                scf::ConditionOp>([](auto) { return 0; })
          .Case([&](scf::YieldOp) {
            return isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op->getParentOp())
                       ? 0
                       : kAll;
          })
          .Default(kAll);
  for (Value operand : op->getOperands())
    add(operand, effects);
}

Value Accesses::getRoot(Value array) const {
  return aliases.contains(array) ? aliases.getLeaderValue(array) : array;
}

ArrayRef<Access> Accesses::to(Value array) const {
  auto found = byRoot.find(getRoot(array));
  return found == byRoot.end() ? ArrayRef<Access>() : found->second;
}

ArrayRef<Access> Accesses::by(Operation *op) const {
  auto found = byOp.find(op);
  return found == byOp.end() ? ArrayRef<Access>() : found->second;
}

unsigned Accesses::getEffects(Value array) const {
  unsigned effects = 0;
  for (const Access &access : to(array))
    effects |= access.effects;
  return effects;
}

bool Accesses::mayChangeAfter(Operation *op, Value array) const {
  return llvm::any_of(to(array), [&](const Access &access) {
    return access.changes() && mayPrecede(op, access.op);
  });
}

} // namespace mlir::tile

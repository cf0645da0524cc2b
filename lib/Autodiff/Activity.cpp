#include "Activity.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/SetOperations.h"

namespace mlir::tile {

FunctionOpInterface getCustomAdjoint(Operation *op) {
  FunctionOpInterface callee = getCallee(op).first;
  auto name = callee
                  ? callee->getAttrOfType<FlatSymbolRefAttr>(kAdjointAttrName)
                  : nullptr;
  return name ? SymbolTable::lookupNearestSymbolFrom<FunctionOpInterface>(op,
                                                                          name)
              : nullptr;
}

/// Whether the results are constant wherever they have a derivative.
static bool stopsGradients(Operation *op) {
  return isa<StopGradientOp, EmptyLikeOp, RandomOp, arith::FPToSIOp,
             arith::FPToUIOp, math::CeilOp, math::FloorOp, math::RoundOp,
             math::RoundEvenOp, math::TruncOp>(op);
}

namespace {
/// What each value depends on. Integers take part, so that the bits of a float
/// cannot pass unseen; conditions and indices do not.
class Dependences {
public:
  using Edges = DenseMap<Value, SmallVector<Value, 2>>;

  void addFunction(Operation *function, const Accesses &accesses) {
    function->walk([&](Operation *op) { addOp(op, accesses); });
  }

  static void spread(const Edges &edges, ValueRange from,
                     DenseSet<Value> &reached) {
    SmallVector<Value> pending(from);
    while (!pending.empty())
      if (Value value = pending.pop_back_val(); reached.insert(value).second)
        pending.append(edges.lookup(value));
  }

  Edges users;
  Edges producers;
  /// Between names for the same memory.
  Edges aliases;

private:
  void link(Value from, Value to) {
    for (Type type : {getElementTypeOrSelf(from), getElementTypeOrSelf(to)})
      if (type.isIndex() || type.isInteger(1))
        return;
    users[from].push_back(to);
    producers[to].push_back(from);
  }

  void pass(Value from, Value to) {
    link(from, to);
    if (!isArray(from) || !isArray(to))
      return;
    link(to, from);
    aliases[from].push_back(to);
    aliases[to].push_back(from);
  }

  void addOp(Operation *op, const Accesses &accesses) {
    if (stopsGradients(op) || forEachFlow(op, [&](OpOperand &from, Value to) {
          pass(from.get(), to);
        }))
      return;
    if (auto through = dyn_cast<StraightThroughOp>(op))
      return link(through.getProxy(), through);
    if (isa<LaunchOp>(op) && !getCustomAdjoint(op)) {
      auto [kernel, arguments] = getCallee(op);
      for (auto [from, to] : llvm::zip(arguments, kernel.getArguments()))
        pass(from, to);
      return addFunction(kernel, Accesses(kernel));
    }
    SetVector<Value> inputs;
    inputs.insert_range(op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), inputs);
    for (Value input : inputs) {
      for (Value result : op->getResults())
        pass(input, result);
      for (const Access &access : accesses.by(op))
        if (access.changes())
          link(input, access.array);
    }
  }
};
} // namespace

Activity::Activity(Operation *function, ValueRange sources, ValueRange sinks)
    : accesses(function) {
  Dependences graph;
  graph.addFunction(function, accesses);
  DenseSet<Value> useful;
  Dependences::spread(graph.users, sources, values);
  Dependences::spread(graph.producers, sinks, useful);
  llvm::set_intersect(values, useful);

  auto needsReverse = [&](Operation *op) {
    return llvm::any_of(op->getResults(),
                        [&](Value v) { return isActive(v) && !isArray(v); }) ||
           llvm::any_of(accesses.by(op), [&](const Access &access) {
             return access.changes() && isActive(access.array);
           });
  };
  // A custom adjoint takes a gradient for each of its float arrays, wanted or
  // not.
  SmallVector<Operation *> customs;
  auto findCustoms = [&](Operation *op) {
    if (getCustomAdjoint(op))
      customs.push_back(op);
  };
  function->walk([&](Operation *op) {
    findCustoms(op);
    if (isa<LaunchOp>(op) && !getCustomAdjoint(op))
      getCallee(op).first->walk(findCustoms);
  });
  for (size_t before = 0;
       std::exchange(before, values.size()) != values.size();)
    for (Operation *op : llvm::make_filter_range(customs, needsReverse))
      for (Value operand : op->getOperands())
        if (isArray(operand) && isDifferentiable(operand.getType()))
          Dependences::spread(graph.aliases, operand, values);

  function->walk([&](Operation *op) {
    if (needsReverse(op) || ops.contains(op))
      ops.insert_range(std::array{op, op->getParentOp()});
  });
}

} // namespace mlir::tile

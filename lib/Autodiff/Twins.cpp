#include "Prepare.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::tile {

static bool needsTwin(Value value) {
  return isArray(value) && isDifferentiable(value.getType());
}

/// Replaces `op` with one that has more results.
static Operation *addResults(Operation *op, TypeRange more) {
  OperationState state(op->getLoc(), op->getName(), op->getOperands(),
                       op->getResultTypes(), op->getAttrs());
  state.addTypes(more);
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  Operation *wider = OpBuilder(op).create(state);
  op->replaceAllUsesWith(wider->getResults().drop_back(more.size()));
  op->erase();
  return wider;
}

static void append(Operation *op, Value operand) {
  op->insertOperands(op->getNumOperands(), operand);
}

static void addCounter(scf::WhileOp op) {
  Emitter e(op);
  append(op, e.toIndex(0));
  append(op.getConditionOp(),
         op.getBeforeBody()->addArgument(e.getIndexType(), op.getLoc()));
  Value count = op.getAfterBody()->addArgument(e.getIndexType(), op.getLoc());
  e.setInsertionPoint(op.getYieldOp());
  append(op.getYieldOp(), *(e(count) + 1));
}

Twins::Twins(Operation *function) : function(function) {
  function->walk([&](Operation *op) {
    if (!isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op))
      return;
    // For now each twin holds the array itself.
    auto duplicateOperands = [](Operation *user) {
      for (Value array : llvm::filter_to_vector(user->getOperands(), needsTwin))
        append(user, array);
    };
    duplicateOperands(op);
    for (Region &region : op->getRegions())
      for (Block &block : region) {
        duplicateOperands(block.getTerminator());
        for (Value array : llvm::filter_to_vector(
                 ValueRange(block.getArguments()), needsTwin))
          twins[array] = block.addArgument(array.getType(), array.getLoc());
      }
    unsigned count = op->getNumResults();
    SmallVector<Type> more(
        ValueRange(
            llvm::filter_to_vector(ValueRange(op->getResults()), needsTwin))
            .getTypes());
    if (auto loop = dyn_cast<scf::WhileOp>(op)) {
      addCounter(loop);
      more.push_back(IndexType::get(op->getContext()));
    }
    op = addResults(op, more);
    for (Value result : op->getResults().take_front(count))
      if (needsTwin(result))
        twins[result] = op->getResult(count++);
  });
}

void Twins::addShadows(Reverser &r) const {
  auto retype = [&](Value shadow, Value array) {
    shadow.setType(getCotangentType(array.getType()));
    r.shadows[array] = shadow;
  };
  DenseSet<Value> used;
  for (auto [array, twin] : twins)
    if (r.isActive(array)) {
      retype(twin, array);
      used.insert(twin);
    }
  function->walk([&](Operation *op) {
    Value view = op->getNumResults() == 1 ? op->getResult(0) : Value();
    if (!view || !isArray(view) || !r.isActive(view) ||
        op->getNumRegions() != 0 || r.shadows.contains(view))
      return;
    Operation *copy = OpBuilder(op).clone(*op);
    for (OpOperand &operand : copy->getOpOperands())
      if (isArray(operand.get()))
        operand.set(r.shadows.at(operand.get()));
    retype(copy->getResult(0), view);
  });
  DenseMap<OpOperand *, Value> passed;
  function->walk([&](Operation *op) {
    forEachFlow(op, [&](OpOperand &from, Value to) {
      if (used.contains(to))
        passed[&from] = r.shadows.at(from.get());
    });
  });
  for (auto [operand, shadow] : passed)
    operand->set(shadow);
}

} // namespace mlir::tile

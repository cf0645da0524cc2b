#include "DeadCode.h"

#include "TileDialect/Analysis/Accesses.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::tile {

static constexpr StringLiteral kForward = "tile.forward";
static constexpr StringLiteral kNeeded = "tile.needed";
static constexpr StringLiteral kSlot = "tile.slot";

void markForward(Operation *op) {
  op->setAttr(kForward, UnitAttr::get(op->getContext()));
}

bool isForward(Operation *op) { return op->hasAttr(kForward); }

void markNeeded(Operation *op) {
  op->setAttr(kNeeded, UnitAttr::get(op->getContext()));
}

bool isNeeded(Operation *op) { return op->hasAttr(kNeeded); }

void markPair(Operation *push, Operation *pop, int64_t slot) {
  for (Operation *op : {push, pop})
    op->setAttr(kSlot, Builder(op).getI64IntegerAttr(slot));
}

void removeMarks(Operation *root) {
  root->walk([](Operation *op) {
    op->removeDiscardableAttr(kForward);
    op->removeDiscardableAttr(kNeeded);
    op->removeDiscardableAttr(kSlot);
  });
}

namespace {
class Liveness {
public:
  explicit Liveness(Operation *function)
      : function(function), accesses(function) {
    function->walk([&](Operation *op) {
      if (isa<PushOp>(op))
        pushes[op->getAttr(kSlot)] = op;
      if (forEachFlow(op, [&](OpOperand &from, Value to) {
            sources[to].push_back(&from);
            flows.insert(&from);
          }))
        structured.insert(op);
    });
  }

  void markRoots(bool keepsForward, Operation *root) {
    bool isHost = !isa<KernelOp>(function);
    mark(function->getRegion(0).front().getTerminator());
    function->walk([&](Operation *op) {
      // What a scalar region holds is pure, and cannot fail.
      if (isInPureRegion(op) || isa<MapOp>(op))
        return;
      bool changes =
          llvm::any_of(accesses.by(op), std::mem_fn(&Access::changes));
      if (op == root || isNeeded(op) ||
          (isForward(op) ? keepsForward : changes) ||
          (isHost && isa<memref::DeallocOp, AssertDisjointOp>(op)) ||
          (isHost && isForward(op) && isa<cf::AssertOp>(op)))
        mark(op);
    });
    while (!pendingOps.empty() || !pendingValues.empty())
      if (!pendingOps.empty())
        visit(pendingOps.pop_back_val());
      else
        visit(pendingValues.pop_back_val());
  }

  void sweep() {
    SmallVector<Operation *> dead;
    SmallVector<Operation *> shells;
    function->getRegion(0).walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (!ops.contains(op)) {
        dead.push_back(op);
        return WalkResult::skip();
      }
      if (structured.contains(op))
        shells.push_back(op);
      return WalkResult::advance();
    });
    // Operands go first, since the values that they use may be dead too.
    SmallVector<llvm::BitVector> results;
    for (Operation *op : shells)
      results.push_back(dropDeadOperands(op));
    for (Operation *op : dead)
      op->dropAllReferences();
    for (Operation *op : dead)
      op->erase();
    IRRewriter rewriter(function->getContext());
    for (auto [op, deadResults] : llvm::zip(shells, results)) {
      for (Region &region : op->getRegions())
        for (Block &block : region)
          block.eraseArguments([&](BlockArgument argument) {
            return sources.contains(argument) && !values.contains(argument);
          });
      if (deadResults.any())
        rewriter.eraseOpResults(op, deadResults);
    }
  }

private:
  void mark(Operation *op) {
    if (op != function && ops.insert(op).second)
      pendingOps.push_back(op);
  }
  void mark(Value value) {
    if (values.insert(value).second)
      pendingValues.push_back(value);
  }

  void visit(Value value) {
    Operation *owner = value.getDefiningOp();
    mark(owner ? owner : value.getParentBlock()->getParentOp());
    // All that an operand flows to stands or falls together, as one slot.
    for (OpOperand *from : sources.lookup(value))
      if (operands.insert(from).second) {
        mark(from->get());
        Operation *user = from->getOwner();
        forEachFlow(structured.contains(user) ? user : user->getParentOp(),
                    [&](OpOperand &other, Value to) {
                      if (&other == from)
                        mark(to);
                    });
      }
  }

  void visit(Operation *op) {
    mark(op->getParentOp());
    for (OpOperand &operand : op->getOpOperands())
      if (!flows.contains(&operand))
        mark(operand.get());
    for (Region &region : op->getRegions())
      for (Block &block : region)
        mark(block.getTerminator());
    if (isa<PopOp>(op))
      mark(pushes.at(op->getAttr(kSlot)));
    for (const Access &read : accesses.by(op))
      if (read.effects & Access::Reads)
        for (const Access &write : accesses.to(read.array))
          if (write.changes() && mayPrecede(write.op, op))
            mark(write.op);
  }

  /// Returns the dead results.
  llvm::BitVector dropDeadOperands(Operation *op) {
    SmallVector<Operation *> users{op};
    for (Region &region : op->getRegions())
      for (Block &block : region)
        users.push_back(block.getTerminator());
    for (Operation *user : users) {
      llvm::BitVector dead;
      for (OpOperand &operand : user->getOpOperands())
        dead.push_back(flows.contains(&operand) &&
                       !operands.contains(&operand));
      user->eraseOperands(dead);
    }
    llvm::BitVector dead;
    for (Value result : op->getResults())
      dead.push_back(!values.contains(result));
    return dead;
  }

  Operation *function;
  Accesses accesses;
  DenseMap<Attribute, Operation *> pushes;
  /// The ops that `forEachFlow` knows, and the flows in them.
  DenseSet<Operation *> structured;
  DenseMap<Value, SmallVector<OpOperand *, 2>> sources;
  DenseSet<OpOperand *> flows;

  /// What is live.
  DenseSet<Operation *> ops;
  DenseSet<Value> values;
  DenseSet<OpOperand *> operands;
  SmallVector<Operation *> pendingOps;
  SmallVector<Value> pendingValues;
};
} // namespace

void removeDeadCode(Operation *function, bool keepsForward, Operation *root) {
  Liveness liveness(function);
  liveness.markRoots(keepsForward, root);
  liveness.sweep();
}

} // namespace mlir::tile

// Which ops of a function read and write which arrays.

#ifndef TILEDIALECT_ANALYSIS_ACCESSES_H
#define TILEDIALECT_ANALYSIS_ACCESSES_H

#include "TileDialect/IR/TileOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/EquivalenceClasses.h"

namespace mlir::tile {

struct Access {
  enum Effect : uint8_t { Reads = 1, Writes = 2, Adds = 4 };

  bool changes() const { return effects & (Writes | Adds); }

  Operation *op;
  Value array;
  unsigned effects;
};

/// Visits each way in which an `scf.for`, `scf.if`, `scf.while`, `tile.map` or
/// `tile.simt` hands a value on. Returns false for any other op.
bool forEachFlow(Operation *op,
                 function_ref<void(OpOperand &from, Value to)> visit);

/// Whether `a` may run before `b` in one call or block. An op precedes itself
/// only in a loop.
bool mayPrecede(Operation *a, Operation *b);

/// The kernel or function that a launch or a call runs, and what it passes. The
/// first is null for other ops.
std::pair<FunctionOpInterface, OperandRange> getCallee(Operation *op);

/// Visits the ops of `function`, and of all that it calls, launches or
/// differentiates, directly or not.
void walkReachable(Operation *function, function_ref<void(Operation *)> visit);

/// Whether `op` is an addition whose old value is unused.
bool onlyAdds(memref::AtomicRMWOp op);

/// Views of an array count as that array, and so do arrays that control flow
/// may put in each other's place. Distinct arguments count as distinct. A
/// launch or a call has the effects of its callee.
class Accesses {
public:
  explicit Accesses(Operation *function);

  /// In program order.
  ArrayRef<Access> to(Value array) const;
  ArrayRef<Access> by(Operation *op) const;
  unsigned getEffects(Value array) const;
  bool mayAlias(Value a, Value b) const { return getRoot(a) == getRoot(b); }
  /// Whether something may change `array` once `op` has ended.
  bool mayChangeAfter(Operation *op, Value array) const;

private:
  /// The effects of each function on its arguments.
  using Summaries = DenseMap<Operation *, SmallVector<unsigned>>;

  Accesses(Operation *function, Summaries &&summaries)
      : Accesses(function, summaries) {}
  Accesses(Operation *function, Summaries &summaries);
  void findAliases(Operation *function);
  void record(Operation *op, Summaries &summaries);
  Value getRoot(Value array) const;

  llvm::EquivalenceClasses<Value> aliases;
  DenseMap<Value, SmallVector<Access>> byRoot;
  DenseMap<Operation *, SmallVector<Access, 1>> byOp;
};

} // namespace mlir::tile

#endif

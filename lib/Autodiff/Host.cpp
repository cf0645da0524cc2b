// The reverse pass of a host function.

#include "HostArrays.h"
#include "Launches.h"
#include "Prepare.h"
#include "Vjp.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::tile {

using Values = Emitter::Values;

/// Whether the rest of the function leaves all arrays alone.
static bool isLastEffect(Operation *op) {
  if (!isa<func::FuncOp>(op->getParentOp()))
    return false;
  while ((op = op->getNextNode()))
    if (!isa<memref::DeallocOp>(op) && !isMemoryEffectFree(op))
      return false;
  return true;
}

static Value emitShadow(Emitter &e, Value array) {
  return EmptyLikeOp::create(e, getCotangentType(array.getType()), array);
}

/// An array must outlive its scope if the reverse pass uses it.
static void convertToAlloc(memref::AllocaOp alloca) {
  IRRewriter rewriter(alloca);
  Block *block = alloca->getBlock();
  Value array = rewriter.replaceOpWithNewOp<memref::AllocOp>(
      alloca, alloca.getType(), alloca.getDynamicSizes());
  rewriter.setInsertionPoint(block->getTerminator());
  if (block->getParentOp()->hasTrait<OpTrait::AutomaticAllocationScope>())
    memref::DeallocOp::create(rewriter, array.getLoc(), array);
}

namespace {
class HostReverser {
public:
  HostReverser(func::FuncOp host, const Activity &activity,
               SymbolTable &symbols)
      : r(host, activity), host(host), accesses(activity.accesses),
        symbols(symbols) {
    host.getBody().walk([&](Operation *op) {
      if (isa<memref::AllocOp, EmptyLikeOp>(op))
        allocations.push_back(op);
      else if (isa<memref::DeallocOp>(op))
        deallocations.push_back(op);
      else if (isa<LaunchOp, func::CallOp>(op) && activity.isActive(op))
        calls.push_back(op);
    });
  }

  /// The arrays that the reverse pass may use live until it has passed them.
  /// Each active one gets a shadow, whose clearing is left to the caller.
  Values keepAllocations() {
    Values used;
    for (Operation *op : calls)
      llvm::append_range(used,
                         llvm::make_filter_range(op->getOperands(), isArray));
    auto isKept = [&](Value array) {
      return r.isActive(array) || llvm::any_of(used, [&](Value other) {
               return accesses.mayAlias(array, other);
             });
    };
    for (Operation *op : deallocations)
      if (isKept(op->getOperand(0)))
        op->erase();
    Values shadows;
    for (Operation *op : allocations) {
      Values arrays{op->getResult(0)};
      if (!isKept(arrays[0]))
        continue;
      Emitter e(op);
      e.setInsertionPointAfter(op);
      if (r.isActive(arrays[0])) {
        shadows.push_back(emitShadow(e, arrays[0]));
        arrays.push_back(r.shadows[arrays[0]] = shadows.back());
      }
      r.setRule(op, [this, arrays] {
        for (Value array : arrays)
          memref::DeallocOp::create(r.e, r.getPrimal(array));
      });
    }
    return shadows;
  }

  LogicalResult run(bool mayFuse) {
    SmallVector<Operation *> fused;
    Operation *last =
        calls.empty() || !isLastEffect(calls.back()) ? nullptr : calls.back();
    for (Operation *op : calls)
      checkOverlap(op, accesses);
    for (Operation *op : calls)
      if (getCustomAdjoint(op))
        planCustomAdjoint(op, r);
      else if (failed(planLaunch(cast<LaunchOp>(op), r, op == last, mayFuse,
                                 symbols, fused)))
        return failure();
    if (failed(r.run()))
      return failure();
    for (Operation *op : fused)
      op->erase();
    return success();
  }

  Reverser r;

private:
  func::FuncOp host;
  const Accesses &accesses;
  SymbolTable &symbols;
  SmallVector<Operation *> allocations;
  SmallVector<Operation *> deallocations;
  /// The active launches and calls.
  SmallVector<Operation *> calls;
};
} // namespace

static void storeGradient(Reverser &r, const VjpOperands::Pair &pair) {
  Emitter &e = r.e;
  Value g = r.takeOrZero(pair.primal);
  if (pair.cotangent)
    g = r.getSum(g,
                 convertElements(
                     e, memref::LoadOp::create(e, pair.cotangent, ValueRange()),
                     g.getType()));
  memref::StoreOp::create(e, convertElements(e, g, pair.primal.getType()),
                          pair.gradient, ValueRange());
}

FailureOr<Values> differentiateHost(func::FuncOp host, VjpOperands &operands,
                                    bool keepsForward, SymbolTable &symbols) {
  host.walk(convertToAlloc);
  Values sources;
  for (const VjpOperands::Pair &pair : operands.pairs)
    if (pair.gradient)
      sources.push_back(pair.primal);
  // The results are looked up each time, since the ops that make them may
  // change.
  auto getSeededResults = [&] {
    Values results =
        llvm::filter_to_vector(host.front().back().getOperands(), [](Value v) {
          return isDifferentiable(v.getType());
        });
    results.resize(operands.resultCotangents.size());
    return results;
  };
  auto getSinks = [&] {
    Values sinks = getSeededResults();
    for (const VjpOperands::Pair &pair : operands.pairs)
      if (pair.cotangent && isArray(pair.primal))
        sinks.push_back(pair.primal);
    return sinks;
  };
  if (failed(rewriteAtomics(host, sources, getSinks(), symbols)))
    return failure();
  expandForRules(host, sources, getSinks(), symbols);
  Twins twins(host);
  Activity activity(host, sources, getSinks());

  HostReverser reverser(host, activity, symbols);
  Reverser &r = reverser.r;
  Emitter start(operands.start);
  for (VjpOperands::Pair &pair : operands.pairs)
    if (isArray(pair.primal) && r.isActive(pair.primal))
      r.shadows[pair.primal] = pair.shadow = emitShadow(start, pair.primal);
  Values locals = reverser.keepAllocations();
  twins.addShadows(r);
  for (auto [result, g] :
       llvm::zip(getSeededResults(), operands.resultCotangents))
    r.add(result, g);
  if (failed(reverser.run(/*mayFuse=*/keepsForward)))
    return failure();
  for (const VjpOperands::Pair &pair : operands.pairs)
    if (!isArray(pair.primal) && pair.gradient)
      storeGradient(r, pair);
  return locals;
}

} // namespace mlir::tile

#include "Schedule.h"
#include "TileDialect/CPU/Passes.h"
#include "TileDialect/Codegen/Emitter.h"
#include "TileDialect/Codegen/Narrow.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILECPUPREPARESUMS
#include "TileDialect/CPU/Passes.h.inc"

/// A loop for the sum that `matmul` adds to, with only the ops that it needs.
static Value isolate(scf::ForOp loop, MatmulOp matmul, Value initial) {
  OpBuilder builder(loop);
  auto single = scf::ForOp::create(
      builder, loop.getLoc(), loop.getLowerBound(), loop.getUpperBound(),
      loop.getStep(), initial,
      [&](OpBuilder &b, Location loc, Value position, ValueRange sum) {
        IRMapping mapping;
        mapping.map(loop.getInductionVar(), position);
        mapping.map(matmul.getAcc(), sum[0]);
        for (Operation &op : loop.getBody()->without_terminator())
          if (!isa<MatmulOp>(op) || &op == matmul)
            b.clone(op, mapping);
        scf::YieldOp::create(b, loc, mapping.lookup(matmul.getResult()));
      });
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(
           llvm::reverse(single.getBody()->without_terminator()))))
    if (op->use_empty())
      op->erase();
  return single.getResult(0);
}

/// If all that `outer` does is to continue a short sum of matmuls, makes one
/// loop of the two.
static void flattenNest(scf::ForOp outer) {
  // A longer sum is efficient as it is.
  constexpr int64_t kLongSum = 256;
  auto inner = outer.getNumResults() == 1
                   ? outer.getYieldedValues()[0].getDefiningOp<scf::ForOp>()
                   : scf::ForOp();
  MatmulOp matmul = inner ? cpu::matchContraction(inner) : MatmulOp();
  if (!matmul || inner.getInitArgs()[0] != outer.getRegionIterArg(0) ||
      !inner.getInitArgs()[0].hasOneUse() || !inner->hasOneUse() ||
      outer.getUnsignedCmp() || !outer.getInductionVar().getType().isIndex() ||
      !llvm::all_of(outer.getBody()->without_terminator(), [&](Operation &op) {
        return &op == inner ||
               (op.getNumRegions() == 0 && !touchesTiles(&op) && isPure(&op));
      }))
    return;
  auto count = [](scf::ForOp loop) -> int64_t {
    std::optional<APInt> trips = loop.getStaticTripCount();
    return trips ? trips->getLimitedValue(INT32_MAX) : INT32_MAX;
  };
  int64_t trips = count(inner);
  if (trips == 0 || trips * getShapeOf(matmul.getA())[1] >= kLongSum ||
      count(outer) == INT32_MAX)
    return;

  Emitter e(outer);
  auto index = [&](int64_t number) { return e(e.toIndex(number)); };
  Emitter::Values sum = e.loop(
      index(0), index(count(outer) * trips), index(1), outer.getInitArgs(),
      [&](Expr trip, ValueRange carried) {
        IRMapping mapping;
        mapping.map(matmul.getAcc(), carried[0]);
        for (scf::ForOp loop : {outer, inner}) {
          auto get = [&](Value v) { return e(mapping.lookupOrDefault(v)); };
          mapping.map(loop.getInductionVar(),
                      *(get(loop.getLowerBound()) +
                        (loop == outer ? trip / trips : trip % trips) *
                            get(loop.getStep())));
          for (Operation &op : loop.getBody()->without_terminator())
            if (&op != inner)
              e.clone(op, mapping);
        }
        return Emitter::Values{mapping.lookup(matmul.getResult())};
      });
  outer.replaceAllUsesWith(sum);
  outer.erase();
}

namespace {
struct PrepareSumsPass : impl::TileCPUPrepareSumsBase<PrepareSumsPass> {
  void runOnOperation() override {
    getOperation().walk([](scf::ForOp loop) {
      SmallVector<MatmulOp> matmuls = cpu::matchSums(loop);
      if (matmuls.empty())
        return flattenNest(loop);
      llvm::for_each(matmuls, narrowOperands);
      for (auto [matmul, initial, sum] :
           llvm::zip(matmuls, loop.getInitArgs(), loop.getResults()))
        sum.replaceAllUsesWith(isolate(loop, matmul, initial));
      loop.erase();
    });
  }
};
} // namespace

} // namespace mlir::tile

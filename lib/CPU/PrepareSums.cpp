#include "Schedule.h"
#include "TileDialect/CPU/Passes.h"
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

namespace {
struct PrepareSumsPass : impl::TileCPUPrepareSumsBase<PrepareSumsPass> {
  void runOnOperation() override {
    getOperation().walk([](scf::ForOp loop) {
      SmallVector<MatmulOp> matmuls = cpu::matchSums(loop);
      if (matmuls.empty())
        return;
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

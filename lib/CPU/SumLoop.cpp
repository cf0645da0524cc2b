#include "SumLoop.h"

#include "TileDialect/Analysis/Ownership.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/CheckedArithmetic.h"

namespace mlir::tile::cpu {

Slice::Slice(scf::ForOp loop, ValueRange roots) {
  SetVector<Value> needed(roots.begin(), roots.end());
  for (Operation &op : llvm::reverse(*loop.getBody())) {
    if (llvm::none_of(op.getResults(),
                      [&](Value result) { return needed.contains(result); }))
      continue;
    ops.push_back(&op);
    needed.insert_range(op.getOperands());
    getUsedValuesDefinedAbove(op.getRegions(), needed);
  }
  std::ranges::reverse(ops);
  captured = llvm::filter_to_vector(
      needed, [&](Value value) { return loop.isDefinedOutsideOfLoop(value); });
}

SumLoop::SumLoop(TileLowering &lowering, scf::ForOp loop)
    : lowering(lowering), e(lowering.e), loop(loop),
      matmul(matchContraction(loop)), form(e.target, matmul, /*isLong=*/true),
      depth(getShapeOf(matmul.getA())[1]),
      begin(lowering.getIndex(loop.getLowerBound())),
      step(lowering.getIndex(loop.getStep())),
      trips(
          e.countTrips(begin, lowering.getIndex(loop.getUpperBound()), step)) {}

void SumLoop::enter(const Slice &slice, const Expr &trip) {
  lowering.scalars.map(loop.getInductionVar(), e.toIndex(begin + trip * step));
  for (Operation *op : slice.ops)
    lowering.emit(op);
}

bool SumLoop::slides(LoadOp load, int64_t axis) {
  std::optional<int64_t> stride = step.getConstant();
  if (!load || load->getParentOp() != loop || !stride ||
      !loop.isDefinedOutsideOfLoop(load.getArray()))
    return false;
  size_t moving = load.getOffsets().size() - 2 + axis;
  return llvm::all_of(llvm::enumerate(load.getOffsets()), [&](auto offset) {
    std::optional<int64_t> slope = getSlope(loop, offset.value());
    return slope && llvm::checkedMul(*slope, *stride) ==
                        (offset.index() == moving ? depth : 0);
  });
}

Window SumLoop::getWindow(LoadOp load, const Expr &trip,
                          ArrayRef<int64_t> shape) {
  enter(Slice(loop, load.getOffsets()), trip);
  return lowering.getWindow(load.getArray(), load.getOffsets(), shape);
}

} // namespace mlir::tile::cpu

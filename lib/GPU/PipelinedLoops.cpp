// The part of KernelLowering that runs loads ahead of their loop.
//
// With S stages, trip t reads slot t % S. A barrier frees the slot of trip
// t - 1, which the loads of trip t + S - 1 then fill.

#include "Anchors.h"
#include "KernelLowering.h"
#include "PassDetail.h"
#include "Pipelines.h"
#include "Ring.h"

namespace mlir::tile::device {

/// The loop's `wgmma`, if its result goes only to the next trip's and nothing
/// else computes with tiles. One trip's can then run on into the next.
static MatmulOp findRunningSum(scf::ForOp loop) {
  if (loop.getNumResults() != 1)
    return {};
  auto sum = loop.getYieldedValues()[0].getDefiningOp<MatmulOp>();
  if (!sum || sum.getAcc() != loop.getRegionIterArg(0) ||
      !usesWarpGroups(sum) || !isShared(sum.getA().getType()) ||
      !sum.getType().getElementType().isF32())
    return {};
  for (Operation &op : loop.getBody()->without_terminator())
    if (&op != sum && (touchesTiles(&op) || op.getNumRegions() != 0) &&
        !op.hasAttr(kAheadAttrName) &&
        !(isa<TransposeOp>(op) && isShared(op.getResultTypes()[0])))
      return {};
  return sum;
}

void KernelLowering::startLoads(scf::ForOp loop, Ring &ring, const Expr &slot,
                                const Expr &position) {
  parts[loop.getInductionVar()] = {e.toIndex(position)};
  SmallVector<LoadOp> mapped =
      getMappedLoads(loop->getParentOfType<KernelOp>());
  for (auto [i, load] : llvm::enumerate(getLoadsAhead(loop))) {
    for (Operation *op :
         findOffsetOps(loop, load).value_or(SmallVector<Operation *>()))
      emit(op);
    if (const LoadOp *found = llvm::find(mapped, load); found != mapped.end())
      ring.copyBoxes(i, slot,
                     e.advance(maps, (found - mapped.begin()) * kMapBytes),
                     getOffsets(load.getOffsets()));
    else
      copy(e, getWindow(load), ring.getTile(i, slot), getScalar(load.getPad()));
  }
}

void KernelLowering::emitPipelinedLoop(scf::ForOp loop) {
  int64_t stages = loop->getAttrOfType<IntegerAttr>(kStagesAttrName).getInt();
  bool isMapped = loop->hasAttr(kMappedAttrName);
  SmallVector<LoadOp> loads = getLoadsAhead(loop);
  SmallVector<Expr> bounds = getOffsets(loop.getOperands().take_front(3));
  Expr trips =
      e.countTrips(bounds[0], bounds[1], bounds[2], loop.getUnsignedCmp());
  Ring ring(e, loads, stages, isMapped);
  auto fill = [&](const Expr &slot, const Expr &trip) {
    ring.fill(slot, below(trip, trips), [&] {
      startLoads(loop, ring, slot, bounds[0] + trip * bounds[2]);
    });
  };
  Type i32 = e.getI32Type();
  e.loop(0, stages - 1, 1,
         [&](const Expr &trip) { fill(e(e.convert(e.get(trip), i32)), trip); });
  ring.start();

  runningSum = isMapped ? findRunningSum(loop) : MatmulOp();
  // A trip gets its slot, that slot's parity, the slot before, and then the
  // loop's own values.
  auto runTrip = [&](const Expr &trip, ValueRange now) {
    Expr slot = e(now[0]);
    auto refill = [&] {
      gpu::BarrierOp::create(e);
      fill(e(now[2]), trip + (stages - 1));
    };
    if (!isMapped)
      ring.await(slot, e(now[1]));
    if (!runningSum)
      refill();
    if (isMapped)
      ring.await(slot, e(now[1]));
    for (auto [i, load] : llvm::enumerate(loads))
      setShared(load, ring.getTile(i, slot));
    Values arguments{e.toIndex(bounds[0] + trip * bounds[2])};
    llvm::append_range(arguments, now.drop_front(3));
    Values yielded = emit(*loop.getBody(), arguments);
    if (runningSum)
      refill();
    Expr wraps = equal(slot, stages - 1);
    Values next{*select(wraps, 0, slot + 1),
                *select(wraps, e(now[1]) ^ 1, e(now[1])), *slot};
    next.append(yielded);
    return next;
  };
  Values initial = getParts(loop.getInitArgs());
  auto runTrips = [&] {
    Values carried{e.get(0, i32), e.get(0, i32), e.get(stages - 1, i32)};
    carried.append(initial);
    carried = e.loop(0, trips, 1, carried, runTrip);
    carried.erase(carried.begin(), carried.begin() + 3);
    if (!runningSum)
      return carried;
    e.announce(AccessKind::Reads,
               {getScalar(runningSum.getA()), getScalar(runningSum.getB())});
    return awaitWarpGroups(e, carried, 0);
  };
  // ptxas serialises `wgmma` if its sums meet those of another path before the
  // wait.
  setParts(loop.getResults(), e.choose(runningSum ? trips > 0 : Expr(1),
                                       runTrips, [&] { return initial; }));
  runningSum = {};
  ring.finish();
}

} // namespace mlir::tile::device

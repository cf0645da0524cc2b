// The part of KernelLowering that runs loads ahead of their loop.
//
// With S stages, trip t reads slot t % S. A barrier frees the slot of trip
// t - 1, which the loads of trip t + S - 1 then fill. A producer instead runs
// through the trips on its own, and waits for each slot to be released.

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

Expr KernelLowering::countTrips(scf::ForOp loop) {
  SmallVector<Expr> bounds = getOffsets(loop.getOperands().take_front(3));
  return e.countTrips(bounds[0], bounds[1], bounds[2], loop.getUnsignedCmp());
}

Value KernelLowering::getInductionValue(scf::ForOp loop, const Expr &trip) {
  SmallVector<Expr> bounds = getOffsets(loop.getOperands().take_front(3));
  return e.toIndex(bounds[0] + trip * bounds[2]);
}

void KernelLowering::startLoads(scf::ForOp loop, Ring &ring, const Expr &slot,
                                const Expr &trip) {
  Value position = getInductionValue(loop, trip);
  parts[loop.getInductionVar()] = {position};
  SmallVector<LoadOp> mapped =
      getMappedLoads(loop->getParentOfType<KernelOp>());
  for (auto [i, load] : llvm::enumerate(getLoadsAhead(loop))) {
    for (Operation *op : findEarlyOps(*loop.getBody(), load.getOperands())
                             .value_or(SmallVector<Operation *>()))
      emit(op);
    if (const LoadOp *found = llvm::find(mapped, load); found != mapped.end())
      ring.copyBoxes(i, slot,
                     e.advance(maps, (found - mapped.begin()) * kMapBytes),
                     getOffsets(load.getOffsets()));
    else
      copy(e, getWindow(load), ring.getTile(i, slot), getScalar(load.getPad()));
  }
}

void KernelLowering::emitProducer(scf::ForOp loop) {
  Ring &ring = producerRing.emplace(e, loop);
  int64_t first = e.threads / kWarpSize;
  auto produce = [&] {
    for (Operation *op :
         findProducerOps(loop).value_or(SmallVector<Operation *>()))
      emit(op);
    e.loop(0, countTrips(loop), 1, Values(2, e.getZero(e.getI32Type())),
           [&](const Expr &trip, ValueRange now) {
             Turn turn{e(now[0]), e(now[1])};
             ring.awaitRelease(turn);
             ring.fill(turn.slot, 1,
                       [&] { startLoads(loop, ring, turn.slot, trip); });
             turn = turn.next(ring.stages);
             return Values{*turn.slot, *turn.parity};
           });
  };
  // The three groups start with 168 registers for each thread.
  e.when(e.getWarp() >= first, [&] {
    e.run("setmaxnreg.dec.sync.aligned.u32 40;");
    ring.onOneThread(first, 1, produce);
  });
  e.require(e.getWarp() < first, "");
  e.run("setmaxnreg.inc.sync.aligned.u32 232;");
}

void KernelLowering::emitPipelinedLoop(scf::ForOp loop) {
  Ring ring = loop->hasAttr(kProducerAttrName) && producerRing ? *producerRing
                                                               : Ring(e, loop);
  int64_t stages = ring.stages;
  Expr trips = countTrips(loop);
  auto fill = [&](const Expr &slot, const Expr &trip) {
    ring.fill(slot, below(trip, trips),
              [&] { startLoads(loop, ring, slot, trip); });
  };
  Type i32 = e.getI32Type();
  e.loop(0, ring.hasProducer ? 0 : stages - 1, 1,
         [&](const Expr &trip) { fill(e(e.convert(e.get(trip), i32)), trip); });
  ring.start();

  runningSum = ring.isMapped ? findRunningSum(loop) : MatmulOp();
  // A trip gets its turn, the slot before, and then the loop's own values.
  auto runTrip = [&](const Expr &trip, ValueRange now) {
    Turn turn{e(now[0]), e(now[1])};
    Expr before = e(now[2]);
    auto refill = [&] {
      gpu::BarrierOp::create(e);
      fill(before, trip + (stages - 1));
    };
    if (!ring.isMapped)
      ring.await(turn);
    if (!runningSum && !ring.hasProducer)
      refill();
    if (ring.isMapped)
      ring.await(turn);
    for (auto [i, load] : llvm::enumerate(getLoadsAhead(loop)))
      setShared(load, ring.getTile(i, turn.slot));
    Values arguments{getInductionValue(loop, trip)};
    llvm::append_range(arguments, now.drop_front(3));
    Values yielded = emit(*loop.getBody(), arguments);
    if (ring.hasProducer)
      ring.release(runningSum ? before : turn.slot,
                   runningSum ? trip > 0 : Expr(1));
    else if (runningSum)
      refill();
    Turn following = turn.next(stages);
    Values next{*following.slot, *following.parity, *turn.slot};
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

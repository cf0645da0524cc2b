// The derivatives of ops with regions: scf.for, scf.while, scf.if, tile.map and
// tile.simt. The cotangents of what a region captures travel through its
// reverse as extra values, ahead of those that it carries itself.

#include "Prepare.h"
#include "Reverser.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::tile {

using Values = Reverser::Values;

namespace {
/// The places in a list of carried values that need a cotangent.
struct Slots {
  /// A slot has two names: one inside the region, and one outside or after.
  Slots(const Reverser &r, Operation *op, ValueRange a, ValueRange b)
      : captured(r.getCaptured(op)) {
    for (const auto &[i, first, second] : llvm::enumerate(a, b))
      if (!isArray(first) && (r.isActive(first) || r.isActive(second)))
        numbers.push_back(i);
  }

  /// The captured values, and then the chosen ones of `list`.
  Values pick(ValueRange list) const {
    Values picked = captured;
    for (size_t i : numbers)
      picked.push_back(list[i]);
    return picked;
  }

  Values captured;
  SmallVector<size_t> numbers;
};
} // namespace

static Values takeAll(Reverser &r, ValueRange values) {
  return llvm::map_to_vector(values, [&](Value v) { return r.takeOrZero(v); });
}

static void addAll(Reverser &r, ValueRange values, ValueRange cotangents) {
  for (auto [value, cotangent] : llvm::zip_equal(values, cotangents))
    r.add(value, cotangent);
}

static void reverseFor(scf::ForOp op, Reverser &r) {
  Emitter &e = r.e;
  Type counter = op.getInductionVar().getType();
  auto getBound = [&](Value bound) {
    return e(createConversion(e, e.getLoc(), r.getPrimal(bound),
                              e.getIndexType(), op.getUnsignedCmp()));
  };
  Expr begin = getBound(op.getLowerBound());
  Expr end = getBound(op.getUpperBound());
  Expr step = getBound(op.getStep());
  // The forward loop has failed if its step is not positive.
  Expr trips = e.countTrips(begin, end, select(equal(step, 0), 1, step),
                            op.getUnsignedCmp());
  Expr last = trips - 1;

  Slots slots(r, op, op.getRegionIterArgs(), op.getResults());
  Values initial = takeAll(r, slots.pick(op.getResults()));
  auto loop =
      scf::ForOp::create(e, e.toIndex(0), *trips, e.toIndex(1), initial,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  Values results(loop.getResults());
  {
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPointToEnd(loop.getBody());
    Expr trip = e.make<arith::SubIOp>(*last, loop.getInductionVar());
    IRMapping known;
    known.map(op.getInductionVar(),
              createConversion(e, e.getLoc(), *(begin + trip * step), counter));
    Values carried(loop.getRegionIterArgs());
    scf::YieldOp::create(
        e, r.pullBack(*op.getBody(), known, slots.pick(op.getYieldedValues()),
                      carried, slots.pick(op.getRegionIterArgs())));
  }
  // The cotangent of a plain sum is the same on every trip, so it is not
  // carried.
  for (auto [argument, next, first, result] : llvm::zip(
           loop.getRegionIterArgs(), loop.getYieldedValues(), initial, results))
    if (argument == next) {
      argument.replaceAllUsesWith(first);
      result = first;
    }
  addAll(r, slots.pick(op.getInitArgs()), results);
}

/// The reverse is a loop of the same form, which counts the trips down.
static void reverseWhile(scf::WhileOp op, Reverser &r) {
  Emitter &e = r.e;
  Slots entering(r, op, op.getBeforeArguments(), op.getBeforeArguments());
  Slots leaving(r, op, op.getAfterArguments(), op.getResults());
  Values initial = takeAll(r, leaving.pick(op.getResults()));
  initial.push_back(r.getPrimal(getTripCount(op)));
  SmallVector<Type> types =
      llvm::map_to_vector(entering.pick(op.getInits()), [](Value v) {
        return getCotangentType(v.getType());
      });
  types.push_back(initial.back().getType());
  auto loop = scf::WhileOp::create(e, types, initial, nullptr, nullptr);
  {
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPointToEnd(loop.getBeforeBody());
    Values state(loop.getBeforeArguments());
    Expr left = e(state.pop_back_val());
    state = r.pullBack(*op.getBeforeBody(), {},
                       leaving.pick(op.getConditionOp().getArgs()), state,
                       entering.pick(op.getBeforeArguments()));
    state.push_back(*left);
    scf::ConditionOp::create(e, *(left > 0), state);

    e.setInsertionPointToEnd(loop.getAfterBody());
    state = Values(loop.getAfterArguments());
    left = e(state.pop_back_val());
    state = r.pullBack(*op.getAfterBody(), {},
                       entering.pick(op.getYieldOp().getOperands()), state,
                       leaving.pick(op.getAfterArguments()));
    state.push_back(*(left - 1));
    scf::YieldOp::create(e, state);
  }
  addAll(r, entering.pick(op.getInits()), loop.getResults().drop_back());
}

static void reverseIf(scf::IfOp op, Reverser &r) {
  Slots slots(r, op, op.getResults(), op.getResults());
  Values seeds = llvm::map_to_vector(slots.pick(op.getResults()),
                                     [&](Value v) { return r.take(v); });
  auto run = [&](Region &region) {
    if (region.empty())
      return llvm::map_to_vector(
          llvm::zip(slots.captured, seeds), [&](auto pair) {
            return std::get<1>(pair) ? std::get<1>(pair)
                                     : r.getZero(std::get<0>(pair));
          });
    Block &block = region.front();
    return r.pullBack(block, {},
                      slots.pick(block.getTerminator()->getOperands()), seeds,
                      slots.captured);
  };
  addAll(r, slots.captured,
         r.e.choose(
             r.e(r.getPrimal(op.getCondition())),
             [&] { return run(op.getThenRegion()); },
             [&] { return run(op.getElseRegion()); }));
}

/// The reverse of a map is a map, and that of a tile.simt has the same lanes.
static void reverseElements(Operation *op, Reverser &r) {
  Emitter &e = r.e;
  auto simt = dyn_cast<SimtOp>(op);
  Block &body = op->getRegion(0).front();
  ValueRange yielded = body.getTerminator()->getOperands();
  SmallVector<int64_t> shape =
      simt ? SmallVector<int64_t>{static_cast<int64_t>(simt.getLanes())}
           : llvm::to_vector(getShapeOf(op->getResult(0)));

  // The operands: the primal's, the results worth reading again, the
  // cotangents.
  Values operands = r.getPrimal(op->getOperands());
  Values given(body.getArguments());
  Values outputs;
  Values seeds;
  for (auto [result, value] : llvm::zip(op->getResults(), yielded)) {
    Operation *producer = value.getDefiningOp();
    if (producer && producer->getBlock() == &body &&
        isa<math::MathDialect>(producer->getDialect())) {
      operands.push_back(r.getPrimal(result));
      given.push_back(value);
    }
    if (Value g = r.take(result)) {
      outputs.push_back(value);
      seeds.push_back(g);
    }
  }
  operands.append(seeds);

  // The results: the cotangents of the active operands, then each element's
  // part of those of the captured scalars.
  Values inputs;
  Values receivers;
  SmallVector<Type> types;
  for (auto [operand, argument] :
       llvm::zip(op->getOperands(),
                 body.getArguments().take_back(op->getNumOperands())))
    if (r.isActive(argument)) {
      inputs.push_back(argument);
      receivers.push_back(operand);
      types.push_back(getCotangentType(operand.getType()));
    }
  Values captured = r.getCaptured(op);
  Values earlier;
  for (Value scalar : captured) {
    inputs.push_back(scalar);
    earlier.push_back(r.take(scalar));
    types.push_back(
        RankedTensorType::get(shape, getCotangentType(scalar.getType())));
  }

  OperationState state(e.getLoc(), op->getName(), operands, types);
  state.propertiesAttr = op->getPropertiesAsAttribute();
  state.addRegion();
  Operation *reverse = e.create(state);
  {
    OpBuilder::InsertionGuard guard(e);
    Block *block = e.createBlock(&reverse->getRegion(0));
    IRMapping known;
    for (Value value : given)
      known.map(value, block->addArgument(value.getType(), e.getLoc()));
    for (auto [seed, output] : llvm::zip(seeds, outputs))
      seed = block->addArgument(getCotangentType(output.getType()), e.getLoc());
    YieldOp::create(e, r.pullBack(body, known, outputs, seeds, inputs));
  }
  addAll(r, receivers, reverse->getResults().take_front(receivers.size()));
  for (auto [scalar, sum, parts] :
       llvm::zip(captured, earlier,
                 reverse->getResults().take_back(captured.size()))) {
    r.add(scalar, sum);
    r.add(scalar, sumTo(e, parts, scalar.getType()));
  }
}

void attachRegionRules(MLIRContext &context) {
  attachRule<scf::ForOp>(context,
                         [](auto op, Reverser &r) { reverseFor(op, r); });
  attachRule<scf::WhileOp>(context,
                           [](auto op, Reverser &r) { reverseWhile(op, r); });
  attachRule<scf::IfOp>(context,
                        [](auto op, Reverser &r) { reverseIf(op, r); });
  attachRule<MapOp, SimtOp>(
      context, [](Operation *op, Reverser &r) { reverseElements(op, r); });
}

} // namespace mlir::tile

// A lane may compute values that it then discards. Besides memory ops, two
// things need to know which lanes are active: loops, which might never end for
// the others, and ops whose guard folding has merged with a branch.

#include "RegionVectorizer.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile::cpu {

using Values = Emitter::Values;

/// A loop that carries a vector is unrolled if the copies have at most this
/// many ops. That makes the positions in the vector constant.
static constexpr int64_t kMostUnrolledOps = 512;

int64_t countParts(Type type) {
  if (auto vector = dyn_cast<VectorType>(type))
    return vector.getNumElements();
  return isa<ComplexType>(type) ? 2 : 1;
}

static SmallVector<Lanes> unflatten(ValueRange parts, TypeRange types) {
  return llvm::map_to_vector(types, [&](Type type) {
    Lanes lanes(parts.take_front(countParts(type)));
    parts = parts.drop_front(lanes.size());
    return lanes;
  });
}

SmallVector<Lanes> RegionVectorizer::emit(Block &body,
                                          ArrayRef<Lanes> arguments) {
  return emit(body, arguments,
              e.constant(VectorType::get(width, e.getI1Type()), 1));
}

SmallVector<Lanes>
RegionVectorizer::emit(SimtOp op, const Expr &first, ArrayRef<Lanes> inputs,
                       const std::optional<LaneTapes> &laneTapes) {
  firstLane = first;
  tapes = laneTapes;
  Value start = e.toIndex(first);
  Value lane = *(getVector(start) +
                 e(e.convert({*e.getLaneNumbers(width, e.getI64Type())},
                             e.getIndexType())[0]));
  ramps[lane] = {e(start), e.constant(e.getIndexType(), 1)};
  SmallVector<Lanes> arguments{{lane}};
  llvm::append_range(arguments, inputs);
  return emit(*op.getBody(), arguments);
}

SmallVector<Lanes> RegionVectorizer::emit(Block &block,
                                          ArrayRef<Lanes> arguments,
                                          const Expr &active) {
  for (auto [argument, lanes] : llvm::zip(block.getArguments(), arguments))
    values[argument] = lanes;
  for (Operation &op : block.without_terminator())
    for (auto [result, lanes] : llvm::zip(op.getResults(), emit(op, active)))
      values[result] = lanes;
  return lookup(block.getTerminator()->getOperands());
}

Lanes RegionVectorizer::lookup(Value value) {
  if (auto found = values.find(value); found != values.end())
    return found->second;
  // The only vectors outside the lanes are constants.
  if (isa<VectorType>(value.getType()))
    return emitVectorOp(*value.getDefiningOp())[0];
  return e.split(outside.lookup(value));
}

SmallVector<Lanes> RegionVectorizer::lookup(ValueRange range) {
  return llvm::map_to_vector(range, [&](Value v) { return lookup(v); });
}

Values RegionVectorizer::flatten(ArrayRef<Lanes> all) {
  Values parts;
  for (const Lanes &lanes : all)
    llvm::append_range(parts, e.splat(lanes, width));
  return parts;
}

Values RegionVectorizer::getZeros(TypeRange types) {
  Values parts;
  for (Type type : types)
    parts.append(countParts(type),
                 e.getZeros(getElementTypeOrSelf(type), width)[0]);
  return parts;
}

Values RegionVectorizer::blend(const Expr &mask, ValueRange a, ValueRange b) {
  Values parts;
  for (auto [whenSet, whenClear] : llvm::zip(a, b))
    parts.push_back(*select(mask, e(whenSet), e(whenClear)));
  return parts;
}

SmallVector<Lanes> RegionVectorizer::emit(Operation &op, const Expr &active) {
  using Result = SmallVector<Lanes>;
  e.setLoc(op.getLoc());
  return llvm::TypeSwitch<Operation *, Result>(&op)
      .Case<scf::IfOp, scf::ForOp, scf::WhileOp>([&](auto nested) {
        return unflatten(emitNested(nested, active), op.getResultTypes());
      })
      .Case([&](complex::CreateOp create) {
        return Result{
            {lookup(create.getReal())[0], lookup(create.getImaginary())[0]}};
      })
      .Case<complex::ReOp, complex::ImOp>([&](auto part) {
        return Result{{lookup(part.getComplex())[isa<complex::ImOp>(op)]}};
      })
      .Default([&](Operation *) {
        if (!isMemoryEffectFree(&op))
          return emitEffect(op, active);
        if (isa<vector::VectorDialect, ub::UBDialect>(op.getDialect()) ||
            (isa<arith::ConstantOp>(op) &&
             isa<VectorType>(op.getResult(0).getType())))
          return emitVectorOp(op);
        return emitElementwise(op, active);
      });
}

SmallVector<Lanes> RegionVectorizer::emitElementwise(Operation &op,
                                                     const Expr &active) {
  SmallVector<Lanes> operands = lookup(op.getOperands());
  size_t parts = 1;
  for (const Lanes &lanes : operands)
    parts = std::max(parts, lanes.size());
  SmallVector<Lanes> results(op.getNumResults());
  for (size_t i = 0; i < parts; ++i) {
    // The condition of a select has one part for all.
    Values inputs = llvm::map_to_vector(
        operands, [&](const Lanes &lanes) { return lanes[i % lanes.size()]; });
    for (auto [lanes, part] : llvm::zip(results, emitPart(op, inputs, active)))
      llvm::append_range(lanes, e.split(part));
  }
  return results;
}

/// A last operand for which `op` is defined, if it is not so for all.
static std::optional<int64_t> getSafeOperand(Operation &op) {
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::CeilDivSIOp,
          arith::CeilDivUIOp, arith::FloorDivSIOp, arith::RemSIOp,
          arith::RemUIOp>(op))
    return 1;
  if (isa<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp, arith::FPToSIOp,
          arith::FPToUIOp>(op))
    return 0;
  return std::nullopt;
}

Values RegionVectorizer::emitPart(Operation &op, Values operands,
                                  const Expr &active) {
  if (std::optional<int64_t> safe = getSafeOperand(op);
      safe && !active.getConstant() &&
      !matchPattern(op.getOperands().back(), m_Constant())) {
    Value &last = operands.back();
    last =
        *select(getWidth(last) ? active : anyLane(e, active), e(last), *safe);
  }
  bool varies = llvm::any_of(operands, getWidth);
  Operation *copy = e.clone(op);
  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPoint(copy);
  for (auto [i, operand] : llvm::enumerate(operands))
    copy->setOperand(i, varies ? *getVector(operand) : operand);
  for (Value result : copy->getResults()) {
    Type type = result.getType();
    if (isa<VectorType>(type))
      type = getElementTypeOrSelf(type);
    else if (!operands.empty())
      type = getPartType(type);
    result.setType(varies ? VectorType::get(width, type) : type);
  }
  if (varies)
    trackRamp(op, operands, copy->getResult(0));
  // Folding makes constants of the positions in an unrolled loop.
  Values folded;
  if (varies || operands.empty() ||
      !copy->getResult(0).getType().isIntOrIndex() || getSafeOperand(op) ||
      failed(e.tryFold(copy, folded)) || folded.empty())
    return copy->getResults();
  copy->erase();
  return folded;
}

std::optional<RegionVectorizer::Ramp> RegionVectorizer::getRamp(Value part) {
  if (getWidth(part) == 0)
    return Ramp{e(part), e.constant(part.getType(), 0)};
  auto found = ramps.find(part);
  return found == ramps.end() ? std::nullopt : std::optional(found->second);
}

void RegionVectorizer::trackRamp(Operation &op, ValueRange operands,
                                 Value result) {
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::IndexCastOp>(op))
    return;
  std::optional<Ramp> a = getRamp(operands.front());
  std::optional<Ramp> b = getRamp(operands.back());
  Type type = getElementTypeOrSelf(result);
  // Narrower integers may wrap between two lanes.
  if (!a || !b || !(type.isIndex() || type.isInteger(64)))
    return;
  auto cast = [&](const Expr &x) { return e(e.convert({*x}, type)[0]); };
  if (isa<arith::IndexCastOp>(op))
    ramps[result] = {cast(a->first), cast(a->step)};
  else if (isa<arith::AddIOp>(op))
    ramps[result] = {a->first + b->first, a->step + b->step};
  else if (isa<arith::SubIOp>(op))
    ramps[result] = {a->first - b->first, a->step - b->step};
  else if (a->step.is(0) || b->step.is(0))
    ramps[result] = {a->first * b->first,
                     a->step * b->first + a->first * b->step};
}

Values RegionVectorizer::emitMasked(Block &block, ArrayRef<Lanes> arguments,
                                    const Expr &active) {
  bool isPure = llvm::all_of(
      block, [](Operation &op) { return isMemoryEffectFree(&op); });
  return e.choose(
      isPure ? 1 : anyLane(e, active),
      [&] { return flatten(emit(block, arguments, active)); },
      [&] { return getZeros(block.getTerminator()->getOperandTypes()); });
}

Values RegionVectorizer::emitNested(scf::IfOp op, const Expr &active) {
  Expr condition = e(lookup(op.getCondition())[0]);
  bool varies = getWidth(*condition) != 0;
  auto run = [&](Region &region, const Expr &lanes) {
    if (region.empty())
      return Values();
    return varies ? emitMasked(region.front(), {}, lanes)
                  : flatten(emit(region.front(), {}, lanes));
  };
  if (!varies)
    return e.choose(
        condition, [&] { return run(op.getThenRegion(), active); },
        [&] { return run(op.getElseRegion(), active); });
  Values whenTrue = run(op.getThenRegion(), active & condition);
  return blend(condition, whenTrue,
               run(op.getElseRegion(), active & !condition));
}

static int64_t countUnrolledTrips(scf::ForOp op) {
  std::optional<APInt> known = op.getStaticTripCount();
  if (!known || llvm::none_of(op.getResultTypes(), llvm::IsaPred<VectorType>))
    return 0;
  auto trips = static_cast<int64_t>(known->getLimitedValue(INT32_MAX));
  int64_t size = 0;
  op.getBody()->walk([&](Operation *inner) {
    size += isa<LoopLikeOpInterface>(inner) ? kMostUnrolledOps : trips;
  });
  return size <= kMostUnrolledOps ? trips : 0;
}

Values RegionVectorizer::emitNested(scf::ForOp op, const Expr &active) {
  auto runBody = [&](Value index, ValueRange carried, const Expr &lanes) {
    SmallVector<Lanes> arguments{{index}};
    arguments.append(unflatten(carried, op.getResultTypes()));
    return flatten(emit(*op.getBody(), arguments, lanes));
  };
  auto isBefore = [&](const Expr &a, const Expr &b) {
    return op.getUnsignedCmp() ? below(a, b) : a < b;
  };
  Values state = flatten(lookup(op.getInitArgs()));
  Value begin = lookup(op.getLowerBound())[0];
  Value end = lookup(op.getUpperBound())[0];
  Value step = lookup(op.getStep())[0];
  if (int64_t trips = countUnrolledTrips(op)) {
    for (int64_t i = 0; i < trips; ++i)
      state = runBody(*(e(begin) + e(step) * i), state, active);
    return state;
  }
  if (!getWidth(begin) && !getWidth(end) && !getWidth(step)) {
    Value last = *select(anyLane(e, active), e(end), e(begin));
    auto loop = scf::ForOp::create(
        e, begin, last, step, state,
        [](OpBuilder &, Location, Value, ValueRange) {}, op.getUnsignedCmp());
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPointToEnd(loop.getBody());
    Values next =
        runBody(loop.getInductionVar(), loop.getRegionIterArgs(), active);
    scf::YieldOp::create(e, next);
    return loop.getResults();
  }

  // The state starts with the lanes that go on, and their counters.
  state.insert(state.begin(),
               {*(active & isBefore(getVector(begin), getVector(end))),
                *getVector(begin)});
  state = e.loopWhile(
      state, [&](ValueRange now) { return anyLane(e, e(now[0])); },
      [&](ValueRange now) {
        Expr lanes = e(now[0]);
        ValueRange carried = now.drop_front(2);
        Values next = blend(lanes, runBody(now[1], carried, lanes), carried);
        Expr goesOn = below(getVector(step), getVector(end) - e(now[1]));
        next.insert(next.begin(),
                    {*(lanes & goesOn), *(e(now[1]) + getVector(step))});
        return next;
      });
  return Values(ArrayRef(state).drop_front(2));
}

Values RegionVectorizer::emitNested(scf::WhileOp op, const Expr &active) {
  // The state: the lanes that go on, the results so far, the carried values.
  Values state{*active};
  state.append(getZeros(op.getResultTypes()));
  size_t count = state.size() - 1;
  state.append(flatten(lookup(op.getInits())));
  state = e.loopWhile(
      state, [&](ValueRange now) { return anyLane(e, e(now[0])); },
      [&](ValueRange now) {
        Expr lanes = e(now[0]);
        SmallVector<Lanes> before = emit(
            *op.getBeforeBody(),
            unflatten(now.drop_front(1 + count), op.getOperandTypes()), lanes);
        ArrayRef<Lanes> passed = ArrayRef(before).drop_front();
        Expr goesOn = lanes & getVector(before[0][0]);
        Values next{*goesOn};
        next.append(blend(lanes, flatten(passed), now.slice(1, count)));
        next.append(emitMasked(*op.getAfterBody(), passed, goesOn));
        return next;
      });
  return Values(ArrayRef(state).slice(1, count));
}

} // namespace mlir::tile::cpu

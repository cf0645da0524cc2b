// The region is pure, so a lane may compute values that it then discards. Only
// two things need to know which lanes are active: loops, which might never end
// for the others, and ops whose guard folding has merged with a branch.

#include "RegionVectorizer.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile::cpu {
namespace {

class RegionVectorizer {
public:
  RegionVectorizer(VectorEmitter &e, int64_t width, const IRMapping &outside)
      : e(e), width(width), outside(outside) {}

  /// Emits a block and returns the operands of its terminator.
  SmallVector<Lanes> emit(Block &block, ArrayRef<Lanes> arguments,
                          const Expr &active) {
    for (auto [argument, lanes] : llvm::zip(block.getArguments(), arguments))
      values[argument] = lanes;
    for (Operation &op : block.without_terminator())
      for (auto [result, lanes] : llvm::zip(op.getResults(), emit(op, active)))
        values[result] = lanes;
    return lookup(block.getTerminator()->getOperands());
  }

  Expr getAllLanes() {
    return e.constant(VectorType::get(width, e.getI1Type()), 1);
  }

private:
  using Values = Emitter::Values;

  Lanes lookup(Value value) {
    auto found = values.find(value);
    return found != values.end() ? found->second
                                 : e.split(outside.lookup(value));
  }
  SmallVector<Lanes> lookup(ValueRange range) {
    return llvm::map_to_vector(range, [&](Value v) { return lookup(v); });
  }
  Expr getVector(const Lanes &real) { return e(splat(e, real[0], width)); }

  /// All parts of all values, as vectors, for a region op to carry.
  Values flatten(ArrayRef<Lanes> all) {
    Values parts;
    for (const Lanes &lanes : all)
      llvm::append_range(parts, e.splat(lanes, width));
    return parts;
  }
  static SmallVector<Lanes> unflatten(ValueRange parts, TypeRange types) {
    return llvm::map_to_vector(types, [&](Type type) {
      Lanes lanes(parts.take_front(isa<ComplexType>(type) ? 2 : 1));
      parts = parts.drop_front(lanes.size());
      return lanes;
    });
  }
  Values blend(const Expr &mask, ValueRange a, ValueRange b) {
    Values parts;
    for (auto [whenSet, whenClear] : llvm::zip(a, b))
      parts.push_back(*select(mask, e(whenSet), e(whenClear)));
    return parts;
  }

  SmallVector<Lanes> emit(Operation &op, const Expr &active) {
    using Result = SmallVector<Lanes>;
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
        .Default([&](Operation *) { return emitElementwise(op, active); });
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

  SmallVector<Lanes> emitElementwise(Operation &op, const Expr &active) {
    SmallVector<Lanes> operands = lookup(op.getOperands());
    if (std::optional<int64_t> safe = getSafeOperand(op);
        safe && !active.getConstant() &&
        !matchPattern(op.getOperands().back(), m_Constant())) {
      Value &last = operands.back()[0];
      last =
          *select(getWidth(last) ? active : anyLane(e, active), e(last), *safe);
    }
    bool varies = llvm::any_of(operands, [](const Lanes &lanes) {
      return llvm::any_of(lanes, getWidth);
    });
    if (varies && isa<arith::SelectOp>(op))
      return {Lanes(blend(e(operands[0][0]), flatten(operands[1]),
                          flatten(operands[2])))};
    Values inputs = llvm::map_to_vector(operands, [&](const Lanes &lanes) {
      return varies ? *getVector(lanes) : e.join(lanes);
    });
    Operation *copy = e.clone(op);
    copy->setOperands(inputs);
    return llvm::map_to_vector(copy->getResults(), [&](Value result) {
      if (varies)
        result.setType(VectorType::get(width, result.getType()));
      return e.split(result);
    });
  }

  Values emitNested(scf::IfOp op, const Expr &active) {
    if (op.getNumResults() == 0)
      return {};
    auto run = [&](Block *block, const Expr &lanes) {
      return flatten(emit(*block, {}, lanes));
    };
    Lanes condition = lookup(op.getCondition());
    if (getWidth(condition[0]) == 0)
      return e.choose(
          e(condition[0]), [&] { return run(op.thenBlock(), active); },
          [&] { return run(op.elseBlock(), active); });
    Expr mask = e(condition[0]);
    Values whenTrue = run(op.thenBlock(), active & mask);
    return blend(mask, whenTrue, run(op.elseBlock(), active & !mask));
  }

  Values emitNested(scf::ForOp op, const Expr &active) {
    auto runBody = [&](Value index, ValueRange carried, const Expr &lanes) {
      SmallVector<Lanes> arguments{{index}};
      arguments.append(unflatten(carried, op.getResultTypes()));
      return flatten(emit(*op.getBody(), arguments, lanes));
    };
    auto isBefore = [&](const Expr &a, const Expr &b) {
      return op.getUnsignedCmp() ? below(a, b) : a < b;
    };
    Values state = flatten(lookup(op.getInitArgs()));
    Lanes begin = lookup(op.getLowerBound());
    Lanes end = lookup(op.getUpperBound());
    Lanes step = lookup(op.getStep());
    if (!getWidth(begin[0]) && !getWidth(end[0]) && !getWidth(step[0])) {
      Value last = *select(anyLane(e, active), e(end[0]), e(begin[0]));
      auto loop = scf::ForOp::create(
          e, begin[0], last, step[0], state,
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

  Values emitNested(scf::WhileOp op, const Expr &active) {
    // The state: the lanes that go on, the results so far, the carried values.
    Values state{*active};
    for (Type type : op.getResultTypes())
      llvm::append_range(state, e.getZeros(type, width));
    size_t count = state.size() - 1;
    state.append(flatten(lookup(op.getInits())));
    state = e.loopWhile(
        state, [&](ValueRange now) { return anyLane(e, e(now[0])); },
        [&](ValueRange now) {
          Expr lanes = e(now[0]);
          SmallVector<Lanes> before =
              emit(*op.getBeforeBody(),
                   unflatten(now.drop_front(1 + count), op.getOperandTypes()),
                   lanes);
          ArrayRef<Lanes> passed = ArrayRef(before).drop_front();
          Expr goesOn = lanes & getVector(before[0]);
          Values next{*goesOn};
          next.append(blend(lanes, flatten(passed), now.slice(1, count)));
          next.append(flatten(emit(*op.getAfterBody(), passed, goesOn)));
          return next;
        });
    return Values(ArrayRef(state).slice(1, count));
  }

  VectorEmitter &e;
  int64_t width;
  const IRMapping &outside;
  DenseMap<Value, Lanes> values;
};

} // namespace

SmallVector<Lanes> vectorizeRegion(VectorEmitter &e, Block &body,
                                   ArrayRef<Lanes> arguments, int64_t width,
                                   const IRMapping &outside) {
  RegionVectorizer vectorizer(e, width, outside);
  return vectorizer.emit(body, arguments, vectorizer.getAllLanes());
}

} // namespace mlir::tile::cpu

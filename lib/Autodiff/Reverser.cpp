#include "Reverser.h"

#include "DeadCode.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"

#include "TileDialect/Autodiff/Interfaces.cpp.inc"

namespace mlir::tile {

using Values = Reverser::Values;

Type getCotangentType(Type type) {
  if (!isHalfType(getElementTypeOrSelf(type)))
    return type;
  Type f32 = Float32Type::get(type.getContext());
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.clone(f32) : f32;
}

Reverser::Reverser(FunctionOpInterface function, const Activity &activity)
    : activity(activity), e(function.front().getTerminator()),
      function(function) {}

void Reverser::setRule(Operation *op, std::function<void()> rule) {
  ownRules[op] = std::move(rule);
  while ((op = op->getParentOp()))
    holders.insert(op);
}

InFlightDiagnostic Reverser::refuse(Operation *op) {
  hasFailed = true;
  return op->emitError("cannot differentiate '") << op->getName() << "': ";
}

LogicalResult Reverser::run() {
  function.getFunctionBody().walk([&](Operation *op) {
    markForward(op);
    if (!hasFailed && activity.isActive(op) && !ownRules.contains(op) &&
        !isa<DifferentiableOpInterface>(op))
      refuse(op) << "it has no derivative; pass its operand through "
                    "tile.stop_gradient, or move it to a function with a '"
                 << kAdjointAttrName << "'";
  });
  if (!hasFailed)
    reverseOps(llvm::to_vector(
        llvm::make_pointer_range(function.front().without_terminator())));
  e.setLoc(function.getLoc());
  return failure(hasFailed);
}

void Reverser::reverseOps(ArrayRef<Operation *> ops) {
  Location outer = e.getLoc();
  for (Operation *op : llvm::reverse(ops)) {
    e.setLoc(op->getLoc());
    if (auto own = ownRules.find(op); own != ownRules.end())
      own->second();
    else if (activity.isActive(op) || holders.contains(op))
      cast<DifferentiableOpInterface>(op).reverse(*this);
  }
  e.setLoc(outer);
}

Values Reverser::getPrimal(ValueRange values) const {
  return llvm::map_to_vector(values, [&](Value v) { return getPrimal(v); });
}

Expr Reverser::getWide(Value value) {
  return e(convertElements(e, getPrimal(value),
                           getCotangentType(getElementTypeOrSelf(value))));
}

Value Reverser::take(Value value) {
  return std::exchange(cotangents[value], {});
}

Value Reverser::getZero(Value value) {
  return createZero(e, e.getLoc(), getCotangentType(value.getType()));
}

Value Reverser::takeOrZero(Value value) {
  Value cotangent = take(value);
  return cotangent ? cotangent : getZero(value);
}

Value Reverser::getSum(Value a, Value b) {
  if (!isTile(a) || !isa<ComplexType>(getElementTypeOrSelf(a)))
    return *(e(a) + e(b));
  return mapTiles(e, {a, b}, [](ArrayRef<Expr> x) { return x[0] + x[1]; });
}

void Reverser::add(Value value, Value cotangent) {
  if (!cotangent || !isActive(value))
    return;
  cotangent = convertElements(e, cotangent,
                              getCotangentType(getElementTypeOrSelf(value)));
  Value sum = take(value);
  cotangents[value] = sum ? getSum(sum, cotangent) : cotangent;
}

Values Reverser::getCaptured(Operation *op) const {
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  return llvm::filter_to_vector(
      captured, [&](Value v) { return isActive(v) && !isArray(v); });
}

bool Reverser::isRecomputable(Operation *op) const {
  // A host function may have freed an array, and its tape is cheap.
  auto isStable = [&](const Access &access) {
    return isa<KernelOp>(*function) && !access.changes() &&
           !activity.accesses.mayChangeAfter(access.op, access.array);
  };
  WalkResult walk = op->walk<WalkOrder::PreOrder>([&](Operation *inner) {
    if (hasPureRegion(inner))
      return WalkResult::skip();
    bool repeats = isa<scf::IfOp, SimtOp, LoadOp, GatherOp, memref::LoadOp,
                       func::CallOp, cf::AssertOp>(inner) ||
                   (inner->getNumRegions() == 0 && isMemoryEffectFree(inner));
    return repeats && llvm::all_of(activity.accesses.by(inner), isStable)
               ? WalkResult::advance()
               : WalkResult::interrupt();
  });
  return !walk.wasInterrupted();
}

void Reverser::replay(Block &block, const IRMapping &known) {
  for (auto [from, to] : known.getValueMap())
    replayed.map(from, to);
  auto isUnknown = [&](Value value) { return !known.contains(value); };
  Values taped =
      llvm::filter_to_vector(ValueRange(block.getArguments()), isUnknown);
  SmallVector<Operation *> repeated;
  Operation *lastNested = nullptr;
  for (Operation &op : block.without_terminator()) {
    if (isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op))
      lastNested = &op;
    if (llvm::none_of(op.getResults(), isUnknown))
      continue;
    if (isRecomputable(&op))
      repeated.push_back(&op);
    else
      llvm::append_range(taped, op.getResults());
  }

  // Each push comes as early as it can, which lets a carried tile be updated in
  // place. But it must follow those of nested blocks, which are popped later.
  for (Value value : llvm::reverse(taped)) {
    Operation *after = value.getDefiningOp();
    if (lastNested && (!after || after->isBeforeInBlock(lastNested)))
      after = lastNested;
    OpBuilder builder = OpBuilder::atBlockBegin(&block);
    if (after)
      builder.setInsertionPointAfter(after);
    auto pop = PopOp::create(e, value.getType());
    markPair(PushOp::create(builder, e.getLoc(), value), pop, slots++);
    replayed.map(value, pop.getResult());
  }
  for (Operation *op : repeated) {
    Operation *copy = e.clone(*op);
    removeMarks(copy);
    copy->walk([&](Operation *inner) {
      inner->setOperands(getPrimal(inner->getOperands()));
    });
    replayed.map(op->getResults(), copy->getResults());
  }
}

Values Reverser::pullBack(Block &block, const IRMapping &known,
                          ValueRange outputs, ArrayRef<Value> seeds,
                          ValueRange inputs) {
  auto ops =
      llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
  replay(block, known);
  for (auto [output, seed] : llvm::zip_equal(outputs, seeds))
    add(output, seed);
  reverseOps(ops);
  return llvm::map_to_vector(inputs, [&](Value v) { return takeOrZero(v); });
}

} // namespace mlir::tile

#include "KernelLowering.h"

#include "Anchors.h"
#include "PassDetail.h"
#include "Pipelines.h"
#include "TileDialect/Codegen/Print.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile::device {

Values KernelLowering::getParts(ValueRange values) const {
  Values all;
  for (Value value : values)
    all.append(parts.at(value));
  return all;
}

void KernelLowering::setParts(ValueRange values, ValueRange all) {
  for (Value value : values) {
    int64_t count = countParts(value.getType());
    parts[value] = all.take_front(count);
    all = all.drop_front(count);
  }
}

SmallVector<Type> KernelLowering::getPartTypes(TypeRange types) const {
  SmallVector<Type> all;
  for (Type type : types)
    all.append(countParts(type),
               isa<MemRefType>(type) ? type : getElementTypeOrSelf(type));
  return all;
}

Values KernelLowering::getZeros(TypeRange types) {
  return llvm::map_to_vector(getPartTypes(types),
                             [&](Type type) { return e.getZero(type); });
}

Values KernelLowering::emit(Block &block, ValueRange arguments) {
  Location outer = e.getLoc();
  setParts(block.getArguments(), arguments);
  if (auto kernel = dyn_cast<KernelOp>(block.getParentOp()))
    if (scf::ForOp loop = findProducerLoop(kernel))
      emitProducer(loop);
  for (Operation &op : block.without_terminator()) {
    e.setLoc(op.getLoc());
    if (sums.has(&op))
      emitCommonSum(cast<AtomicAddOp>(op));
    else
      emit(&op);
  }
  e.setLoc(outer);
  return getParts(block.back().getOperands());
}

void KernelLowering::emit(Operation *op) {
  if (op->hasAttr(kStagesAttrName))
    return emitPipelinedLoop(cast<scf::ForOp>(op));
  if (op->hasAttr(kAheadAttrName) || emitTileOp(op))
    return;
  auto set = [&](ValueRange all) { setParts(op->getResults(), all); };
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](BlockIdOp id) { set(e.toIndex(position.ids[id.getAxis()])); })
      .Case([&](GridDimOp extent) {
        set(e.toIndex(position.extents[extent.getAxis()]));
      })
      .Case([&](SimtOp simt) { emitSimt(simt); })
      .Case([&](PrintOp print) { emitPrint(print); })
      .Case([&](PushOp push) {
        tapes->push(round, push.getValue().getType(),
                    getParts(push.getValue()));
      })
      .Case([&](PopOp pop) { set(tapes->pop(round, pop.getType())); })
      .Case<scf::ForOp, scf::IfOp, scf::WhileOp>(
          [&](auto) { emitControlFlow(op); })
      .Case<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp, AtomicAddOp>(
          [&](auto) {
            set(round ? emitScalarAccess(op) : emitUniformAccess(op));
          })
      .Case([&](ub::PoisonOp poison) { set(getZeros(poison.getType())); })
      .Default([&](Operation *) { emitPlain(op); });
}

void KernelLowering::emitCommonSum(AtomicAddOp op) {
  Values own = parts.at(op.getValue());
  setParts(op.getValue(), sums.add(op, own));
  e.when(sums.isLastTurn, [&] { emit(op); });
  setParts(op.getValue(), own);
}

void KernelLowering::emitControlFlow(Operation *op) {
  Values operands = getParts(op->getOperands());
  OperationState state(op->getLoc(), op->getName(), operands,
                       getPartTypes(op->getResultTypes()), op->getAttrs());
  for (Region &region : op->getRegions()) {
    Region *copy = state.addRegion();
    if (region.empty())
      continue;
    SmallVector<Type> types = getPartTypes(region.getArgumentTypes());
    copy->emplaceBlock().addArguments(
        types, SmallVector<Location>(types.size(), op->getLoc()));
  }
  Operation *lowered = e.create(state);
  for (auto [region, copy] :
       llvm::zip(op->getRegions(), lowered->getRegions())) {
    if (region.empty())
      continue;
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPointToEnd(&copy.front());
    Values yielded = emit(region.front(), copy.getArguments());
    e.create(OperationState(op->getLoc(), region.front().back().getName(),
                            yielded, {}));
  }
  setParts(op->getResults(), lowered->getResults());
}

void KernelLowering::emitPlain(Operation *op) {
  if (isa<vector::VectorDialect>(op->getDialect())) {
    auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value operand) { return parts.at(operand); });
    for (auto [result, all] :
         llvm::zip(op->getResults(), emitVectorOp(e, op, operands)))
      parts[result] = all;
    return;
  }
  auto vector = op->getNumResults() != 0
                    ? dyn_cast<VectorType>(op->getResultTypes()[0])
                    : VectorType();
  if (auto constant = dyn_cast<arith::ConstantOp>(op); constant && vector) {
    parts[constant] = llvm::map_to_vector(
        cast<DenseElementsAttr>(constant.getValue()).getValues<TypedAttr>(),
        [&](TypedAttr element) { return *e.constant(element); });
    return;
  }
  // Any other op on vectors works element by element.
  for (Value result : op->getResults())
    parts[result].clear();
  for (int64_t i : llvm::seq(vector ? vector.getNumElements() : 1)) {
    IRMapping mapping;
    for (Value operand : op->getOperands())
      mapping.map(operand, parts.at(operand)[i % parts.at(operand).size()]);
    for (auto [result, copy] :
         llvm::zip(op->getResults(), e.clone(*op, mapping)->getResults())) {
      if (vector)
        copy.setType(getElementTypeOrSelf(copy));
      parts[result].push_back(copy);
    }
  }
}

Value KernelLowering::emitScalarAccess(Operation *op) {
  Values operands = getParts(op->getOperands());
  Value operand = isa<memref::LoadOp>(op) ? Value() : operands[0];
  ValueRange place = ValueRange(operands).drop_front(operand ? 1 : 0);
  Type element = getElementTypeOrSelf(place[0]);
  Window window(e, place[0], place.drop_front(),
                RankedTensorType::get({}, element));
  // The guard has checked all but the additions, which may fall outside.
  if (isa<AtomicAddOp>(op))
    e.when(window.exists, [&] { emitAtomicAdd(e, window.origin, operand); });
  else if (auto atomic = dyn_cast<memref::AtomicRMWOp>(op))
    return emitAtomic(e, atomic.getKind(), window.origin, operand);
  else if (operand)
    e.store(window.origin, 1, operand);
  else
    return e.load(window.origin, 1, e.getZero(element))[0];
  return {};
}

/// What `root` and the ops in it do to arrays.
static std::optional<AccessKind> findAccessKind(const Accesses &accesses,
                                                Operation *root) {
  unsigned effects = 0;
  root->walk([&](Operation *op) {
    for (const Access &access : accesses.by(op))
      effects |= access.effects;
  });
  if (effects == 0)
    return std::nullopt;
  return effects == Access::Reads  ? AccessKind::Reads
         : effects == Access::Adds ? AccessKind::Adds
                                   : AccessKind::Writes;
}

Value KernelLowering::emitUniformAccess(Operation *op) {
  e.announce(*findAccessKind(accesses, op));
  // While other blocks change an element, threads could each see another value
  // and then take different branches. So one thread reads it for all.
  if (auto load = dyn_cast<memref::LoadOp>(op);
      load && accesses.getEffects(load.getMemref()) == Access::Reads)
    return emitScalarAccess(op);
  Layout single({}, SmallVector<Index>(llvm::Log2_64(e.threads)));
  Values found = e.choose(
      e.isOwner(single),
      [&] { return Values(op->getNumResults(), emitScalarAccess(op)); },
      [&] { return getZeros(op->getResultTypes()); });
  if (op->use_empty())
    return found.empty() ? Value() : found[0];
  return fetch(e, stage(e, {single, found[0].getType(), found}), single)[0];
}

void KernelLowering::emitPrint(PrintOp op) {
  e.when(round ? 1 : equal(e.thread, 0), [&] {
    Values line = formatLine(e, op, getParts(op.getValues()));
    Value numbers = allocateWords(e, std::ssize(line));
    storeWords(e, numbers, ArrayRef(line).drop_front());
    callExternal(e, "vprintf", e.getI32Type(), {line[0], numbers});
  });
}

Values KernelLowering::emitLane(SimtOp op, const Expr &laneRound,
                                const Expr &isActive, ValueRange inputs) {
  round = laneRound;
  int64_t lanes = op.getLanes();
  Expr lane = laneRound * e.threads +
              e.widen(e.getCoordinate(getLaneLayout(lanes, e.threads), 0));
  bool allExist = laneRound.getConstant()
                      ? llvm::isPowerOf2_64(lanes) ||
                            (*laneRound.getConstant() + 1) * e.threads <= lanes
                      : lanes % e.threads == 0;
  Values arguments{e.toIndex(lane)};
  llvm::append_range(arguments, inputs);
  Values yielded = e.choose(
      allExist ? isActive : isActive & (lane < lanes),
      [&] { return emit(*op.getBody(), arguments); },
      [&] { return getZeros(op.getBody()->back().getOperandTypes()); });
  round.reset();
  return yielded;
}

void KernelLowering::emitSimt(SimtOp op) {
  auto inputs = llvm::map_to_vector<2>(op.getInputs(), [&](Value tile) {
    return getTile(tile, getLaneLayout(getShapeOf(tile), e.threads));
  });
  std::optional<AccessKind> kind = findAccessKind(accesses, op);
  if (kind)
    e.announce(*kind);
  bool canFail = false;
  bool runsOnce = kind && kind != AccessKind::Reads;
  op.walk([&](Operation *inner) {
    canFail |= isa<cf::AssertOp, PushOp, PopOp>(inner);
    runsOnce |= isa<PushOp, PopOp, PrintOp>(inner);
  });
  // With fewer lanes than threads, the others repeat lanes that have no
  // effects.
  Expr isActive =
      runsOnce ? e.isOwner(getLaneLayout(op.getLanes(), e.threads)) : 1;

  // In a tile's registers, the rounds vary fastest.
  int64_t rounds = llvm::divideCeil(op.getLanes(), e.threads);
  SmallVector<Values> yielded;
  if (!touchesTiles(op))
    e.loop(0, rounds, 1, [&](const Expr &i) { emitLane(op, i, isActive, {}); });
  for (int64_t i = 0; touchesTiles(op) && i < rounds; ++i) {
    Values own;
    for (const Tile &input : inputs)
      for (size_t slot = i; slot < input.values.size(); slot += rounds)
        own.push_back(input.values[slot]);
    yielded.push_back(emitLane(op, i, isActive, own));
  }

  // A lane that fails ends its thread, and the block must not go on without it.
  if (canFail &&
      (!sums.isLastTurn.is(1) || !isa<ReturnOp>(op->getNextNode()))) {
    Type i32 = e.getI32Type();
    e.require(
        equal(e(NVVM::BarrierOp::create(e, i32, Value(), Value(),
                                        e.getAttr<NVVM::BarrierReductionAttr>(
                                            NVVM::BarrierReduction::POPC),
                                        e.get(1, i32))
                    .getRes()),
              e.threads),
        "");
  }

  int64_t first = 0;
  for (Value result : op.getResults()) {
    Tile tile(getLaneLayout(getShapeOf(result), e.threads),
              getElementTypeOrSelf(result), Values());
    for (int64_t slot : llvm::seq(std::ssize(tile.indices)))
      tile.values.push_back(yielded[slot % rounds][first + slot / rounds]);
    first += std::ssize(tile.indices) / rounds;
    setTile(result, isActive.is(1) ? tile
                                   : fetch(e, stage(e, tile),
                                           getLayout(result.getType())));
  }
}

} // namespace mlir::tile::device

// Atomic updates whose derivative no single block can know. The launch is
// rewritten, before it is differentiated, with ops that have rules.

#include "DeadCode.h"
#include "HostArrays.h"
#include "Launches.h"
#include "Prepare.h"
#include "TileDialect/Codegen/CoreOps.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::tile {

using Values = Emitter::Values;

static Value emitZerosLike(Emitter &e, Value model, Type element) {
  Value array =
      EmptyLikeOp::create(e, Emitter::withElement(model, element), model);
  emitClear(e, array);
  return array;
}

static SmallVector<Operation *> getUpdates(Value array) {
  return llvm::filter_to_vector(array.getUsers(),
                                llvm::IsaPred<ScatterOp, AtomicOp>);
}

/// Whether another kernel with the same code could round differently, by
/// summing in another order or by fusing another multiply-add.
static bool mayRoundDifferently(Operation *op) {
  if (llvm::none_of(op->getResultTypes(), isDifferentiable))
    return false;
  std::optional<ReduceKind> kind;
  if (auto reduce = dyn_cast<ReduceOp>(op))
    kind = reduce.getKind();
  else if (auto scan = dyn_cast<ScanOp>(op))
    kind = scan.getKind();
  else
    return isa<arith::AddFOp, arith::SubFOp, vector::ReductionOp, MatmulOp,
               FFTOp, FFT2Op, RFFTOp, IRFFTOp, CholeskyOp, TriangularSolveOp,
               ScatterOp>(op) ||
           isa<complex::ComplexDialect>(op->getDialect());
  return kind != ReduceKind::Max && kind != ReduceKind::Min;
}

static bool dependsOnRounding(KernelOp kernel, unsigned number) {
  SmallVector<Value> pending;
  for (Operation *op : getUpdates(kernel.getArgument(number)))
    pending.push_back(IndexedAccess::match(op)->value);
  DenseSet<Operation *> seen;
  Accesses accesses(kernel);
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    // The kernel may read back what it has written.
    if (isArray(value) && accesses.getEffects(value) & ~Access::Reads)
      return true;
    Operation *source = value.getDefiningOp();
    source = source ? source : value.getParentBlock()->getParentOp();
    if (source == kernel || !seen.insert(source).second)
      continue;
    if (source
            ->walk([&](Operation *op) {
              llvm::append_range(pending, op->getOperands());
              return WalkResult(failure(mayRoundDifferently(op)));
            })
            .wasInterrupted())
      return true;
  }
  return false;
}

/// Ties are found by comparing, so all launches must see the same bits. Gives
/// each update an array, with a row for each block, and stores its values.
static FailureOr<Values> saveValues(LaunchOp launch, KernelOp kernel,
                                    unsigned number) {
  Emitter host(launch);
  Values arrays;
  for (Operation *op : getUpdates(kernel.getArgument(number))) {
    if (op->getParentOfType<LoopLikeOpInterface>())
      return op->emitError("cannot differentiate '")
             << op->getName()
             << "' of a computed sum in a loop: rounding could hide which "
                "value won; take the extreme over the loop first, or store "
                "the values and combine them in another launch";
    Value value = IndexedAccess::match(op)->value;
    auto type = cast<RankedTensorType>(value.getType());
    Type row = type.clone(type.getNumElements());
    arrays.push_back(allocateBlockTiles(host, launch, row));
    Emitter e(op);
    StoreOp::create(e, ReshapeOp::create(e, row, value),
                    addArgument(kernel, arrays.back()),
                    getBlockTile(e, launch, row));
  }
  return arrays;
}

/// Undoes `saveValues` in a copy of the kernel: it reads the values instead.
static void loadValues(LaunchOp launch, KernelOp kernel, size_t count) {
  for (Value array : kernel.getArguments().take_back(count)) {
    auto store = cast<StoreOp>(*array.user_begin());
    Operation *update = store->getNextNode();
    Emitter e(store);
    Value row = LoadOp::create(e, store.getValue().getType(), array,
                               store.getOffsets(), Value());
    update->setOperand(
        0, ReshapeOp::create(e, update->getOperand(0).getType(), row));
    store.erase();
  }
}

/// The launch takes its maxima, or minima, in a copy. A second one sums the
/// elements that reach them, and counts them. The array then gets the extremes,
/// with the derivative of the mean of those elements.
static LogicalResult shareExtremes(LaunchOp launch, KernelOp kernel,
                                   unsigned number, SymbolTable &symbols) {
  FailureOr<Values> saved = dependsOnRounding(kernel, number)
                                ? saveValues(launch, kernel, number)
                                : Values();
  if (failed(saved))
    return failure();
  Emitter host(launch);
  Value array = launch.getArguments()[number];
  Type wide = getCotangentType(getElementTypeOrSelf(array));
  Values temporaries{emitSnapshot(host, array),
                     emitZerosLike(host, array, wide),
                     emitZerosLike(host, array, host.getI32Type())};
  launch.getArgumentsMutable()[number].set(temporaries[0]);

  KernelOp counter = cloneKernel(kernel, kernel.getName(), symbols);
  loadValues(launch, counter, saved->size());
  counter.getBody().walk(markForward);
  Value sums = addArgument(counter, temporaries[1]);
  Value counts = addArgument(counter, temporaries[2]);
  for (Operation *op : getUpdates(counter.getArgument(number))) {
    IndexedAccess access = *IndexedAccess::match(op);
    Emitter e(op);
    Expr extremes = e(gather(e, access.whole, access.indices, access.shape));
    Expr ties = isExtreme(e(access.value), extremes);
    Value mask = *(access.mask ? ties & e(access.mask) : ties);
    scatter(e, UpdateKind::Add, convertElements(e, access.value, wide), sums,
            access.indices, mask);
    scatter(e, UpdateKind::Add,
            e.get(1, Emitter::withElement(mask, e.getI32Type())), counts,
            access.indices, mask);
    // What these ops read must not keep them alive.
    op->setOperand(1, addArgument(counter, temporaries[0]));
  }
  removeDeadCode(counter, /*keepsForward=*/false);
  if (failed(checkRepeatable(counter)))
    return failure();
  removeMarks(counter);

  // The second launch must find the other arrays as the first did.
  Values arguments(launch.getArguments());
  Accesses changed(kernel);
  Accesses needed(counter);
  for (auto [i, argument] : llvm::enumerate(arguments))
    if (i != number && isArray(argument) &&
        !llvm::is_contained(*saved, argument) &&
        changed.getEffects(kernel.getArgument(i)) & ~Access::Reads &&
        needed.getEffects(counter.getArgument(i)))
      argument = temporaries.emplace_back(emitSnapshot(host, argument));
  arguments.append({temporaries[1], temporaries[2]});
  arguments.resize(counter.getNumArguments(), temporaries[0]);
  host.setInsertionPointAfter(launch);
  LaunchOp::create(host, counter.getName(), launch.getGrid(), arguments);

  launchMap(host, {array, temporaries[0], temporaries[1], temporaries[2]},
            array, symbols, [&](Emitter &e, ValueRange tiles) {
              return mapTiles(e, tiles, [&](ArrayRef<Expr> x) {
                Expr ties = isExtreme(x[0], x[1]);
                Expr own = e(convertElements(e, *x[0], wide));
                Expr count = select(ties, x[3] + 1, x[3]);
                Expr mean = (x[2] + select(ties, own, 0)) /
                            e(convertElements(e, *count, wide));
                return e.make<StraightThroughOp>(
                    *x[1], convertElements(e, *mean, x[1].getType()));
              });
            });
  for (Value temporary : llvm::concat<Value>(temporaries, *saved))
    memref::DeallocOp::create(host, temporary);
  return success();
}

/// If no element is updated twice, nothing depends on the order, and an update
/// is a gather and a scatter. An array of counts checks that.
static void separateUpdates(LaunchOp launch, KernelOp kernel, unsigned number) {
  Emitter host(launch);
  Value zeros =
      emitZerosLike(host, launch.getArguments()[number], host.getI32Type());
  launch.getArgumentsMutable().append(zeros);
  host.setInsertionPointAfter(launch);
  memref::DeallocOp::create(host, zeros);
  Value counts = addArgument(kernel, zeros);
  for (Operation *op : getUpdates(kernel.getArgument(number))) {
    IndexedAccess access = *IndexedAccess::match(op);
    Emitter e(op);
    auto count = AtomicOp::create(
        e, UpdateKind::Add, /*isUnsigned=*/false,
        e.get(1, Emitter::withElement(access.value, e.getI32Type())), counts,
        access.indices, access.mask);
    markNeeded(count);
    Expr earlier = e(sumTo(e, count, e.getI32Type()));
    markNeeded(cf::AssertOp::create(
        e, *equal(earlier, 0),
        "cannot differentiate an exchange, or old values, if the launch "
        "updates an element twice: the order of the updates is unknown"));
    Value old =
        gather(e, access.whole, access.indices, access.shape, access.mask);
    Value next = combineAtomically(
        e, getAtomicKind(*access.kind, false, getElementTypeOrSelf(old)), old,
        access.value);
    scatter(e, std::nullopt, next, access.whole, access.indices, access.mask,
            /*unique=*/true);
    if (isa<AtomicOp>(op))
      op->getResult(0).replaceAllUsesWith(old);
    op->erase();
  }
}

namespace {
enum class Rewrite : uint8_t { None, ShareExtremes, SeparateUpdates };
} // namespace

/// What this leaves and has no rule is refused later.
static Rewrite choose(Value array, ArrayRef<Access> all,
                      const Activity &activity) {
  bool needsOrder = false;
  bool readsMore = false;
  SetVector<UpdateKind> kinds;
  for (const Access &access : all) {
    std::optional<IndexedAccess> update = IndexedAccess::match(access.op);
    readsMore |= !access.changes();
    if (!access.changes())
      continue;
    if (!update || !update->kind || access.array != array)
      return Rewrite::None;
    kinds.insert(*update->kind);
    needsOrder |= update->kind == UpdateKind::Exchange ||
                  llvm::any_of(access.op->getResults(),
                               [&](Value v) { return activity.isActive(v); });
  }
  if (needsOrder)
    return Rewrite::SeparateUpdates;
  return kinds.size() == 1 && kinds[0] != UpdateKind::Add && !readsMore
             ? Rewrite::ShareExtremes
             : Rewrite::None;
}

LogicalResult rewriteAtomics(func::FuncOp host, ValueRange sources,
                             ValueRange sinks, SymbolTable &symbols) {
  SmallVector<std::tuple<LaunchOp, unsigned, Rewrite>> plan;
  Activity activity(host, sources, sinks);
  host.walk([&](LaunchOp launch) {
    if (getCustomAdjoint(launch))
      return;
    auto kernel = symbols.lookup<KernelOp>(launch.getKernel());
    Accesses accesses(kernel);
    for (BlockArgument array : kernel.getArguments())
      if (isArray(array) && isDifferentiable(array.getType()) &&
          activity.isActive(array))
        if (Rewrite how = choose(array, accesses.to(array), activity);
            how != Rewrite::None)
          plan.emplace_back(launch, array.getArgNumber(), how);
  });
  for (auto [launch, number, how] : plan)
    checkOverlap(launch, activity.accesses);
  // Separate updates can be repeated, as the second launch may have to.
  for (auto [launch, number, how] : plan)
    if (how == Rewrite::SeparateUpdates)
      separateUpdates(launch, symbols.lookup<KernelOp>(launch.getKernel()),
                      number);
  for (auto [launch, number, how] : plan)
    if (how == Rewrite::ShareExtremes &&
        failed(shareExtremes(launch,
                             symbols.lookup<KernelOp>(launch.getKernel()),
                             number, symbols)))
      return failure();
  return success();
}

} // namespace mlir::tile

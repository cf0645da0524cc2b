// Gives a gradient that many blocks add to a kernel of its own, in which it has
// one owner.
//
// In the adjoint of C = A * B, block (i, j) loops over k and adds dC[i, j]
// times the transpose of B[k, j] to dA[i, k]. So all blocks of a row meet in
// dA. The new kernel has the grid (i, k) and loops over j. That is a plain
// matmul loop again.

#include "DeadCode.h"
#include "Launches.h"
#include "Prepare.h"
#include "TileDialect/Analysis/Ownership.h"

namespace mlir::tile {

using Values = Emitter::Values;

namespace {
struct Exchange {
  /// Null unless `add` is in a loop that can change places with the grid.
  static std::optional<Exchange>
  match(AtomicAddOp add, const Accesses &accesses, int64_t gridAxes);

  AtomicAddOp add;
  scf::ForOp loop;
  MatmulOp product;
  /// Counts the loop's trips in the forward order.
  Value trip;
  /// The ops that `add` needs, in order.
  SmallVector<Operation *> ops;
  /// The axes of the grid that choose where to add, and the others.
  SmallVector<int64_t> kept;
  SmallVector<int64_t> summed;
};
} // namespace

/// The ops that `values` need, in order.
static SmallVector<Operation *> getSlice(ValueRange values) {
  SetVector<Operation *> ops;
  auto need = [&](ValueRange operands) {
    for (Value operand : operands)
      if (Operation *op = operand.getDefiningOp())
        ops.insert(op);
  };
  need(values);
  for (size_t i = 0; i < ops.size(); ++i) {
    Operation *user = ops[i];
    user->walk([&](Operation *inner) {
      need(llvm::filter_to_vector(inner->getOperands(), [&](Value v) {
        return !user->isAncestor(v.getParentBlock()->getParentOp());
      }));
    });
  }
  SmallVector<Operation *> ordered;
  if (!ops.empty())
    ops[0]->getParentOfType<KernelOp>()->walk([&](Operation *op) {
      if (ops.contains(op))
        ordered.push_back(op);
    });
  return ordered;
}

std::optional<Exchange>
Exchange::match(AtomicAddOp add, const Accesses &accesses, int64_t gridAxes) {
  auto loop = dyn_cast<scf::ForOp>(add->getParentOp());
  auto product = add.getValue().getDefiningOp<MatmulOp>();
  if (!loop || !isa<KernelOp>(loop->getParentOp()) || !product ||
      product.getAcc() || !isLaunchInvariant(loop.getUpperBound()) ||
      !loop.getInductionVar().hasOneUse() ||
      accesses.getEffects(add.getArray()) != Access::Adds ||
      !isLaunchInvariant(add.getArray()))
    return std::nullopt;
  Value trip = loop.getInductionVar().user_begin()->getResult(0);
  Exchange exchange{add, loop, product, trip, getSlice(add->getOperands()),
                    {},  {}};

  // Each new kernel repeats these ops, so they must be cheap, and must see what
  // they saw here.
  for (Operation *op : exchange.ops) {
    if (op != product && (isa<MatmulOp, FFTOp>(op) ||
                          (op->getNumRegions() != 0 && !isa<MapOp>(op)) ||
                          !(isMemoryEffectFree(op) || isa<LoadOp>(op))))
      return std::nullopt;
    for (const Access &read : accesses.by(op))
      for (const Access &write : accesses.to(read.array))
        if (write.changes() &&
            (mayPrecede(write.op, op) || isa<AtomicAddOp>(write.op)))
          return std::nullopt;
    for (Value carried : loop.getRegionIterArgs())
      if (llvm::any_of(carried.getUsers(),
                       [&](Operation *user) { return op->isAncestor(user); }))
        return std::nullopt;
  }
  for (int64_t axis : llvm::seq(gridAxes)) {
    bool chooses = llvm::any_of(getSlice(add.getOffsets()), [&](Operation *op) {
      auto id = dyn_cast<BlockIdOp>(op);
      return id && std::cmp_equal(id.getAxis(), axis);
    });
    (chooses ? exchange.kept : exchange.summed).push_back(axis);
  }
  if (exchange.summed.empty())
    return std::nullopt;
  return exchange;
}

static SmallVector<Exchange> findExchanges(KernelOp adjoint, int64_t gridAxes) {
  SmallVector<Exchange> exchanges;
  Accesses accesses(adjoint);
  adjoint.walk([&](AtomicAddOp add) {
    if (auto exchange = Exchange::match(add, accesses, gridAxes))
      exchanges.push_back(*exchange);
  });
  return exchanges;
}

bool canRegrid(KernelOp adjoint, int64_t gridAxes) {
  return !findExchanges(adjoint, gridAxes).empty();
}

/// Copies `ops` for one position in a grid of the given extents.
static void emitOps(Emitter &e, ArrayRef<Operation *> ops, IRMapping &mapping,
                    ValueRange position, ValueRange extents) {
  for (Operation *op : ops)
    if (auto id = dyn_cast<BlockIdOp>(op))
      mapping.map(id, id.getAxis() < position.size() ? position[id.getAxis()]
                                                     : e.toIndex(0));
    else if (auto extent = dyn_cast<GridDimOp>(op))
      mapping.map(extent, extent.getAxis() < extents.size()
                              ? extents[extent.getAxis()]
                              : e.toIndex(1));
    else if (!mapping.contains(op->getResult(0)))
      e.clone(*op, mapping);
}

/// The new kernel also takes the extents of the old grid.
static void emitExchanged(Exchange &exchange, LaunchOp launch,
                          SymbolTable &symbols) {
  auto adjoint = exchange.loop->getParentOfType<KernelOp>();
  Emitter host(launch);
  IRMapping onHost;
  onHost.map(adjoint.getArguments(), launch.getArguments());
  Value trips = exchange.loop.getUpperBound();
  emitOps(host, getSlice(trips), onHost, {}, launch.getGrid());
  Values grid{onHost.lookup(trips)};
  for (int64_t axis : exchange.kept)
    grid.push_back(launch.getGrid()[axis]);
  Values arguments(launch.getArguments());
  llvm::append_range(arguments, launch.getGrid());

  auto kernel = cast<KernelOp>(adjoint->cloneWithoutRegions());
  kernel.setType(host.getFunctionType(ValueRange(arguments).getTypes(), {}));
  symbols.insert(kernel);
  LaunchOp::create(host, kernel.getName(), grid, arguments);
  {
    Emitter e(exchange.add.getLoc(), kernel.addEntryBlock());
    ValueRange extents =
        kernel.getArguments().drop_front(adjoint.getNumArguments());
    Values position(extents.size(), e.toIndex(0));
    for (auto [i, axis] : llvm::enumerate(exchange.kept))
      position[axis] = BlockIdOp::create(e, 1 + i);
    IRMapping outer;
    outer.map(adjoint.getArguments(), kernel.getArguments());
    outer.map(exchange.trip, BlockIdOp::create(e, 0).getResult());

    Expr count = e(e.toIndex(1));
    for (int64_t axis : exchange.summed)
      count = count * e(extents[axis]);
    Values sum = e.loop(
        e(e.toIndex(0)), count, e(e.toIndex(1)),
        createZero(e, e.getLoc(), exchange.product.getType()),
        [&](Expr rest, ValueRange carried) {
          Values inner = position;
          for (int64_t axis : exchange.summed) {
            bool isLast = axis == exchange.summed.back();
            inner[axis] = *(isLast ? rest : rest % e(extents[axis]));
            rest = rest / e(extents[axis]);
          }
          IRMapping mapping = outer;
          emitOps(e, exchange.ops, mapping, inner, extents);
          Value next = mapping.lookup(exchange.product.getResult());
          next.getDefiningOp<MatmulOp>().getAccMutable().assign(carried[0]);
          return Values{next};
        });
    emitOps(e, exchange.ops, outer, position, extents);
    outer.map(exchange.product.getResult(), sum[0]);
    e.clone(*exchange.add, outer);
    ReturnOp::create(e);
  }
  removeMarks(kernel);
  removeDeadCode(kernel, /*keepsForward=*/false);
}

void regrid(LaunchOp launch, SymbolTable &symbols) {
  auto adjoint = symbols.lookup<KernelOp>(launch.getKernel());
  SmallVector<Exchange> exchanges =
      findExchanges(adjoint, std::ssize(launch.getGrid()));
  for (Exchange &exchange : exchanges) {
    emitExchanged(exchange, launch, symbols);
    exchange.add.erase();
  }
  // What is left, such as the clearing of cotangents, runs last.
  removeDeadCode(adjoint, /*keepsForward=*/false);
  removeMarks(adjoint);
}

} // namespace mlir::tile

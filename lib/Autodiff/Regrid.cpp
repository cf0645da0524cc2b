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

/// A gradient's tile is as narrow as one trip's share of the sum, which would
/// make a slow matmul. Blocks take several trips at once to reach this extent.
/// Four vectors of AVX-512, or tensor cores, need more to be kept busy, up to a
/// square.
static int64_t getLeastExtent(Value operand, int64_t otherExtent) {
  constexpr int64_t kRowBytes = 256;
  int64_t most = kRowBytes / getByteSize(getElementTypeOrSelf(operand));
  return std::max<int64_t>(std::min(otherExtent, most), 32);
}

namespace {
/// How neighbouring trips join into one.
struct Widening {
  int64_t trips = 1;
  /// The tiles that grow, from the product back to a load, and on which axis.
  SmallVector<std::pair<Value, int64_t>> tiles;
};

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

/// Whether the window of `tile` moves back by its extent on `axis` with each
/// trip.
static bool slidesAlong(scf::ForOp loop, ValueRange offsets, Value tile,
                        int64_t axis) {
  ArrayRef<int64_t> shape = getShapeOf(tile);
  return llvm::all_of(llvm::enumerate(offsets), [&](auto offset) {
    bool moves = offsets.size() - offset.index() == shape.size() - axis;
    return getSlope(loop, offset.value()) == (moves ? -shape[axis] : 0);
  });
}

static Widening findWidening(Exchange &exchange) {
  MatmulOp product = exchange.product;
  for (unsigned side : {0, 1}) {
    int64_t axis = product.getType().getRank() - 2 + side;
    if (!slidesAlong(exchange.loop, exchange.add.getOffsets(), product, axis) ||
        llvm::is_contained(getSlice(product->getOperand(1 - side)),
                           exchange.trip.getDefiningOp()))
      continue;
    Value tile = product->getOperand(side);
    int64_t least =
        getLeastExtent(tile, getShapeOf(product).take_back(2)[1 - side]);
    Widening widening{std::max<int64_t>(least / getShapeOf(product)[axis], 1),
                      {{product, axis}}};
    while (auto transpose = tile.getDefiningOp<TransposeOp>()) {
      widening.tiles.emplace_back(tile, axis);
      axis = transpose.getPermutation()[axis];
      tile = transpose.getSource();
    }
    widening.tiles.emplace_back(tile, axis);
    auto load = tile.getDefiningOp<LoadOp>();
    if (load && !load.getPad() &&
        !isa<ComplexType>(product.getType().getElementType()) &&
        slidesAlong(exchange.loop, load.getOffsets(), tile, axis))
      return widening;
  }
  return {};
}

static RankedTensorType widen(Value tile, int64_t axis, int64_t factor) {
  SmallVector<int64_t> shape(getShapeOf(tile));
  shape[axis] *= factor;
  return cast<RankedTensorType>(tile.getType()).clone(shape);
}

/// Zeroes what the last block computes for trips that do not exist.
static Value keepTrips(Emitter &e, Value sum, const Widening &widening,
                       const Expr &left) {
  if (widening.trips == 1)
    return sum;
  auto [narrow, axis] = widening.tiles.front();
  Type positions = Emitter::withElement(sum, e.getI32Type());
  Expr count = min(left, widening.trips) * getShapeOf(narrow)[axis];
  Expr limit = e.make<BroadcastOp>(
      positions, createConversion(e, e.getLoc(), *count, e.getI32Type()));
  return *select(e.make<IotaOp>(positions, axis) < limit, e(sum), 0);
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
  Widening widening = findWidening(exchange);
  Values grid{
      *((host(onHost.lookup(trips)) + (widening.trips - 1)) / widening.trips)};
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
    Expr firstTrip = e.make<BlockIdOp>(0) * widening.trips;
    outer.map(exchange.trip, *firstTrip);
    Type type = exchange.product.getType();
    if (!widening.tiles.empty())
      type = widen(exchange.product, widening.tiles[0].second, widening.trips);

    // A back end that knows the sum's place can skip what lies past the array.
    IRMapping early = outer;
    emitOps(e, getSlice(exchange.add.getOffsets()), early, position, extents);

    Expr count = e(e.toIndex(1));
    for (int64_t axis : exchange.summed)
      count = count * e(extents[axis]);
    Values sum = e.loop(
        e(e.toIndex(0)), count, e(e.toIndex(1)),
        createZero(e, e.getLoc(), type), [&](Expr rest, ValueRange carried) {
          Values inner = position;
          for (int64_t axis : exchange.summed) {
            bool isLast = axis == exchange.summed.back();
            inner[axis] = *(isLast ? rest : rest % e(extents[axis]));
            rest = rest / e(extents[axis]);
          }
          IRMapping mapping = outer;
          emitOps(e, exchange.ops, mapping, inner, extents);
          for (auto [tile, axis] : widening.tiles)
            mapping.lookup(tile).setType(widen(tile, axis, widening.trips));
          Value next = mapping.lookup(exchange.product.getResult());
          next.getDefiningOp<MatmulOp>().getAccMutable().assign(carried[0]);
          return Values{next};
        });
    emitOps(e, exchange.ops, outer, position, extents);
    emitOps(e, getSlice(trips), outer, position, extents);
    outer.map(
        exchange.product.getResult(),
        keepTrips(e, sum[0], widening, e(outer.lookup(trips)) - firstTrip));
    for (Value offset : exchange.add.getOffsets())
      outer.map(offset, early.lookup(offset));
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

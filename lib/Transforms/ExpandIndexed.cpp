// Gathers, scatters and atomics, in the forms that rules and back ends take.

#include "Expansions.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::tile {

/// For each element, a number for its place, or -1 if it has none. The tile has
/// extent 1 on the axes that cannot bring two elements together, unless
/// `isWhole`.
static Value findPlaces(Emitter &e, const IndexedAccess &access, bool isWhole) {
  Shape shape(access.shape);
  for (int64_t axis : llvm::seq(std::ssize(access.indices))) {
    int64_t walked = access.getWalkedAxis(axis);
    auto varies = [&](Value index) {
      int64_t fromLast = std::ssize(shape) - walked;
      return isTile(index) && std::ssize(getShapeOf(index)) >= fromLast &&
             getShapeOf(index).take_back(fromLast)[0] > 1;
    };
    if (walked >= 0 && !isWhole && !access.mask &&
        llvm::none_of(access.indices, varies))
      shape[walked] = 1;
  }
  auto positions = RankedTensorType::get(shape, e.getIndexType());
  Values inputs;
  for (auto [axis, index] : llvm::enumerate(access.indices)) {
    int64_t walked = access.getWalkedAxis(axis);
    inputs.push_back(isTile(index) ? index
                     : walked >= 0 ? IotaOp::create(e, positions, walked)
                                   : e.get(0, positions));
  }
  inputs.push_back(access.mask ? access.mask
                               : e.get(1, getMaskType(positions)));
  Exprs sizes;
  for (auto [axis, extent] : llvm::enumerate(getShapeOf(access.whole)))
    sizes.push_back(
        isTile(access.whole)
            ? extent
            : e.toI64(memref::getMixedSize(e, e.getLoc(), access.whole, axis)));
  return mapTiles(e, inputs, [&](ArrayRef<Expr> x) {
    Expr place = e.constant(e.getI64Type(), 0);
    Expr inside = x.back();
    for (const auto &[axis, index, size] :
         llvm::enumerate(access.indices, sizes)) {
      int64_t walked = access.getWalkedAxis(axis);
      if (walked >= 0 && shape[walked] < access.shape[walked])
        continue;
      Expr at = e(convertElements(e, *x[axis], e.getI64Type()));
      at = isTile(index) ? at : at + e.toI64(index);
      inside = inside & below(at, size);
      place = place * size + at;
    }
    return select(inside, place, -1);
  });
}

Value findPresent(Emitter &e, const IndexedAccess &access) {
  return *(e(findPlaces(e, access, /*isWhole=*/true)) >= 0);
}

Value findWinners(Emitter &e, const IndexedAccess &access) {
  if (access.hasOnlyOffsets())
    return access.mask;
  // The elements meet in a hash table, where the last takes each slot. That
  // settles all that go to its place; the others try again with another hash.
  constexpr auto kGolden = static_cast<int64_t>(0x9E3779B97F4A7C15);
  Value shaped = findPlaces(e, access, /*isWhole=*/false);
  int64_t n = ShapedType::getNumElements(getShapeOf(shaped));
  int64_t bits = llvm::Log2_64_Ceil(n);
  Value places = reshape(e, shaped, n);
  Value numbers = getNumbers(e, n);
  Value open = *(e(places) >= 0);
  Values last = e.loopWhile(
      {open, e.get(0, open.getType()), e.get(kGolden)},
      [&](ValueRange now) {
        // True is -1.
        return e.make<ExtractOp>(e.getI1Type(),
                                 reduce(e, ReduceKind::Min, now[0], 0),
                                 e.toIndex(0), Value());
      },
      [&](ValueRange now) {
        Value slots = mapTiles(e, places, [&](ArrayRef<Expr> x) {
          Expr high = x[0] * e(now[2]) >> (63 - bits) >> 1;
          return e(convertElements(e, *high, e.getI32Type())) &
                 ((1 << bits) - 1);
        });
        Value table =
            scatter(e, UpdateKind::Max, numbers,
                    e.get(0, RankedTensorType::get(1 << bits, e.getI32Type())),
                    slots, now[0]);
        Value taker = gather(e, table, slots, n);
        Expr isOpen = e(now[0]);
        Expr settles = equal(e(gather(e, places, taker, n)), e(places));
        return Values{*(isOpen & !settles),
                      *(e(now[1]) | (isOpen & equal(e(taker), e(numbers)))),
                      *(e(now[2]) * kGolden)};
      });
  return broadcast(e, reshape(e, last[1], getShapeOf(shaped)), access.shape);
}

std::optional<Values> simplifyAccess(Emitter &e, Operation *op) {
  IndexedAccess access = *IndexedAccess::match(op);
  if (isa<AtomicOp>(op)) {
    if (!op->use_empty() || access.kind == UpdateKind::Exchange)
      return std::nullopt;
    ScatterOp::create(e, Type(),
                      UpdateKindAttr::get(e.getContext(), *access.kind),
                      access.isUnsigned, /*unique=*/false, access.value,
                      access.whole, access.indices, access.mask);
    return Values();
  }
  // In a tile, as in a reduction, f16 and bf16 are combined in f32. A GPU's
  // shared memory also updates only whole words.
  if (Type element = getElementTypeOrSelf(access.whole);
      access.kind && isTile(access.whole) && getByteSize(element) < 4) {
    Type wide = element.isFloat() ? Type(e.getF32Type()) : e.getI32Type();
    auto widen = [&](Value tile) {
      return createConversion(e, e.getLoc(), tile, wide, access.isUnsigned);
    };
    Value value = widen(access.value);
    Value all = scatter(e, access.kind, value, widen(access.whole),
                        access.indices, access.mask);
    all.getDefiningOp<ScatterOp>().setIsUnsigned(access.isUnsigned);
    return Values{convertElements(e, all, element)};
  }
  if (!access.hasOnlyOffsets())
    return std::nullopt;
  if (auto read = dyn_cast<GatherOp>(op)) {
    Type type = read.getType();
    Value pad = read.getPad();
    Value all =
        isTile(access.whole)
            ? Value(SliceOp::create(e, type, access.whole, access.indices, pad))
            : LoadOp::create(e, type, access.whole, access.indices, pad);
    if (!access.mask)
      return Values{all};
    return Values{mapTiles(e, {access.mask, all}, [&](ArrayRef<Expr> x) {
      return select(x[0], x[1], pad ? e(pad) : 0);
    })};
  }
  if (access.mask || isTile(access.whole) || access.kind > UpdateKind::Add)
    return std::nullopt;
  if (access.kind)
    AtomicAddOp::create(e, access.value, access.whole, access.indices);
  else
    StoreOp::create(e, access.value, access.whole, access.indices);
  return Values();
}

Values expandExtremeScatter(Emitter &e, ScatterOp op) {
  IndexedAccess access = *IndexedAccess::match(op);
  Value frozen = StopGradientOp::create(e, access.value);
  Value extreme =
      scatter(e, access.kind, frozen, StopGradientOp::create(e, access.whole),
              access.indices, access.mask);
  // The mean of the elements that reach it has the wanted derivative.
  auto findTies = [&](Value tile, Value best) {
    return mapMany(e, {tile, best}, [&](ArrayRef<Expr> x) {
      Expr ties = isExtreme(x[0], x[1]);
      return Exprs{select(ties, x[0], 0),
                   select(ties, e.constant(x[0].getType(), 1), 0)};
    });
  };
  Values sums = findTies(access.whole, extreme);
  for (auto [sum, more] :
       llvm::zip(sums, findTies(access.value, gather(e, extreme, access.indices,
                                                     access.shape))))
    sum = scatter(e, UpdateKind::Add, more, sum, access.indices, access.mask);
  return {StraightThroughOp::create(e, extreme, *(e(sums[0]) / e(sums[1])))};
}

void normalizeAccess(Emitter &e, Operation *op, bool writesInOrder) {
  IndexedAccess access = *IndexedAccess::match(op);
  if (auto store = dyn_cast<ScatterOp>(op);
      store && !access.kind && !store.getUnique() && !writesInOrder) {
    if (Value winners = findWinners(e, access))
      store.getMaskMutable().assign(winners);
    store.setUnique(true);
  }
  for (auto [i, index] : llvm::enumerate(access.indices))
    if (isTile(index))
      op->setOperand(i + (access.value ? 2 : 1),
                     broadcast(e, index, access.shape));
}

} // namespace mlir::tile

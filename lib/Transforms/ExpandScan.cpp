// Scans, searches, and reductions as trees.
//
// A scan cuts its axis into chunks. One lane of a tile.simt runs along each
// chunk, the chunks' totals are scanned in the same way, and a map adds them
// back. That is linear work, in a CPU's vectors and in a GPU's registers.

#include "Expansions.h"
#include "TileDialect/Codegen/CoreOps.h"
#include "TileDialect/Transforms/Steps.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

namespace mlir::tile {

static constexpr int64_t kChunk = 16;
/// With enough rows for the lanes, rows up to this length are not cut.
static constexpr int64_t kLongestChunk = 64;

static Values getValues(ArrayRef<Expr> all) {
  return llvm::map_to_vector(all, [](const Expr &x) { return *x; });
}

static Exprs getExprs(Emitter &e, ValueRange all) {
  return llvm::map_to_vector(all, [&](Value v) { return e(v); });
}

/// Combines one scalar of each tile with another of each: `both` has the two
/// lists in turn.
static Values combine(Emitter &e, auto op, ValueRange both) {
  if (op.getKind())
    return {
        combineScalars(e, *op.getKind(), op.getIsUnsigned(), both[0], both[1])};
  Block &body = op.getCombiner().front();
  IRMapping mapping;
  mapping.map(body.getArguments(), both);
  for (Operation &inner : body.without_terminator())
    e.clone(inner, mapping);
  return llvm::map_to_vector(body.back().getOperands(), [&](Value v) {
    return mapping.lookupOrDefault(v);
  });
}

/// The inputs, in the types in which they are combined.
static Values widen(Emitter &e, auto op) {
  Values tiles(op.getInputs());
  if (op.getKind() && isHalfType(getElementTypeOrSelf(tiles[0])))
    tiles[0] = convertElements(e, tiles[0], e.getF32Type());
  return tiles;
}

static Values finish(Emitter &e, Operation *op, Values tiles) {
  for (auto [tile, result] : llvm::zip(tiles, op->getResults()))
    tile = reshape(e, convertElements(e, tile, getElementTypeOrSelf(result)),
                   getShapeOf(result));
  return tiles;
}

Values expandToTree(Emitter &e, ReduceOp op) {
  auto merge = [&](Values both, ValueRange more) {
    llvm::append_range(both, more);
    return mapMany(e, both, [&](ArrayRef<Expr> x) {
      return getExprs(e, combine(e, op, getValues(x)));
    });
  };
  Values tiles = widen(e, op);
  for (int64_t axis : op.getAxes()) {
    auto cut = [&](int64_t first, int64_t count) {
      return llvm::map_to_vector(
          tiles, [&](Value t) { return slice(e, t, axis, first, count); });
    };
    SmallVector<Values> odd;
    for (int64_t n = getShapeOf(tiles[0])[axis]; n > 1; n /= 2) {
      if (n % 2 != 0)
        odd.push_back(cut(n - 1, 1));
      Values low = cut(0, n / 2);
      tiles = merge(low, cut(n / 2, n / 2));
    }
    for (const Values &rest : odd)
      tiles = merge(tiles, rest);
  }
  return finish(e, op, tiles);
}

namespace {

/// An inclusive scan along the middle of three axes, of tiles of real numbers.
struct Scanner {
  Values scan(Values tiles) {
    ArrayRef<int64_t> shape = getShapeOf(tiles[0]);
    int64_t n = shape[1];
    int64_t chunk = n <= kLongestChunk && shape[0] * shape[2] >= kChunk
                        ? n
                        : std::min(n, kChunk);
    int64_t chunks = llvm::divideCeilSigned(n, chunk);
    // The padding is where the scan ends, so no result depends on it.
    int64_t lead = isReverse ? chunks * chunk - n : 0;
    Shape spread{chunk, shape[0], chunks, shape[2]};
    int64_t lanes = shape[0] * chunks * shape[2];
    for (Value &tile : tiles) {
      tile = reshape(e, slice(e, tile, 1, -lead, chunks * chunk),
                     {shape[0], chunks, chunk, shape[2]});
      tile = reshape(e, transpose(e, tile, {2, 0, 1, 3}), {chunk, lanes});
    }
    Values local = scanChunks(tiles, spread, n);
    ArrayRef<Value> totals = ArrayRef(local).drop_front(tiles.size());
    tiles.assign(local.begin(), local.begin() + tiles.size());
    if (chunks > 1)
      tiles = addEarlier(tiles, totals, ArrayRef(spread).drop_front());
    for (Value &tile : tiles)
      tile =
          slice(e,
                reshape(e, transpose(e, reshape(e, tile, spread), {1, 2, 0, 3}),
                        {shape[0], chunks * chunk, shape[2]}),
                1, lead, n);
    return tiles;
  }

  /// Returns the scanned tiles, and then the total of each lane.
  Values scanChunks(ValueRange tiles, ArrayRef<int64_t> spread, int64_t n) {
    int64_t chunk = spread[0];
    int64_t lanes = getShapeOf(tiles[0])[1];
    SmallVector<Type> types(tiles.getTypes());
    for (Value tile : tiles)
      types.push_back(RankedTensorType::get(lanes, getElementTypeOrSelf(tile)));
    return emitLanes(e, types, tiles, [&](const Expr &lane, ValueRange x) {
      int64_t filled = n - (spread[2] - 1) * chunk;
      Expr isFull = 1;
      if (loops && filled < chunk)
        isFull =
            !equal(lane / spread[3] % spread[2], isReverse ? 0 : spread[2] - 1);
      SmallVector<Values> elements(x.size(), Values(chunk));
      Values sums;
      for (int64_t step = 0; step < chunk; ++step) {
        int64_t at = isReverse ? chunk - 1 - step : step;
        Values both = sums;
        for (Value vector : x)
          both.push_back(vector::ExtractOp::create(e, vector, at));
        sums = step == 0 ? both : combineIf(step < filled ? 1 : isFull, both);
        for (auto [row, sum] : llvm::zip(elements, sums))
          row[at] = sum;
      }
      Values results;
      for (auto [vector, row] : llvm::zip(x, elements))
        results.push_back(
            vector::FromElementsOp::create(e, vector.getType(), row));
      results.append(sums);
      return results;
    });
  }

  /// Gives the first list of `both` where the condition is false.
  Values combineIf(const Expr &condition, ValueRange both) const {
    return e.choose(
        condition, [&] { return combine(both); },
        [&] { return Values(both.take_front(both.size() / 2)); });
  }

  /// Combines each chunk with the total of those before it.
  Values addEarlier(ValueRange local, ValueRange totals,
                    ArrayRef<int64_t> shape) {
    Values inputs = scan(llvm::map_to_vector(
        totals, [&](Value total) { return reshape(e, total, shape); }));
    Value positions = broadcast(e, getPositions(e, inputs[0], 1), shape);
    // The totals have the order of the lanes, so this moves them by a chunk.
    int64_t lanes = getShapeOf(totals[0])[0];
    for (Value &tile : inputs)
      tile = slice(e, reshape(e, tile, lanes), 0,
                   isReverse ? shape[2] : -shape[2], lanes);
    llvm::append_range(inputs, local);
    inputs.push_back(reshape(e, positions, lanes));
    return mapMany(e, inputs, [&](ArrayRef<Expr> x) {
      Expr isFirst = equal(x.back(), isReverse ? shape[1] - 1 : 0);
      Values both = getValues(x.drop_back());
      return getExprs(
          e, e.choose(
                 isFirst,
                 [&] { return Values(ArrayRef(both).take_back(local.size())); },
                 [&] { return combine(both); }));
    });
  }

  Emitter &e;
  function_ref<Values(ValueRange both)> combine;
  bool isReverse;
  /// Whether combining might never end on padding.
  bool loops = false;
};

} // namespace

/// The scan that includes each element, moved on by one place.
static Values expandExclusive(Emitter &e, ScanOp op) {
  auto inclusive = cast<ScanOp>(e.clone(*op));
  inclusive.setExclusive(false);
  inclusive.getIdentitiesMutable().clear();
  Values identities(op.getIdentities());
  Type element = getElementTypeOrSelf(op.getType(0));
  if (identities.empty())
    identities.push_back(e.get(
        getIdentity(*op.getKind(), op.getIsUnsigned(), element), element));
  int64_t axis = op.getAxis();
  Values tiles(inclusive.getResults());
  for (auto [tile, identity] : llvm::zip(tiles, identities))
    tile = slice(e, tile, axis, op.getReverse() ? 1 : -1,
                 getShapeOf(tile)[axis], identity);
  return tiles;
}

Values expandScan(Emitter &e, ScanOp op) {
  if (op.getExclusive())
    return expandExclusive(e, op);
  Values tiles = widen(e, op);
  for (Value &tile : tiles)
    tile = isolateAxis(e, tile, op.getAxis());

  // A lane's vector holds no complex numbers, so their parts go separately.
  SmallVector<Type> elements = llvm::map_to_vector(
      tiles, [](Value v) { return getElementTypeOrSelf(v); });
  auto split = [&](ValueRange scalars) {
    Values parts;
    for (Value x : scalars)
      if (isa<ComplexType>(x.getType()))
        parts.append(
            {complex::ReOp::create(e, x), complex::ImOp::create(e, x)});
      else
        parts.push_back(x);
    return parts;
  };
  auto join = [&](ArrayRef<Value> parts) {
    Values scalars;
    while (!parts.empty()) {
      Type type = elements[scalars.size() % elements.size()];
      Value x = parts.consume_front();
      if (isa<ComplexType>(type))
        x = complex::CreateOp::create(e, type, x, parts.consume_front());
      scalars.push_back(x);
    }
    return scalars;
  };
  auto apply = [&](auto convert) {
    if (llvm::any_of(elements, llvm::IsaPred<ComplexType>))
      tiles = mapMany(e, tiles, [&](ArrayRef<Expr> x) {
        return getExprs(e, convert(getValues(x)));
      });
  };
  auto combineParts = [&](ValueRange both) {
    return split(combine(e, op, join(Values(both))));
  };
  bool loops = op.walk([](LoopLikeOpInterface) {
                   return WalkResult::interrupt();
                 }).wasInterrupted();
  apply(split);
  tiles = Scanner{e, combineParts, op.getReverse(), loops}.scan(tiles);
  apply(join);
  return finish(e, op, tiles);
}

Values expandExtremeScan(Emitter &e, ScanOp op) {
  // Beside the extreme go the sum and the number of the elements that reach it.
  // Their mean has the wanted derivative.
  Value x = isolateAxis(e, widen(e, op)[0], op.getAxis());
  auto combineTies = [&](ValueRange both) {
    Expr extreme = e(combineScalars(e, *op.getKind(), false, both[0], both[3]));
    auto share = [&](size_t i) {
      return *(select(isExtreme(e(both[0]), extreme), e(both[i]), 0) +
               select(isExtreme(e(both[3]), extreme), e(both[3 + i]), 0));
    };
    return Values{*extreme, share(1), share(2)};
  };
  Values tiles = Scanner{e, combineTies, op.getReverse()}.scan(
      {StopGradientOp::create(e, x), x, e.get(1, x.getType())});
  Value mean = *(e(tiles[1]) / e(tiles[2]));
  return finish(e, op, {StraightThroughOp::create(e, tiles[0], mean)});
}

/// The greatest float that loses to the maximum `x`, so that one comparison
/// finds the winners. All numbers lose to NaN, and none to minus infinity.
static Expr getRunnerUp(Emitter &e, const Expr &x) {
  Type type = x.getType();
  unsigned width = type.getIntOrFloatBitWidth();
  Expr bits = e.bitcast(x, e.getIntegerType(width));
  Expr previous =
      select(x > 0, bits - 1, (bits | (int64_t{-1} << (width - 1))) + 1);
  return select(equal(x, x), e.bitcast(previous, type),
                std::numeric_limits<double>::infinity());
}

Values expandSearch(Emitter &e, Operation *op) {
  bool isMax = isa<ArgMaxOp>(op);
  auto [axis, isUnsigned] = isMax
                                ? std::pair(cast<ArgMaxOp>(op).getAxis(),
                                            cast<ArgMaxOp>(op).getIsUnsigned())
                                : std::pair(cast<ArgMinOp>(op).getAxis(),
                                            cast<ArgMinOp>(op).getIsUnsigned());
  Value x = op->getOperand(0);
  if (!axis)
    x = reshape(e, x, ShapedType::getNumElements(getShapeOf(x)));
  int64_t along = axis.value_or(0);
  Value extreme =
      reduce(e, isMax ? ReduceKind::Max : ReduceKind::Min, x, along);
  extreme.getDefiningOp<ReduceOp>().setIsUnsigned(isUnsigned);
  bool isFloat = getElementTypeOrSelf(x).isFloat();
  if (isFloat)
    extreme = mapTiles(e, {extreme}, [&](ArrayRef<Expr> v) {
      return isMax ? getRunnerUp(e, v[0]) : -getRunnerUp(e, -v[0]);
    });
  Value found = mapTiles(e, {x, extreme, getPositions(e, x, along)},
                         [&](ArrayRef<Expr> v) {
                           Expr loses = !isFloat ? !equal(v[0], v[1])
                                        : isMax  ? v[0] <= v[1]
                                                 : v[1] <= v[0];
                           return select(loses, INT32_MAX, v[2]);
                         });
  return finish(e, op, {reduce(e, ReduceKind::Min, found, along)});
}

} // namespace mlir::tile

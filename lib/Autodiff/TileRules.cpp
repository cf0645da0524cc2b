// The derivatives of the ops from tiles to tiles. Products and reductions with
// a region have none: `prepare` has made trees of maps of them. Of the
// scans it leaves only inclusive sums.

#include "DeadCode.h"
#include "Reverser.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::tile {

using Values = Reverser::Values;

Value sumTo(Emitter &e, Value tile, Type type) {
  auto target = dyn_cast<RankedTensorType>(type);
  SmallVector<int64_t> shape(getShapeOf(tile).size(), 1);
  if (target)
    llvm::copy(llvm::reverse(target.getShape()), shape.rbegin());
  SmallVector<int64_t> axes;
  for (const auto &[axis, from, to] : llvm::enumerate(getShapeOf(tile), shape))
    if (from != to)
      axes.push_back(axis);
  auto source = cast<RankedTensorType>(tile.getType());
  if (!axes.empty())
    tile = reduce(e, ReduceKind::Add, tile, axes);
  if (target)
    return ReshapeOp::create(e, source.clone(target.getShape()), tile);
  return ExtractOp::create(e, source.getElementType(), tile,
                           Values(shape.size(), e.toIndex(0)), Value());
}

void addPadding(Reverser &r, Value pad, Value g, ValueRange offsets,
                ArrayRef<OpFoldResult> sizes) {
  if (!pad || !r.isActive(pad))
    return;
  Emitter &e = r.e;
  if (!isTile(g))
    g = BroadcastOp::create(e, RankedTensorType::get({}, g.getType()), g);
  auto type = cast<RankedTensorType>(g.getType());
  Values inputs{g};
  for (int64_t axis : llvm::seq(type.getRank()))
    inputs.push_back(IotaOp::create(e, type.clone(e.getI64Type()), axis));
  auto outside =
      MapOp::create(e, type, inputs, [&](OpBuilder &, Location, ValueRange x) {
        Expr inside = 1;
        for (const auto &[axis, offset, size] :
             llvm::enumerate(offsets, sizes)) {
          size_t fromLast = offsets.size() - axis;
          Expr step = fromLast < x.size() ? e(x[x.size() - fromLast]) : 0;
          inside = inside & below(e.toI64(offset) + step, e.toI64(size));
        }
        return Values{*select(inside, 0, e(x[0]))};
      });
  r.add(pad, sumTo(e, outside.getResult(0), pad.getType()));
}

static void reverseMatmul(MatmulOp op, Reverser &r, Value g) {
  Emitter &e = r.e;
  auto give = [&](Value operand, Value left, Value right) {
    if (!r.isActive(operand))
      return;
    auto type = cast<RankedTensorType>(getCotangentType(operand.getType()));
    Value sum;
    if (isa<ComplexType>(getElementTypeOrSelf(g)) &&
        !isa<ComplexType>(type.getElementType()))
      type = type.clone(ComplexType::get(type.getElementType()));
    else
      sum = r.take(operand);
    r.add(operand, MatmulOp::create(e, type, left, right, sum,
                                    op.getIsUnsigned(), op.getTf32Attr()));
  };
  give(op.getA(), g, getAdjointMatrix(e, r.getPrimal(op.getB())));
  give(op.getB(), getAdjointMatrix(e, r.getPrimal(op.getA())), g);
  if (op.getAcc())
    r.add(op.getAcc(), g);
}

static void reverseTranspose(TransposeOp op, Reverser &r, Value g) {
  Emitter &e = r.e;
  SmallVector<int64_t> inverse = invertPermutationVector(op.getPermutation());
  auto product = g.getDefiningOp<MatmulOp>();
  if (!product || product.getAcc() || inverse != getMatrixTranspose(g) ||
      !op->hasOneUse() || !isa<MatmulOp>(*op->user_begin()))
    return r.add(op.getSource(), transpose(e, g, inverse));
  // The product can be made the right way round in the first place.
  r.add(op.getSource(),
        MatmulOp::create(e, getCotangentType(op.getSource().getType()),
                         transpose(e, product.getB(), inverse),
                         transpose(e, product.getA(), inverse),
                         r.take(op.getSource()), product.getIsUnsigned(),
                         product.getTf32Attr()));
}

static void reverseReduce(ReduceOp op, Reverser &r, Value cotangent) {
  Emitter &e = r.e;
  Type type = getCotangentType(op.getSource().getType());
  auto spread = [&](const Expr &x) { return e.make<BroadcastOp>(type, *x); };
  Expr g = e(cotangent);
  if (op.getKind() == ReduceKind::Add)
    return r.add(op.getSource(), *spread(g));
  // Testing twice is cheaper than keeping a tile of the answers.
  auto keepExtremes = [&](const Expr &values) {
    Values inputs{*r.getWide(op.getSource()), *spread(r.getWide(op)), *values};
    return mapTiles(e, inputs, [](ArrayRef<Expr> x) {
      // A NaN is always the extreme.
      return select(equal(x[0], x[1]) | !equal(x[0], x[0]), x[2], 0);
    });
  };
  Expr count = e(sumTo(e, keepExtremes(e.constant(type, 1)), g.getType()));
  r.add(op.getSource(), keepExtremes(spread(g / count)));
}

/// For tile.slice and tile.extract.
static void reverseRead(auto op, Reverser &r, Value g) {
  Emitter &e = r.e;
  Value source = op.getSource();
  Values offsets = r.getPrimal(op.getOffsets());
  addPadding(r, op.getPad(), g, offsets,
             getAsIndexOpFoldResult(e.getContext(), getShapeOf(source)));
  if (!r.isActive(source))
    return;
  Value sum = r.take(source);
  if (sum)
    g = r.getSum(decltype(op)::create(e, g.getType(), sum, offsets, Value()),
                 g);
  if (!isTile(g))
    g = BroadcastOp::create(e, RankedTensorType::get({}, g.getType()), g);
  r.add(source, UpdateOp::create(e, g, sum ? sum : r.getZero(source), offsets));
}

void attachTileRules(MLIRContext &context) {
  attachValueRule<MatmulOp>(
      context, [](auto op, Reverser &r, Value g) { reverseMatmul(op, r, g); });
  attachValueRule<TransposeOp>(context, [](auto op, Reverser &r, Value g) {
    reverseTranspose(op, r, g);
  });
  attachValueRule<ReduceOp>(
      context, [](auto op, Reverser &r, Value g) { reverseReduce(op, r, g); });
  attachValueRule<SliceOp, ExtractOp>(
      context, [](auto op, Reverser &r, Value g) { reverseRead(op, r, g); });
  attachValueRule<FFTOp>(context, [](auto op, Reverser &r, Value g) {
    r.add(op.getSource(),
          FFTOp::create(r.e, g, !op.getInverse(), op.getAxisAttr()));
  });
  attachValueRule<BroadcastOp>(context, [](auto op, Reverser &r, Value g) {
    r.add(op.getSource(), sumTo(r.e, g, op.getSource().getType()));
  });
  attachValueRule<ReshapeOp>(context, [](auto op, Reverser &r, Value g) {
    r.add(
        op.getSource(),
        ReshapeOp::create(r.e, getCotangentType(op.getSource().getType()), g));
  });
  attachValueRule<FlipOp>(context, [](auto op, Reverser &r, Value g) {
    r.add(op.getSource(), FlipOp::create(r.e, g, op.getAxis()));
  });
  attachValueRule<ConcatOp>(context, [](auto op, Reverser &r, Value g) {
    int64_t first = 0;
    for (Value input : op.getInputs()) {
      int64_t count = getShapeOf(input)[op.getAxis()];
      r.add(input, slice(r.e, g, op.getAxis(), first, count));
      first += count;
    }
  });
  attachValueRule<ScanOp>(context, [](auto op, Reverser &r, Value g) {
    auto sums = cast<ScanOp>(r.e.clone(*op));
    removeMarks(sums);
    sums->setOperand(0, g);
    sums.getResult(0).setType(g.getType());
    sums.setReverse(!op.getReverse());
    r.add(op.getInputs()[0], sums.getResult(0));
  });
  attachValueRule<StraightThroughOp>(
      context, [](auto op, Reverser &r, Value g) { r.add(op.getProxy(), g); });
  attachValueRule<UpdateOp>(context, [](auto op, Reverser &r, Value g) {
    Values offsets = r.getPrimal(op.getOffsets());
    Value zeros = r.getZero(op.getValue());
    r.add(op.getValue(),
          SliceOp::create(r.e, zeros.getType(), g, offsets, Value()));
    r.add(op.getDest(), UpdateOp::create(r.e, zeros, g, offsets));
  });
}

} // namespace mlir::tile

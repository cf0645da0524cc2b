#include "TileDialect/Transforms/Tiles.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::tile {

using Values = Emitter::Values;

static RankedTensorType withShape(Value like, ArrayRef<int64_t> shape) {
  return RankedTensorType::get(shape, getElementTypeOrSelf(like));
}

Values mapMany(Emitter &e, ValueRange tiles,
               function_ref<Exprs(ArrayRef<Expr>)> body) {
  Shape shape;
  for (Value tile : tiles) {
    ArrayRef<int64_t> own = getShapeOf(tile);
    if (own.size() > shape.size())
      shape.insert(shape.begin(), own.size() - shape.size(), 1);
    for (auto [all, one] : llvm::zip(llvm::reverse(shape), llvm::reverse(own)))
      all = std::max(all, one);
  }
  Values inputs = llvm::map_to_vector(
      tiles, [&](Value tile) { return broadcast(e, tile, shape); });
  // The result types are known only once the body is built.
  auto draft = MapOp::create(
      e, TypeRange(), inputs, [&](OpBuilder &, Location, ValueRange x) {
        return llvm::map_to_vector(
            body(llvm::map_to_vector(x, [&](Value v) { return e(v); })),
            [&](const Expr &y) { return e.get(y); });
      });
  auto types = llvm::map_to_vector(
      draft.getYielded(), [&](Value y) -> Type { return withShape(y, shape); });
  auto map = MapOp::create(e, types, inputs);
  map.getRegion().takeBody(draft.getRegion());
  draft.erase();
  return map.getResults();
}

Value mapTiles(Emitter &e, ValueRange tiles,
               function_ref<Expr(ArrayRef<Expr>)> body) {
  return mapMany(e, tiles, [&](ArrayRef<Expr> x) { return Exprs{body(x)}; })[0];
}

Values emitLanes(Emitter &e, TypeRange results, ValueRange tiles,
                 function_ref<Values(const Expr &, ValueRange)> body) {
  auto simt = SimtOp::create(e, results, getShapeOf(tiles[0]).back(), tiles);
  OpBuilder::InsertionGuard guard(e);
  Block *block =
      e.createBlock(&simt.getRegion(), {}, e.getIndexType(), e.getLoc());
  for (Value tile : tiles)
    block->addArgument(SimtOp::getLaneType(tile.getType()), e.getLoc());
  YieldOp::create(
      e, body(e.toI64(simt.getLane()), block->getArguments().drop_front()));
  return simt.getResults();
}

Value convertElements(Emitter &e, Value value, Type element) {
  Type from = getElementTypeOrSelf(value);
  if (from == element)
    return value;
  if (isTile(value) && (isa<ComplexType>(from) || isa<ComplexType>(element)))
    return mapTiles(e, value, [&](ArrayRef<Expr> x) {
      return e(convertElements(e, *x[0], element));
    });
  if (isa<ComplexType>(from) && !isa<ComplexType>(element))
    value = complex::ReOp::create(e, value);
  return createConversion(e, e.getLoc(), value, element);
}

Expr conjugate(Emitter &e, const Expr &x) {
  return isa<ComplexType>(x.getType()) ? e.make<complex::ConjOp>(*x) : x;
}

Expr isExtreme(const Expr &x, const Expr &extreme) {
  if (getElementTypeOrSelf(*x).isIntOrIndex())
    return equal(x, extreme);
  return equal(x, extreme) | !(equal(x, x) | equal(extreme, extreme));
}

Value broadcast(Emitter &e, Value source, ArrayRef<int64_t> shape) {
  Type type = withShape(source, shape);
  return source.getType() == type ? source
                                  : BroadcastOp::create(e, type, source);
}

Value reshape(Emitter &e, Value tile, ArrayRef<int64_t> shape) {
  return getShapeOf(tile) == shape
             ? tile
             : ReshapeOp::create(e, withShape(tile, shape), tile);
}

Value transpose(Emitter &e, Value tile, ArrayRef<int64_t> permutation) {
  return e.createOrFold<TransposeOp>(
      withShape(tile, applyPermutation(getShapeOf(tile), permutation)), tile,
      permutation);
}

Shape getMatrixTranspose(Value tile) {
  Shape axes = llvm::to_vector(llvm::seq(std::ssize(getShapeOf(tile))));
  if (axes.size() >= 2)
    std::swap(axes.back(), axes[axes.size() - 2]);
  return axes;
}

Value transposeMatrices(Emitter &e, Value tile) {
  return transpose(e, tile, getMatrixTranspose(tile));
}

Value getAdjointMatrix(Emitter &e, Value tile) {
  if (isa<ComplexType>(getElementTypeOrSelf(tile)))
    tile =
        mapTiles(e, tile, [&](ArrayRef<Expr> z) { return conjugate(e, z[0]); });
  return transposeMatrices(e, tile);
}

Value slice(Emitter &e, Value tile, int64_t axis, const Expr &first,
            int64_t count, Value pad) {
  Shape shape(getShapeOf(tile));
  if (first.is(0) && count == shape[axis])
    return tile;
  Values offsets(shape.size(), e.toIndex(0));
  shape[axis] = count;
  offsets[axis] = e.toIndex(first);
  return SliceOp::create(e, withShape(tile, shape), tile, offsets, pad);
}

Value concat(Emitter &e, ValueRange tiles, int64_t axis) {
  Shape shape(getShapeOf(tiles[0]));
  for (Value tile : tiles.drop_front())
    shape[axis] += getShapeOf(tile)[axis];
  return ConcatOp::create(e, withShape(tiles[0], shape), tiles, axis);
}

Value reduce(Emitter &e, ReduceKind kind, Value tile, ArrayRef<int64_t> axes) {
  Shape shape(getShapeOf(tile));
  for (int64_t axis : axes)
    shape[axis] = 1;
  return ReduceOp::create(e, withShape(tile, shape), tile,
                          ReduceKindAttr::get(e.getContext(), kind),
                          /*isUnsigned=*/false, axes);
}

Value getPositions(Emitter &e, Value tile, int64_t axis) {
  Shape shape(getShapeOf(tile).size(), 1);
  shape[axis] = getShapeOf(tile)[axis];
  return IotaOp::create(e, RankedTensorType::get(shape, e.getI32Type()), axis);
}

Value getNumbers(Emitter &e, ArrayRef<int64_t> shape) {
  auto flat =
      RankedTensorType::get(ShapedType::getNumElements(shape), e.getI32Type());
  return reshape(e, IotaOp::create(e, flat, 0), shape);
}

Value isolateAxis(Emitter &e, Value tile, int64_t axis) {
  ArrayRef<int64_t> shape = getShapeOf(tile);
  return reshape(e, tile,
                 {ShapedType::getNumElements(shape.take_front(axis)),
                  shape[axis],
                  ShapedType::getNumElements(shape.drop_front(axis + 1))});
}

Value takeAlong(Emitter &e, Value tile, int64_t axis, Value index) {
  Shape shape(getShapeOf(tile));
  Values indices(shape.size(), e.toIndex(0));
  indices[axis] = index;
  shape[axis] = getShapeOf(index)[axis];
  return gather(e, tile, indices, shape);
}

Value gather(Emitter &e, Value whole, ValueRange indices,
             ArrayRef<int64_t> shape, Value mask) {
  return GatherOp::create(e, withShape(whole, shape), whole, indices, mask,
                          Value());
}

Value scatter(Emitter &e, std::optional<UpdateKind> kind, Value value,
              Value whole, ValueRange indices, Value mask, bool unique) {
  return ScatterOp::create(
             e, isTile(whole) ? whole.getType() : Type(),
             kind ? UpdateKindAttr::get(e.getContext(), *kind) : nullptr,
             /*isUnsigned=*/false, unique, value, whole, indices, mask)
      .getResult();
}

} // namespace mlir::tile

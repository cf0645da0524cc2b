#include "Elementwise.h"

#include "RegionVectorizer.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::tile::cpu {

SmallVector<View *> Source::getViews() {
  SmallVector<View *> views(llvm::make_pointer_range(inputs));
  for (auto &output : outputs)
    views.push_back(&output.second);
  return views;
}

Source Source::getRow(VectorEmitter &e, ArrayRef<Expr> position) const {
  Source row = *this;
  for (View *view : row.getViews())
    *view = (*view)[position];
  // LLVM cannot move these loads past the stores of the loop.
  for (View &input : row.inputs)
    if (input.kind == View::Kind::Memory && input.strides[0].is(0))
      input = View::splat(e.join(input.read(e, 0, 1)), input.shape);
  return row;
}

Lanes Source::read(VectorEmitter &e, const Expr &first, int64_t width) const {
  SmallVector<Lanes> values = llvm::map_to_vector(
      inputs, [&](const View &input) { return input.read(e, first, width); });
  if (MapOp op = map)
    values = vectorizeRegion(e, *op.getBody(), values, width, *scalars);
  for (const auto &[number, output] : outputs)
    output.write(e, first, width, values[number]);
  return e.splat(values[result], width);
}

int64_t Source::getNativeWidth(const VectorEmitter &e) const {
  // Positions are mostly compared, which is no reason to halve every vector.
  int64_t width = e.target.vectorBytes;
  auto fit = [&](Type element) {
    width = std::min(width, element.isIndex() ? e.target.vectorBytes / 4
                                              : e.getNativeWidth(element));
  };
  for (const View &input : inputs)
    fit(input.element);
  if (MapOp op = map)
    op.walk([&](Operation *inner) {
      for (Type type : inner->getResultTypes())
        fit(getElementTypeOrSelf(type));
    });
  return width;
}

int64_t Source::getUnrolling() const {
  // Only a short body needs unrolling to hide the loop's own instructions.
  int64_t size = 0;
  if (MapOp op = map)
    op.getBody()->walk([&](Operation *inner) {
      bool isLarge = inner->getNumRegions() != 0 ||
                     isa<math::MathDialect>(inner->getDialect());
      size += isLarge ? 12 : 1;
    });
  if (size <= 8)
    return 4;
  return size <= 20 ? 2 : 1;
}

void emitMap(VectorEmitter &e, Source source) {
  SmallVector<View *> views = source.getViews();
  collapse(views);
  ArrayRef<int64_t> shape = views.front()->shape;
  e.nest(shape.drop_back(), [&](ArrayRef<Expr> position) {
    Source row = source.getRow(e, position);
    e.forEachVector(
        shape.back(), source.getNativeWidth(e), source.getUnrolling(),
        [&](Expr first, int64_t width) { row.read(e, first, width); });
  });
}

} // namespace mlir::tile::cpu

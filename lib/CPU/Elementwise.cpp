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

void Source::putLast(int64_t axis, View &other) {
  SmallVector<int64_t> order;
  int64_t vectorAxis = other.getVectorAxis();
  for (int64_t i : llvm::seq(other.getRank()))
    if (i != axis && i != vectorAxis && other.shape[i] > 1)
      order.push_back(i);
  order.push_back(axis);
  if (axis != vectorAxis)
    order.push_back(vectorAxis);
  SmallVector<View *> views = getViews();
  views.push_back(&other);
  for (View *view : views) {
    *view = view->transpose(order);
    view->shape.resize(order.size());
    view->strides.resize(order.size());
  }
}

void Source::forEachBand(VectorEmitter &e, BandBody body) const {
  // Enough to repay a trip, and for a reduction to give whole vectors.
  constexpr int64_t kLeastRows = 16;
  constexpr int64_t kLeastElements = 512;
  Source band = *this;
  band.rows.reset();
  SmallVector<View *> views = band.getViews();
  if (!rows || views.empty() || views.front()->getVectorAxis() < 1)
    return body(band, std::nullopt);
  ArrayRef<int64_t> shape = views.front()->shape;
  int64_t height = shape[0];
  int64_t count = std::max(
      kLeastRows, roundUpToPowerOf2(kLeastElements / ShapedType::getNumElements(
                                                         shape.drop_front())));
  if (count >= height || height % count != 0)
    return body(band, std::nullopt);
  e.loop(0, *rows, count, [&](Expr first) {
    if (!first.getConstant())
      e.usualTrips[e.getBlock()] = height / count;
    for (View *view : views)
      *view = view->slice(0, first, count);
    body(band, first);
  });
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
  if (readsVectors)
    for (Lanes &lanes : values)
      lanes = e.splat(lanes, width);
  if (MapOp op = map)
    values = RegionVectorizer(e, width, *scalars).emit(*op.getBody(), values);
  for (const auto &[number, output] : outputs)
    output.write(e, first, width, values[number]);
  return e.splat(values[result], width);
}

/// Whether to read vectors as one long one, so that their instructions
/// alternate. A polynomial is one long chain, and the schedulers of processors
/// without AVX-512 are too small to overlap several by themselves.
static bool interleaves(const VectorEmitter &e, MapOp map) {
  return !e.target.hasAVX512 &&
         (!map || llvm::any_of(*map.getBody(), [](Operation &op) {
           return isa<math::ExpOp, math::SinOp, math::CosOp, math::SincosOp>(
               op);
         }));
}

SmallVector<Lanes> Source::readRun(VectorEmitter &e, const Expr &first,
                                   int64_t width, int64_t count) const {
  if (!interleaves(e, map))
    return llvm::map_to_vector(llvm::seq(count), [&](int64_t i) {
      return read(e, first + i * width, width);
    });
  Lanes all = read(e, first, width * count);
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t i) {
    return llvm::map_to_vector<2>(
        all, [&](Value part) { return sliceLanes(e, part, i * width, width); });
  });
}

std::optional<std::pair<Expr, Source>>
Source::getUnclipped(int64_t extent, int64_t step) const {
  Source unclipped = *this;
  Expr end = extent;
  for (View *view : unclipped.getViews())
    if (view->clip)
      end = min(end, std::exchange(view->clip, nullptr)->end);
  if (end.is(extent) || extent < 2 * step)
    return std::nullopt;
  return std::pair(end / step, unclipped);
}

std::pair<Expr, Source> Source::getPadding() const {
  Source padding = *this;
  padding.readsVectors = true;
  Expr end = 0;
  for (View *view : padding.getViews())
    if (view->clip)
      end = max(end, view->clip->end);
  for (View &input : padding.inputs)
    if (input.clip)
      input = View::splat(input.clip->pad, input.shape);
  llvm::erase_if(padding.outputs,
                 [](const auto &output) { return bool(output.second.clip); });
  return {end, padding};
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

int64_t Source::getUnrolling(const VectorEmitter &e) const {
  // Only a short body needs unrolling to hide the loop's own instructions.
  int64_t size = 0;
  if (MapOp op = map)
    op.getBody()->walk([&](Operation *inner) {
      bool isLarge = inner->getNumRegions() != 0 ||
                     isa<math::MathDialect>(inner->getDialect());
      size += isLarge ? 12 : 1;
    });
  if (size <= (interleaves(e, map) ? 40 : 8))
    return 4;
  return size <= (interleaves(e, map) ? 60 : 20) ? 2 : 1;
}

static void emitRows(VectorEmitter &e, Source source) {
  SmallVector<View *> views = source.getViews();
  collapse(views);
  ArrayRef<int64_t> shape = views.front()->shape;
  int64_t extent = shape.back();
  int64_t width = source.getNativeWidth(e);
  int64_t step = width * source.getUnrolling(e);
  e.nest(shape.drop_back(), [&](ArrayRef<Expr> position) {
    Source row = source.getRow(e, position);
    auto readRow = [&](Expr first, int64_t count) {
      row.read(e, first, count);
    };
    auto inside = row.getUnclipped(extent, step);
    if (!inside)
      return e.forEachVector(extent, step, 1, [&](Expr first, int64_t count) {
        if (count >= width)
          row.readRun(e, first, width, count / width);
        if (int64_t rest = count % width)
          readRow(first + (count - rest), rest);
      });
    Expr edge = inside->first * step;
    e.loop(0, edge, step, [&](Expr first) {
      e.usualTrips[e.getBlock()] = extent / step;
      inside->second.readRun(e, first, width, step / width);
    });
    int64_t whole = extent / width * width;
    auto [end, padding] = row.getPadding();
    e.loop(edge, padding.outputs.empty() ? min(end, whole) : whole, width,
           [&](Expr first) { readRow(first, width); });
    if (whole < extent)
      readRow(whole, extent - whole);
  });
}

void emitMap(VectorEmitter &e, const Source &source) {
  source.forEachBand(e, [&](Source band, const std::optional<Expr> &) {
    emitRows(e, std::move(band));
  });
}

} // namespace mlir::tile::cpu

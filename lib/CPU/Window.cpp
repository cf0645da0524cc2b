#include "Window.h"

namespace mlir::tile::cpu {

Window::Window(VectorEmitter &e, Value array, ArrayRef<Expr> offsets,
               ArrayRef<int64_t> shape)
    : e(e) {
  ArrayLayout layout(e, array);
  View whole = View::of(layout.data, getElementTypeOrSelf(array),
                        SmallVector<int64_t>(offsets.size(), 1));
  whole.strides.assign(layout.strides.begin(), layout.strides.end());
  locate(whole, layout.sizes, offsets, shape);
}

Window::Window(VectorEmitter &e, const View &tile, ArrayRef<Expr> offsets,
               ArrayRef<int64_t> shape)
    : e(e) {
  locate(tile, SmallVector<Expr>(tile.shape.begin(), tile.shape.end()), offsets,
         shape);
}

void Window::locate(View whole, ArrayRef<Expr> allSizes,
                    ArrayRef<Expr> allOffsets, ArrayRef<int64_t> shape) {
  size_t leading = allSizes.size() - shape.size();
  for (size_t axis = 0; axis < leading; ++axis)
    leadingInside = leadingInside & below(allOffsets[axis], allSizes[axis]);
  sizes.assign(allSizes.drop_front(leading));
  offsets.assign(allOffsets.drop_front(leading));
  place = View::of(whole[allOffsets].getAddress(e), whole.element, shape);
  place.strides.assign(whole.strides.begin() + leading, whole.strides.end());
  place.storage = whole.storage;
}

Window Window::transpose(ArrayRef<int64_t> permutation) const {
  Window turned = *this;
  turned.place = place.transpose(permutation);
  for (auto [axis, source] : llvm::enumerate(permutation)) {
    turned.sizes[axis] = sizes[source];
    turned.offsets[axis] = offsets[source];
  }
  return turned;
}

Window Window::slice(int64_t axis, const Expr &first, int64_t extent) const {
  Window part = *this;
  part.place = place.slice(axis, first, extent).settle(e);
  part.offsets[axis] = offsets[axis] + first;
  return part;
}

Expr Window::contains(ArrayRef<Expr> extents) const {
  // One unsigned comparison covers both sides, and nothing here can overflow.
  Expr inside = leadingInside;
  for (auto [offset, size, extent] : llvm::zip(offsets, sizes, extents))
    inside = inside & below(offset, max(size - extent + 1, 0));
  return inside;
}

Expr Window::getReach(int64_t axis, const Expr &limit) const {
  return Span::find(offsets[axis], sizes[axis], limit).end;
}

void Window::prepareForRowLoops() {
  int64_t axis = place.getVectorAxis();
  int64_t width = e.getNativeWidth(place.element);
  needsDenseRows = axis > 0 && 2 * place.shape[axis] <= width &&
                   place.shape[axis - 1] >= width;
  mayClip = !needsDenseRows;
}

Expr Window::isDirect() const {
  int64_t axis = place.getVectorAxis();
  SmallVector<Expr> needed(place.shape.begin(), place.shape.end());
  if (axis < 0)
    return contains(needed);
  if (mayClip)
    needed[axis] = 1;
  if (mayOverhang)
    std::ranges::fill(needed, 1);
  Expr isDense =
      needsDenseRows ? equal(place.strides[axis - 1], place.shape[axis]) : 1;
  return contains(needed) & equal(place.strides[axis], 1) & isDense;
}

View Window::allocateUnless(const Expr &direct) const {
  return direct.is(1) ? View::of(place.base, place.element, place.shape)
                      : View::allocate(e, place.element, place.shape);
}

View Window::choose(const Expr &direct, const View &staged, Value pad) const {
  if (direct.is(0))
    return staged;
  int64_t rowAxis = place.getVectorAxis();
  View view = staged;
  view.base = *select(direct, e(place.base), e(staged.base));
  for (int64_t axis = 0; axis < rowAxis - needsDenseRows; ++axis)
    view.strides[axis] =
        select(direct, place.strides[axis], staged.strides[axis]);
  // The view may point into either, so it keeps both alive.
  view.storage = Arena::Handle(
      staged.storage.get(),
      [a = staged.storage, b = place.storage](const int64_t *) {});
  if (mayClip && rowAxis >= 0) {
    int64_t extent = place.shape[rowAxis];
    Expr end = select(direct, getReach(rowAxis, extent), extent);
    if (!end.is(extent))
      view.clip = std::make_shared<View::Clip>(View::Clip{end, pad});
  }
  return view;
}

View Window::read(Value pad, const Expr &mustCopy) const {
  Expr direct = isDirect() & !mustCopy;
  View staged = allocateUnless(direct);
  if (!pad)
    pad = createZero(e, e.getLoc(), place.element);
  e.when(!direct, [&] { stage(staged, Direction::In, pad); });
  return choose(direct, staged, pad);
}

void Window::readInto(const View &target, Value pad,
                      const std::optional<Extents> &wanted) const {
  stage(target, Direction::In,
        pad ? pad : createZero(e, e.getLoc(), place.element), wanted);
}

void Window::write(function_ref<void(const View &)> produce,
                   const Expr &mustCopy) const {
  Expr direct = isDirect() & !mustCopy;
  View staged = allocateUnless(direct);
  View target = choose(direct, staged, {});
  if (!streams.is(0))
    target.streams = *(streams & direct);
  produce(target);
  e.when(!direct, [&] { stage(staged, Direction::Out); });
}

void Window::add(function_ref<void(const View &)> produce,
                 const Expr &mustCopy) const {
  Expr direct = isDirect() & !mustCopy;
  View staged = allocateUnless(direct);
  // Adding to a negative zero changes no number.
  e.when(!direct, [&] {
    Type part = getPartType(place.element);
    Lanes zero(isa<ComplexType>(place.element) ? 2 : 1, e.get(-0.0, part));
    copy(e, View::splat(e.join(zero), staged.shape), staged);
  });
  View target = choose(direct, staged, {});
  target.adds = true;
  produce(target);
  e.when(!direct, [&] { stage(staged, Direction::Add); });
}

Expr Window::allowStreaming(const Expr &wanted) {
  // Short runs would leave many cache lines partly written.
  constexpr int64_t kLeastRun = 8 * kCacheLine;
  int64_t bytes = getByteSize(place.element);
  int64_t axis = place.getVectorAxis();
  if (!e.target.triple.isX86() || bytes < 4 || axis < 0)
    return 0;
  int64_t rowBytes = place.shape[axis] * bytes;
  bool isShort = rowBytes < kLeastRun;
  if (rowBytes % kStreamAlignment != 0 ||
      (isShort && (axis == 0 || rowBytes * place.shape[axis - 1] < kLeastRun)))
    return 0;
  Expr isLong = isShort ? equal(place.strides[axis - 1], place.shape[axis]) : 1;
  Expr bits = e.make<LLVM::PtrToIntOp>(e.getI64Type(), place.base) |
              getReach(axis, place.shape[axis]) * bytes;
  for (const Expr &stride : ArrayRef(place.strides).take_front(axis))
    bits = bits | stride * bytes;
  return streams = wanted & isLong & isDirect() &
                   equal(bits & (kStreamAlignment - 1), 0);
}

void Window::stage(const View &tile, Direction direction, Value pad,
                   const std::optional<Extents> &wanted) const {
  // The matrices lie on the vectors' axis and the one before. The others are in
  // or out for a whole matrix.
  int64_t last = place.getVectorAxis();
  Expr inside = leadingInside;
  for (int64_t axis = last + 1; axis < place.getRank(); ++axis)
    inside = inside & below(offsets[axis], sizes[axis]);
  auto getPair = [&](const auto &list, int64_t missing) {
    using List = std::remove_cvref_t<decltype(list)>;
    return List{last < 1 ? missing : list[last - 1],
                last < 0 ? missing : list[last]};
  };
  auto outer = ArrayRef(place.shape).take_front(std::max<int64_t>(last - 1, 0));
  e.nest(outer, [&](ArrayRef<Expr> position) {
    Expr exists = inside;
    for (auto [index, offset, size] : llvm::zip(position, offsets, sizes))
      exists = exists & below(offset + index, size);
    auto getMatrix = [&](const View &whole) {
      View matrix = whole[position];
      matrix.shape = getPair(whole.shape, 1);
      matrix.strides = getPair(whole.strides, 1);
      return matrix;
    };
    SmallVector<Expr> limits = getPair(sizes, 1);
    limits[0] = select(exists, limits[0], 0);
    stageMatrix(e, direction, getMatrix(tile), getMatrix(place),
                getPair(offsets, 0), limits, pad, wanted);
  });
}

Expr mayOverlap(Emitter &e, Value a, Value b) {
  auto getBounds = [&](Value array) {
    ArrayLayout layout(e, array);
    int64_t bytes = getByteSize(getElementTypeOrSelf(array));
    Expr begin = e.make<LLVM::PtrToIntOp>(e.getI64Type(), layout.data);
    Expr end = begin + bytes;
    for (auto [size, stride] : llvm::zip(layout.sizes, layout.strides)) {
      Expr reach = (size - 1) * stride * bytes;
      begin = begin + min(reach, 0);
      end = end + max(reach, 0);
    }
    return std::pair(begin, end);
  };
  auto [aBegin, aEnd] = getBounds(a);
  auto [bBegin, bEnd] = getBounds(b);
  return (aBegin < bEnd) & (bBegin < aEnd);
}

} // namespace mlir::tile::cpu

#include "View.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::tile::cpu {

View View::of(Value address, Type element, ArrayRef<int64_t> shape) {
  View view = splat(address, shape);
  view.kind = Kind::Memory;
  view.element = element;
  llvm::copy(computeStrides(shape), view.strides.begin());
  return view;
}

View View::allocate(VectorEmitter &e, Type element, ArrayRef<int64_t> shape) {
  Arena::Handle range = e.arena.allocate(ShapedType::getNumElements(shape) *
                                         getByteSize(element));
  View view = of(e.advance(e.scratch, *range), element, shape);
  view.storage = range;
  return view;
}

View View::splat(Value scalar, ArrayRef<int64_t> shape) {
  View view;
  view.kind = Kind::Splat;
  view.element = scalar ? scalar.getType() : Type();
  view.base = scalar;
  view.shape.assign(shape);
  view.strides.assign(shape.size(), 0);
  return view;
}

View View::iota(Type element, ArrayRef<int64_t> shape, int64_t axis) {
  View view = splat({}, shape);
  view.kind = Kind::Iota;
  view.element = element;
  view.strides[axis] = 1;
  return view;
}

int64_t View::getVectorAxis() const {
  int64_t axis = getRank() - 1;
  while (axis >= 0 && shape[axis] == 1)
    --axis;
  return axis;
}

bool View::isSameAs(const View &other) const {
  return kind == other.kind && base == other.base && shape == other.shape &&
         offset.isSameAs(other.offset) &&
         llvm::equal(strides, other.strides, std::mem_fn(&Expr::isSameAs));
}

View View::broadcast(ArrayRef<int64_t> to) const {
  View view = *this;
  view.shape.assign(to);
  view.strides.assign(to.size() - shape.size(), 0);
  for (auto [extent, stride] : llvm::zip(shape, strides))
    view.strides.push_back(extent == 1 ? 0 : stride);
  return view;
}

View View::transpose(ArrayRef<int64_t> permutation) const {
  View view = *this;
  for (auto [axis, source] : llvm::enumerate(permutation)) {
    view.shape[axis] = shape[source];
    view.strides[axis] = strides[source];
  }
  return view;
}

std::optional<View> View::reshape(ArrayRef<int64_t> to) const {
  // Each new axis must lie within one contiguous run of the old ones.
  View runs = *this;
  collapse(&runs);
  View view = *this;
  view.shape.assign(to);
  view.strides.assign(to.size(), 0);
  for (int64_t axis : llvm::reverse(llvm::seq(view.getRank()))) {
    if (to[axis] == 1)
      continue;
    if (runs.shape.back() == 1) {
      runs.shape.pop_back();
      runs.strides.pop_back();
    }
    if (runs.shape.back() % to[axis] != 0)
      return std::nullopt;
    view.strides[axis] = runs.strides.back();
    runs.shape.back() /= to[axis];
    runs.strides.back() = runs.strides.back() * to[axis];
  }
  return view;
}

View View::operator[](ArrayRef<Expr> position) const {
  View view = *this;
  for (auto [index, stride] : llvm::zip(position, strides))
    view.offset = view.offset + index * stride;
  view.shape.erase(view.shape.begin(), view.shape.begin() + position.size());
  view.strides.erase(view.strides.begin(),
                     view.strides.begin() + position.size());
  return view;
}

View View::slice(int64_t axis, const Expr &first, int64_t extent) const {
  View view = *this;
  view.offset = offset + first * strides[axis];
  view.shape[axis] = extent;
  return view;
}

std::optional<View> View::sliceInside(ArrayRef<Expr> offsets,
                                      ArrayRef<int64_t> to) const {
  size_t leading = shape.size() - to.size();
  for (auto [axis, first] : llvm::enumerate(offsets)) {
    int64_t extent = axis < leading ? 1 : to[axis - leading];
    std::optional<int64_t> known = first.getConstant();
    if (!known || *known < 0 || *known > shape[axis] - extent)
      return std::nullopt;
  }
  View view = (*this)[offsets];
  view.shape.assign(to);
  view.strides.assign(strides.begin() + leading, strides.end());
  return view;
}

View View::settle(VectorEmitter &e) const {
  View view = *this;
  if (kind == Kind::Memory) {
    view.base = getAddress(e);
    view.offset = 0;
  }
  return view;
}

Value View::getAddress(VectorEmitter &e) const {
  assert(kind == Kind::Memory);
  return e.advance(base, offset * getByteSize(element));
}

Lanes View::readScalar(VectorEmitter &e) const {
  if (kind == Kind::Splat)
    return e.split(base);
  if (kind == Kind::Iota)
    return e.convert({e.get(offset)}, element);
  return e.load(getAddress(e), element, 0);
}

/// Runs `access` with a mask for the elements of a clipped row that exist, or
/// with none where all do and masks are slow.
static Lanes accessClipped(VectorEmitter &e, const View &row, const Expr &first,
                           int64_t width, function_ref<Lanes(Value)> access) {
  if (!row.clip)
    return access({});
  Expr count = row.clip->end - first;
  return Lanes(e.choose(
      e.target.hasAVX512 ? 0 : count >= width, [&] { return access({}); },
      [&] { return access(*e.getMask(row.element, width, count)); }));
}

/// Reads elements that are `stride` apart, and nothing before or after them.
static Lanes readSpaced(VectorEmitter &e, const View &start, int64_t stride,
                        int64_t width) {
  int64_t span = (width - 1) * std::abs(stride) + 1;
  Lanes lanes;
  for (int64_t done = 0; done < span; done += width) {
    int64_t first = std::min(done, span - width) + (stride < 0 ? 1 - span : 0);
    Lanes more = e.load(
        e.advance(start.getAddress(e), first * getByteSize(start.element)),
        start.element, width);
    if (lanes.empty())
      lanes = more;
    for (auto [part, next] : llvm::zip(lanes, more))
      part = shuffle(e, part, next, width, [&](int64_t i) {
        int64_t lane = i * stride - first;
        return lane >= 0 && lane < width ? width + lane : i;
      });
  }
  return lanes;
}

/// `x` as a sum of the two.
static std::pair<Expr, int64_t> splitConstant(VectorEmitter &e, const Expr &x) {
  auto sum = x.getConstant() ? nullptr : (*x).getDefiningOp<arith::AddIOp>();
  std::optional<int64_t> last =
      sum ? getConstantIntValue(sum.getRhs()) : std::nullopt;
  if (!last)
    return {x, 0};
  auto [rest, constant] = splitConstant(e, e(sum.getLhs()));
  return {rest, constant + *last};
}

Lanes View::read(VectorEmitter &e, const Expr &first, int64_t width) const {
  View start = (*this)[first];
  if (strides[0].is(0))
    return start.readScalar(e);
  if (kind == Kind::Memory && width > 1 && !strides[0].is(1))
    return readSpaced(e, start, *strides[0].getConstant(), width);
  if (kind == Kind::Memory)
    return accessClipped(e, *this, first, width, [&](Value mask) {
      return e.load(start.getAddress(e), element, width, mask,
                    mask ? e.split(clip->pad) : Lanes());
    });
  // Positions in a tile fit in 32 bits, which keeps the vector narrow.
  Type i32 = e.getI32Type();
  auto widen = [&](const Expr &x) {
    return e(cpu::splat(e, e.convert({e.get(x)}, i32)[0], width));
  };
  // The vectors of an unrolled loop then share one broadcast.
  auto [common, own] = splitConstant(e, first);
  return e.convert(
      {*(widen((*this)[common].offset) +
         (e.getLaneNumbers(width, i32) + own) * widen(strides[0]))},
      element);
}

void View::write(VectorEmitter &e, const Expr &first, int64_t width,
                 const Lanes &lanes) const {
  assert(width == 1 || strides[0].is(1));
  // Without AVX-512, a masked store is slow even if its mask is full or empty.
  if (int64_t native = e.getNativeWidth(element);
      clip && !e.target.hasAVX512 && width > native) {
    for (int64_t done = 0; done < width; done += native) {
      int64_t count = std::min(native, width - done);
      write(e, first + done, count,
            llvm::map_to_vector<2>(e.splat(lanes, width), [&](Value part) {
              return sliceLanes(e, part, done, count);
            }));
    }
    return;
  }
  accessClipped(e, *this, first, width, [&](Value mask) {
    Value address = (*this)[first].getAddress(e);
    Lanes all = e.splat(lanes, width);
    if (adds)
      e.addTo(address, element, all, mask);
    else if (streams && width * getByteSize(element) % kStreamAlignment == 0)
      e.when(
          e(streams),
          [&] {
            e.stream(address, element, all, mask ? clip->end - first : width);
          },
          [&] { e.store(address, all, mask); });
    else
      e.store(address, all, mask);
    return Lanes();
  });
}

void collapse(ArrayRef<View *> views) {
  const auto &shape = views.front()->shape;
  auto erase = [&](int64_t axis) {
    for (View *view : views) {
      view->shape.erase(view->shape.begin() + axis);
      view->strides.erase(view->strides.begin() + axis);
    }
  };
  auto continuesInto = [&](int64_t axis) {
    return llvm::all_of(views, [&](View *view) {
      std::optional<int64_t> inner = view->strides[axis + 1].getConstant();
      return inner && view->strides[axis].is(*inner * shape[axis + 1]) &&
             !(view->clip && axis + 2 == view->getRank());
    });
  };
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) {
      erase(axis);
    } else if (axis + 1 < std::ssize(shape) && continuesInto(axis)) {
      for (View *view : views)
        view->shape[axis + 1] *= view->shape[axis];
      erase(axis);
    }
  }
  if (shape.empty())
    for (View *view : views) {
      view->shape = {1};
      view->strides = {view->kind == View::Kind::Splat ? 0 : 1};
    }
}

} // namespace mlir::tile::cpu

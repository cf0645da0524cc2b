#include "Window.h"

#include "Anchors.h"
#include "Generators.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace mlir::tile::device {

Window::Window(ThreadEmitter &e, const SharedTile &tile)
    : origin(e.advance(tile.buffer, tile.start)), element(tile.element),
      strides(tile.strides.begin(), tile.strides.end()),
      begins(tile.shape.size(), 0),
      counts(tile.shape.begin(), tile.shape.end()), axis(tile.axis),
      alignment(tile.width * getByteSize(element)), swizzle(tile.swizzle) {
  if (axis >= 0)
    counts[axis] = llvm::alignTo(tile.shape[axis], tile.width);
}

Window::Window(ThreadEmitter &e, const SharedTile &tile, ArrayRef<Expr> offsets,
               ArrayRef<int64_t> shape)
    : Window(e, tile) {
  int64_t skipped = std::ssize(offsets) - std::ssize(shape);
  if (axis >= 0)
    alignment =
        alignment | (offsets[axis] | tile.shape[axis]) * getByteSize(element);
  axis -= skipped;
  clip(e, origin, llvm::to_vector_of<Expr>(tile.shape),
       SmallVector<Expr>(strides), offsets, shape);
}

Window::Window(ThreadEmitter &e, Value array, ValueRange offsets, Type tile)
    : element(getElementTypeOrSelf(tile)),
      axis(getContiguousAxis(array, tile)) {
  ArrayLayout layout(e, array);
  ArrayRef<int64_t> shape = cast<ShapedType>(tile).getShape();
  clip(e, e.toGlobal(layout.data), layout.sizes, layout.strides,
       llvm::map_to_vector(offsets, [&](Value i) { return e.toI64(i); }),
       shape);
  if (axis < 0)
    return;
  Expr steps = e.widen(begins[axis] | counts[axis]);
  for (auto [other, extent] : llvm::enumerate(shape))
    if (static_cast<int64_t>(other) != axis && extent != 1)
      steps = steps | strides[other];
  alignment = e.make<LLVM::PtrToIntOp>(e.getI64Type(), origin) |
              steps * getByteSize(element);
}

void Window::clip(ThreadEmitter &e, Value data, ArrayRef<Expr> sizes,
                  ArrayRef<Expr> allStrides, ArrayRef<Expr> offsets,
                  ArrayRef<int64_t> shape) {
  auto narrow = [&](const Expr &x) {
    return x.getConstant() ? Expr(*x.getConstant())
                           : e(e.convert(*x, e.getI32Type()));
  };
  size_t skipped = offsets.size() - shape.size();
  strides.assign(allStrides.begin() + skipped, allStrides.end());
  begins.assign(shape.size(), 0);
  counts.assign(shape.size(), 1);
  Expr distance = 0;
  for (const auto &[i, size, stride, offset] :
       llvm::enumerate(sizes, allStrides, offsets)) {
    distance = distance + offset * stride;
    if (i < skipped || shape[i - skipped] == 1) {
      exists = exists & below(offset, size);
      continue;
    }
    // Any offset farther out gives the same, and could overflow.
    int64_t extent = shape[i - skipped];
    Expr near = min(max(offset, -extent), size);
    Expr begin = max(-near, 0);
    begins[i - skipped] = narrow(begin);
    counts[i - skipped] = narrow(min(size - near, extent) - begin);
  }
  origin = e.advance(data, distance * getByteSize(element));
}

Locator::Locator(ThreadEmitter &e, const Window &window, const Layout &layout)
    : e(e), window(window), layout(layout) {
  Expr distance = 0;
  for (int64_t axis : llvm::seq(layout.getRank())) {
    Expr coordinate = e.getCoordinate(layout, axis);
    coordinates.push_back(coordinate - window.begins[axis]);
    distance = distance + e.widen(coordinate) * window.strides[axis];
  }
  first = e.advance(window.origin, distance * getByteSize(window.element));
  if (window.swizzle.rowBytes != 0)
    swizzled = window.swizzle.locate(coordinates[1 - window.axis],
                                     coordinates[window.axis]);
}

Value Locator::getAddress(Index index) {
  if (window.swizzle.rowBytes != 0) {
    // The swizzle is linear, and only in these bits can the two parts meet.
    constexpr int64_t kMixed = 0x70;
    Coordinates at = layout.split(index);
    int64_t offset =
        window.swizzle.locate(at[1 - window.axis], at[window.axis]);
    return e.advance(e.advance(window.origin, swizzled ^ (offset & kMixed)),
                     offset & ~kMixed);
  }
  Value address = first;
  for (auto [coordinate, stride] :
       llvm::zip(layout.split(index), window.strides))
    address =
        e.advance(address, stride * (coordinate * getByteSize(window.element)));
  return address;
}

Expr Locator::exists(Index index) {
  Expr all = window.exists;
  for (int64_t axis : llvm::seq(layout.getRank())) {
    const Expr &count = window.counts[axis];
    int64_t coordinate = layout.getCoordinate(index, axis);
    if (window.begins[axis].getConstant() && count.getConstant()) {
      int64_t begin = *window.begins[axis].getConstant();
      int64_t end = begin + *count.getConstant();
      int64_t last = layout.getCoordinate(index | layout.getThreadBits(), axis);
      if (last < begin || coordinate >= end)
        return 0;
      if (coordinate >= begin && last < end)
        continue;
    }
    auto [test, isNew] = tests.try_emplace({axis, coordinate});
    if (isNew)
      test->second = below(coordinates[axis] + coordinate, count);
    all = all & test->second;
  }
  return all;
}

/// Runs `body` with the widest vectors that the layout has, if the window turns
/// out to allow them, and otherwise with single elements.
static Values
withVectors(ThreadEmitter &e, const Window &window, const Layout &layout,
            function_ref<Values(const Window &, int64_t width)> body) {
  if (window.axis < 0)
    return body(window, 1);
  int64_t bytes = getByteSize(window.element);
  int64_t most = kVectorBytes / bytes;
  int64_t extent = layout.getShape()[window.axis];
  if (std::optional<int64_t> known = window.alignment.getConstant())
    most = std::max<int64_t>((*known & -*known) / bytes, 1);
  // Only the rows of a whole shared tile may be passed at their end.
  if (window.counts[window.axis].getConstant().value_or(0) <= extent)
    most = std::min(most, extent & -extent);
  int64_t width = layout.countNeighbours(window.axis, most);
  if (width == 1)
    return body(window, 1);
  Window unit = window;
  unit.strides[window.axis] = 1;
  return e.choose(
      equal(window.strides[window.axis], 1) &
          equal(window.alignment & (width * bytes - 1), 0),
      [&] { return body(unit, width); }, [&] { return body(window, 1); });
}

/// Visits the registers of each vector, padding included.
static void forEachVector(const Layout &layout, int64_t axis, int64_t width,
                          function_ref<void(ArrayRef<Index>)> visit) {
  Index step = width == 1 ? 0 : layout.place(axis, 1);
  for (Index index : layout.getRegisters())
    if ((index & step * (width - 1)) == 0)
      visit(llvm::map_to_vector(llvm::seq(width),
                                [&](int64_t i) { return index + i * step; }));
}

Tile read(ThreadEmitter &e, const Window &window, const Layout &layout,
          function_ref<Value(Index)> pad) {
  Value zero = e.getZero(window.element);
  auto readVectors = [&](const Window &from, int64_t width) {
    Locator locator(e, from, layout);
    DenseMap<Index, Value> found;
    forEachVector(layout, from.axis, width, [&](ArrayRef<Index> vector) {
      Values pads = llvm::map_to_vector(vector, [&](Index index) {
        return pad && layout.contains(index) ? pad(index) : zero;
      });
      Value address = locator.getAddress(vector[0]);
      for (auto [index, value] :
           llvm::zip(vector, e.load(address, locator.exists(vector[0]), pads)))
        found[index] = value;
    });
    return Tile(layout, from.element, [&](Index i) { return found[i]; }).values;
  };
  return {layout, window.element, withVectors(e, window, layout, readVectors)};
}

static Window forOwners(ThreadEmitter &e, Window window, const Layout &layout) {
  window.exists = window.exists & e.isOwner(layout);
  return window;
}

void write(ThreadEmitter &e, const Window &window, const Tile &tile) {
  auto writeVectors = [&](const Window &to, int64_t width) {
    Locator locator(e, to, tile.layout);
    forEachVector(tile.layout, to.axis, width, [&](ArrayRef<Index> vector) {
      Value address = locator.getAddress(vector[0]);
      e.store(address, locator.exists(vector[0]),
              llvm::map_to_vector(vector, [&](Index index) {
                return tile[index] ? tile[index] : tile[vector[0]];
              }));
    });
    return Values();
  };
  withVectors(e, forOwners(e, window, tile.layout), tile.layout, writeVectors);
}

void add(ThreadEmitter &e, const Window &window, const Tile &tile) {
  auto addVectors = [&](const Window &to, int64_t width) {
    Locator locator(e, to, tile.layout);
    forEachVector(tile.layout, to.axis, width, [&](ArrayRef<Index> vector) {
      Value address = locator.getAddress(vector[0]);
      Expr exists = locator.exists(vector[0]);
      if (width == 1)
        e.when(exists, [&] { emitAtomicAdd(e, address, tile[vector[0]]); });
      else
        emitVectorAtomicAdd(
            e, address, exists,
            llvm::map_to_vector(vector, [&](Index i) { return tile[i]; }));
    });
    return Values();
  };
  Window owned = forOwners(e, window, tile.layout);
  if (e.target.hasVectorAtomics() &&
      (tile.element.isF32() || isHalfType(tile.element)))
    withVectors(e, owned, tile.layout, addVectors);
  else
    addVectors(owned, 1);
}

void copy(ThreadEmitter &e, const Window &from, const SharedTile &to,
          Value pad) {
  bool padsZero = isZeroPad(pad);
  int64_t elementBytes = getByteSize(to.element);
  auto move = [&](Value source, const Expr &exists, Value target,
                  const Expr &isWanted, int64_t width) {
    int64_t bytes = width * elementBytes;
    if (!padsZero || bytes < 4) {
      Values pads(width, pad ? pad : e.getZero(to.element));
      return e.store(target, isWanted, e.load(source, exists, pads));
    }
    // With a size of 0 it reads nothing, and writes zeros.
    e.when(isWanted, [&] {
      NVVM::CpAsyncOp::create(
          e, target, source, bytes,
          bytes == kVectorBytes ? NVVM::LoadCacheModifierKind::CG
                                : NVVM::LoadCacheModifierKind::CA,
          e.get(select(exists, e.constant(e.getI32Type(), bytes), 0),
                e.getI32Type()));
    });
  };

  // One small loop serves the arrays that vectors cannot, in few registers.
  auto copyElements = [&] {
    e.loop(e.widen(e.thread), ShapedType::getNumElements(to.shape), e.threads,
           [&](const Expr &number) {
             Expr rest = e(e.convert(*number, e.getI32Type()));
             Expr exists = from.exists;
             Expr source = 0;
             Expr target = 0;
             SmallVector<Expr> place;
             for (int64_t axis : orderAxes(std::ssize(to.shape), from.axis)) {
               Value extent = e.get(to.shape[axis], e.getI32Type());
               Expr at = e.make<arith::RemUIOp>(*rest, extent);
               rest = e.make<arith::DivUIOp>(*rest, extent);
               exists =
                   exists & below(at - from.begins[axis], from.counts[axis]);
               source = source + e.widen(at) * from.strides[axis];
               target = target + at * to.strides[axis];
               place.push_back(at);
             }
             target = to.isSwizzled() ? to.swizzle.locate(place[1], place[0])
                                      : target * elementBytes;
             move(e.advance(from.origin, source * elementBytes), exists,
                  e.advance(to.buffer, to.start + target), 1, 1);
           });
  };

  if (from.axis != to.axis)
    return copyElements();
  Layout layout = getBlockedLayout(RankedTensorType::get(to.shape, to.element),
                                   to.axis, e.threads);
  // Eight lanes write at once. Padded rows of two or four vectors fill the
  // banks if they are that many rows apart.
  if (int64_t vectors =
          to.axis < 0 ? 0 : to.shape[to.axis] * elementBytes / kVectorBytes;
      !to.isSwizzled() && (vectors == 2 || vectors == 4)) {
    Index *rows = &layout.threads[vectors / 2];
    std::rotate(rows, rows + vectors / 2, rows + 3);
  }
  Window whole = forOwners(e, Window(e, to), layout);
  withVectors(e, from, layout, [&](const Window &unit, int64_t width) {
    if (width == 1) {
      copyElements();
      return Values();
    }
    Locator source(e, unit, layout);
    Locator target(e, whole, layout);
    forEachVector(layout, to.axis, width, [&](ArrayRef<Index> vector) {
      Value address = source.getAddress(vector[0]);
      Expr exists = source.exists(vector[0]);
      Value place = target.getAddress(vector[0]);
      move(address, exists, place, target.exists(vector[0]), width);
    });
    return Values();
  });
}

} // namespace mlir::tile::device

// Copies between views, which may convert and transpose.

#include "Shared.h"

namespace mlir::tile::cpu {

/// Moves the axis on which `by` is contiguous to position `last`, in both.
static bool moveContiguousAxis(View &by, View &other, int64_t last) {
  for (int64_t axis = last; axis >= 0; --axis)
    if (by.strides[axis].is(1)) {
      for (View *view : {&by, &other}) {
        std::swap(view->shape[axis], view->shape[last]);
        std::swap(view->strides[axis], view->strides[last]);
      }
      return true;
    }
  return false;
}

/// Transposes part of a matrix in registers.
static void copyPiece(VectorEmitter &e, const View &from, const View &to,
                      const Expr &row, const Expr &column, int64_t height,
                      int64_t width, bool isUnsigned) {
  auto getPiece = [&](const View &view) {
    return view.slice(0, row, height).slice(1, column, width).settle(e);
  };
  View columns = getPiece(from).transpose({1, 0});
  View rows = getPiece(to);
  SmallVector<Lanes> in;
  for (int64_t i = 0; i < width; ++i)
    in.push_back(
        e.convert(columns[Expr(i)].read(e, 0, height), to.element, isUnsigned));
  in.resize(roundUpToPowerOf2(width), Lanes(in.back()));
  SmallVector<Lanes> out(height);
  for (size_t part = 0; part < in[0].size(); ++part) {
    SmallVector<Value> turned =
        e.transpose(llvm::map_to_vector(in, [&](const Lanes &lanes) {
          return sliceLanes(e, lanes[part], 0, roundUpToPowerOf2(height));
        }));
    for (int64_t i = 0; i < height; ++i)
      out[i].push_back(sliceLanes(e, turned[i], 0, width));
  }
  for (int64_t i = 0; i < height; ++i)
    rows[Expr(i)].write(e, 0, width, out[i]);
}

/// Copies a matrix whose columns are contiguous to one whose rows are.
static void copyTransposing(VectorEmitter &e, const View &from, const View &to,
                            int64_t side, bool isUnsigned) {
  // Beside this many elements, a call costs nothing.
  constexpr int64_t kLeastShared = 1024;
  View columns = from.transpose({1, 0});
  if (to.shape[1] == 2 && to.strides[0].is(2)) {
    // Pairs that follow each other are one run of memory.
    View run = to[Expr(0)];
    return e.forEachVector(to.shape[0], side, 1, [&](Expr row, int64_t height) {
      auto read = [&](int64_t i) {
        return e.convert(columns[Expr(i)].read(e, row, height), to.element,
                         isUnsigned);
      };
      Lanes pairs = read(0);
      for (auto [even, odd] : llvm::zip(pairs, read(1)))
        even = shuffle(e, even, odd, 2 * height,
                       [&](int64_t i) { return i / 2 + i % 2 * height; });
      run.write(e, 2 * row, 2 * height, pairs);
    });
  }
  int64_t rows = to.shape[0];
  int64_t count = to.shape[1];
  if (rows % side != 0 || count % side != 0 || rows * count < kLeastShared)
    return e.forEachVector(rows, side, 1, [&](Expr row, int64_t height) {
      e.forEachVector(count, side, 1, [&](Expr column, int64_t width) {
        copyPiece(e, from, to, row, column, height, width, isUnsigned);
      });
    });
  std::array views{from, to};
  for (auto [axis, view] : llvm::enumerate(views)) {
    view.shape = {side, side};
    view.strides[1 - axis] = conceal(e, view.strides[1 - axis]);
  }
  callShared(e, "transpose " + Twine(isUnsigned), views,
             {conceal(e, rows), conceal(e, count)},
             [&](VectorEmitter &inner, ArrayRef<View> v, ArrayRef<Expr> n) {
               // In the order of the source, which is more often far away.
               inner.loop(0, n[1], side, [&](Expr column) {
                 inner.loop(0, n[0], side, [&](Expr row) {
                   copyPiece(inner, v[0], v[1], row, column, side, side,
                             isUnsigned);
                 });
               });
             });
}

static bool isReadable(const View &view, int64_t axis) {
  return axis < 0 || view.kind != View::Kind::Memory ||
         llvm::is_contained({0, 1, -1, 2},
                            view.strides[axis].getConstant().value_or(3));
}

bool isReadable(const View &view) {
  return isReadable(view, view.getVectorAxis());
}

void copy(VectorEmitter &e, View from, View to, bool isUnsigned) {
  if (from.isSameAs(to))
    return;
  // Moved as one number, a complex one need not be taken apart.
  if (from.element == ComplexType::get(e.getF32Type()) &&
      to.element == from.element && from.kind == View::Kind::Memory &&
      !from.clip && !to.clip && !to.adds)
    from.element = to.element = e.getF64Type();
  collapse({&from, &to});
  int64_t last = to.getRank() - 1;
  int64_t width =
      std::min(e.getNativeWidth(from.element), e.getNativeWidth(to.element));
  if (!moveContiguousAxis(to, from, last)) {
    width = 1;
  } else if (!isReadable(from, last)) {
    if (moveContiguousAxis(from, to, last - 1)) {
      // A square of this side fits in the registers.
      int64_t side = std::min(width, e.target.vectorRegisters / 2);
      e.nest(ArrayRef(to.shape).drop_back(2), [&](ArrayRef<Expr> position) {
        copyTransposing(e, from[position], to[position], side, isUnsigned);
      });
      return;
    }
    width = 1;
  }
  e.nest(ArrayRef(to.shape).drop_back(), [&](ArrayRef<Expr> position) {
    View source = from[position].settle(e);
    View target = to[position].settle(e);
    e.forEachVector(to.shape.back(), width, 4, [&](Expr first, int64_t count) {
      target.write(
          e, first, count,
          e.convert(source.read(e, first, count), to.element, isUnsigned));
    });
  });
}

View makeReadable(VectorEmitter &e, const View &view, Type element,
                  bool isUnsigned) {
  if (!element)
    element = view.element;
  if (element == view.element && isReadable(view))
    return view;
  // Copy each element once, however often the view repeats it.
  View distinct = view;
  for (auto [extent, stride] : llvm::zip(distinct.shape, distinct.strides))
    if (stride.is(0))
      extent = 1;
  View result = View::allocate(e, element, distinct.shape);
  copy(e, distinct, result, isUnsigned);
  return result.broadcast(view.shape);
}

View makeContiguous(VectorEmitter &e, const View &view) {
  int64_t axis = view.getVectorAxis();
  if (view.kind == View::Kind::Memory && (axis < 0 || view.strides[axis].is(1)))
    return view;
  View result = View::allocate(e, view.element, view.shape);
  copy(e, view, result);
  return result;
}

} // namespace mlir::tile::cpu

// Gathers, scatters and atomics, element by element in row-major order.
//
// A row whose elements are neighbours in memory moves as masked vectors. Any
// other element moves alone, which is as fast as a processor's own gather. One
// that is outside or masked goes to a spare slot, so nothing branches on data.

#include "Indexed.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::tile::cpu {
namespace {

class Mover {
public:
  Mover(VectorEmitter &e, const IndexedAccess &access,
        const IndexedViews &views)
      : e(e), access(access), views(views), element(views.whole.element),
        spare(View::allocate(e, element, {})) {}

  void emit() {
    if (!access.value)
      e.store(spare.base, e.split(views.pad));
    // A tile of rank 0 is a row of one.
    SmallVector<int64_t> shape(access.shape);
    axis = std::ssize(shape) - 1;
    while (axis > 0 && shape[axis] == 1)
      --axis;
    extent = axis < 0 ? 1 : shape[axis];
    e.nest(ArrayRef(shape).take_front(std::max<int64_t>(axis, 0)),
           [&](ArrayRef<Expr> at) { emitRow(at); });
  }

private:
  /// The part of an element's place that some of the indices give.
  struct Place {
    Expr distance = 0;
    Expr inside = 1;
  };

  View getRow(const View &tile, ArrayRef<Expr> at) const {
    View row = tile[at];
    row.shape.resize(1, 1);
    row.strides.resize(1, 0);
    return row;
  }

  void advance(Place &place, int64_t index, ArrayRef<Expr> at, const Expr &i) {
    Expr coordinate = views.offsets[index];
    if (const std::optional<View> &tile = views.indices[index])
      coordinate = e(e.convert(getRow(*tile, at)[i].readScalar(e),
                               e.getI64Type())[0]);
    else if (int64_t walked = access.getWalkedAxis(index);
             walked >= 0 && walked <= axis)
      coordinate = coordinate + (walked == axis ? i : at[walked]);
    place.distance = place.distance + coordinate * views.whole.strides[index];
    place.inside = place.inside & below(coordinate, views.sizes[index]);
  }

  void emitRow(ArrayRef<Expr> at) {
    Place row;
    SmallVector<int64_t> varying;
    for (auto [index, tile] : llvm::enumerate(views.indices))
      if (extent > 1 && (tile ? !getRow(*tile, at).strides[0].is(0)
                              : access.getWalkedAxis(index) == axis))
        varying.push_back(index);
      else
        advance(row, index, at, 0);

    Expr isRun = 0;
    if (varying.size() == 1 && !views.indices[varying[0]])
      isRun = equal(views.whole.strides[varying[0]], 1);
    e.when(
        isRun, [&] { moveRun(at, row, varying[0]); },
        [&] {
          e.forEachVector(extent, 1, 4, [&](Expr i, int64_t) {
            Place place = row;
            for (int64_t index : varying)
              advance(place, index, at, i);
            moveOne(at, i, place);
          });
        });
  }

  Value getAddress(const Expr &distance) {
    return e.advance(views.whole.getAddress(e), distance * getByteSize(element));
  }

  /// Reads `width` elements if anything needs them, and writes the new ones.
  /// Those that are not `present` give the pad.
  void move(ArrayRef<Expr> at, const Expr &first, int64_t width, Value address,
            Value mask, const Expr &present = 1) {
    Lanes old;
    if (access.kind || views.result)
      old = e.load(address, element, width, mask, e.split(views.pad));
    if (access.value) {
      Lanes next =
          e.splat(getRow(*views.value, at).read(e, first, width), width);
      for (auto [part, before] : llvm::zip(next, old))
        part = combineAtomically(
            e, getAtomicKind(*access.kind, access.isUnsigned, element), before,
            part);
      e.store(address, next, mask);
    }
    if (!views.result)
      return;
    for (Value &part : old)
      part = *select(access.value ? present : 1, e(part), 0);
    getRow(*views.result, at).write(e, first, width, old);
  }

  void moveOne(ArrayRef<Expr> at, const Expr &i, const Place &place) {
    Expr present = place.inside;
    if (views.mask)
      present = present & e(getRow(*views.mask, at)[i].readScalar(e)[0]);
    move(at, i, 1,
         *select(present, e(getAddress(place.distance)), e(spare.base)), {},
         present);
  }

  void moveRun(ArrayRef<Expr> at, const Place &row, int64_t index) {
    Expr size = views.sizes[index];
    Expr offset = min(max(views.offsets[index], -extent), size);
    Expr begin = max(-offset, 0);
    Expr end = select(row.inside, min(size - offset, extent), 0);
    Value start = getAddress(row.distance + offset);
    auto moveVectors = [&](bool isClipped) {
      e.forEachVector(
          extent, e.getNativeWidth(element), isClipped ? 1 : 4,
          [&](Expr first, int64_t width) {
            Expr mask = 1;
            Type real = getPartType(element);
            if (isClipped)
              mask = e.getMask(real, width, end - first) &
                     !e.getMask(real, width, begin - first);
            if (views.mask)
              mask = mask & e(e.splat(getRow(*views.mask, at)
                                          .read(e, first, width),
                                      width)[0]);
            if (real != element && !mask.is(1))
              mask = e.make<vector::InterleaveOp>(*mask, *mask);
            move(at, first, width,
                 e.advance(start, first * getByteSize(element)),
                 mask.is(1) ? Value() : *mask);
          });
    };
    e.when(
        equal(end - begin, extent), [&] { moveVectors(false); },
        [&] { moveVectors(true); });
  }

  VectorEmitter &e;
  const IndexedAccess &access;
  const IndexedViews &views;
  Type element;
  View spare;
  /// Rows run along this axis of the tile; -1 for rank 0.
  int64_t axis = -1;
  int64_t extent = 1;
};

} // namespace

void emitIndexed(VectorEmitter &e, const IndexedAccess &access,
                 const IndexedViews &views) {
  Mover(e, access, views).emit();
}

} // namespace mlir::tile::cpu

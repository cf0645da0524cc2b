// Gathers, scatters and atomics, element by element in row-major order.
//
// A row whose elements are neighbours in memory moves as masked vectors. Any
// other element moves alone, which is as fast as a processor's own gather. One
// that is masked goes to a spare slot, since a branch on that would be a guess.

#include "Indexed.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::tile::cpu {
namespace {

/// Arrays larger than the L2 cache are prefetched this far ahead.
constexpr int64_t kCachedBytes = 1 << 20;
constexpr int64_t kLeadElements = 32;
constexpr int64_t kLeadRows = 4;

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
    Expr bytes = getByteSize(element);
    for (const Expr &size : views.sizes)
      bytes = bytes * size;
    isLarge = bytes > kCachedBytes;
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
      coordinate =
          e(e.convert(getRow(*tile, at)[i].readScalar(e), e.getI64Type())[0]);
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
    auto locate = [&](const Expr &i) {
      Place place = row;
      for (int64_t index : varying)
        advance(place, index, at, i);
      return place;
    };
    auto moveElements = [&](bool prefetches) {
      auto fetch = [&](const Expr &i) {
        e.prefetch(getAddress(locate(i).distance), access.value != nullptr);
      };
      int64_t lead = prefetches ? kLeadElements : extent;
      e.forEachVector(extent - lead, 1, 4, [&](Expr i, int64_t) {
        fetch(i + lead);
        moveOne(at, i, locate(i));
      });
      e.forEachVector(lead, 1, 4, [&](Expr i, int64_t) {
        moveOne(at, i + (extent - lead), locate(i + (extent - lead)));
      });
    };
    e.when(
        isRun,
        [&] {
          if (!access.hasOnlyOffsets() && !at.empty())
            prefetchRun(at);
          moveRun(at, row, varying[0]);
        },
        [&] {
          e.when(
              extent >= 4 * kLeadElements ? isLarge : 0,
              [&] { moveElements(true); }, [&] { moveElements(false); });
        });
  }

  Value getAddress(const Expr &distance) {
    return e.advance(views.whole.getAddress(e),
                     distance * getByteSize(element));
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
    if (views.mask) {
      Expr present =
          place.inside & e(getRow(*views.mask, at)[i].readScalar(e)[0]);
      return move(
          at, i, 1,
          *select(present, e(getAddress(place.distance)), e(spare.base)), {},
          present);
    }
    Value inside = e.get(place.inside, e.getI1Type());
    e.when(
        e.make<LLVM::ExpectOp>(inside, e.get(1, inside.getType())),
        [&] {
          Value address = getAddress(place.distance);
          e.when(mayChange(at, i, address),
                 [&] { move(at, i, 1, address, {}); });
        },
        [&] {
          if (views.result)
            getRow(*views.result, at).write(e, i, 1, e.split(views.pad));
        });
  }

  /// Most elements leave a maximum or a minimum as it is.
  Expr mayChange(ArrayRef<Expr> at, const Expr &i, Value address) {
    bool isMax = access.kind == UpdateKind::Max;
    if (views.result || !element.isFloat() ||
        !(isMax || access.kind == UpdateKind::Min))
      return 1;
    Expr old = e(e.load(address, element, 0)[0]);
    Expr next = e(getRow(*views.value, at)[i].readScalar(e)[0]);
    return !(isMax ? next < old : old < next);
  }

  void prefetchRun(ArrayRef<Expr> at) {
    SmallVector<Expr> later(at);
    later.back() = min(at.back() + kLeadRows, access.shape[axis - 1] - 1);
    Place place;
    for (int64_t index : llvm::seq(std::ssize(views.indices)))
      advance(place, index, later, 0);
    Value start = getAddress(place.distance);
    int64_t bytes = std::min(extent * getByteSize(element), 8 * kCacheLine);
    for (int64_t offset = 0; offset < bytes; offset += kCacheLine)
      e.prefetch(e.advance(start, offset), access.value != nullptr);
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
              mask = mask &
                     e(e.splat(getRow(*views.mask, at).read(e, first, width),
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
  Expr isLarge;
};

} // namespace

void emitIndexed(VectorEmitter &e, const IndexedAccess &access,
                 const IndexedViews &views) {
  Mover(e, access, views).emit();
}

} // namespace mlir::tile::cpu

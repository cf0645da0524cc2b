#include "Staging.h"

#include "Shared.h"

namespace mlir::tile::cpu {
namespace {

class Stager {
public:
  /// The `numbers` are the tile's extents, its offsets and the array's sizes.
  /// The views' own extents may be less, if the tile's are whole vectors.
  Stager(VectorEmitter &e, Direction direction, ArrayRef<View> views,
         ArrayRef<Expr> numbers)
      : e(e), direction(direction), tile(views[0]), array(views[1]),
        pad(views.size() > 2 ? views[2].base : Value()), height(numbers[0]),
        length(numbers[1]), rows(Span::find(numbers[2], numbers[4], height)),
        columns(Span::find(numbers[3], numbers[5], length)) {
    rows.end = select(columns.begin < columns.end, rows.end, rows.begin);
  }

  void emit() const {
    e.when(
        equal(array.strides[1], 1), [&] { moveRows(); }, [&] { moveApart(); });
  }

private:
  using RowLoop = function_ref<void(function_ref<void(Expr row)>)>;
  /// In vectors.
  static constexpr int64_t kShortRow = 4;

  int64_t getWidth() const {
    return e.target.vectorBytes / getByteSize(tile.element);
  }

  void forEachVector(function_ref<void(Expr, int64_t)> body) const {
    int64_t width = getWidth();
    if (length.getConstant())
      return e.forEachVector(tile.shape[1], width, 1, body);
    e.loop(0, length, width, [&](Expr first) { body(first, width); });
  }

  /// Moves elements as memory holds them, under a mask if there is one.
  void move(const Expr &row, const Expr &first, int64_t width,
            Value mask) const {
    Value tileAddress = tile[{row, first}].getAddress(e);
    View contiguous = array;
    if (width > 1)
      contiguous.strides[1] = 1;
    Value arrayAddress = contiguous[{row, first}].getAddress(e);
    Value blank = e.toStorage(pad ? e.splat(e.split(pad), width)
                                  : e.getZeros(tile.element, width));
    auto type = cast<VectorType>(blank.getType());
    if (direction == Direction::In)
      return e.storeVector(tileAddress,
                           e.loadVector(arrayAddress, type, mask, blank));
    Expr value = e(e.loadVector(tileAddress, type));
    if (direction == Direction::Add) {
      Expr old = e(e.loadVector(arrayAddress, type, mask, blank));
      value = tile.element.isInteger(1) ? old ^ value : old + value;
    }
    e.storeVector(arrayAddress, *value, mask);
  }

  /// Has `forEachRow` move the vector at `first`, which meets the array.
  void moveInside(const Expr &first, int64_t width, RowLoop forEachRow) const {
    Expr skipsMask = width == 1;
    if (width > 1 && (!e.target.hasAVX512 || !length.getConstant()))
      skipsMask = (first >= columns.begin) & (first + width <= columns.end);
    e.when(
        skipsMask,
        [&] { forEachRow([&](Expr row) { move(row, first, width, {}); }); },
        [&] {
          Expr mask = e.getMask(tile.element, width, columns.end - first) &
                      !e.getMask(tile.element, width, columns.begin - first);
          forEachRow([&](Expr row) { move(row, first, width, *mask); });
        });
  }

  Expr meets(const Expr &first, int64_t width) const {
    return length.is(width)
               ? 1
               : (first + width > columns.begin) & (first < columns.end);
  }

  void fillRows(const Expr &begin, const Expr &end) const {
    if (direction == Direction::In)
      e.loop(begin, end, 1, [&](Expr row) {
        forEachVector([&](Expr first, int64_t width) {
          tile[row].write(e, first, width, e.split(pad));
        });
      });
  }

  /// Short rows cannot afford a branch each, so they move in columns.
  void moveColumns() const {
    forEachVector([&](Expr first, int64_t width) {
      Expr end = select(meets(first, width), rows.end, rows.begin);
      auto fill = [&](const Expr &from, const Expr &to) {
        if (direction == Direction::In)
          e.loop(from, to, 1, [&](Expr row) {
            tile[row].write(e, first, width, e.split(pad));
          });
      };
      fill(0, rows.begin);
      moveInside(first, width, [&](function_ref<void(Expr)> body) {
        e.loop(rows.begin, end, 1, body);
      });
      fill(end, height);
    });
  }

  void moveMasked() const {
    if (length.getConstant() && !height.is(1) &&
        tile.shape[1] <= kShortRow * getWidth())
      return moveColumns();
    bool isAll = direction == Direction::In || height.is(1);
    e.loop(isAll ? 0 : rows.begin, isAll ? height : rows.end, 1, [&](Expr row) {
      Expr exists = isAll ? below(row - rows.begin, rows.end - rows.begin) : 1;
      forEachVector([&](Expr first, int64_t width) {
        // An empty mask is slow on a page that is not mapped, so it is avoided.
        e.when(
            exists & meets(first, width),
            [&] {
              moveInside(first, width,
                         [&](function_ref<void(Expr)> body) { body(row); });
            },
            [&] {
              if (direction == Direction::In)
                tile[row].write(e, first, width, e.split(pad));
            });
      });
    });
  }

  void moveRows() const {
    if (length.getConstant() || direction != Direction::In)
      return moveRagged();
    // Often only rows are missing.
    e.when(
        equal(columns.end - columns.begin, length),
        [&] {
          fillRows(0, rows.begin);
          e.loop(rows.begin, rows.end, 1, [&](Expr row) {
            forEachVector([&](Expr first, int64_t width) {
              move(row, first, width, {});
            });
          });
          fillRows(rows.end, height);
        },
        [&] { moveRagged(); });
  }

  /// Without AVX-512 a masked store is slow, so stores overlap instead.
  void moveRagged() const {
    int64_t width =
        length.getConstant()
            ? std::min<int64_t>(getWidth(),
                                llvm::bit_floor<uint64_t>(tile.shape[1]))
            : getWidth();
    if (direction != Direction::Out || e.target.hasAVX512 || width < 4 ||
        height.is(1))
      return moveMasked();
    auto moveEnds = [&](int64_t size, bool hasMiddle) {
      e.loop(rows.begin, rows.end, 1, [&](Expr row) {
        move(row, columns.begin, size, {});
        if (hasMiddle)
          e.loop(columns.begin + size, columns.end - size, size,
                 [&](Expr first) { move(row, first, size, {}); });
        move(row, columns.end - size, size, {});
      });
    };
    Expr count = columns.end - columns.begin;
    e.when(
        count >= width, [&] { moveEnds(width, true); },
        [&] {
          e.when(
              count >= width / 2, [&] { moveEnds(width / 2, false); },
              [&] { moveElements(); });
        });
  }

  void moveElements() const {
    e.loop(rows.begin, rows.end, 1, [&](Expr row) {
      e.loop(columns.begin, columns.end, 1,
             [&](Expr column) { move(row, column, 1, {}); });
    });
  }

  /// Covers a span with pieces of one size, of which the last may overlap.
  void cover(const Span &span, int64_t size,
             function_ref<void(const Expr &)> body) const {
    e.loop(span.begin, span.end, size, [&](Expr first) {
      body(size == 1 ? first : min(first, span.end - size));
    });
  }

  /// Copies in pieces of `down` by `across` if the array has `stride` on
  /// `axis`, and runs `otherwise` if not.
  void copyPieces(int64_t axis, int64_t stride, int64_t down, int64_t across,
                  function_ref<void()> otherwise) const {
    View known = array;
    known.strides[axis] = stride;
    known.adds = direction == Direction::Add;
    auto copyAt = [&](const Expr &row, const Expr &column) {
      View near = tile.slice(0, row, down).slice(1, column, across);
      View far = known.slice(0, row, down).slice(1, column, across);
      if (direction == Direction::In)
        copy(e, far, near);
      else
        copy(e, near, far);
    };
    // In the array's order.
    auto copyAll = [&] {
      cover(axis == 0 ? columns : rows, axis == 0 ? across : down,
            [&](const Expr &i) {
              cover(axis == 0 ? rows : columns, axis == 0 ? down : across,
                    [&](const Expr &j) {
                      copyAt(axis == 0 ? j : i, axis == 0 ? i : j);
                    });
            });
    };
    auto fits = [&](const Span &span, int64_t size) {
      Expr count = span.end - span.begin;
      return known.adds ? equal(count % size, 0) : count >= size;
    };
    e.when(equal(array.strides[axis], stride) & fits(rows, down) &
               fits(columns, across),
           copyAll, otherwise);
  }

  /// For an array whose rows are not contiguous.
  void moveApart() const {
    if (direction == Direction::In)
      e.when((rows.end - rows.begin < height) |
                 (columns.end - columns.begin < length),
             [&] { fillRows(0, height); });
    int64_t width = e.getNativeWidth(tile.element);
    auto moveAlternate = [&] {
      if (direction != Direction::In)
        return moveElements();
      copyPieces(1, 2, 1, std::min(width, tile.shape[1]),
                 [&] { moveElements(); });
    };
    if (height.is(1))
      return moveAlternate();
    // A square of a column-major array is transposed in registers.
    int64_t side = std::min(width, e.target.vectorRegisters / 2);
    copyPieces(0, 1, std::min(side, tile.shape[0]),
               std::min(side, tile.shape[1]), moveAlternate);
  }

  VectorEmitter &e;
  Direction direction;
  View tile;
  View array;
  Value pad;
  Expr height;
  Expr length;
  /// If there is no column, there is no row.
  Span rows;
  Span columns;
};

} // namespace

Span Span::find(const Expr &offset, const Expr &size, const Expr &extent) {
  // Nothing here can overflow.
  Expr near = max(offset, -extent);
  return {-min(near, 0), min(size - min(near, size), extent)};
}

void stageMatrix(VectorEmitter &e, Direction direction, const View &tile,
                 const View &array, ArrayRef<Expr> offsets,
                 ArrayRef<Expr> sizes, Value pad,
                 const std::optional<Extents> &wanted) {
  constexpr int64_t kLeastRows = 16;
  constexpr int64_t kLeastElements = 1024;
  int64_t height = tile.shape[0];
  int64_t length = tile.shape[1];
  int64_t width = e.target.vectorBytes / getByteSize(tile.element);
  SmallVector<View> views{tile, array};
  if (pad)
    views.push_back(View::splat(pad, {}));
  SmallVector<Expr> numbers{height,     length,   offsets[0],
                            offsets[1], sizes[0], sizes[1]};
  auto emit = [&](VectorEmitter &inner, ArrayRef<View> v, ArrayRef<Expr> n) {
    Stager(inner, direction, v, n).emit();
  };
  bool isSmall = height < kLeastRows || height * length < kLeastElements;
  if ((isSmall && !wanted) || length % width != 0)
    return emit(e, views, numbers);
  if (wanted) {
    numbers[0] = wanted->rows;
    numbers[1] = (wanted->columns + (width - 1)) & -width;
  }

  for (View &view : MutableArrayRef(views).take_front(2)) {
    view.shape = {std::min(height, kLeastRows), width};
    view.strides[0] = conceal(e, view.strides[0]);
  }
  for (Expr &number : numbers)
    number = conceal(e, number);
  callShared(e, "stage " + Twine(static_cast<int>(direction)), views, numbers,
             emit);
}

} // namespace mlir::tile::cpu

#include "Matmul.h"

#include <numeric>

namespace mlir::tile::cpu {

static int64_t getVectorWidth(const VectorEmitter &e, Type element,
                              int64_t columns) {
  return std::min(e.getNativeWidth(element), roundUpToPowerOf2(columns));
}

int64_t Panels::getWidth(const VectorEmitter &e, Type element,
                         int64_t columns) {
  // Four vectors by six rows fill 32 registers; two by six fill 16.
  int64_t width = getVectorWidth(e, element, columns);
  int64_t vectors = ceilDiv(columns, width);
  int64_t panels = ceilDiv(vectors, e.target.vectorRegisters / 8);
  return width * ceilDiv(vectors, panels);
}

SmallVector<int64_t> Panels::getShape(const VectorEmitter &e, Type element,
                                      int64_t depth, int64_t columns) {
  int64_t width = getWidth(e, element, columns);
  return {ceilDiv(columns, width), depth, width};
}

/// Sees a matrix as panels. The last one may reach past its columns.
static View viewAsPanels(const View &matrix, int64_t width) {
  View panels = matrix;
  panels.shape = {ceilDiv(matrix.shape[1], width), matrix.shape[0], width};
  panels.strides = {matrix.strides[1] * width, matrix.strides[0],
                    matrix.strides[1]};
  return panels;
}

void Panels::pack(VectorEmitter &e, const View &matrix, const View &packed,
                  bool isUnsigned) {
  int64_t width = packed.shape[2];
  int64_t whole = matrix.shape[1] / width;
  View source = viewAsPanels(matrix, width);
  auto copyPart = [&](int64_t first, int64_t count, int64_t columns) {
    auto part = [&](const View &view) {
      // Row by row, to read the matrix in order.
      return view.slice(0, first, count)
          .slice(2, 0, columns)
          .transpose({1, 0, 2});
    };
    if (count > 0 && columns > 0)
      copy(e, part(source), part(packed), isUnsigned);
  };
  copyPart(0, whole, width);
  copyPart(whole, 1, matrix.shape[1] % width);
}

static View getLeftRow(const Product &product, const Expr &row) {
  bool isWhole = product.rows.is(product.result.shape[0]);
  return product.a[isWhole ? row : min(row, product.rows - 1)];
}

/// One block of the result: a row for each of `starts`, by the columns of
/// `panel`.
static void emitBlock(VectorEmitter &e, const Product &product, const Expr &row,
                      ArrayRef<Value> starts, const Expr &column,
                      const View &panel) {
  Type type = product.form.real;
  int64_t height = std::ssize(starts);
  int64_t columns = panel.shape[1];
  int64_t width = getVectorWidth(e, type, product.result.shape[1]);
  int64_t vectors = ceilDiv(columns, width);
  auto getCount = [&](int64_t v) {
    return std::min(width, columns - v * width);
  };

  SmallVector<View> rows;
  for (int64_t i = 0; i < height; ++i) {
    rows.push_back(getLeftRow(product, row + i));
    for (int64_t v = 0; product.prefetches && v < vectors; ++v)
      e.prefetch(product.result[{row + i, column + v * width}].getAddress(e),
                 /*forWriting=*/true);
  }

  // A short sum is unrolled whole, and any other enough to hide the loop.
  int64_t unit = product.a.shape[1];
  int64_t unroll = product.depth.is(unit) && unit * height * vectors <= 256
                       ? unit
                       : std::gcd(unit, 4);
  Emitter::Values sums;
  for (Value start : starts)
    sums.append(vectors, splat(e, start, width));
  sums =
      e.loop(0, product.depth, unroll, sums, [&](Expr k, ValueRange carried) {
        Emitter::Values next(carried);
        for (int64_t step = 0; step < unroll; ++step) {
          View line = panel[k + step];
          SmallVector<Value> b;
          for (int64_t v = 0; v < vectors; ++v)
            b.push_back(sliceLanes(
                e, splat(e, line.read(e, v * width, getCount(v))[0], width), 0,
                width));
          for (int64_t i = 0; i < height; ++i) {
            Value a = splat(e, product.form.readLeft(rows[i][k + step]), width);
            for (int64_t v = 0; v < vectors; ++v)
              next[i * vectors + v] =
                  product.form.multiplyAdd(a, b[v], next[i * vectors + v]);
          }
        }
        return next;
      });

  for (int64_t i = 0; i < height; ++i)
    for (int64_t v = 0; v < vectors; ++v) {
      Expr first = column + v * width;
      int64_t count = getCount(v);
      Expr sum = e(sliceLanes(e, sums[i * vectors + v], 0, count));
      if (std::optional<Lanes> addend =
              product.readAddend(row + i, first, count))
        sum = sum + e(splat(e, addend->front(), count));
      product.result[row + i].write(e, first, count,
                                    e.convert({*sum}, product.result.element));
    }
}

/// A strip of `height` rows of the result.
static void emitStrip(VectorEmitter &e, const Product &product, const Expr &row,
                      int64_t height) {
  int64_t columns = product.result.shape[1];
  int64_t panelWidth = product.panels.shape[2];
  int64_t width = getVectorWidth(e, product.form.real, columns);
  int64_t whole = columns / panelWidth;
  SmallVector<Value> starts;
  for (int64_t i = 0; i < height; ++i)
    starts.push_back(
        product.form.getStart(getLeftRow(product, row + i), product.depth));

  // Where half a panel or less is wanted, single vectors are faster.
  int64_t few =
      product.columns.is(columns) ? 0 : panelWidth / width / 2 * width;
  Expr wide = min((product.columns - few + panelWidth - 1) / panelWidth, whole);
  e.loop(0, wide, 1, [&](Expr p) {
    emitBlock(e, product, row, starts, p * panelWidth, product.panels[p]);
  });
  Expr start = wide * panelWidth;
  if (few > 0 && whole > 0)
    e.loop(0, min(product.columns, whole * panelWidth) - start, width,
           [&](Expr first) {
             emitBlock(e, product, row, starts, start + first,
                       product.panels[wide].slice(1, first, width));
           });
  if (int64_t rest = columns % panelWidth)
    e.when(product.columns > whole * panelWidth, [&] {
      emitBlock(e, product, row, starts, whole * panelWidth,
                product.panels[Expr(whole)].slice(1, 0, rest));
    });
}

void emitProduct(VectorEmitter &e, const Product &product) {
  int64_t rows = product.result.shape[0];
  int64_t vectors =
      product.panels.shape[2] /
      getVectorWidth(e, product.form.real, product.result.shape[1]);
  // With a run-time stride, each row also takes a general register.
  bool hasFixedRows =
      product.a.strides[0].getConstant() && product.rows.is(rows);
  int64_t tallest =
      std::min<int64_t>((e.target.vectorRegisters - vectors - 2) / vectors,
                        hasFixedRows ? 16 : 8);
  // Strips of two neighbouring heights leave no thin one at the end.
  int64_t strips = ceilDiv(rows, tallest);
  int64_t height = rows / strips;
  int64_t split = rows % strips * (height + 1);
  if (split > 0)
    e.loop(0, min(product.rows, split), height + 1,
           [&](Expr row) { emitStrip(e, product, row, height + 1); });
  e.loop(split, product.rows, height,
         [&](Expr row) { emitStrip(e, product, row, height); });
}

void emitMatmul(VectorEmitter &e, MatmulOp op, const View &a, const View &b,
                const std::optional<View> &acc, const View &result) {
  ProductForm form(e, op);
  Type type = form.real;
  View left = form.prepareLeft(a);
  std::optional<View> addend;
  if (acc)
    addend = makeReadable(e, *acc);

  e.nest(ArrayRef(result.shape).drop_back(2), [&](ArrayRef<Expr> batch) {
    View right = form.makeRight(b[batch]);
    int64_t rows = result[batch].shape[0];
    int64_t depth = right.shape[0];
    int64_t columns = right.shape[1];
    // Packing pays once many strips reread rows that lie far apart.
    bool isCompact =
        right.strides[0].getConstant().value_or(INT64_MAX) <= columns;
    bool isUsable =
        right.element == type && (columns == 1 || right.strides[1].is(1));
    View panels;
    if (isUsable && (isCompact || rows <= 16 || depth <= 16)) {
      panels = viewAsPanels(right, Panels::getWidth(e, type, columns));
    } else {
      panels =
          View::allocate(e, type, Panels::getShape(e, type, depth, columns));
      Panels::pack(e, right, panels, form.isUnsigned);
    }
    auto readAddend = [&](const Expr &row, const Expr &column,
                          int64_t width) -> std::optional<Lanes> {
      if (!addend)
        return std::nullopt;
      return form.readAddend((*addend)[batch], row, column, width);
    };
    emitProduct(e, {form, form.viewLeft(left[batch]), panels, depth, readAddend,
                    form.viewResult(result[batch]), rows, columns});
  });
}

} // namespace mlir::tile::cpu

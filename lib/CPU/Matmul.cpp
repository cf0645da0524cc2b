#include "Matmul.h"

#include "Shared.h"
#include "Strip.h"

namespace mlir::tile::cpu {

/// The width of as few panels as can be, all about as wide.
static int64_t getEvenWidth(const VectorEmitter &e, Type element,
                            int64_t columns) {
  int64_t width = getVectorWidth(e, element, columns);
  int64_t vectors = ceilDiv(columns, width);
  return width * ceilDiv(vectors, ceilDiv(vectors, getMostVectors(e)));
}

SmallVector<int64_t> Panels::getShape(const VectorEmitter &e, Type element,
                                      int64_t depth, int64_t columns) {
  int64_t width = getVectorWidth(e, element, columns);
  width *= std::min(ceilDiv(columns, width), getMostVectors(e));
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

/// For constant columns. It may also write rows of the result's view that are
/// not wanted.
static void emitProduct(VectorEmitter &e, const Product &product) {
  int64_t rows = product.result.shape[0];
  int64_t columns = product.result.shape[1];
  int64_t panelWidth = product.panels.shape[2];
  int64_t whole = columns / panelWidth;
  auto emitStrips = [&](int64_t begin, int64_t end, int64_t height) {
    if (begin == end)
      return;
    Expr last = end == begin + height ? end : min(product.rows, end);
    e.loop(begin, last, height, [&](Expr row) {
      if (!last.getConstant())
        e.usualTrips[e.getBlock()] = (end - begin) / height;
      Strip strip(e, product, countFrom(row, height));
      e.loop(0, whole, 1, [&](Expr p) {
        strip.emitBlock(p * panelWidth, product.panels[p]);
      });
      if (int64_t rest = columns % panelWidth)
        strip.emitBlock(whole * panelWidth,
                        product.panels[Expr(whole)].slice(1, 0, rest));
    });
  };
  int64_t vectors = panelWidth / getVectorWidth(e, product.form.real, columns);
  // With a run-time stride, each row also takes a general register.
  int64_t tallest =
      std::min<int64_t>((e.target.vectorRegisters - vectors - 2) / vectors,
                        product.a.strides[0].getConstant() ? 16 : 8);
  // Strips of two neighbouring heights leave no thin one at the end.
  int64_t strips = ceilDiv(rows, tallest);
  int64_t height = rows / strips;
  int64_t split = rows % strips * (height + 1);
  emitStrips(0, split, height + 1);
  emitStrips(split, rows, height);
}

void emitMatmul(VectorEmitter &e, MatmulOp op, const View &a, const View &b,
                const std::optional<View> &acc, const View &result,
                const Expr &rows, const Expr &usedDepth, bool shares) {
  // Beside this many multiply-adds, a call costs nothing.
  constexpr int64_t kLeastShared = 16384;
  ProductForm form(e.target, op, /*isLong=*/false);
  Type type = form.real;
  View left = form.prepareLeft(e, a);
  std::optional<View> addend;
  if (acc)
    addend = makeReadable(e, *acc);

  e.nest(ArrayRef(result.shape).drop_back(2), [&](ArrayRef<Expr> batch) {
    View right = form.makeRight(e, b[batch]);
    int64_t height = result[batch].shape[0];
    int64_t depth = right.shape[0];
    int64_t columns = right.shape[1];
    int64_t width = getEvenWidth(e, type, columns);
    bool isShared = shares && height * depth * columns >= kLeastShared;
    // Packing pays once many strips reread rows that lie far apart.
    bool isCompact =
        right.strides[0].getConstant().value_or(INT64_MAX) <= columns;
    bool isUsable =
        right.element == type && (columns == 1 || right.strides[1].is(1));
    View panels;
    if (isUsable && (isCompact || height <= 16 || depth <= 16)) {
      panels = viewAsPanels(right, width);
    } else {
      panels = View::allocate(e, type, {ceilDiv(columns, width), depth, width});
      auto pack = [&](VectorEmitter &inner, ArrayRef<View> v, ArrayRef<Expr>) {
        Panels::pack(inner, v[0], v[1], form.isUnsigned);
      };
      if (isShared)
        callShared(e, "pack " + form.describe(), {right, panels}, {}, pack);
      else
        pack(e, {right, panels}, {});
    }
    Expr used = depth;
    if (depth % kUnrolling == 0 && depth > 2 * kUnrolling)
      used = (form.getDepth(usedDepth + (form.getGroup() - 1)) +
              (kUnrolling - 1)) &
             -kUnrolling;
    Product product{form,
                    form.viewLeft(left[batch]),
                    panels,
                    addend ? std::optional((*addend)[batch]) : std::nullopt,
                    form.viewResult(result[batch]),
                    used,
                    batch.empty() ? rows : height,
                    columns};
    if (isShared)
      callProduct(e, "product ", product, emitProduct);
    else
      emitProduct(e, product);
  });
}

} // namespace mlir::tile::cpu

// The product whose extents are known only at run time.

#include "Shared.h"
#include "Strip.h"

namespace mlir::tile::cpu {

/// Whether the panels lie side by side, as they do in an array.
static Expr isUnpacked(const Product &product) {
  return equal(product.panels.strides[0], product.panels.shape[2]);
}

namespace {
/// Prefetches the rows that follow an unpacked second operand, a few before
/// each block. A processor does not follow rows that are pages apart.
class RowPrefetcher {
public:
  RowPrefetcher(VectorEmitter &e, const Product &product, const Expr &blocks)
      : e(e), product(product), done(allocateWords(e, 1)) {
    constexpr int64_t kPage = 4096;
    Expr isFar =
        product.panels.strides[1] >= kPage / getByteSize(product.form.real);
    share = select(isUnpacked(product) & isFar,
                   product.depth / max(blocks, 1) + 1, 0);
    storeWords(e, done, e.get(0));
  }

  void emit() const {
    Value any = *(share > 0);
    e.when(e.make<LLVM::ExpectOp>(any, e.get(0, any.getType())),
           [&] { emitShare(); });
  }

private:
  void emitShare() const {
    Expr first = e(loadWords(e, done, e.getI64Type())[0]);
    Expr last = min(first + share, product.depth);
    storeWords(e, done, *last);
    e.loop(first, last, 1, [&](Expr k) {
      View row = product.panels[{0, product.depth + k}].settle(e);
      e.loop(0, product.columns, kCacheLine / getByteSize(row.element),
             [&](Expr column) {
               e.prefetch(row[column].getAddress(e), /*forWriting=*/false,
                          /*intoL1=*/false);
             });
    });
  }

  VectorEmitter &e;
  const Product &product;
  Value done;
  Expr share;
};
} // namespace

/// Whole panels, then half a panel, then single vectors under a mask.
static void emitExactStrip(VectorEmitter &e, const Product &product,
                           ArrayRef<Expr> rows,
                           const RowPrefetcher &prefetcher) {
  Strip strip(e, product, rows);
  int64_t most = product.panels.shape[2];
  int64_t width = getVectorWidth(e, product.form.real, most);
  Expr whole = most > width ? product.columns / most : 0;
  e.loop(0, whole, 1, [&](Expr p) {
    prefetcher.emit();
    // Each panel fetches a row of the next strip. AVX-512 has too few panels.
    std::optional<Expr> ahead;
    if (e.target.vectorRegisters == 16)
      ahead = rows.back() + min(p + 1, std::ssize(rows));
    strip.emitBlock(p * most, product.panels[p], {}, ahead);
  });
  View last = product.panels[whole];
  Expr start = whole * most;
  Expr done = 0;
  if (int64_t half = most / width / 2 * width; half > width) {
    Expr fits = product.columns - start >= half;
    e.when(fits, [&] { strip.emitBlock(start, last.slice(1, 0, half)); });
    done = select(fits, half, 0);
  } else if (most == 2 * width) {
    // Lone vectors have too few sums to hide the latency of a multiply-add.
    Expr fits = product.columns - start > width;
    e.when(fits, [&] { strip.emitBlock(start, last, product.columns); });
    done = select(fits, most, 0);
  }
  e.loop(done, product.columns - start, width, [&](Expr first) {
    strip.emitBlock(start + first, last.slice(1, first, width),
                    product.columns);
  });
}

static void emitExactStrips(VectorEmitter &e, const Product &product) {
  // One or two low strips finish any number of rows. They may repeat the last.
  constexpr int64_t kTall = 6;
  constexpr int64_t kLow = 4;
  Expr rest = product.rows % kTall;
  Expr split =
      max(product.rows - rest - select(below(rest - 1, 2), kTall, 0), 0);
  RowPrefetcher prefetcher(e, product,
                           (product.rows + (kTall - 1)) / kTall *
                               (product.columns / product.panels.shape[2]));
  e.loop(0, split, kTall, [&](Expr row) {
    emitExactStrip(e, product, countFrom(row, kTall), prefetcher);
  });
  e.loop(split, product.rows, kLow, [&](Expr row) {
    SmallVector<Expr> rows = countFrom(row, kLow);
    for (Expr &next : llvm::drop_begin(rows))
      next = min(next, product.rows - 1);
    emitExactStrip(e, product, rows, prefetcher);
  });
}

/// For one or two rows and an unpacked second operand, whose columns are whole
/// multiples of `span`.
static void emitThinProduct(VectorEmitter &e, const Product &product,
                            int64_t span) {
  e.loop(0, product.rows, 1, [&](Expr row) {
    Strip strip(e, product, row);
    e.loop(0, product.columns, span, [&](Expr first) {
      strip.emitBlock(first, product.panels[Expr(0)].slice(1, first, span));
    });
  });
}

static void emitExact(VectorEmitter &e, const Product &product) {
  if (product.form.real != product.form.left)
    return emitExactStrips(e, product);
  // A lone row needs this many sums to hide the latency of a multiply-add.
  int64_t span = 8 * e.getNativeWidth(product.form.real);
  Product thin = product;
  thin.columns = select(isUnpacked(product) & (product.rows <= 2),
                        product.columns & -span, 0);
  e.when(thin.columns > 0, [&] { emitThinProduct(e, thin, span); });
  Product rest = product;
  rest.columns = product.columns - thin.columns;
  for (View *view : {&rest.panels, &rest.result, &*rest.addend}) {
    view->offset = thin.columns;
    *view = view->settle(e);
  }
  emitExactStrips(e, rest);
}

void emitExactProduct(VectorEmitter &e, const Product &product) {
  const ProductForm &form = product.form;
  int64_t panelWidth = product.panels.shape[2];
  int64_t width = getVectorWidth(e, form.real, panelWidth);
  // Half a panel and a lone vector would be slower than three together.
  int64_t most = width < e.getNativeWidth(form.real) || panelWidth == 3 * width
                     ? panelWidth
                     : width * getMostVectors(e);
  Product general = product;
  auto loosen = [&](View &view) {
    std::ranges::fill(view.shape, 1);
    view.shape.back() = most;
    for (Expr &stride : MutableArrayRef(view.strides).drop_back())
      stride = conceal(e, stride);
  };
  for (View *view :
       {&general.a, &general.panels, &general.result, &*general.addend})
    loosen(*view);
  general.a.shape.back() = 1;
  for (Expr *extent : {&general.depth, &general.rows, &general.columns})
    *extent = conceal(e, *extent);

  Expr isTiny = 0;
  if (form.hasPairs()) {
    isTiny = form.hasTinyPairs(e, product.a, product.rows, product.depth);
    isTiny =
        e(e.loop(0, product.columns, panelWidth, *isTiny,
                 [&](Expr first, ValueRange is) {
                   return Emitter::Values{*(
                       e(is[0]) |
                       form.hasTinyPairs(
                           e, product.panels[first / panelWidth], product.depth,
                           min(product.columns - first, panelWidth)))};
                 })[0]);
  }
  auto call = [&](bool splitsPairs) {
    general.form.splitsPairs = splitsPairs;
    callProduct(e, "exact product ", general, emitExact);
  };
  e.when(isTiny, [&] { call(true); }, [&] { call(false); });
}

} // namespace mlir::tile::cpu

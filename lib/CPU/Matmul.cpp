#include "Matmul.h"

#include "Shared.h"

#include <numeric>

namespace mlir::tile::cpu {

static int64_t getVectorWidth(const VectorEmitter &e, Type element,
                              int64_t columns) {
  return std::min(e.getNativeWidth(element), roundUpToPowerOf2(columns));
}

/// Four vectors by six rows fill 32 registers; two by six fill 16.
static int64_t getMostVectors(const VectorEmitter &e) {
  return e.target.vectorRegisters / 8;
}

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

static Value hideFromLLVM(Emitter &e, Value address) {
  return LLVM::InlineAsmOp::create(e, address.getType(), address, "", "=r,0",
                                   /*has_side_effects=*/false,
                                   /*is_align_stack=*/false,
                                   LLVM::TailCallKind::None,
                                   LLVM::AsmDialectAttr(), ArrayAttr())
      .getRes();
}

/// A sum is cut short only in steps of this.
static constexpr int64_t kUnrolling = 4;

namespace {
/// Some rows of a product. The same row may come twice.
class Strip {
public:
  Strip(VectorEmitter &e, const Product &product, ArrayRef<Expr> rows)
      : e(e), product(product), form(product.form), rows(rows),
        width(getVectorWidth(e, form.real, product.result.shape[1])) {
    for (const Expr &row : rows)
      starts.push_back(form.getStart(e, product.a[row], product.depth));
  }

  /// The columns that `panel` gives, from `column` on. With `end`, those from
  /// there on are left alone. With `ahead`, that row of the first operand is
  /// prefetched, as is this block of the result.
  void emitBlock(const Expr &column, const View &panel,
                 const std::optional<Expr> &end = {},
                 const std::optional<Expr> &ahead = {}) const {
    std::optional<View> coming;
    if (ahead) {
      coming = getLeftRow(*ahead);
      Expr last = column + (panel.shape[1] - 1);
      for (const Expr &row : rows)
        e.prefetch(product.result[{row, last}].getAddress(e),
                   /*forWriting=*/true);
    }
    Emitter::Values sums = multiply(panel, coming);
    size_t vectors = sums.size() / rows.size();
    for (size_t last = vectors - 1; last < sums.size(); last += vectors)
      sums[last] =
          sliceLanes(e, sums[last], 0, (panel.shape[1] - 1) % width + 1);
    auto forEachSum = [&](const View &matrix, auto use) {
      // A complex addend has half as many columns.
      View part = isa<ComplexType>(matrix.element)
                      ? matrix.slice(1, column >> 1, 1)
                      : matrix.slice(1, column, 1);
      if (end)
        part.clip = std::make_shared<View::Clip>(
            View::Clip{*end - column, e.get(0, form.real)});
      Value *sum = sums.begin();
      for (const Expr &row : rows) {
        View line = part[row].settle(e);
        for (int64_t first = 0; first < panel.shape[1]; first += width) {
          int64_t count = std::min(width, panel.shape[1] - first);
          use(*sum++, line, first, count);
        }
      }
    };
    // All reads come first, for the sake of a row that comes twice.
    if (product.addend)
      forEachSum(*product.addend, [&](Value &sum, const View &line,
                                      const Expr &first, int64_t count) {
        sum = *(e(sum) + e(form.readAddend(e, line, first, count)[0]));
      });
    // With a branch for each sum, LLVM would compute them one after another.
    View result = product.result;
    auto writeAll = [&](bool streams) {
      result.streams = streams ? e.get(1, e.getI1Type()) : Value();
      forEachSum(result, [&](Value sum, const View &line, const Expr &first,
                             int64_t count) {
        line.write(e, first, count, e.convert({sum}, line.element));
      });
    };
    e.when(
        result.streams ? e(result.streams) : 0, [&] { writeAll(true); },
        [&] { writeAll(false); });
  }

private:
  View getLeftRow(const Expr &row) const {
    View line = product.a[row].settle(e);
    // Otherwise LLVM derives each row from the one before, on every trip.
    if (!product.a.strides[0].getConstant() && e.target.vectorRegisters == 16)
      line.base = hideFromLLVM(e, line.base);
    return line;
  }

  Emitter::Values multiply(const View &panel,
                           const std::optional<View> &coming) const {
    int64_t vectors = ceilDiv(panel.shape[1], width);
    Emitter::Values sums;
    for (Value start : starts)
      sums.append(vectors, splat(e, start, width));
    auto left = llvm::map_to_vector(
        rows, [&](const Expr &row) { return getLeftRow(row); });

    // A short sum is unrolled whole, and any other only if it has too few
    // multiply-adds to hide the loop. With few registers left, LLVM would
    // spill.
    int64_t depth = product.a.shape[1];
    int64_t count = std::ssize(sums);
    bool hasRoom =
        count < 16 && count + vectors + 3 <= e.target.vectorRegisters;
    int64_t unroll = product.depth.is(depth) && depth * count <= 256
                         ? depth
                         : std::gcd(depth, hasRoom ? kUnrolling : 1);
    Expr done = 0;
    // The exact product has no known depth. Its strides keep its loads in
    // order.
    if (depth == 1 && count == 12 && !hasRoom && !product.depth.getConstant()) {
      done = product.depth & -2;
      sums = addSteps(left, panel, 0, done, 2, sums, coming);
    }
    return addSteps(left, panel, done, product.depth, unroll, sums);
  }

  Emitter::Values addSteps(ArrayRef<View> left, const View &panel,
                           const Expr &begin, const Expr &end, int64_t unroll,
                           ValueRange sums,
                           const std::optional<View> &coming = {}) const {
    int64_t columns = panel.shape[1];
    return e.loop(begin, end, unroll, sums, [&](Expr k, ValueRange carried) {
      if (!end.getConstant())
        e.usualTrips[e.getBlock()] = product.a.shape[1] / unroll;
      if (coming)
        e.prefetch((*coming)[k].getAddress(e), /*forWriting=*/false,
                   /*intoL1=*/false);
      Emitter::Values next(carried);
      View lines = panel.slice(0, k, unroll).settle(e);
      auto parts = llvm::map_to_vector(left, [&](const View &row) {
        return row.slice(0, k, unroll).settle(e);
      });
      for (int64_t step = 0; step < unroll; ++step) {
        View line = lines[Expr(step)];
        SmallVector<Value> b;
        for (int64_t first = 0; first < columns; first += width) {
          Lanes read = line.read(e, first, std::min(width, columns - first));
          b.push_back(sliceLanes(e, splat(e, read[0], width), 0, width));
        }
        Value *sum = next.begin();
        for (const View &row : parts) {
          Value a = splat(e, form.readLeft(e, row[Expr(step)]), width);
          for (Value part : b) {
            *sum = form.multiplyAdd(e, a, part, *sum);
            ++sum;
          }
        }
      }
      return next;
    });
  }

  VectorEmitter &e;
  const Product &product;
  const ProductForm &form;
  SmallVector<Expr> rows;
  SmallVector<Value> starts;
  int64_t width;
};
} // namespace

static SmallVector<Expr> countFrom(const Expr &first, int64_t count) {
  return llvm::map_to_vector(llvm::seq(count),
                             [&](int64_t i) { return first + i; });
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
  e.loop(0, split, kTall,
         [&](Expr row) { emitExactStrip(e, product, countFrom(row, kTall), prefetcher); });
  e.loop(split, product.rows, kLow, [&](Expr row) {
    SmallVector<Expr> rows = countFrom(row, kLow);
    for (Expr &next : llvm::drop_begin(rows))
      next = min(next, product.rows - 1);
    emitExactStrip(e, product, rows, prefetcher);
  });
}

static void emitExact(VectorEmitter &e, const Product &product) {
  // One or two rows have enough sums only across several panels.
  constexpr int64_t kVectors = 8;
  int64_t span = kVectors * e.getNativeWidth(product.form.real);
  auto emitRows = [&] {
    e.loop(0, product.rows, 1, [&](Expr row) {
      Strip strip(e, product, row);
      e.loop(0, product.columns, span, [&](Expr first) {
        strip.emitBlock(first, product.panels[Expr(0)].slice(1, first, span));
      });
    });
  };
  Expr isThin = product.form.real == product.form.left
                    ? isUnpacked(product) & (product.rows <= 2) &
                          equal(product.columns % span, 0)
                    : 0;
  e.when(isThin, emitRows, [&] { emitExactStrips(e, product); });
}

/// Has `emit` make a product in a function that others of its form share.
static void callProduct(VectorEmitter &e, StringRef purpose,
                        const Product &product,
                        void (*emit)(VectorEmitter &, const Product &)) {
  SmallVector<View> views{product.a, product.panels, product.result};
  if (product.addend)
    views.push_back(*product.addend);
  callShared(e, purpose + product.form.describe(), views,
             {product.depth, product.rows, product.columns},
             [&](VectorEmitter &inner, ArrayRef<View> v, ArrayRef<Expr> n) {
               emit(inner, {product.form, v[0], v[1],
                            product.addend ? std::optional(v[3]) : std::nullopt,
                            v[2], n[0], n[1], n[2]});
             });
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
  for (View *view : {&general.a, &general.panels, &general.result})
    loosen(*view);
  general.a.shape.back() = 1;
  if (general.addend)
    loosen(*general.addend);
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

#include "FewRows.h"

#include "Schedule.h"
#include "Shared.h"
#include "Strip.h"

namespace mlir::tile::cpu {

constexpr int64_t kBandBytes = 16 << 10;
/// Rows that are closer than this are as good as one run of memory.
constexpr int64_t kFarBytes = 2 << 10;
/// The rows or columns read in one pass. A processor follows only so many.
constexpr int64_t kStreams = 8;

bool multipliesLoads(MatmulOp matmul) {
  int64_t axis = 0;
  Type type = matmul.getAccumulationType();
  auto a = matmul.getA().getDefiningOp<LoadOp>();
  LoadOp b = findZeroPaddedLoad(matmul.getB(), axis);
  return type.isFloat() && a && !a.getPad() && b &&
         a.getType().getElementType() == type &&
         b.getType().getElementType() == type;
}

/// Calls `use` with each vector of the wanted rows and columns, which it gives
/// as a function from a matrix to a view that starts there.
static void forEachVector(VectorEmitter &e, const Product &product, auto use) {
  int64_t width = e.getNativeWidth(product.form.real);
  e.loop(0, product.rows, 1, [&](Expr row) {
    e.loop(0, product.columns, width, [&](Expr first) {
      use(width, [&](const View &matrix) {
        View line = matrix[row].slice(0, first, width);
        line.clip = std::make_shared<View::Clip>(
            View::Clip{product.columns - first, e.get(0, matrix.element)});
        return line;
      });
    });
  });
}

/// The result has room for whole vectors.
static void clear(VectorEmitter &e, const Product &product) {
  forEachVector(e, product, [&](int64_t width, auto locate) {
    e.store(locate(product.result).getAddress(e),
            e.getZeros(product.form.real, width));
  });
}

/// `result = a * panels`, a few rows of the second at a time.
static void multiplyByRows(VectorEmitter &e, const Product &product) {
  clear(e, product);
  Product pass = product;
  pass.addend = pass.result;
  int64_t panelWidth = Panels::getShape(e, product.form.real, 1, INT32_MAX)[2];
  e.loop(0, product.depth, kStreams, [&](Expr k) {
    pass.a = product.a.slice(1, k, 1);
    pass.panels = product.panels.slice(0, k, 1);
    pass.panels.shape = {1, 1, panelWidth};
    pass.panels.strides = {panelWidth, product.panels.strides[0], 1};
    pass.depth = min(product.depth - k, kStreams);
    emitExactProduct(e, pass);
  });
}

/// The same for `panels` that are transposed, a few of their rows at a time.
/// Those stay in L1 for all rows of the first.
static void multiplyByColumns(VectorEmitter &e, const Product &product) {
  constexpr int64_t kRunBytes = 2 << 10;
  clear(e, product);
  const ProductForm &form = product.form;
  int64_t width = e.getNativeWidth(form.real);
  int64_t run = kRunBytes / getByteSize(form.real);
  Lanes zero = e.getZeros(form.real, width);
  auto addRun = [&](const Expr &row, const Expr &column, const Expr &begin) {
    SmallVector<View> lines;
    for (const Expr &j : countFrom(column, kStreams))
      lines.push_back(product.panels[min(j, product.columns - 1)].settle(e));
    View left = product.a[row].settle(e);
    auto step = [&](const Expr &k, ValueRange sums, Value mask) {
      auto read = [&](const View &line) {
        return e.load(line[k].getAddress(e), form.real, width, mask,
                      mask ? zero : Lanes())[0];
      };
      Value a = read(left);
      return llvm::map_to_vector(llvm::zip(lines, sums), [&](auto pair) {
        auto [line, sum] = pair;
        return form.multiplyAdd(e, a, read(line), sum);
      });
    };
    Expr end = min(begin + run, product.depth);
    Expr whole = end & -width;
    Emitter::Values sums = e.loop(
        begin, whole, width, Emitter::Values(kStreams, zero[0]),
        [&](Expr k, ValueRange carried) { return step(k, carried, {}); });
    sums = step(whole, sums, *e.getMask(form.real, width, end - whole));
    for (Value &sum : sums)
      sum = sumLanes(e, sum);
    e.addTo(product.result[{row, column}].getAddress(e), form.real,
            {concatLanes(e, sums)});
  };
  e.loop(0, product.columns, kStreams, [&](Expr column) {
    e.loop(0, product.depth, run, [&](Expr begin) {
      e.loop(0, product.rows, 1, [&](Expr row) { addRun(row, column, begin); });
    });
  });
}

/// `result = a + addend`.
static void add(VectorEmitter &e, const Product &product) {
  forEachVector(e, product, [&](int64_t width, auto locate) {
    auto read = [&](const View &matrix) {
      return e(locate(matrix).read(e, 0, width)[0]);
    };
    locate(product.result)
        .write(e, 0, width, {*(read(product.a) + read(*product.addend))});
  });
}

/// Calls one function for all shapes and strides.
static void callGeneral(VectorEmitter &e, StringRef purpose, Product product,
                        void (*emit)(VectorEmitter &, const Product &)) {
  auto loosen = [&](View &view) {
    view.shape = {1, e.getNativeWidth(view.element)};
    view.strides = {conceal(e, view.strides[0]), 1};
  };
  for (View *view : {&product.a, &product.panels, &product.result})
    loosen(*view);
  if (product.addend)
    loosen(*product.addend);
  for (Expr *extent : {&product.depth, &product.rows, &product.columns})
    *extent = conceal(e, *extent);
  callProduct(e, purpose, product, emit);
}

Expr FewRows::emit(VectorEmitter &e, const Expr &isAllowed) const {
  Type type = product.form.real;
  const View &b = product.panels;
  int64_t bytes = getByteSize(type);
  int64_t width = b.shape[1];
  int64_t height = std::min(product.a.shape[0], kFewRows);
  int64_t tiles = sweep ? std::max<int64_t>(kBandBytes / bytes / width, 1) : 1;
  bool fillsPanels = width % Panels::getShape(e, type, 1, INT32_MAX)[2] == 0;

  Expr byRows = 0;
  if (fillsPanels && tiles * width * bytes >= kFarBytes)
    byRows = equal(b.strides[1], 1) & (b.strides[0] >= kFarBytes / bytes) &
             (allColumns >= width) & (allRows <= kBandRows);
  // Each row adds up the lanes of its sums, which only long sums repay.
  Expr byColumns = equal(b.strides[0], 1) & (!equal(b.strides[1], 1)) &
                   (product.depth * bytes >= allRows * kCacheLine);
  Expr isUsed = isAllowed & (allRows <= height) & (byRows | byColumns);
  if (isUsed.is(0))
    return 0;

  // The padding keeps its rows from sharing cache sets.
  int64_t line = kCacheLine / bytes;
  int64_t stride = (ceilDiv(tiles * width, line) + 1) * line;
  View band =
      View::of(e.advance(e.scratch, e.arena.reserve(height * stride * bytes)),
               type, {height, stride});
  Expr position = select(byRows, sweep.value_or(Sweep()).before % tiles, 0);
  Product whole{product.form, product.a,     b,       std::nullopt,
                band,         product.depth, allRows, product.columns};
  e.when(isUsed & byColumns, [&] {
    Product turned = whole;
    turned.panels = b.transpose({1, 0});
    callGeneral(e, "by columns ", turned, multiplyByColumns);
  });
  e.when(isUsed & byRows & equal(position, 0), [&] {
    whole.columns = width * min(min(sweep.value_or(Sweep()).left, tiles),
                                allColumns / width);
    callGeneral(e, "by rows ", whole, multiplyByRows);
  });
  // The next trips need the band even if this one cannot use it.
  isUsed = isUsed & (product.rows <= allRows);
  e.when(isUsed, [&] {
    Product rest = product;
    rest.a = band.slice(1, position * width, width);
    callGeneral(e, "add ", rest, add);
  });
  return isUsed;
}

} // namespace mlir::tile::cpu

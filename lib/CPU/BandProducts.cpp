#include "BandProducts.h"

#include "Shared.h"
#include "Strip.h"

namespace mlir::tile::cpu {

/// The rows or columns read in one pass. A processor follows only so many.
constexpr int64_t kStreams = 8;

int64_t getPanelWidth(const VectorEmitter &e, const ProductForm &form) {
  return e.getNativeWidth(form.real) * getMostVectors(e);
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

template <int64_t Rows>
static void multiplyByRows(VectorEmitter &e, const Product &product) {
  clear(e, product);
  Product pass = product;
  pass.addend = pass.result;
  int64_t panelWidth = getPanelWidth(e, product.form);
  e.loop(0, product.depth, Rows, [&](Expr k) {
    pass.a = product.a.slice(1, k, 1);
    pass.panels = product.panels.slice(0, k, 1);
    pass.panels.shape = {1, 1, panelWidth};
    pass.panels.strides = {panelWidth, product.panels.strides[0], 1};
    pass.depth = min(product.depth - k, Rows);
    emitExactProduct(e, pass);
  });
}

/// A few rows of `panels` stay in L1 for all rows of the first operand.
static void multiplyByColumns(VectorEmitter &e, const Product &product) {
  constexpr int64_t kRunBytes = 2 << 10;
  clear(e, product);
  const ProductForm &form = product.form;
  int64_t width = e.getNativeWidth(form.real);
  Expr run = select(product.rows > 1, kRunBytes, 8 * kRunBytes) /
             getByteSize(form.real);
  Value zero = e.getZeros(form.real, width)[0];
  auto addRun = [&](const Expr &row, const Expr &column, const Expr &begin) {
    SmallVector<View> lines;
    for (const Expr &j : countFrom(column, kStreams))
      lines.push_back(product.panels[min(j, product.columns - 1)].settle(e));
    View left = product.a[row].settle(e);
    auto step = [&](const Expr &k, ValueRange sums, const Expr &isNew) {
      auto read = [&](const View &line) {
        return select(isNew, e(e.convert(line.read(e, k, width), form.real)[0]),
                      e(zero));
      };
      Value a = *read(left);
      return llvm::map_to_vector(
          llvm::zip(lines, sums), [&](auto pair) -> Value {
            auto [line, sum] = pair;
            return LLVM::FMulAddOp::create(e, a, *read(line), sum);
          });
    };
    Expr end = min(begin + run, product.depth);
    Expr whole = end & -width;
    Emitter::Values sums =
        e.loop(begin, whole, width, Emitter::Values(kStreams, zero),
               [&](Expr k, ValueRange carried) { return step(k, carried, 1); });
    // The last vector overlaps the one before, since few types have masked
    // loads.
    sums = e.choose(
        whole < end,
        [&] {
          return step(end - width, sums,
                      !e.getMask(form.real, width, whole + width - end));
        },
        [&] { return sums; });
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

static void addPlain(VectorEmitter &e, const Product &product) {
  forEachVector(e, product, [&](int64_t width, auto locate) {
    auto read = [&](const View &matrix) {
      return e(locate(matrix).read(e, 0, width)[0]);
    };
    locate(product.result)
        .write(e, 0, width, {*(read(product.a) + read(*product.addend))});
  });
}

static void addTurned(VectorEmitter &e, const Product &product) {
  e.loop(0, product.columns, 1, [&](Expr column) {
    e.loop(0, product.rows, 1, [&](Expr row) {
      Expr sum = e(product.a[{column, row}].readScalar(e)[0]) +
                 e((*product.addend)[{row, column}].readScalar(e)[0]);
      e.store(product.result[{row, column}].getAddress(e), {*sum});
    });
  });
}

void emitBandStep(VectorEmitter &e, BandStep step, Product product) {
  // In the order of BandStep.
  constexpr std::array kEmitters{multiplyByRows<kStreams>, multiplyByRows<64>,
                                 multiplyByColumns, addPlain, addTurned};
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
  int number = std::to_underlying(step);
  callProduct(e, "band " + std::to_string(number) + " ", product,
              kEmitters[number]);
}

} // namespace mlir::tile::cpu

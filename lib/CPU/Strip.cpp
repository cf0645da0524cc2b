#include "Strip.h"

#include "Shared.h"

#include <numeric>

namespace mlir::tile::cpu {

int64_t getVectorWidth(const VectorEmitter &e, Type element, int64_t columns) {
  return std::min(e.getNativeWidth(element), roundUpToPowerOf2(columns));
}

/// Four vectors by six rows fill 32 registers; two by six fill 16.
int64_t getMostVectors(const VectorEmitter &e) {
  return e.target.vectorRegisters / 8;
}

SmallVector<Expr> countFrom(const Expr &first, int64_t count) {
  return llvm::map_to_vector(llvm::seq(count),
                             [&](int64_t i) { return first + i; });
}

static Value hideFromLLVM(Emitter &e, Value address) {
  return LLVM::InlineAsmOp::create(e, address.getType(), address, "", "=r,0",
                                   /*has_side_effects=*/false,
                                   /*is_align_stack=*/false,
                                   LLVM::TailCallKind::None,
                                   LLVM::AsmDialectAttr(), ArrayAttr())
      .getRes();
}

Strip::Strip(VectorEmitter &e, const Product &product, ArrayRef<Expr> rows)
    : e(e), product(product), form(product.form), rows(rows),
      width(getVectorWidth(e, form.real, product.result.shape[1])) {
  for (const Expr &row : rows)
    starts.push_back(form.getStart(e, product.a[row], product.depth));
}

void Strip::emitBlock(const Expr &column, const View &panel,
                      const std::optional<Expr> &end,
                      const std::optional<Expr> &ahead) const {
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
    sums[last] = sliceLanes(e, sums[last], 0, (panel.shape[1] - 1) % width + 1);
  int64_t columns = panel.shape[1];
  // Only the last vector of a row may be cut short.
  Value mask;
  if (end)
    mask = *e.getMask(form.real, width, *end - column - (columns - width));
  auto forEachSum = [&](const View &matrix, auto use) {
    // A complex addend has half as many columns.
    View part = isa<ComplexType>(matrix.element)
                    ? matrix.slice(1, column >> 1, 1)
                    : matrix.slice(1, column, 1);
    Value *sum = sums.begin();
    for (const Expr &row : rows) {
      View line = part[row].settle(e);
      for (int64_t first = 0; first < columns; first += width)
        use(*sum++, line, first, std::min(width, columns - first),
            first + width < columns ? Value() : mask);
    }
  };
  // All reads come first, for the sake of a row that comes twice.
  if (product.addend)
    forEachSum(*product.addend, [&](Value &sum, const View &line,
                                    const Expr &first, int64_t count,
                                    Value cut) {
      Lanes old = cut ? e.load(line[first].getAddress(e), form.real, count, cut,
                               e.getZeros(form.real, count))
                      : form.readAddend(e, line, first, count);
      sum = *(e(sum) + e(old[0]));
    });
  // With a branch for each sum, LLVM would compute them one after another.
  View result = product.result;
  auto writeAll = [&](bool streams, bool isCut) {
    result.streams = streams ? e.get(1, e.getI1Type()) : Value();
    forEachSum(result, [&](Value sum, const View &line, const Expr &first,
                           int64_t count, Value cut) {
      if (isCut && cut)
        e.store(line[first].getAddress(e), {sum}, cut);
      else
        line.write(e, first, count, e.convert({sum}, line.element));
    });
  };
  if (end) {
    // Without AVX-512, a masked store is slow even if its mask is full.
    e.when(
        e.target.hasAVX512 ? 0 : *end - column >= columns,
        [&] { writeAll(false, false); }, [&] { writeAll(false, true); });
    return;
  }
  e.when(
      result.streams ? e(result.streams) : 0, [&] { writeAll(true, false); },
      [&] { writeAll(false, false); });
}

View Strip::getLeftRow(const Expr &row) const {
  View line = product.a[row].settle(e);
  // Otherwise LLVM derives each row from the one before, on every trip. With
  // AVX-512, only the exact product gains.
  bool hides = e.target.vectorRegisters == 16 ||
               (e.target.hasAVX512 && product.a.shape[1] == 1);
  if (hides && !product.a.strides[0].getConstant())
    line.base = hideFromLLVM(e, line.base);
  return line;
}

Emitter::Values Strip::multiply(const View &panel,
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
  bool hasRoom = count < 16 && count + vectors + 3 <= e.target.vectorRegisters;
  int64_t unroll = product.depth.is(depth) && depth * count <= 256
                       ? depth
                       : std::gcd(depth, hasRoom ? kUnrolling : 1);
  Expr done = 0;
  // The exact product has no known depth. Its strides keep its loads in
  // order, so it can take two steps at once.
  if (depth == 1 && count >= 12 && !product.depth.getConstant()) {
    done = product.depth & -2;
    sums = addSteps(left, panel, 0, done, 2, sums, coming);
  }
  return addSteps(left, panel, done, product.depth, unroll, sums);
}

Emitter::Values Strip::addSteps(ArrayRef<View> left, const View &panel,
                                const Expr &begin, const Expr &end,
                                int64_t unroll, ValueRange sums,
                                const std::optional<View> &coming) const {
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

void callProduct(VectorEmitter &e, StringRef purpose, const Product &product,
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

} // namespace mlir::tile::cpu

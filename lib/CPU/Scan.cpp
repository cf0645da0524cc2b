// Scans of a built-in kind.
//
// Along the last axis, each vector is scanned by shifts of 1, 2, 4, ... lanes
// and then combined with the total so far. Along any other, each lane runs on
// its own.

#include "Elementwise.h"

namespace mlir::tile::cpu {
namespace {

class Scanner {
public:
  Scanner(VectorEmitter &e, ScanOp op, Source input, View output)
      : e(e), kind(*op.getKind()), isUnsigned(op.getIsUnsigned()),
        isReverse(op.getReverse()), source(std::move(input)),
        result(std::move(output)),
        type(isHalfType(result.element) ? e.getF32Type() : result.element),
        width(std::min(source.getNativeWidth(e), e.getNativeWidth(type))),
        isAcrossLanes(std::cmp_equal(op.getAxis(), result.getVectorAxis())) {
    source.putLast(op.getAxis(), result);
  }

  void emit() {
    ArrayRef<int64_t> shape = result.shape;
    e.nest(shape.drop_back(isAcrossLanes ? 1 : 2), [&](ArrayRef<Expr> at) {
      if (isAcrossLanes)
        return scanRow(source.getRow(e, at), result[at]);
      e.forEachVector(shape.back(), 4 * width, 1, [&](Expr first, int64_t n) {
        scanColumns(at, first, n);
      });
    });
  }

private:
  Value combine(Value a, Value b) {
    return combineLanes(e, kind, isUnsigned, {a}, {b})[0];
  }

  Value getIdentities(int64_t count) {
    // Adding a negative zero changes no number.
    return e.get(kind == ReduceKind::Add ? Expr(-0.0)
                                         : getIdentity(kind, isUnsigned, type),
                 VectorType::get(count, type));
  }

  Value read(const Source &row, const Expr &first, int64_t count) {
    return e.convert(row.read(e, first, count), type)[0];
  }

  /// Returns the new total, in all lanes.
  Value scanVector(const Source &in, const View &out, const Expr &first,
                   int64_t count, Value total) {
    int64_t lanes = getWidth(total);
    Value x = sliceLanes(e, read(in, first, count), 0, lanes);
    for (int64_t shift = 1; shift < count; shift *= 2)
      x = combine(shuffle(e, x, getIdentities(lanes), lanes,
                          [&](int64_t i) {
                            int64_t from = isReverse ? i + shift : i - shift;
                            return from >= 0 && from < count ? from : lanes + i;
                          }),
                  x);
    out.write(
        e, first, count,
        e.convert({sliceLanes(e, combine(total, x), 0, count)}, out.element));
    return combine(total, shuffle(e, x, x, lanes, [&](int64_t) {
                     return isReverse ? 0 : count - 1;
                   }));
  }

  void scanRow(const Source &in, const View &out) {
    int64_t n = out.shape[0];
    int64_t lanes = std::min(width, roundUpToPowerOf2(n));
    int64_t rest = n % lanes;
    Value total = e.loop(
        0, n - rest, lanes, getIdentities(lanes),
        [&](Expr i, ValueRange carried) {
          return Emitter::Values{scanVector(
              in, out, isReverse ? n - lanes - i : i, lanes, carried[0])};
        })[0];
    if (rest != 0)
      scanVector(in, out, isReverse ? 0 : n - rest, rest, total);
  }

  void scanColumns(ArrayRef<Expr> at, const Expr &first, int64_t count) {
    int64_t n = result.shape[at.size()];
    Emitter::Values totals;
    for (int64_t done = 0; done < count; done += width)
      totals.push_back(getIdentities(std::min(width, count - done)));
    e.loop(0, n, 1, totals, [&](Expr i, ValueRange carried) {
      SmallVector<Expr> position(at);
      position.push_back(isReverse ? n - 1 - i : i);
      Source row = source.getRow(e, position);
      Emitter::Values next(carried);
      for (auto [k, total] : llvm::enumerate(next)) {
        Expr column = first + k * width;
        total = combine(total, read(row, column, getWidth(total)));
        result[position].write(e, column, getWidth(total),
                               e.convert({total}, result.element));
      }
      return next;
    });
  }

  VectorEmitter &e;
  ReduceKind kind;
  bool isUnsigned;
  bool isReverse;
  Source source;
  View result;
  Type type;
  int64_t width;
  bool isAcrossLanes;
};

} // namespace

void emitScan(VectorEmitter &e, ScanOp op, Source source, View result) {
  Scanner(e, op, std::move(source), std::move(result)).emit();
}

} // namespace mlir::tile::cpu

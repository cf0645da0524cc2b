// FFTs by Stockham's method, which needs no reordering.
//
// In each pass the threads share out the butterflies, do them in registers, and
// exchange the points through shared memory. A pass holds all its points before
// it writes any, so all passes can use the same bytes. If the tile's layout is
// that of the first or the last pass, that pass skips shared memory.

#include "Anchors.h"
#include "Generators.h"
#include "TileDialect/Codegen/Butterfly.h"
#include "TileDialect/Codegen/FFTPlan.h"

namespace mlir::tile::device {
namespace {

/// The points between two passes, by their row-major position.
struct Exchange {
  Value buffer;
  /// To spread writes over the banks, the position's bits from `shift` up flip
  /// those of `mask`.
  int64_t shift = 0;
  int64_t mask = 0;
};

class Transformer {
public:
  Transformer(ThreadEmitter &e, FFTOp op, const Tile &source)
      : e(e), op(op), source(source), length(op.getLength()),
        total(op.getType().getNumElements()),
        inner(ShapedType::getNumElements(
            op.getType().getShape().drop_front(op.getTransformAxis() + 1))),
        neighbours(countFFTNeighbours(op, e.threads)),
        dense(getDenseLayout(op.getType().getShape(), source.element)) {}

  Tile emit() {
    std::vector<int64_t> radices = getRadices(op, e.threads);
    if (radices.empty())
      return source;
    Exchange from;
    if (!fitsRegisters(radices.front()))
      from.buffer = stage(e, source, dense).buffer;
    for (int64_t next : radices) {
      radix = next;
      SmallVector<Values> points = transform(from);
      if (span * radix == length && fitsRegisters(radix))
        return gather(points);
      from = scatter(points);
      span *= radix;
    }
    return fetch(e, {dense, from.buffer}, source.layout);
  }

private:
  bool fitsRegisters(int64_t passRadix) const {
    return getPassLayout(op, passRadix, e.threads) == source.layout;
  }

  int64_t countButterflies() const { return total / radix; }
  int64_t countRounds() const {
    return llvm::divideCeil(countButterflies(), e.threads);
  }
  /// From one input of a butterfly to the next.
  int64_t getStep() const { return length / radix * inner; }

  /// That of thread 0.
  int64_t getFirstButterfly(int64_t round) const {
    return (round - round % neighbours) * e.threads + round % neighbours;
  }
  /// Threads that have none repeat the work of others.
  Expr getButterfly(int64_t round) {
    Expr number = e.thread * neighbours + getFirstButterfly(round);
    return (round + 1) * e.threads <= countButterflies()
               ? number
               : number % countButterflies();
  }
  Expr getFirstInput(const Expr &butterfly) const {
    return butterfly / getStep() * (length * inner) + butterfly % getStep();
  }

  Value getAddress(const Exchange &exchange, const Expr &position) {
    Expr flips = (position >> exchange.shift) & exchange.mask;
    return e.advance(exchange.buffer,
                     (position ^ flips) * getByteSize(source.element));
  }

  /// The inverse is the forward transform with the parts exchanged.
  ComplexExpr split(Value z, bool swaps) {
    Expr re = e(e.createOrFold<complex::ReOp>(z));
    Expr im = e(e.createOrFold<complex::ImOp>(z));
    return swaps ? ComplexExpr{im, re} : ComplexExpr{re, im};
  }

  /// For each input but the first, a row with its factor at each place in the
  /// span.
  Value getTwiddles() {
    std::vector<std::complex<double>> factors;
    for (int64_t q = 1; q < radix; ++q)
      for (int64_t k = 0; k < span; ++k)
        factors.push_back(getTwiddle(q * k, span * radix));
    return e.toGlobal(getConstantAddress(
        e, getComplexAttr(
               RankedTensorType::get(std::ssize(factors), source.element),
               factors)));
  }

  /// The outputs of this thread's butterfly in each round.
  SmallVector<Values> transform(const Exchange &from) {
    if (from.buffer)
      e.announce(AccessKind::Reads, from.buffer);
    Values zeros(neighbours, e.getZero(source.element));
    Value twiddles = span > 1 ? getTwiddles() : Value();
    SmallVector<Values> points;
    for (int64_t round = 0; round < countRounds(); round += neighbours) {
      Expr butterfly = getButterfly(round);
      Expr first =
          getFirstInput(from.buffer ? butterfly : getFirstButterfly(round));
      Expr place = butterfly / inner % span;
      SmallVector<SmallVector<ComplexExpr>, 2> inputs(neighbours);
      for (int64_t q : llvm::seq(radix)) {
        Expr position = first + q * getStep();
        Values x = from.buffer ? e.load(getAddress(from, position), 1, zeros)
                               : Values();
        Values factors;
        if (twiddles && q > 0)
          factors = e.load(e.advance(twiddles, (place + (q - 1) * span) *
                                                   getByteSize(source.element)),
                           1, zeros);
        for (auto [i, input] : llvm::enumerate(inputs)) {
          ComplexExpr z =
              split(from.buffer ? x[i] : source[*position.getConstant() + i],
                    op.getInverse());
          input.push_back(
              factors.empty() ? z : z * split(factors[i], /*swaps=*/false));
        }
      }
      for (const SmallVector<ComplexExpr> &x : inputs)
        points.push_back(llvm::map_to_vector(
            emitButterfly(x), [&](const ComplexExpr &y) -> Value {
              return complex::CreateOp::create(
                  e, source.element, *(op.getInverse() ? y.im : y.re),
                  *(op.getInverse() ? y.re : y.im));
            }));
    }
    return points;
  }

  Exchange scatter(ArrayRef<Values> points) {
    constexpr int64_t kBankBytes = 128;
    int64_t line = kBankBytes / getByteSize(source.element);
    // Neighbouring threads write runs of this length, `radix` runs apart.
    int64_t run = span * inner;
    Exchange to{e.allocate(llvm::alignTo(dense.bytes, kBankBytes))};
    if (int64_t own = std::max(run, neighbours);
        span * radix < length && own < line &&
        llvm::isPowerOf2_64(own * radix)) {
      to.shift = llvm::Log2_64(std::max(own * radix, line) / own);
      to.mask = line - own;
    }
    e.announce(AccessKind::Writes, to.buffer);
    // A vector has neighbouring outputs of one butterfly in the first pass, and
    // after that the same output of neighbouring ones.
    bool isAlong = run == 1;
    for (int64_t round = 0; round < countRounds();
         round += isAlong ? 1 : neighbours) {
      Expr butterfly = getButterfly(round);
      Expr first = butterfly / run * (run * radix) + butterfly % run;
      int64_t left = countButterflies() - round * e.threads;
      Expr isOwn = left >= e.threads ? Expr(1) : e.thread < left;
      for (int64_t q = 0; q < radix; q += isAlong ? neighbours : 1)
        e.store(getAddress(to, first + q * run), isOwn,
                llvm::map_to_vector(llvm::seq(neighbours), [&](int64_t i) {
                  return isAlong ? points[round][q + i] : points[round + i][q];
                }));
    }
    return to;
  }

  Tile gather(ArrayRef<Values> points) {
    DenseMap<Index, Value> found;
    for (auto [round, outputs] : llvm::enumerate(points))
      for (auto [q, value] : llvm::enumerate(outputs))
        found[*getFirstInput(getFirstButterfly(round)).getConstant() +
              q * getStep()] = value;
    return {source.layout, source.element,
            [&](Index index) { return found[index]; }};
  }

  ThreadEmitter &e;
  FFTOp op;
  const Tile &source;
  int64_t length;
  int64_t total;
  /// The elements in the axes after that of the transform.
  int64_t inner;
  /// So many rounds in a row share each access.
  int64_t neighbours;
  SharedLayout dense;
  /// Of the current pass, and the product of the earlier ones.
  int64_t radix = 1;
  int64_t span = 1;
};

} // namespace

Tile emitFFT(ThreadEmitter &e, FFTOp op, const Tile &source) {
  return Transformer(e, op, source).emit();
}

} // namespace mlir::tile::device

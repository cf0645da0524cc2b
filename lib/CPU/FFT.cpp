// Generated Fourier transforms.
//
// The building block transforms a sequence of vectors, each lane on its own, by
// in-place decimation in frequency. Real and imaginary parts have separate
// vectors and all lanes share their twiddles, so it needs no shuffles. Its last
// pass moves whole vectors, which undoes the digit reversal at no cost.
//
// Along any axis but the last, the lanes are neighbours on the last axis. Along
// the last, a row of n = r * m points is read as an r-by-m matrix:
//
//   x[j + m * q]  --radix r over q, lanes j-->  twiddle  --transpose-->
//                 --length m over j, lanes k-->  y[k + r * l]

#include "Elementwise.h"
#include "TileDialect/Codegen/Butterfly.h"
#include "TileDialect/Codegen/FFTPlan.h"

#include <cmath>

namespace mlir::tile::cpu {
namespace {

class FFTEmitter {
public:
  FFTEmitter(VectorEmitter &e, FFTOp op, Source input, View output)
      : e(e), source(std::move(input)), result(std::move(output)),
        inverse(op.getInverse()), n(op.getLength()),
        part(getPartType(result.element)), width(e.getNativeWidth(part)),
        maxRadix(e.target.vectorRegisters >= 32 ? 16 : 10) {
    isLastAxis = op.getTransformAxis() == result.getVectorAxis();
    source.putLast(op.getTransformAxis(), result);
  }

  void emit() {
    int64_t rank = result.getRank();
    if (!isLastAxis)
      return emitAcrossLanes();
    // Rows too short to fill vectors are better transposed, if there are many.
    int64_t rows = rank > 1 ? result.shape[rank - 2] : 1;
    int64_t radix = chooseFirstRadix();
    double transposed = static_cast<double>(ceilDiv(rows, width)) *
                        (getPassesCost(n) + 2 * getTransposeCost(n));
    if (transposed < static_cast<double>(rows) * getRowCost(radix) &&
        rows > 1 && n <= width * width)
      return emitTransposed();
    e.nest(ArrayRef(result.shape).drop_back(), [&](ArrayRef<Expr> at) {
      emitRow(source.getRow(e, at), result[at], radix);
    });
  }

private:
  using Load = function_ref<ComplexExpr(const Expr &)>;
  using Store = function_ref<void(const Expr &, const ComplexExpr &)>;

  // Costs are in cycles, roughly, and serve only to compare plans.
  double getButterflyCost(int64_t radix) const {
    auto r = static_cast<double>(radix);
    double perPoint = getSmallestFactor(radix) == radix ? r / 2 : std::log2(r);
    return r * (2.5 + perPoint + (3 * radix > e.target.vectorRegisters));
  }
  double getPassesCost(int64_t length) const {
    double cost = 0;
    for (int64_t radix : chooseRadices(length, maxRadix))
      cost +=
          static_cast<double>(ceilDiv(length, radix)) * getButterflyCost(radix);
    return cost;
  }
  double getTransposeCost(int64_t vectors) const {
    return static_cast<double>(vectors) * (1 + std::log2(width)) / 2;
  }
  double getRowCost(int64_t radix) const {
    int64_t m = n / radix;
    return static_cast<double>(ceilDiv(m, width)) *
               (getButterflyCost(radix) + getTransposeCost(radix)) +
           static_cast<double>(ceilDiv(radix, width)) *
               (getPassesCost(m) + static_cast<double>(m));
  }
  int64_t chooseFirstRadix() const {
    int64_t best = getSmallestFactor(n);
    for (int64_t radix = best; radix <= kLargestPrimeRadix; ++radix)
      if (n % radix == 0 &&
          (radix <= 16 || getSmallestFactor(radix) == radix) &&
          getRowCost(radix) < getRowCost(best))
        best = radix;
    return best;
  }

  /// The inverse is the forward transform with the two parts exchanged.
  ComplexExpr read(const Source &row, const Expr &first, int64_t count,
                   int64_t lanes) {
    Lanes z = row.read(e, first, count);
    return {e(sliceLanes(e, z[inverse], 0, lanes)),
            e(sliceLanes(e, z[!inverse], 0, lanes))};
  }
  void write(const View &row, const Expr &first, int64_t count,
             const ComplexExpr &z) {
    Lanes lanes(2);
    lanes[inverse] = sliceLanes(e, *z.re, 0, count);
    lanes[!inverse] = sliceLanes(e, *z.im, 0, count);
    row.write(e, first, count, lanes);
  }

  /// AVX2 parts and joins complex numbers within each half of a vector, which
  /// exchanges its second and third quarters. This gives the element of a lane
  /// in that order, and also the lane of an element.
  int64_t getMixedLane(int64_t lane) const {
    int64_t quarter = lane / (width / 4);
    return quarter == 1 || quarter == 2 ? lane ^ (3 * width / 4) : lane;
  }
  /// Lanes that stay in that order save a shuffle of each vector.
  bool mayMix(int64_t lanes) const {
    return e.target.vectorBytes == 32 && lanes == width;
  }
  ComplexExpr mixLanes(const ComplexExpr &z) {
    auto mix = [&](const Expr &x) {
      return e(shuffle(e, *x, *x, width,
                       [&](int64_t lane) { return getMixedLane(lane); }));
    };
    return {mix(z.re), mix(z.im)};
  }

  /// `pair` has the shape [2, lanes]. With a stride of 0 it is broadcast.
  ComplexExpr load(const View &pair) {
    int64_t lanes = pair.shape[1];
    auto get = [&](int64_t i) {
      return e(splat(e, pair[Expr(i)].read(e, 0, lanes)[0], lanes));
    };
    return {get(0), get(1)};
  }
  void store(const View &pair, const ComplexExpr &z) {
    pair[Expr(0)].write(e, 0, pair.shape[1], {*z.re});
    pair[Expr(1)].write(e, 0, pair.shape[1], {*z.im});
  }

  /// The twiddles of the first pass over `length` points, with the shape
  /// [j / lanes, q - 1, 2, lanes].
  View getTwiddles(int64_t length, int64_t radix, int64_t lanes,
                   bool isMixed = false) {
    int64_t groups = ceilDiv(length / radix, lanes);
    SmallVector<double> values;
    for (int64_t group = 0; group < groups; ++group)
      for (int64_t q = 1; q < radix; ++q) {
        size_t re = values.size();
        values.resize(re + 2 * lanes);
        for (int64_t lane = 0; lane < lanes; ++lane) {
          std::complex<double> w = getTwiddle(
              (group * lanes + (isMixed ? getMixedLane(lane) : lane)) * q,
              length);
          values[re + lane] = w.real();
          values[re + lanes + lane] = w.imag();
        }
      }
    auto type = RankedTensorType::get(std::ssize(values), part);
    DenseElementsAttr table =
        part.isF64()
            ? DenseElementsAttr::get(type, ArrayRef(values))
            : DenseElementsAttr::get(type, ArrayRef(SmallVector<float>(
                                               values.begin(), values.end())));
    return View::of(getConstantAddress(e, table), part,
                    {groups, radix - 1, 2, lanes});
  }

  /// One butterfly on the points `first + q * step`.
  void emitButterflyAt(Load from, int64_t radix, const Expr &first,
                       int64_t step, ButterflyOutput to) {
    emitButterfly(radix, [&](int64_t q) { return from(first + q * step); }, to);
  }

  /// Transforms each lane of a sequence of vectors. `work` has the shape
  /// [length, 2, lanes], and `input` may read from it.
  void transformLanes(const View &work, Load input, Store output) {
    int64_t total = work.shape[0];
    std::vector<int64_t> radices = chooseRadices(total, maxRadix);
    if (radices.empty())
      return output(0, input(0));
    auto fromWork = [&](const Expr &i) { return load(work[i]); };
    Load from = input;
    int64_t length = total;
    ArrayRef<int64_t> early = ArrayRef(radices).drop_back();
    for (int64_t radix : early) {
      int64_t m = length / radix;
      View twiddles = getTwiddles(length, radix, 1)
                          .broadcast({m, radix - 1, 2, work.shape[2]});
      e.nest({total / length, m}, [&](ArrayRef<Expr> at) {
        Expr first = at[0] * length + at[1];
        emitButterflyAt(
            from, radix, first, m, [&](int64_t q, const ComplexExpr &z) {
              store(work[first + q * m],
                    q == 0 ? z : z * load(twiddles[{at[1], q - 1}]));
            });
      });
      from = fromWork;
      length = m;
    }

    // The digits of a position, reversed, are those of its frequency. Counting
    // up the frequency makes the stores sequential.
    SmallVector<int64_t> digits(llvm::reverse(early));
    e.nest(digits, [&](ArrayRef<Expr> at) {
      Expr frequency = 0;
      Expr position = 0;
      int64_t weight = length;
      for (auto [digit, radix] : llvm::zip(at, digits)) {
        frequency = frequency * radix + digit;
        position = position + digit * std::exchange(weight, weight * radix);
      }
      emitButterflyAt(from, length, position, 1,
                      [&](int64_t q, const ComplexExpr &z) {
                        output(frequency + q * (total / length), z);
                      });
    });
  }

  void emitAcrossLanes() {
    e.nest(ArrayRef(result.shape).drop_back(2), [&](ArrayRef<Expr> at) {
      auto rowAt = [&](const Expr &j) {
        SmallVector<Expr> position(at);
        position.push_back(j);
        return position;
      };
      e.forEachVector(result.shape.back(), width, 1,
                      [&](Expr first, int64_t count) {
                        int64_t lanes = roundUpToPowerOf2(count);
                        auto mix = [&](const ComplexExpr &z) {
                          return mayMix(lanes) && !source.map ? mixLanes(z) : z;
                        };
                        transformLanes(
                            View::allocate(e, part, {n, 2, lanes}),
                            [&](const Expr &j) {
                              return mix(read(source.getRow(e, rowAt(j)), first,
                                              count, lanes));
                            },
                            [&](const Expr &k, const ComplexExpr &z) {
                              write(result[rowAt(k)], first, count, mix(z));
                            });
                      });
    });
  }

  void emitTransposed() {
    View rows = source.inputs.empty() ? View() : source.inputs.front();
    if (source.map) {
      rows = View::allocate(e, result.element, result.shape);
      source.outputs.emplace_back(source.result, rows);
      emitMap(e, source);
    }
    auto order = llvm::to_vector(llvm::seq(result.getRank()));
    std::swap(order.back(), order[order.size() - 2]);
    View target = result.transpose(order);
    source = Source(makeReadable(e, rows.transpose(order)));
    result = View::allocate(e, target.element, target.shape);
    emitAcrossLanes();
    copy(e, result, target);
  }

  void emitRow(const Source &in, const View &out, int64_t radix) {
    int64_t m = n / radix;
    int64_t inLanes = std::min(width, roundUpToPowerOf2(m));
    int64_t outLanes = std::min(width, roundUpToPowerOf2(radix));
    int64_t groups = ceilDiv(radix, outLanes);
    View work = View::allocate(e, part, {groups, m, 2, outLanes});
    bool mixesIn = mayMix(inLanes) && !in.map;
    bool mixesOut = mayMix(outLanes);
    View twiddles = getTwiddles(n, radix, inLanes, mixesIn);

    e.forEachVector(m, inLanes, 1, [&](Expr first, int64_t count) {
      SmallVector<ComplexExpr> y(radix);
      emitButterflyAt(
          [&](const Expr &j) {
            ComplexExpr z = read(in, j, count, inLanes);
            return mixesIn ? mixLanes(z) : z;
          },
          radix, first, m,
          [&](int64_t q, const ComplexExpr &z) {
            y[q] = q == 0 || m == 1
                       ? z
                       : z * load(twiddles[{first >> llvm::Log2_64(inLanes),
                                            q - 1}]);
          });
      y.resize(groups * outLanes, ComplexExpr(y.back()));
      for (int64_t group = 0; group < groups; ++group)
        for (int64_t i : {0, 1}) {
          SmallVector<Value> columns = e.transpose(
              llvm::map_to_vector(llvm::seq(outLanes), [&](int64_t lane) {
                const ComplexExpr &z =
                    y[group * outLanes +
                      (mixesOut ? getMixedLane(lane) : lane)];
                return *(i == 0 ? z.re : z.im);
              }));
          for (int64_t j = 0; j < count; ++j)
            work[{group, first + j, i}].write(
                e, 0, outLanes, {columns[mixesIn ? getMixedLane(j) : j]});
        }
    });

    e.forEachVector(radix, outLanes, 1, [&](Expr first, int64_t count) {
      View points = work[first >> llvm::Log2_64(outLanes)];
      transformLanes(
          points, [&](const Expr &j) { return load(points[j]); },
          [&](const Expr &k, const ComplexExpr &z) {
            write(out, first + k * radix, count, mixesOut ? mixLanes(z) : z);
          });
    });
  }

  VectorEmitter &e;
  Source source;
  View result;
  bool inverse;
  bool isLastAxis = false;
  int64_t n;
  Type part;
  int64_t width;
  int64_t maxRadix;
};

} // namespace

void emitFFT(VectorEmitter &e, FFTOp op, Source source, View result) {
  FFTEmitter(e, op, std::move(source), std::move(result)).emit();
}

} // namespace mlir::tile::cpu

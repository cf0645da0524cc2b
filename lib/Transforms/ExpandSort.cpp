// Sorting, by a bitonic network on integers.
//
// Each key becomes an integer in the same order, with its position in the low
// bits. All are then distinct, which makes the sort stable, and the low bits of
// the sorted integers say where to gather each tile from.
//
// A position is written in digits of up to four bits. A round moves one digit
// to the front, so that a lane of a tile.simt holds all the elements that
// differ only in it, and does all the steps of the network on those bits.

#include "Expansions.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::tile {

static constexpr int64_t kDigitBits = 4;

/// A signed integer, as wide as the key, that sorts as the key should.
static Expr getRank(Emitter &e, SortOp op, Expr key) {
  Type type = key.getType();
  if (type.isIndex())
    key = e.toI64(*key);
  int64_t least = llvm::minIntN(key.getType().getIntOrFloatBitWidth());
  if (type.isFloat()) {
    Expr bits = e.bitcast(key, e.getIntegerType(type.getIntOrFloatBitWidth()));
    Expr size = bits & ~least;
    key = select(equal(key, key), select(bits < 0, -size, size), ~least);
  } else if (op.getIsUnsigned()) {
    key = key ^ least;
  }
  return op.getDescending() ? key ^ -1 : key;
}

namespace {

/// Compares the positions that differ in `bit`, while merging runs into ones of
/// `2^stage` elements.
struct Step {
  int64_t stage;
  int64_t bit;
};

/// Sorts the rows of some tiles, which together hold one integer for each
/// element, from its most significant part.
class Network {
public:
  Network(Emitter &e, Values rows)
      : e(e), words(std::move(rows)),
        bits(llvm::Log2_64(getShapeOf(words[0])[1])) {
    // Axis 0 is the batch, and the last is the lowest digit.
    for (int64_t left = bits; left > 0; left -= kDigitBits)
      shape.insert(shape.begin(), 1 << std::min(left, kDigitBits));
    shape.insert(shape.begin(), getShapeOf(words[0])[0]);
    order = llvm::to_vector(llvm::seq(std::ssize(shape)));
  }

  Values sort() {
    SmallVector<Step> steps;
    for (int64_t stage = 1; stage <= bits; ++stage)
      for (int64_t bit = stage - 1; bit >= 0; --bit) {
        if (!steps.empty() && getAxis(steps[0].bit) != getAxis(bit))
          runRound(std::exchange(steps, {}));
        steps.push_back({stage, bit});
      }
    runRound(steps);
    bringToFront(0);
    for (Value &word : words)
      word = reshape(e, word, {shape[0], int64_t{1} << bits});
    return words;
  }

private:
  int64_t getAxis(int64_t bit) const {
    return std::ssize(shape) - 1 - bit / kDigitBits;
  }

  /// The other axes take their own order.
  void bringToFront(int64_t axis) {
    Shape next = llvm::to_vector(llvm::seq(std::ssize(shape)));
    std::rotate(next.begin(), next.begin() + axis, next.begin() + axis + 1);
    Shape permutation = applyPermutation(invertPermutationVector(order), next);
    for (Value &word : words)
      word = transpose(e, reshape(e, word, applyPermutation(shape, order)),
                       permutation);
    order = next;
  }

  void exchange(Exprs &low, Exprs &high) {
    if (low.size() == 1) {
      Expr least = e.make<arith::MinSIOp>(*low[0], *high[0]);
      high[0] = e.make<arith::MaxSIOp>(*low[0], *high[0]);
      low[0] = least;
      return;
    }
    Expr swaps =
        (high[0] < low[0]) | (equal(high[0], low[0]) & (high[1] < low[1]));
    for (auto [a, b] : llvm::zip(low, high))
      std::tie(a, b) = std::pair(select(swaps, b, a), select(swaps, a, b));
  }

  /// Runs go up and down in turn: down where the bit `stage` of their position
  /// is set. If the lane's number holds that bit, the lane inverts its
  /// integers.
  void runSteps(ArrayRef<Step> steps, const Expr &lane,
                MutableArrayRef<Exprs> elements) {
    int64_t lowest = steps[0].bit / kDigitBits * kDigitBits;
    int64_t width = llvm::Log2_64(elements.size());
    bool isInverted = false;
    auto invert = [&](int64_t stage) {
      Expr down = lane >> (stage - width) & 1;
      for (size_t i = 0; i < words.size(); ++i) {
        Expr mask = -e(convertElements(e, *down, elements[0][i].getType()));
        for (Exprs &element : elements)
          element[i] = element[i] ^ mask;
      }
    };
    for (Step step : steps) {
      // Only the last stage of a round can reach past its digit.
      if (step.stage >= lowest + width && step.stage < bits &&
          !std::exchange(isInverted, true))
        invert(step.stage);
      size_t distance = size_t{1} << (step.bit - lowest);
      for (size_t i = 0; i < elements.size(); ++i) {
        bool isDown = i >> (step.stage - lowest) & 1;
        if (!(i & distance))
          exchange(elements[isDown ? i + distance : i],
                   elements[isDown ? i : i + distance]);
      }
    }
    if (isInverted)
      invert(steps.back().stage);
  }

  void runRound(ArrayRef<Step> steps) {
    int64_t axis = getAxis(steps[0].bit);
    int64_t count = shape[axis];
    bringToFront(axis);
    for (Value &word : words)
      word = reshape(e, word, {count, (shape[0] << bits) / count});
    words =
        emitLanes(e, ValueRange(words).getTypes(), words,
                  [&](const Expr &lane, ValueRange vectors) {
                    SmallVector<Exprs> elements(count);
                    for (auto [i, element] : llvm::enumerate(elements))
                      for (Value vector : vectors)
                        element.push_back(e.make<vector::ExtractOp>(vector, i));
                    runSteps(steps, lane, elements);
                    Values results;
                    for (auto [i, vector] : llvm::enumerate(vectors))
                      results.push_back(vector::FromElementsOp::create(
                          e, vector.getType(),
                          llvm::map_to_vector(elements, [&](const Exprs &x) {
                            return *x[i];
                          })));
                    return results;
                  });
  }

  Emitter &e;
  Values words;
  int64_t bits;
  Shape shape;
  /// The axes of `shape`, as `words` now has them.
  Shape order;
};

} // namespace

Values expandSort(Emitter &e, SortOp op) {
  int64_t axis = op.getSortedAxis();
  Value keys = isolateAxis(e, op.getInputs()[0], axis);
  ArrayRef<int64_t> shape = getShapeOf(keys);
  int64_t n = shape[1];
  if (n == 1)
    return op.getInputs();
  int64_t bits = llvm::Log2_64_Ceil(n);
  int64_t padded = int64_t{1} << bits;
  int64_t total = bits + 8 * getByteSize(getElementTypeOrSelf(keys));
  Type word = e.getIntegerType(total <= 32 ? 32 : 64);

  keys = transposeMatrices(e, StopGradientOp::create(e, keys));
  keys = slice(e, reshape(e, keys, {shape[0] * shape[2], n}), 1, 0, padded);
  Values words =
      mapMany(e, {keys, getPositions(e, keys, 1)}, [&](ArrayRef<Expr> x) {
        Expr rank = getRank(e, op, x[0]);
        // The padding goes last.
        if (n < padded)
          rank = select(x[1] < n, rank,
                        ~llvm::minIntN(rank.getType().getIntOrFloatBitWidth()));
        rank = e(convertElements(e, *rank, word));
        if (total > 64)
          return Exprs{rank, x[1]};
        return Exprs{rank << bits | e(convertElements(e, *x[1], word))};
      });
  Value last = slice(e, Network(e, words).sort().back(), 1, 0, n);
  Value sources = *(e(convertElements(e, last, e.getI32Type())) & (padded - 1));
  sources = transposeMatrices(e, reshape(e, sources, {shape[0], shape[2], n}));
  sources = reshape(e, sources, getShapeOf(op.getInputs()[0]));
  return llvm::map_to_vector(op.getInputs(), [&](Value tile) {
    return takeAlong(e, tile, axis, sources);
  });
}

} // namespace mlir::tile

#include "Tapes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/Support/xxhash.h"

namespace mlir::tile::device {

static constexpr int64_t kWordBytes = 4;

TapeCounts::TapeCounts(KernelOp kernel) {
  kernel.walk([&](Operation *op) {
    if (!isa<PushOp, PopOp>(op))
      return;
    if (auto simt = op->getParentOfType<SimtOp>())
      forLanes = std::max<int64_t>(
          forLanes, llvm::divideCeil(simt.getLanes(), *kernel.getThreads()));
    else
      forBlock = 1;
  });
}

static int64_t countValueWords(Type type) {
  if (isa<MemRefType>(type))
    return 2 * countWords(type);
  int64_t scalars = 1;
  if (auto vector = dyn_cast<VectorType>(type))
    scalars = vector.getNumElements();
  else if (isa<TensorType>(type))
    scalars = std::ssize(getLayout(type).getRegisters());
  return scalars * ThreadEmitter::countWords(getElementTypeOrSelf(type));
}

int64_t countTapeWords(Type type) { return countValueWords(type) + 1; }

/// Follows each value on the block's tape.
static Value getTag(ThreadEmitter &e, Type type) {
  return e.get(llvm::xxh3_64bits(debugString(type)), e.getI32Type());
}

Tapes::Tapes(ThreadEmitter &e, TapeCounts counts, Value memory,
             const Expr &capacity)
    : e(e), counts(counts), capacity(capacity),
      heights(allocateWords(e, counts.getTotal())) {
  Expr block = e.toI64(*e.make<gpu::BlockIdOp>(gpu::Dimension::x));
  bottom = e.advance(
      e.toGlobal(memory),
      (block * capacity * (counts.getTotal() * e.threads) + e.widen(e.thread)) *
          kWordBytes);
}

void Tapes::reset() {
  // Unrolled, so that the heights can stay in registers.
  constexpr int64_t kMostUnrolled = 64;
  auto clear = [&](const Expr &tape) {
    LLVM::StoreOp::create(e, e.get(0), e.advance(heights, tape * 8));
  };
  int64_t unrolled = std::min(counts.getTotal(), kMostUnrolled);
  llvm::for_each(llvm::seq(unrolled), clear);
  e.loop(unrolled, counts.getTotal(), 1, clear);
}

Value Tapes::getWord(Value first, int64_t word) {
  return e.advance(first, word * e.threads * kWordBytes);
}

Value Tapes::move(const std::optional<Expr> &round, int64_t words) {
  Expr tape = round ? *round + counts.forBlock : 0;
  Value cell = e.advance(heights, tape * 8);
  Expr height = e.make<LLVM::LoadOp>(e.getI64Type(), cell);
  Expr next = height + words;
  if (words > 0)
    e.require(next <= capacity, "not enough memory for the tape");
  else
    e.require(next >= 0, round
                             ? "the tape is empty"
                             : "the tape does not end in a value of this type");
  LLVM::StoreOp::create(e, *next, cell);
  return e.advance(bottom, (tape * capacity + (words > 0 ? height : next)) *
                               (e.threads * kWordBytes));
}

void Tapes::push(const std::optional<Expr> &round, Type type,
                 ArrayRef<Value> parts) {
  Values words;
  if (isa<MemRefType>(type))
    for (Value word :
         loadWords(e, packWords(e, parts),
                   SmallVector<Type>(countWords(type), e.getI64Type())))
      words.append(e.split(word));
  else
    for (Value part : parts)
      words.append(e.split(part));
  if (!round)
    words.push_back(getTag(e, type));
  Value first = move(round, std::ssize(words));
  for (auto [i, word] : llvm::enumerate(words))
    e.store(getWord(first, i), 1, word);
}

Values Tapes::pop(const std::optional<Expr> &round, Type type) {
  int64_t count = countValueWords(type);
  Value first = move(round, -count - !round);
  auto loadWord = [&](int64_t i) {
    return e.load(getWord(first, i), 1, e.getZero(e.getI32Type()))[0];
  };
  if (!round)
    e.require(equal(e(loadWord(count)), e(getTag(e, type))),
              "the tape does not end in a value of this type");
  Type scalar =
      isa<MemRefType>(type) ? e.getI64Type() : getElementTypeOrSelf(type);
  int64_t size = ThreadEmitter::countWords(scalar);
  Values parts;
  for (int64_t i = 0; i < count; i += size)
    parts.push_back(
        e.join(llvm::map_to_vector(llvm::seq(i, i + size), loadWord), scalar));
  return isa<MemRefType>(type) ? loadWords(e, packWords(e, parts), type)
                               : parts;
}

} // namespace mlir::tile::device

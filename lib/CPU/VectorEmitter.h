// An emitter that knows the processor's vectors and the thread's arena.

#ifndef TILE_LIB_CPU_VECTOREMITTER_H
#define TILE_LIB_CPU_VECTOREMITTER_H

#include "TileDialect/CPU/Target.h"
#include "TileDialect/Codegen/ABI.h"
#include "TileDialect/Codegen/CoreOps.h"
#include "TileDialect/IR/TileOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <map>

namespace mlir::tile::cpu {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kStreamAlignment = 16;

/// Neighbouring elements of a tile. Each part is a vector, or a scalar when all
/// lanes are equal. Only complex numbers have a second part.
using Lanes = SmallVector<Value, 2>;

/// Hands out ranges of the scratch memory while code is emitted. Code is
/// emitted in program order, so a range is free when its last handle is gone.
class Arena {
public:
  /// Points to the range's offset.
  using Handle = std::shared_ptr<const int64_t>;

  Handle allocate(int64_t bytes);
  /// A range that nothing else ever uses, so it lasts from block to block.
  int64_t reserve(int64_t bytes);
  /// The same for words, of which the first is -1 until a block of the launch
  /// sets it.
  int64_t reserveKey(int64_t words) {
    return keys.emplace_back(reserve(words * int64_t{sizeof(int64_t)}));
  }
  ArrayRef<int64_t> getKeys() const { return keys; }
  int64_t getSize() const { return size; }

private:
  /// From offset to size.
  std::map<int64_t, int64_t> taken;
  SmallVector<int64_t> keys;
  int64_t size = 0;
};

class VectorEmitter : public Emitter {
public:
  VectorEmitter(Location loc, Block *block, const Target &target, Value scratch)
      : Emitter(loc, block), target(target), scratch(scratch) {}

  /// How many elements of a type, or parts of complex ones, fill a register.
  int64_t getNativeWidth(Type element) const;

  Lanes split(Value scalar);
  Value join(const Lanes &scalar);
  Lanes splat(const Lanes &lanes, int64_t width);
  Lanes convert(const Lanes &lanes, Type to, bool isUnsigned = false);
  Lanes getZeros(Type element, int64_t width);
  /// The vector 0, 1, 2, ... of integers.
  Expr getLaneNumbers(int64_t width, Type integer);

  /// Selects the first `count` of `width` elements, as memory holds them.
  Expr getMask(Type element, int64_t width, const Expr &count);

  /// Reads `width` elements; a width of 0 gives a scalar. Those that a mask
  /// leaves out are taken from `others`.
  Lanes load(Value address, Type element, int64_t width, Value mask = {},
             const Lanes &others = {});
  void store(Value address, const Lanes &lanes, Value mask = {});
  /// Adds vectors to memory, with no synchronisation.
  void addTo(Value address, Type element, const Lanes &lanes, Value mask = {});
  /// Stores up to `count` elements, in whole pieces of `kStreamAlignment`
  /// bytes, without reading their cache lines first. `finishStreams` must
  /// follow before other threads look.
  void stream(Value address, Type element, const Lanes &lanes,
              const Expr &count);
  void finishStreams();
  /// Elements as memory holds them: one vector, with parts interleaved.
  Value toStorage(const Lanes &lanes);
  Value loadVector(Value address, VectorType type, Value mask = {},
                   Value others = {});
  void storeVector(Value address, Value vector, Value mask = {});
  /// Into the L1 cache, or else into L2.
  void prefetch(Value address, bool forWriting, bool intoL1 = true);

  /// Transposes a matrix whose rows are vectors; both extents are powers of 2.
  SmallVector<Value> transpose(ArrayRef<Value> rows);

  /// Covers `extent` elements with vectors of `width` and a narrower last one.
  void forEachVector(int64_t extent, int64_t width, int64_t unroll,
                     function_ref<void(Expr first, int64_t width)> body);

  const Target &target;
  Arena arena;
  Value scratch;
  /// For the bodies of loops whose length is not constant, but usually this.
  DenseMap<Block *, int64_t> usualTrips;

private:
  bool hasStreams = false;
};

/// The lanes of a vector; 0 for a scalar.
int64_t getWidth(Value value);
Value splat(Emitter &e, Value value, int64_t width);
/// Lane `i` is lane `source(i)` of `a` and `b` together.
Value shuffle(Emitter &e, Value a, Value b, int64_t width,
              function_ref<int64_t(int64_t)> source);
/// Lanes `first` to `first + width` of a vector; those past its end repeat the
/// last one.
Value sliceLanes(Emitter &e, Value vector, int64_t first, int64_t width);
Value concatLanes(Emitter &e, ArrayRef<Value> vectors);
/// Exchanges the odd blocks of `block` lanes in `a` with the even ones in `b`.
std::pair<Value, Value> exchangeBlocks(Emitter &e, Value a, Value b,
                                       int64_t block);
/// Whether any lane of a mask is set.
Expr anyLane(Emitter &e, const Expr &mask);

/// The sum of all lanes, as a vector of one.
Value sumLanes(Emitter &e, Value vector);

/// Must come before the plain addition that a `tile.atomic_add` becomes.
void awaitTurn(Emitter &e);
/// Runs `update` under the launch's lock. One lock around plain vector code
/// beats a compare-and-swap for each element, and serves every type.
void emitLocked(Emitter &e, function_ref<void()> update);

/// Whether `op` is an atomic update of tiles that has to hold that lock.
bool needsLock(Operation *op);

inline int64_t roundUpToPowerOf2(int64_t n) {
  return static_cast<int64_t>(llvm::PowerOf2Ceil(n));
}
inline int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

} // namespace mlir::tile::cpu

#endif

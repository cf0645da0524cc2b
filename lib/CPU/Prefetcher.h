// Fetches the tiles of a loop's next trip while the current one computes.
//
// A block tends to read its tile, compute, and write, in turn, so memory and
// arithmetic would each be idle while the other works. The processor's own
// prefetcher cannot run a whole tile ahead. This spreads prefetches evenly over
// the loops of the body.

#ifndef TILE_LIB_CPU_PREFETCHER_H
#define TILE_LIB_CPU_PREFETCHER_H

#include "View.h"

namespace mlir::tile::cpu {

class Prefetcher {
public:
  explicit Prefetcher(VectorEmitter &e) : e(e) {}

  /// Notes that the body uses `tile`, which moves `advance` elements each trip.
  /// If it `startsRows` of its array, it most likely covers them too.
  void add(View tile, const Expr &advance, bool startsRows, bool forWriting,
           const Expr &wanted);
  /// Inserts the prefetches, once the whole body has been emitted. If
  /// `isElementwise`, each of its loops moves data from or to memory.
  void insert(Block &body, bool isElementwise);

private:
  struct Stream {
    /// Three words for the next trip: the address of the tile that it should
    /// fetch, the bytes from one run of that tile to the next, and the stride
    /// within a run.
    Value next;
    int64_t bytes;
    int64_t runBytes;
    Expr freshBytes;
    bool forWriting;
    /// Whether a run may be of every other element.
    bool maySkip;
  };

  VectorEmitter &e;
  SmallVector<Stream> streams;
};

} // namespace mlir::tile::cpu

#endif

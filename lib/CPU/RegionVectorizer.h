// Runs the scalar region of a map, a reduction or tile.simt on many lanes at
// once.
//
// Each value is a list of parts: one for a real scalar, two for a complex one,
// and one for each element of a vector. A part is a native vector across the
// lanes, or a scalar if all lanes share it. Both sides of a branch run, under
// masks. Code with memory effects runs only while some lane is active, so it
// may use a shared address without a mask.

#ifndef TILE_LIB_CPU_REGIONVECTORIZER_H
#define TILE_LIB_CPU_REGIONVECTORIZER_H

#include "View.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::tile::cpu {

/// The tapes of all the lanes of a block. Slot `i` of every lane lies in row
/// `i`.
struct LaneTapes {
  /// Null if `function` has no such tapes.
  static std::optional<LaneTapes> create(VectorEmitter &e, Region &function);

  /// How many slots each lane has filled.
  View heights;
};

class RegionVectorizer {
public:
  /// `outside` maps the scalars that the region captures.
  RegionVectorizer(VectorEmitter &e, int64_t width, const IRMapping &outside)
      : e(e), width(width), outside(outside) {}

  /// Emits `body` for all lanes, and returns what it yields.
  SmallVector<Lanes> emit(Block &body, ArrayRef<Lanes> arguments);
  /// The same for the lanes of a tile.simt from number `first`.
  SmallVector<Lanes> emit(SimtOp op, const Expr &first, ArrayRef<Lanes> inputs,
                          const std::optional<LaneTapes> &laneTapes);

private:
  using Values = Emitter::Values;
  /// Integers that are `first + step * lane`; both are scalars.
  struct Ramp {
    Expr first;
    Expr step;
  };

  // RegionVectorizer.cpp: arithmetic and control flow.
  SmallVector<Lanes> emit(Block &block, ArrayRef<Lanes> arguments,
                          const Expr &active);
  SmallVector<Lanes> emit(Operation &op, const Expr &active);
  SmallVector<Lanes> emitElementwise(Operation &op, const Expr &active);
  Values emitPart(Operation &op, Values operands, const Expr &active);
  Values emitNested(scf::IfOp op, const Expr &active);
  Values emitNested(scf::ForOp op, const Expr &active);
  Values emitNested(scf::WhileOp op, const Expr &active);
  /// Emits a block that may have no active lane, and flattens what it yields.
  Values emitMasked(Block &block, ArrayRef<Lanes> arguments,
                    const Expr &active);
  Lanes lookup(Value value);
  SmallVector<Lanes> lookup(ValueRange range);
  Expr getVector(Value part) { return e(splat(e, part, width)); }
  /// All parts of all values, as vectors, for a region op to carry.
  Values flatten(ArrayRef<Lanes> all);
  Values getZeros(TypeRange types);
  Values blend(const Expr &mask, ValueRange a, ValueRange b);
  std::optional<Ramp> getRamp(Value part);
  void trackRamp(Operation &op, ValueRange operands, Value result);

  // LaneVectors.cpp: the ops of the vector dialect.
  SmallVector<Lanes> emitVectorOp(Operation &op);

  // LaneMemory.cpp: arrays, assertions and tapes.
  struct Places;
  Places locate(Value array, ValueRange indices, Expr active, bool clips);
  Lanes load(const Places &places);
  void store(const Places &places, const Lanes &lanes);
  void add(const Places &places, const Lanes &lanes);
  View spill(Type element, const Lanes &lanes);
  void forEachActive(const Expr &active,
                     function_ref<void(const Expr &lane)> body);
  /// Runs `body` for each active lane in turn, with the lane's address and
  /// value.
  Lanes forEachLane(const Places &places, const Lanes &lanes,
                    function_ref<Lanes(Value, const Lanes &)> body);
  Places moveTape(int64_t change, const Expr &active);
  SmallVector<Lanes> emitEffect(Operation &op, const Expr &active);

  VectorEmitter &e;
  int64_t width;
  const IRMapping &outside;
  DenseMap<Value, Lanes> values;
  DenseMap<Value, Ramp> ramps;
  /// Of a tile.simt.
  Expr firstLane;
  std::optional<LaneTapes> tapes;
};

/// The number of parts in a value of this type.
int64_t countParts(Type type);

/// A whole tile.simt. The results must not overlap the inputs.
void emitSimt(VectorEmitter &e, SimtOp op, ArrayRef<View> inputs,
              ArrayRef<View> results, const IRMapping &scalars,
              const std::optional<LaneTapes> &tapes);

} // namespace mlir::tile::cpu

#endif

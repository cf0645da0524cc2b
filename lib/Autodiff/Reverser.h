// Appends the reverse pass to a function, whose own body is the forward pass.
//
//   %y = scf.for %i ... iter_args(%p = %x) {    %y = scf.for ... {
//     %s = math.sin %p                            tile.push %p
//     scf.yield %s                                ... }
//   }                                           %dx = scf.for ... (%d = %dy) {
//                                                 %p = tile.pop
//                                                 scf.yield %d * cos %p }
//
// At the top of the function, forward values are simply still there. The
// reverse of a nested block starts by getting all of that block's values back:
// it computes again what it can, and takes the rest from the tape. Most of that
// is never used, and `removeDeadCode` takes it out again, pushes included.

#ifndef TILE_LIB_AUTODIFF_REVERSER_H
#define TILE_LIB_AUTODIFF_REVERSER_H

#include "Activity.h"
#include "TileDialect/Transforms/Tiles.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::tile {

class Reverser;

/// Cotangents of f16 and bf16 values are f32.
Type getCotangentType(Type type);
/// The array that sums the cotangents of an array or a scalar argument.
inline MemRefType getShadowType(Type argument) {
  return cast<MemRefType>(getGradientType(getCotangentType(argument)));
}

class Reverser {
public:
  using Values = Emitter::Values;

  Reverser(FunctionOpInterface function, const Activity &activity);

  /// Emits the reverse pass at the end of the function. Seeds are added before,
  /// and the cotangents of arguments taken after.
  LogicalResult run();
  /// Gives one op a rule of its own, whether or not it is active.
  void setRule(Operation *op, std::function<void()> rule);

  bool isActive(Value value) const { return activity.isActive(value); }
  /// A forward value, as the reverse pass can use it.
  Value getPrimal(Value value) const { return replayed.lookupOrDefault(value); }
  Values getPrimal(ValueRange values) const;
  /// The same, in the type of its cotangent.
  Expr getWide(Value value);
  /// The array that holds the cotangents of an active array.
  Value getShadow(Value array) const { return getPrimal(shadows.at(array)); }

  /// Removes the cotangent of `value`; null if it is zero.
  Value take(Value value);
  Value takeOrZero(Value value);
  /// Adds to the cotangent of `value`, if that is active.
  void add(Value value, Value cotangent);
  Value getSum(Value a, Value b);
  Value getZero(Value value);

  /// Emits the reverse of a nested block: from the cotangents of `outputs`,
  /// which may be null, to those of `inputs`. `known` gives some of its values.
  Values pullBack(Block &block, const IRMapping &known, ValueRange outputs,
                  ArrayRef<Value> cotangents, ValueRange inputs);
  /// The active values, other than arrays, that the regions of `op` capture.
  Values getCaptured(Operation *op) const;

  /// Fails the pass with an error on `op`.
  InFlightDiagnostic refuse(Operation *op);

  const Activity &activity;
  Emitter e;
  /// The forward pass's name for the shadow of each active array.
  DenseMap<Value, Value> shadows;
  /// In a kernel: the axes on which the grid may have more than one block.
  SmallVector<unsigned> gridAxes;

private:
  bool isRecomputable(Operation *op) const;
  void replay(Block &block, const IRMapping &known);
  void reverseOps(ArrayRef<Operation *> ops);

  FunctionOpInterface function;
  IRMapping replayed;
  DenseMap<Value, Value> cotangents;
  DenseMap<Operation *, std::function<void()>> ownRules;
  /// The ops that hold one with a rule of its own.
  DenseSet<Operation *> holders;
  int64_t slots = 0;
  bool hasFailed = false;
};

} // namespace mlir::tile

#include "TileDialect/Autodiff/Interfaces.h.inc"

namespace mlir::tile {

template <typename Op, typename Rule>
struct RuleModel
    : DifferentiableOpInterface::ExternalModel<RuleModel<Op, Rule>, Op> {
  void reverse(Operation *op, Reverser &r) const { Rule()(cast<Op>(op), r); }
};

/// Gives each of `Ops` a rule: a lambda with no captures, which takes the op
/// and the reverser.
template <typename... Ops, typename Rule>
void attachRule(MLIRContext &context, Rule) {
  (Ops::template attachInterface<RuleModel<Ops, Rule>>(context), ...);
}

/// The same for ops with one result. The lambda also takes its cotangent, and
/// is not called if that is zero.
template <typename... Ops, typename Rule>
void attachValueRule(MLIRContext &context, Rule) {
  attachRule<Ops...>(context, [](auto op, Reverser &r) {
    if (Value cotangent = r.take(op->getResult(0)))
      Rule()(op, r, cotangent);
  });
}

/// Sums `tile` over the axes on which broadcasting `type` to it would repeat.
Value sumTo(Emitter &e, Value tile, Type type);
/// Gives `pad`, which may be null, the part of `g` that was read from outside.
void addPadding(Reverser &r, Value pad, Value g, ValueRange offsets,
                ArrayRef<OpFoldResult> sizes);

void attachScalarRules(MLIRContext &context);
void attachVectorRules(MLIRContext &context);
void attachTileRules(MLIRContext &context);
void attachAlgebraRules(MLIRContext &context);
void attachIndexedRules(MLIRContext &context);
void attachMemoryRules(MLIRContext &context);
void attachRegionRules(MLIRContext &context);
void attachCallRule(MLIRContext &context);

} // namespace mlir::tile

#endif

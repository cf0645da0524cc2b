// Ties the reverse pass of a host function to the caller's arrays.
//
// Inside, every active array has a shadow in the accumulating form. Only once
// the reverse pass is written does it show which shadows can be the caller's
// own cotangents and gradients, and which need arrays of their own.

#include "DeadCode.h"
#include "FreshForm.h"
#include "HostArrays.h"
#include "Vjp.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::tile {

using Values = Emitter::Values;
using Pair = VjpOperands::Pair;

void checkArrays(func::FuncOp host, const VjpOperands &operands) {
  Accesses accesses(host);
  Emitter e(operands.start);
  DisjointArrays arrays;
  for (const Pair &pair : operands.pairs) {
    auto addPaired = [&](Value array, bool isWritten, StringRef what) {
      std::string name = ("the " + what + " of " + pair.name).str();
      arrays.add(array, isWritten, name);
      if (isArray(pair.primal))
        requireSameShape(e, pair.primal, array, name + " has another size");
    };
    if (unsigned effects = accesses.getEffects(pair.primal))
      arrays.add(pair.primal, effects != Access::Reads, pair.name);
    if (pair.gradient)
      addPaired(pair.gradient, true, "gradient");
    if (pair.cotangent && pair.cotangent != pair.gradient)
      addPaired(pair.cotangent, false, "cotangent");
  }
  arrays.emit(e);
}

static bool isChanged(func::FuncOp host, Value array) {
  return Accesses(host).getEffects(array) & (Access::Writes | Access::Adds);
}

static void assign(Emitter &e, Value source, Value target,
                   SymbolTable &symbols) {
  if (source.getType() == target.getType())
    memref::CopyOp::create(e, source, target);
  else
    launchAssignment(e, source, target, symbols);
}

static void bind(func::FuncOp host, const Pair &pair, Operation *start,
                 SymbolTable &symbols) {
  Emitter before(start);
  Value shadow = pair.shadow;
  if (!shadow) {
    if (pair.gradient && !pair.cotangent)
      emitClear(before, pair.gradient);
    return;
  }
  FreshForm fresh(host);
  if (!pair.gradient)
    fresh.dropLastClears(shadow);
  bool startsAsZero = !pair.cotangent && !fresh.overwriteFirst(shadow);

  Value own = pair.gradient;
  if (!own && !isChanged(host, shadow))
    own = pair.cotangent;
  if (own && (own.getType() == shadow.getType() ||
              fresh.narrow(shadow, getElementTypeOrSelf(own)))) {
    shadow.replaceAllUsesWith(own);
    shadow.getDefiningOp()->erase();
    shadow = own;
  }
  if (startsAsZero)
    emitClear(before, shadow);
  else if (pair.cotangent && pair.cotangent != shadow)
    assign(before, pair.cotangent, shadow, symbols);
  if (shadow == own)
    return;
  Emitter after(&host.front().back());
  if (pair.gradient)
    assign(after, shadow, pair.gradient, symbols);
  memref::DeallocOp::create(after, shadow);
}

/// Has the forward pass write to a copy, if it still writes to `array` at all.
static void keepUnchanged(func::FuncOp host, Value array, Operation *start) {
  if (!isChanged(host, array))
    return;
  Emitter e(start);
  Value copy = emitSnapshot(e, array);
  array.replaceUsesWithIf(copy, [&](OpOperand &use) {
    return start->isBeforeInBlock(
        host.front().findAncestorOpInBlock(*use.getOwner()));
  });
  e.setInsertionPoint(&host.front().back());
  memref::DeallocOp::create(e, copy);
}

void bindShadows(func::FuncOp host, const VjpOperands &operands,
                 ValueRange locals, bool keepsForward, SymbolTable &symbols) {
  // Each local shadow is freed, which keeps it alive. The placeholder does so
  // for the others.
  for (const Pair &pair : operands.pairs)
    if (pair.shadow)
      operands.start->insertOperands(0, pair.shadow);
  removeDeadCode(host, keepsForward, operands.start);
  removeMarks(host);
  operands.start->setOperands({});

  FreshForm fresh(host);
  for (Value shadow : locals) {
    Operation *allocation = shadow.getDefiningOp();
    if (allocation->getParentOp() == host) {
      fresh.dropLastClears(shadow);
      if (fresh.overwriteFirst(shadow))
        continue;
    }
    Emitter e(allocation->getNextNode());
    emitClear(e, shadow);
  }
  for (const Pair &pair : operands.pairs) {
    if (!isArray(pair.primal))
      continue;
    if (!keepsForward)
      keepUnchanged(host, pair.primal, operands.start);
    bind(host, pair, operands.start, symbols);
  }
}

} // namespace mlir::tile

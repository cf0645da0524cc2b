// Run-time checks on arrays and loops.

#include "Rewrites.h"
#include "TileDialect/IR/TileOps.h"
#include "TileDialect/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILEGUARD
#include "TileDialect/Transforms/Passes.h.inc"

static Expr getSize(Emitter &e, Value array, int64_t axis) {
  return e.toI64(memref::getMixedSize(e, e.getLoc(), array, axis));
}

static void guardAccess(Emitter &e, Operation *op, Value array,
                        ValueRange indices) {
  for (auto [axis, index] : llvm::enumerate(indices))
    e.require(below(e.toI64(index), getSize(e, array, axis)),
              op->getName().getStringRef() + " is outside its array on axis " +
                  Twine(axis));
}

static void guardPosition(Emitter &e, Operation *op, Value vector,
                          ArrayRef<int64_t> position,
                          const MutableOperandRange &dynamic) {
  OpOperand *next = dynamic.begin();
  for (auto [known, extent] : llvm::zip(position, getShapeOf(vector))) {
    if (ShapedType::isStatic(known))
      continue;
    Expr inside = below(e(next->get()), extent);
    e.require(inside, op->getName().getStringRef() + " is outside its vector");
    // Folding must not meet such a position either.
    next->set(*select(inside, e(next->get()), 0));
    ++next;
  }
}

static void guardSubView(Emitter &e, memref::SubViewOp op) {
  for (const auto &[axis, offset, size, stride] : llvm::enumerate(
           op.getMixedOffsets(), op.getMixedSizes(), op.getMixedStrides())) {
    Expr extent = getSize(e, op.getSource(), axis);
    Expr first = e.toI64(offset);
    Expr count = e.toI64(size);
    Expr inside = (count > 0) & below(first, extent);
    Expr last = first + e.multiplyChecked(count - 1, e.toI64(stride), inside);
    e.require((inside & below(last, extent)) |
                  (equal(count, 0) & !below(extent, first)),
              "memref.subview is outside its array on axis " + Twine(axis));
  }
}

/// Whether the axes, in order, lie in memory as one axis with a stride of
/// `step`. Empty arrays and axes of extent 1 fit any stride.
static Expr areContiguous(Emitter &e, memref::ExtractStridedMetadataOp array,
                          ArrayRef<int64_t> axes, Expr step) {
  Expr contiguous = 1;
  for (int64_t axis : llvm::reverse(axes)) {
    Expr size = e.toI64(array.getSizes()[axis]);
    contiguous = contiguous & (equal(size, 1) |
                               equal(e.toI64(array.getStrides()[axis]), step));
    step = step * size;
  }
  for (Value size : array.getSizes())
    contiguous = contiguous | equal(e.toI64(size), 0);
  return contiguous;
}

static void guardCast(Emitter &e, memref::CastOp op) {
  auto from = dyn_cast<MemRefType>(op.getSource().getType());
  auto to = dyn_cast<MemRefType>(op.getType());
  if (!from || !to || !to.isStrided())
    return;
  auto source = memref::ExtractStridedMetadataOp::create(e, op.getSource());
  auto check = [&](OpFoldResult actual, int64_t expected, const Twine &what) {
    if (ShapedType::isStatic(expected))
      e.require(equal(e.toI64(actual), expected),
                "memref.cast expected " + what + " to be " + Twine(expected));
  };
  auto [strides, offset] = to.getStridesAndOffset();
  for (auto [axis, size] : llvm::enumerate(source.getConstifiedMixedSizes()))
    check(size, to.getDimSize(axis), "the size of axis " + Twine(axis));
  if (from.getLayout().isIdentity() && to.getLayout().isIdentity())
    return;
  if (to.getLayout().isIdentity())
    e.require(
        areContiguous(e, source, llvm::to_vector(llvm::seq(to.getRank())), 1),
        "memref.cast to the identity layout needs a contiguous array; "
        "use the layout strided<[?, ...], offset: ?>");
  for (auto [axis, stride] :
       llvm::enumerate(source.getConstifiedMixedStrides()))
    check(stride, strides[axis], "the stride of axis " + Twine(axis));
  check(source.getConstifiedMixedOffset(), offset, "the offset");
}

static void guardCollapse(Emitter &e, memref::CollapseShapeOp op) {
  if (op.getSrcType().getLayout().isIdentity())
    return;
  auto source = memref::ExtractStridedMetadataOp::create(e, op.getSrc());
  for (const ReassociationIndices &group : op.getReassociationIndices()) {
    // The result takes the stride of the last axis that is not statically 1.
    ArrayRef<int64_t> axes = group;
    while (axes.size() > 1 && op.getSrcType().getDimSize(axes.back()) == 1)
      axes = axes.drop_back();
    e.require(areContiguous(e, source, axes,
                            e.toI64(source.getStrides()[axes.back()])),
              "memref.collapse_shape needs axes that are contiguous");
  }
}

static void guardExpand(Emitter &e, memref::ExpandShapeOp op) {
  SmallVector<OpFoldResult> sizes = op.getMixedOutputShape();
  for (auto [axis, group] : llvm::enumerate(op.getReassociationIndices())) {
    Expr fits = 1;
    Expr product = 1;
    for (int64_t part : group) {
      Expr size = e.toI64(sizes[part]);
      fits = fits & (size >= 0);
      product = e.multiplyChecked(product, size, fits);
    }
    e.require(fits & equal(product, getSize(e, op.getSrc(), axis)),
              "memref.expand_shape changes the number of elements on axis " +
                  Twine(axis));
  }
}

static void guardCopy(Emitter &e, memref::CopyOp op) {
  if (!isArrayType(op.getSource().getType()) ||
      !isArrayType(op.getTarget().getType()))
    return;
  for (int64_t axis : llvm::seq(std::ssize(getShapeOf(op.getSource()))))
    e.require(equal(getSize(e, op.getSource(), axis),
                    getSize(e, op.getTarget(), axis)),
              "memref.copy has different sizes on axis " + Twine(axis));
}

/// Whether the counter cannot pass the end of its type in any feasible time.
static bool cannotWrap(scf::ForOp loop) {
  std::optional<int64_t> begin = getConstantIntValue(loop.getLowerBound());
  std::optional<int64_t> step = getConstantIntValue(loop.getStep());
  Type type = loop.getInductionVar().getType();
  return step == 1 ||
         ((type.isIndex() || type.isInteger(64)) && begin && step &&
          llvm::isUInt<32>(*begin) && llvm::isUInt<16>(*step));
}

/// Makes the loop count its trips. A counter that steps over the end of its
/// type would wrap, and the loop would go on for ever.
static void countTrips(Emitter &e, scf::ForOp loop) {
  Expr begin = e(loop.getLowerBound());
  Expr end = e(loop.getUpperBound());
  Expr step = e(loop.getStep());
  loop.setLowerBound(e.get(0, step.getType()));
  loop.setUpperBound(*e.countTrips(begin, end, step, loop.getUnsignedCmp()));
  loop.setStep(e.get(1, step.getType()));
  loop.setUnsignedCmp(!step.getType().isIndex());
  replaceUses(e, loop.getInductionVar(),
              [&](Expr trip) { return begin + trip * step; });
}

/// A scalar region cannot fail, so there a bad step makes the loop empty.
static void guardLoop(Emitter &e, LoopLikeOpInterface loop) {
  auto forLoop = dyn_cast<scf::ForOp>(*loop);
  for (OpFoldResult step :
       loop.getLoopSteps().value_or(SmallVector<OpFoldResult>())) {
    auto value = dyn_cast<Value>(step);
    Expr amount = value ? e(value) : e.toI64(step);
    Expr advances =
        forLoop && forLoop.getUnsignedCmp() ? !equal(amount, 0) : amount > 0;
    if (!isInPureRegion(loop)) {
      e.require(advances, "the step of this loop is not positive");
    } else if (forLoop) {
      forLoop.setUpperBound(*select(advances, e(forLoop.getUpperBound()),
                                    e(forLoop.getLowerBound())));
    }
    // Folding must not meet a zero step either, though it is never reached.
    if (forLoop)
      forLoop.setStep(*select(advances, amount, 1));
  }
  if (forLoop && !cannotWrap(forLoop))
    countTrips(e, forLoop);
}

static void guardOp(Emitter &e, Operation *op) {
  llvm::TypeSwitch<Operation *>(op)
      .Case<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp>(
          [&](auto access) {
            guardAccess(e, op, access.getMemref(), access.getIndices());
          })
      .Case([&](vector::ExtractOp extract) {
        guardPosition(e, op, extract.getSource(), extract.getStaticPosition(),
                      extract.getDynamicPositionMutable());
      })
      .Case([&](vector::InsertOp insert) {
        guardPosition(e, op, insert, insert.getStaticPosition(),
                      insert.getDynamicPositionMutable());
      })
      .Case([&](memref::SubViewOp view) { guardSubView(e, view); })
      .Case([&](memref::CastOp cast) { guardCast(e, cast); })
      .Case([&](memref::CollapseShapeOp view) { guardCollapse(e, view); })
      .Case([&](memref::ExpandShapeOp view) { guardExpand(e, view); })
      .Case([&](memref::CopyOp copy) { guardCopy(e, copy); })
      .Case<memref::AllocOp, memref::AllocaOp>([&](auto alloc) {
        for (Value size : alloc.getDynamicSizes())
          e.require(e(size) >= 0, "this array has a negative size");
      })
      .Case([&](LoopLikeOpInterface loop) { guardLoop(e, loop); })
      .Default([&](Operation *) { guardArithmetic(e, op); });
}

namespace {
struct GuardPass : impl::TileGuardBase<GuardPass> {
  void runOnOperation() override {
    // A write to read-only memory would be a crash.
    for (auto global : getOperation().getOps<memref::GlobalOp>())
      global.setConstant(false);
    for (auto function : getOperation().getOps<FunctionOpInterface>()) {
      SmallVector<Operation *> ops;
      function.getFunctionBody().walk(
          [&](Operation *op) { ops.push_back(op); });
      if (ops.empty())
        continue;
      Emitter e(ops.front());
      for (Operation *op : ops) {
        e.setInsertionPoint(op);
        e.setLoc(op->getLoc());
        guardOp(e, op);
      }
    }
  }
};
} // namespace

} // namespace mlir::tile

#include "Outline.h"
#include "TileDialect/CPU/Passes.h"
#include "TileDialect/Codegen/CoreOps.h"
#include "TileLowering.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILECPUVECTORIZE
#include "TileDialect/CPU/Passes.h.inc"

static LogicalResult checkCoreOps(func::FuncOp function) {
  if (!function.getBody().hasOneBlock() || function.getNumResults() != 0 ||
      llvm::any_of(function.getArguments(), isTile))
    return function.emitError("cannot lower a function with tiles unless it "
                              "was a kernel; run tile-inline first");
  WalkResult walk = function.getBody().walk([](Operation *op) -> WalkResult {
    if (isCoreOpOnCPU(op))
      return WalkResult::advance();
    return op->emitError("cannot lower '")
           << op->getName()
           << "' to vectors; run tile-inline and tile-normalize first";
  });
  return failure(walk.wasInterrupted());
}

/// Moves the work to a function that takes the arena as a `noalias` argument,
/// which lets LLVM keep small tiles in registers.
static void vectorize(func::FuncOp function, const cpu::Target &target) {
  OpBuilder builder(function);
  SmallVector<Type> types(function.getArgumentTypes());
  types.push_back(getPointerType(builder));
  auto body = func::FuncOp::create(builder, function.getLoc(),
                                   ("tile.body." + function.getName()).str(),
                                   builder.getFunctionType(types, {}));
  body.setPrivate();
  body->setAttr(
      "llvm.linkage",
      LLVM::LinkageAttr::get(builder.getContext(), LLVM::Linkage::Internal));
  unsigned scratch = types.size() - 1;
  body.setArgAttr(scratch, LLVM::LLVMDialect::getNoAliasAttrName(),
                  builder.getUnitAttr());
  body.setArgAttr(scratch, LLVM::LLVMDialect::getAlignAttrName(),
                  builder.getI64IntegerAttr(64));
  Block *entry = body.addEntryBlock();
  cpu::VectorEmitter vectors(function.getLoc(), entry, target,
                             entry->getArgument(scratch));
  cpu::TileLowering(vectors, function.getBody(),
                    entry->getArguments().drop_back())
      .emit(function.front());
  vectors.finishStreams();
  func::ReturnOp::create(vectors);
  cpu::outlineIfLong(body);

  function.eraseBody();
  Emitter e(function.getLoc(), function.addEntryBlock());
  int64_t bytes = std::max<int64_t>(vectors.arena.getSize(), 1);
  Value arena = callExternal(e, "tileRtScratch", types.back(), e.get(bytes));
  requireAddress(e, arena,
                 "not enough memory for the " + Twine(bytes) +
                     " bytes that this kernel's tiles take");
  if (ArrayRef<int64_t> keys = vectors.arena.getKeys(); !keys.empty()) {
    Value isKept = callExternal(e, "tileRtIsScratchKept", e.getI32Type(), {});
    e.when(equal(e(isKept), 0), [&] {
      for (int64_t offset : keys)
        storeWords(e, e.advance(arena, offset), e.get(-1));
    });
  }
  SmallVector<Value> arguments(function.getArguments());
  arguments.push_back(arena);
  func::CallOp::create(e, body, arguments);
  func::ReturnOp::create(e);
}

namespace {
struct VectorizePass : impl::TileCPUVectorizeBase<VectorizePass> {
  using Base::Base;

  LogicalResult run() {
    ModuleOp module = getOperation();
    llvm::Expected<cpu::Target> target = cpu::Target::get(arch);
    if (!target)
      return module.emitError(llvm::toString(target.takeError()));
    for (KernelOp kernel : module.getOps<KernelOp>())
      return kernel.emitError("run tile-cpu-distribute first");
    for (auto function : llvm::to_vector(module.getOps<func::FuncOp>())) {
      WalkResult needed = function.walk([](Operation *op) {
        return touchesTiles(op) || isa<SimtOp, AtomicAddOp>(op)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      });
      if (!needed.wasInterrupted())
        continue;
      if (failed(checkCoreOps(function)))
        return failure();
      vectorize(function, *target);
    }
    return success();
  }

  void runOnOperation() override {
    if (failed(run()))
      signalPassFailure();
  }
};
} // namespace

} // namespace mlir::tile

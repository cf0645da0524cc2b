#include "TileDialect/Codegen/ABI.h"
#include "TileDialect/Codegen/Passes.h"
#include "TileDialect/Runtime/ABI.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "llvm/Support/Endian.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILELOWERASSERTS
#include "TileDialect/Codegen/Passes.h.inc"

static std::string describe(cf::AssertOp op) {
  std::string text;
  llvm::raw_string_ostream os(text);
  if (auto loc = op.getLoc()->findInstanceOf<FileLineColLoc>())
    os << loc.getFilename().getValue() << ":" << loc.getLine() << ":"
       << loc.getColumn() << ": ";
  os << op.getMsg();
  return text;
}

/// An assertion with no message passes on an error that is already recorded.
static void failOnDevice(Emitter &e, cf::AssertOp op, Value launch) {
  if (!op.getMsg().empty()) {
    std::string text = describe(op);
    std::string length(4, '\0');
    llvm::support::endian::write32le(length.data(), text.size());
    Value message = getConstantAddress(e, e.getStringAttr(length + text));
    auto getField = [&](size_t offset) -> Value {
      return LLVM::ExtractValueOp::create(e, launch, offset / 8);
    };
    Value status = LLVM::IntToPtrOp::create(
        e, LLVM::LLVMPointerType::get(e.getContext(), 1),
        getField(offsetof(TileLaunch, status)));
    LLVM::StoreOp::create(
        e, getField(offsetof(TileLaunch, ticket)),
        e.advance(status, offsetof(TileDeviceStatus, ticket)));
    LLVM::StoreOp::create(
        e, message, e.advance(status, offsetof(TileDeviceStatus, message)));
  }
  gpu::ReturnOp::create(e);
}

static void failOnHost(Emitter &e, cf::AssertOp op, TypeRange results) {
  callExternal(e, "tileRtFail", {},
               getConstantAddress(e, e.getStringAttr(describe(op) + '\0')));
  func::ReturnOp::create(e, llvm::map_to_vector(results, [&](Type type) {
                           return *e.make<ub::PoisonOp>(type);
                         }));
}

static void lower(cf::AssertOp op, FunctionOpInterface function) {
  Block *before = op->getBlock();
  Block *after = before->splitBlock(op);
  Emitter e(op.getLoc(), &function.getFunctionBody().emplaceBlock());
  Block *failed = e.getBlock();
  if (isa<gpu::GPUFuncOp>(*function))
    failOnDevice(e, op, function.getArgument(0));
  else
    failOnHost(e, op, function.getResultTypes());
  e.setInsertionPointToEnd(before);
  cf::CondBranchOp::create(e, op.getArg(), after, failed)
      .setBranchWeights(ArrayRef<int32_t>{1 << 20, 1});
  op.erase();
}

namespace {
struct LowerAssertsPass : impl::TileLowerAssertsBase<LowerAssertsPass> {
  void runOnOperation() override {
    SmallVector<cf::AssertOp> asserts;
    getOperation().walk([&](cf::AssertOp op) { asserts.push_back(op); });
    // From the back, so that each split moves only a few ops.
    for (cf::AssertOp op : llvm::reverse(asserts)) {
      if (!isa<func::FuncOp, gpu::GPUFuncOp>(op->getParentOp())) {
        op.emitOpError("is still nested in '")
            << op->getParentOp()->getName()
            << "'; lower kernels and run tile-flatten first";
        return signalPassFailure();
      }
      lower(op, cast<FunctionOpInterface>(op->getParentOp()));
    }
  }
};
} // namespace

} // namespace mlir::tile

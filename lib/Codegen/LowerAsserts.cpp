#include "TileDialect/Codegen/ABI.h"
#include "TileDialect/Codegen/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILELOWERASSERTS
#include "TileDialect/Codegen/Passes.h.inc"

static std::string describe(cf::AssertOp op) {
  std::string text;
  llvm::raw_string_ostream os(text);
  if (auto loc = op.getLoc()->findInstanceOf<FileLineColLoc>())
    os << loc.getFilename().getValue() << ":" << loc.getLine() << ":"
       << loc.getColumn() << ": ";
  os << op.getMsg() << '\0';
  return text;
}

static void lower(cf::AssertOp op, func::FuncOp function) {
  Block *before = op->getBlock();
  Block *after = before->splitBlock(op);
  Emitter e(op.getLoc(), &function.getBody().emplaceBlock());
  Block *failed = e.getBlock();
  callExternal(e, "tileRtFail", {},
               getConstantAddress(e, e.getStringAttr(describe(op))));
  func::ReturnOp::create(
      e, llvm::map_to_vector(function.getResultTypes(), [&](Type type) {
        return *e.make<ub::PoisonOp>(type);
      }));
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
      auto function = dyn_cast<func::FuncOp>(op->getParentOp());
      if (!function) {
        op.emitOpError("is still nested in '")
            << op->getParentOp()->getName()
            << "'; lower kernels and run convert-scf-to-cf first";
        return signalPassFailure();
      }
      lower(op, function);
    }
  }
};
} // namespace

} // namespace mlir::tile

#include "TileDialect/IR/TileOps.h"
#include "TileDialect/Transforms/Passes.h"
#include "TileDialect/Transforms/Steps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILECHECK
#include "TileDialect/Transforms/Passes.h.inc"

static constexpr int64_t kMaxTileElements = int64_t{1} << 24;
static constexpr int64_t kMaxRank = 8;
static constexpr int64_t kMaxVectorElements = 1024;
static constexpr int64_t kMaxNesting = 64;
static constexpr int64_t kMaxCallDepth = 256;

static InFlightDiagnostic refuse(Operation *op) {
  return op->emitError("cannot lower '") << op->getName() << "'";
}

static LogicalResult checkType(Operation *op, Type type) {
  if (isScalarType(type))
    return success();
  if (auto vector = dyn_cast<VectorType>(type);
      vector && isScalarType(vector.getElementType()) && !vector.isScalable() &&
      vector.getRank() > 0) {
    if (countElements(vector.getShape()).value_or(INT64_MAX) <=
        kMaxVectorElements)
      return success();
    return refuse(op) << ": " << type << " is past the limit of "
                      << kMaxVectorElements << " elements in a lane's vector";
  }
  auto tile = dyn_cast<RankedTensorType>(type);
  if (!isArrayType(type) && (!isTileType(type) || tile.getEncoding()))
    return refuse(op) << ": " << type << " is not a scalar, a tile or an array";
  if (cast<ShapedType>(type).getRank() > kMaxRank)
    return refuse(op) << ": " << type << " is past the limit of " << kMaxRank
                      << " axes";
  if (tile &&
      countElements(tile.getShape()).value_or(INT64_MAX) > kMaxTileElements)
    return refuse(op) << ": " << type << " is past the limit of "
                      << kMaxTileElements << " elements in a tile";
  return success();
}

static bool isSupported(Operation *op) {
  return isa_and_present<TileDialect, arith::ArithDialect, math::MathDialect,
                         complex::ComplexDialect, scf::SCFDialect,
                         cf::ControlFlowDialect>(op->getDialect()) ||
         isa<func::FuncOp, func::CallOp, func::ReturnOp, memref::AllocOp,
             memref::AllocaOp, memref::AtomicRMWOp, memref::CastOp,
             memref::CollapseShapeOp, memref::CopyOp, memref::DeallocOp,
             memref::DimOp, memref::ExpandShapeOp, memref::GetGlobalOp,
             memref::GlobalOp, memref::LoadOp, memref::RankOp, memref::StoreOp,
             memref::SubViewOp, memref::TransposeOp, vector::FromElementsOp,
             vector::ExtractOp, vector::InsertOp, vector::BroadcastOp,
             vector::ReductionOp>(op) ||
         // Folding makes these of the others.
         isa<vector::ShapeCastOp, vector::ShuffleOp, vector::ToElementsOp>(op);
}

/// Says what is wrong with this form of `op`; empty if nothing is.
static StringRef findUnsupportedForm(Operation *op,
                                     SymbolTableCollection &symbols) {
  auto unless = [](bool fine, StringRef why) { return fine ? "" : why; };
  return llvm::TypeSwitch<Operation *, StringRef>(op)
      .Case<memref::ReinterpretCastOp, memref::ViewOp, memref::ReshapeOp>(
          [](auto) {
            return "it could reach outside its array; use memref.subview, "
                   "memref.expand_shape or memref.collapse_shape";
          })
      .Case<memref::AllocOp, memref::AllocaOp>([&](auto alloc) {
        return unless(alloc.getType().getLayout().isIdentity(),
                      "a new array must have the identity layout");
      })
      .Case([&](memref::DimOp dim) {
        std::optional<int64_t> axis = dim.getConstantIndex();
        return unless(axis && *axis >= 0 &&
                          *axis < std::ssize(getShapeOf(dim.getSource())),
                      "the axis must be a constant below the array's rank");
      })
      .Case([&](memref::GlobalOp global) {
        return unless(!global.isExternal() && isArrayType(global.getType()),
                      "a global must be an array that this module defines");
      })
      .Case([&](func::CallOp call) {
        return unless(!symbols
                           .lookupNearestSymbolFrom<func::FuncOp>(
                               call, call.getCalleeAttr())
                           .isExternal(),
                      "the callee has no body");
      })
      .Case([&](arith::ConstantOp constant) {
        return unless(!isa<ShapedType>(constant.getType()) ||
                          isa<DenseElementsAttr>(constant.getValue()),
                      "a constant tile must be written as dense<...>");
      })
      .Case<vector::ExtractOp, vector::InsertOp>([&](auto access) {
        return unless(!llvm::is_contained(access.getStaticPosition(), -1),
                      "a position must not be negative");
      })
      .Case([&](SimtOp simt) {
        return unless(simt.getLanes() <= kMaxTileElements,
                      "it has more lanes than a tile can have elements");
      })
      .Case([&](PrintOp print) {
        // CUDA takes 32 numbers, some of which the position may need.
        return unless(print.getValues().size() <= 12,
                      "it is past the limit of 12 values");
      })
      .Case([&](arith::TruncFOp trunc) {
        return unless(!trunc.getRoundingmode(),
                      "rounding is always to nearest; leave out the mode");
      })
      .Case([&](arith::BitcastOp bitcast) {
        return unless(!isa<BaseMemRefType>(bitcast.getType()),
                      "an array cannot change its element type");
      })
      .Case([&](scf::ExecuteRegionOp execute) {
        return unless(execute.getRegion().hasOneBlock(),
                      "its region must have one block");
      })
      .Case([&](scf::ForallOp forall) {
        return unless(forall.getOutputs().empty(),
                      "shared outputs are not supported; use scf.for");
      })
      .Default([&](Operation *) {
        return unless(
            isSupported(op) &&
                !isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op),
            "tile programs do not support this op");
      });
}

LogicalResult checkNesting(Operation *op) {
  if (op->getNumRegions() == 0)
    return success();
  int64_t depth = 0;
  for (Operation *outer = op; outer && !isa<FunctionOpInterface>(outer);
       outer = outer->getParentOp())
    ++depth;
  if (depth <= kMaxNesting)
    return success();
  return refuse(op) << ": it is past the limit of " << kMaxNesting
                    << " nested regions";
}

static LogicalResult checkOp(Operation *op, SymbolTableCollection &symbols) {
  for (NamedAttribute attribute : op->getDiscardableAttrs())
    if (attribute.getName().strref().starts_with("tile_gpu."))
      return op->emitError("only the GPU back end may set '")
             << attribute.getName().strref() << "'";
  SmallVector<Type> types(op->getResultTypes());
  for (Region &region : op->getRegions())
    for (Block &block : region)
      llvm::append_range(types, block.getArgumentTypes());
  if (StringRef why = findUnsupportedForm(op, symbols); !why.empty())
    return refuse(op) << ": " << why;
  return success(succeeded(checkNesting(op)) &&
                 llvm::all_of(types, [&](Type type) {
                   return succeeded(checkType(op, type));
                 }));
}

/// The longest chain of calls and launches from `function`, leaving recursion
/// aside. It stops counting once `room` is used up.
static int64_t countCalls(Operation *function, int64_t room,
                          const SymbolTable &symbols,
                          DenseMap<Operation *, int64_t> &known) {
  if (room < 0 || !known.try_emplace(function, 0).second)
    return known.lookup(function);
  int64_t longest = 0;
  auto uses = SymbolTable::getSymbolUses(function);
  for (const SymbolTable::SymbolUse &use : uses.value())
    if (auto callee = symbols.lookup<FunctionOpInterface>(
            use.getSymbolRef().getRootReference()))
      longest =
          std::max(longest, 1 + countCalls(callee, room - 1, symbols, known));
  return known[function] = longest;
}

LogicalResult checkCalls(ModuleOp module) {
  SymbolTable symbols(module);
  DenseMap<Operation *, int64_t> known;
  for (auto function : module.getOps<FunctionOpInterface>())
    if (countCalls(function, kMaxCallDepth, symbols, known) > kMaxCallDepth)
      return refuse(function) << ": it is past the limit of " << kMaxCallDepth
                              << " nested calls";
  return success();
}

LogicalResult checkSupported(ModuleOp module) {
  SymbolTableCollection symbols;
  bool isFine = true;
  // Stopping at the first fault means that operands are always well typed.
  for (Operation &top : module.getOps()) {
    if (!isa<SymbolOpInterface>(top)) {
      refuse(&top) << ": it is outside any function";
      isFine = false;
      continue;
    }
    WalkResult walk = top.walk<WalkOrder::PreOrder>(
        [&](Operation *op) { return WalkResult(checkOp(op, symbols)); });
    isFine &= !walk.wasInterrupted();
  }
  return isFine ? checkCalls(module) : failure();
}

namespace {
struct CheckPass : impl::TileCheckBase<CheckPass> {
  void runOnOperation() override {
    if (failed(checkSupported(getOperation())))
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace

} // namespace mlir::tile

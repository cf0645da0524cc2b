#include "TileDialect/Codegen/ABI.h"
#include "TileDialect/Codegen/Passes.h"
#include "TileDialect/Codegen/Print.h"
#include "TileDialect/IR/TileOps.h"
#include "TileDialect/Runtime/ABI.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILELOWERHOST
#include "TileDialect/Codegen/Passes.h.inc"

/// Calls one of the runtime's array functions, which end in the same arguments.
static Value callOnArrays(Emitter &e, StringRef name, Type result,
                          SmallVector<Value> arguments, MemRefType type) {
  arguments.push_back(e.get(type.getRank()));
  arguments.push_back(e.get(getByteSize(type.getElementType())));
  return callExternal(e, name, result, arguments);
}

static Value emitAlloc(Emitter &e, MemRefType type,
                       ArrayRef<OpFoldResult> sizes) {
  Value words = allocateWords(e, countWords(type));
  SmallVector<Value> layout;
  for (OpFoldResult size : sizes)
    layout.push_back(e.get(e.toI64(size)));
  for (int64_t stride : type.getStridesAndOffset().first)
    layout.push_back(
        e.get(type.getLayout().isIdentity() ? tilert::kDynamic : stride));
  storeWords(e, e.advance(words, 8), layout);
  e.require(e(callOnArrays(e, "tileRtAlloc", e.getI32Type(), {words}, type)) >
                0,
            "not enough memory for this array");
  return loadWords(e, words, type).front();
}

static void emitFree(Emitter &e, Value array) {
  e.require(e(callExternal(e, "tileRtFree", e.getI32Type(),
                           ArrayLayout(e, array).data)) > 0,
            "this array was not allocated by the program, or is already freed");
}

static void emitAssertDisjoint(Emitter &e, AssertDisjointOp op) {
  SmallVector<int64_t> formats;
  std::string names;
  for (auto [array, name] :
       llvm::zip(op.getArrays(), op.getNames().getAsValueRange<StringAttr>())) {
    formats.append({std::ssize(getShapeOf(array)),
                    getByteSize(getElementTypeOrSelf(array))});
    names.append(name.split('\0').first).push_back('\0');
  }
  Value holds =
      callExternal(e, "tileRtAreDisjoint", e.getI32Type(),
                   {packWords(e, op.getArrays()),
                    getConstantAddress(e, e.getI64TensorAttr(formats)),
                    getConstantAddress(e, e.getStringAttr(names)),
                    e.get(op.getArrays().size()), e.get(op.getWritten())});
  e.require(e(holds) > 0, "a written array must not share memory, but ");
}

/// The back ends lower these ops for tiles and for lanes.
static void lowerScalarEffect(Operation *op) {
  if (!isa<PushOp, PopOp, PrintOp>(op) || touchesTiles(op) ||
      op->getParentOfType<SimtOp>())
    return;
  Emitter e(op);
  if (auto print = dyn_cast<PrintOp>(op)) {
    printOnHost(e, print, print.getValues());
  } else if (auto push = dyn_cast<PushOp>(op)) {
    storeWords(e, moveTape(e, push.getValue().getType(), /*pushes=*/true),
               push.getValue());
  } else {
    Type type = op->getResult(0).getType();
    op->replaceAllUsesWith(
        loadWords(e, moveTape(e, type, /*pushes=*/false), type));
  }
  op->erase();
}

static void checkLaunch(LaunchOp launch) {
  Emitter e(launch);
  Expr fits = 1;
  Expr blocks = 1;
  for (Value extent : launch.getGrid()) {
    e.require(e(extent) >= 0, "the grid has a negative extent");
    blocks = e.multiplyChecked(blocks, e.toI64(extent), fits);
  }
  e.require(fits, "the grid has more blocks than 64 bits can count");
  e.setInsertionPointAfter(launch);
  propagateFailure(e);
}

static void lowerHostOp(Operation *op) {
  Emitter e(op);
  if (isa<func::CallOp>(op)) {
    e.setInsertionPointAfter(op);
    return propagateFailure(e);
  }
  llvm::TypeSwitch<Operation *>(op)
      .Case<memref::AllocOp, memref::AllocaOp>([&](auto alloc) {
        Value array = emitAlloc(e, alloc.getType(), alloc.getMixedSizes());
        alloc.replaceAllUsesWith(array);
        // Elsewhere it may outlive its block, and the end of the call frees it.
        Operation *parent = op->getParentOp();
        if (isa<memref::AllocaOp>(op) && op->getParentRegion()->hasOneBlock() &&
            parent->hasTrait<OpTrait::AutomaticAllocationScope>()) {
          e.setInsertionPoint(op->getBlock()->getTerminator());
          emitFree(e, array);
        }
      })
      .Case([&](EmptyLikeOp empty) {
        empty.replaceAllUsesWith(
            emitAlloc(e, empty.getType(),
                      memref::getMixedSizes(e, e.getLoc(), empty.getModel())));
      })
      .Case([&](AssertDisjointOp check) { emitAssertDisjoint(e, check); })
      .Case(
          [&](memref::DeallocOp dealloc) { emitFree(e, dealloc.getMemref()); })
      .Case([&](memref::CopyOp copy) {
        Value to = packWords(e, copy.getTarget());
        Value from = packWords(e, copy.getSource());
        e.require(
            e(callOnArrays(e, "tileRtCopy", e.getI32Type(), {to, from},
                           cast<MemRefType>(copy.getTarget().getType()))) > 0,
            "not enough memory to copy between overlapping arrays");
      })
      .Case([&](FillOp fill) {
        Value array = packWords(e, fill.getArray());
        Value value = packWords(e, fill.getValue());
        callOnArrays(e, "tileRtFill", {}, {array, value},
                     fill.getArray().getType());
      });
  op->erase();
}

static void addEntryPoint(FunctionOpInterface function, StringRef name) {
  OpBuilder builder(function);
  auto entry = func::FuncOp::create(
      builder, function.getLoc(), (TILE_ENTRY_PREFIX + name).str(),
      builder.getFunctionType(getPointerType(builder), {}));
  Emitter e(function.getLoc(), entry.addEntryBlock());
  Value words = entry.getArgument(0);
  SmallVector<Value> arguments =
      loadWords(e, words, function.getArgumentTypes());
  Value rest = e.advance(words, 8 * countWords(function.getArgumentTypes()));
  if (auto host = dyn_cast<func::FuncOp>(*function)) {
    auto call = func::CallOp::create(e, host, arguments);
    if (call.getNumResults() != 0)
      propagateFailure(e);
    storeWords(e, rest, call.getResults());
  } else {
    LaunchOp::create(e, function.getName(),
                     loadWords(e, rest, SmallVector<Type>(3, e.getIndexType())),
                     arguments);
  }
  func::ReturnOp::create(e);
}

namespace {
struct LowerHostPass : impl::TileLowerHostBase<LowerHostPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    SmallVector<std::pair<FunctionOpInterface, StringRef>> entries;
    for (auto function : module.getOps<FunctionOpInterface>())
      if (function.isPublic() && hasEntrySignature(function))
        entries.emplace_back(function, function.getName());

    // All at once, so that no new name meets an old one.
    auto rename = [&](StringRef name) {
      return StringAttr::get(&getContext(), "tile.user." + name);
    };
    AttrTypeReplacer replacer;
    replacer.addReplacement([&](FlatSymbolRefAttr symbol) {
      return std::pair(
          Attribute(FlatSymbolRefAttr::get(rename(symbol.getValue()))),
          WalkResult::skip());
    });
    replacer.recursivelyReplaceElementsIn(module);
    for (auto symbol : module.getOps<SymbolOpInterface>()) {
      symbol.setName(rename(symbol.getName()));
      symbol.setPrivate();
      if (isa<FunctionOpInterface>(*symbol))
        symbol->setAttr(
            "llvm.linkage",
            LLVM::LinkageAttr::get(&getContext(), LLVM::Linkage::Internal));
    }

    SmallVector<Operation *> ops;
    for (auto host : module.getOps<func::FuncOp>())
      host.walk([&](Operation *op) {
        if (isa<func::CallOp, memref::AllocOp, memref::AllocaOp,
                memref::DeallocOp, memref::CopyOp, FillOp, EmptyLikeOp,
                AssertDisjointOp>(op))
          ops.push_back(op);
      });
    llvm::for_each(ops, lowerHostOp);
    for (auto [function, name] : entries)
      addEntryPoint(function, name);
    module.walk(checkLaunch);
    for (auto function : llvm::to_vector(module.getOps<FunctionOpInterface>()))
      if (!forGPU || !isa<KernelOp>(*function))
        function.walk(lowerScalarEffect);
  }
};
} // namespace

} // namespace mlir::tile

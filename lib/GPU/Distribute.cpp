#include "KernelLowering.h"
#include "PassDetail.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILEGPUDISTRIBUTE
#include "TileDialect/GPU/Passes.h.inc"

using namespace device;

static constexpr int64_t kMostParameterBytes = 4096;

/// A name that PTX allows and that profilers can show.
static std::string getDeviceName(KernelOp kernel, int64_t number) {
  std::string name = kernel.getName().rsplit('.').second.take_front(32).str();
  std::ranges::replace_if(name, std::not_fn(llvm::isAlnum), '_');
  return "tile_" + name + "_" + std::to_string(number);
}

/// The last axis varies fastest, as it does in arrays.
static Position locateBlock(Emitter &e, Expr block, ArrayRef<Expr> grid) {
  Position position;
  for (int64_t axis = 2; axis >= 0; --axis) {
    position.extents[axis] = grid[axis];
    position.ids[axis] = block;
    if (axis == 0)
      break;
    // Most grids have an extent of 1 here, and dividing is slow.
    Values parts = e.choose(
        equal(grid[axis], 1), [&] { return Values{e.get(0), *block}; },
        [&] {
          Expr rest = e.make<arith::DivUIOp>(*block, *grid[axis]);
          return Values{*(block - rest * grid[axis]), *rest};
        });
    position.ids[axis] = e(parts[0]);
    block = e(parts[1]);
  }
  return position;
}

static void emitBody(ThreadEmitter &e, KernelOp kernel, Value launch) {
  auto getField = [&](size_t offset) {
    return e.make<LLVM::LoadOp>(e.getI64Type(), e.advance(launch, offset));
  };
  Values arguments = loadWords(e, e.advance(launch, sizeof(TileLaunch)),
                               kernel.getArgumentTypes());
  auto grid = llvm::map_to_vector(llvm::seq(3), [&](int axis) {
    return getField(offsetof(TileLaunch, grid) + size_t{8} * axis);
  });
  // All threads must agree, so a failure in this very launch does not count.
  e.when(!equal(getField(offsetof(TileLaunch, isInDoubt)), 0), [&] {
    Expr failed = e.make<LLVM::LoadOp>(
        e.getI64Type(), e.toGlobal(*getField(offsetof(TileLaunch, status))));
    e.require(equal(failed, 0) |
                  equal(failed, getField(offsetof(TileLaunch, ticket))),
              "");
  });

  Expr first = getField(offsetof(TileLaunch, firstBlock)) +
               e.toI64(*e.make<gpu::BlockIdOp>(gpu::Dimension::x));
  auto runBlock = [&](const Expr &block, Tapes *tapes) {
    KernelLowering(e, kernel, locateBlock(e, block, grid), tapes)
        .emit(kernel.front(), arguments);
  };
  TapeCounts counts(kernel);
  if (counts.getTotal() == 0)
    return runBlock(first, nullptr);
  Tapes tapes(e, counts, *getField(offsetof(TileLaunch, tapes)),
              getField(offsetof(TileLaunch, tapeWords)));
  e.loop(first, getField(offsetof(TileLaunch, endBlock)),
         e.toI64(*e.make<gpu::GridDimOp>(gpu::Dimension::x)),
         [&](const Expr &block) {
           tapes.reset();
           runBlock(block, &tapes);
         });
}

static LogicalResult distribute(KernelOp kernel, OpBuilder &builder,
                                int64_t number) {
  int64_t bytes =
      int64_t{sizeof(TileLaunch)} + 8 * countWords(kernel.getArgumentTypes());
  if (bytes > kMostParameterBytes)
    return emitError(kernel.getLoc())
           << "this kernel needs " << bytes
           << " bytes of parameters, but the limit is " << kMostParameterBytes;
  auto threads = static_cast<int32_t>(*kernel.getThreads());
  auto function = gpu::GPUFuncOp::create(
      builder, kernel.getLoc(), getDeviceName(kernel, number),
      builder.getFunctionType(
          LLVM::LLVMArrayType::get(builder.getI64Type(), bytes / 8), {}));
  function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(),
                    builder.getUnitAttr());
  function.setKnownBlockSize(ArrayRef<int32_t>{threads, 1, 1});
  // Otherwise ptxas spills a few registers to fit in one more block.
  function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                    builder.getI32IntegerAttr(1));
  ThreadEmitter e(kernel.getLoc(), &function.front(), threads);
  Value launch = allocateWords(e, bytes / 8);
  LLVM::StoreOp::create(e, function.getArgument(0), launch);
  emitBody(e, kernel, launch);
  gpu::ReturnOp::create(e);

  bool canFail = false;
  function.walk([&](cf::AssertOp op) { canFail |= !op.getMsg().empty(); });
  for (auto [name, value] :
       {std::pair(kThreadsAttrName, int64_t{threads}),
        std::pair(kTapesAttrName, TapeCounts(kernel).getTotal()),
        std::pair(kCanFailAttrName, int64_t{canFail})})
    function->setAttr(name, builder.getI64IntegerAttr(value));
  return success();
}

namespace {
struct DistributePass : impl::TileGPUDistributeBase<DistributePass> {
  LogicalResult run() {
    ModuleOp module = getOperation();
    for (auto host : module.getOps<FunctionOpInterface>())
      if (!isa<KernelOp>(*host) &&
          host->walk([](Operation *op) {
                return WalkResult(
                    failure(isa<LaunchOp, memref::GetGlobalOp>(op)));
              })
              .wasInterrupted())
        return host.emitError("run tile-gpu-lower-host first");
    auto builder = OpBuilder::atBlockEnd(module.getBody());
    auto code =
        gpu::GPUModuleOp::create(builder, module.getLoc(), "tile.device");
    builder.setInsertionPointToEnd(code.getBody());
    for (auto [number, kernel] :
         llvm::enumerate(llvm::to_vector(module.getOps<KernelOp>()))) {
      if (failed(checkLayouts(kernel)) ||
          failed(distribute(kernel, builder, number)))
        return failure();
      kernel.erase();
    }
    // The runtime finds them by name, so they must be public.
    for (auto global : llvm::to_vector(module.getOps<memref::GlobalOp>())) {
      global->moveBefore(code.getBody(), code.getBody()->begin());
      global.setPublic();
      global.setAlignment(
          std::max<int64_t>(global.getAlignment().value_or(0), kVectorBytes));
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

#include "Anchors.h"
#include "KernelLowering.h"
#include "PassDetail.h"
#include "Pipelines.h"
#include "TileDialect/Analysis/Ownership.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILEGPUDISTRIBUTE
#include "TileDialect/GPU/Passes.h.inc"

using namespace device;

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

/// Whether blocks stream some tiles that a row of the grid shares, and others
/// that a column shares, as those of a matmul do.
static bool sharesBothWays(KernelOp kernel) {
  unsigned found = 0;
  kernel.walk([&](LoadOp load) {
    if (!load->hasAttr(kAheadAttrName))
      return;
    unsigned axes = 0;
    for (Value offset : load.getOffsets())
      for (LinearIndex index(offset); unsigned axis : {0, 1, 2})
        axes |= unsigned{index.takeBlockId(axis) != 0} << axis;
    found |= 1U << axes;
  });
  return (found & 0b110) == 0b110;
}

/// Blocks that run at once then cover a square and not a strip, so the L2 cache
/// serves more of their tiles. They go down bands of 8 rows, column by column.
static void visitInBands(Emitter &e, Position &position) {
  auto &[row, column, unused] = position.ids;
  Expr top = row & -8;
  Expr height = min(position.extents[0] - top, 8);
  Expr number = (row - top) * position.extents[1] + column;
  column = e.make<arith::DivUIOp>(*number, *height);
  row = top + number - column * height;
}

/// A multiprocessor holds twice as many warps as thread blocks. So blocks of
/// one warp can be teams within a thread block, along its y axis.
static constexpr int64_t kMostTeams = 4;
static bool mayShare(KernelOp kernel) {
  return kernel.getThreads() == kWarpSize && !takesTurns(kernel);
}

static void emitBody(ThreadEmitter &e, KernelOp kernel, Value launch,
                     Value maps) {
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

  Expr first = e.toI64(*e.make<gpu::BlockIdOp>(gpu::Dimension::x));
  if (mayShare(kernel))
    first = first * e.toI64(*e.make<gpu::BlockDimOp>(gpu::Dimension::y)) +
            e.toI64(*e.make<gpu::ThreadIdOp>(gpu::Dimension::y));
  first = first + getField(offsetof(TileLaunch, firstBlock));
  if (mayShare(kernel))
    e.require(first < getField(offsetof(TileLaunch, endBlock)), "");
  CommonSums sums(e, kernel);
  std::optional<Tapes> tapes;
  auto runBlock = [&](const Expr &block) {
    Position position = locateBlock(e, block, grid);
    if (sharesBothWays(kernel))
      visitInBands(e, position);
    KernelLowering(e, kernel, position, sums, tapes ? &*tapes : nullptr, maps)
        .emit(kernel.front(), arguments);
  };
  if (!takesTurns(kernel))
    return runBlock(first);
  if (TapeCounts counts(kernel); counts.getTotal() != 0)
    tapes.emplace(e, counts, *getField(offsetof(TileLaunch, tapes)),
                  getField(offsetof(TileLaunch, tapeWords)));
  Expr end = getField(offsetof(TileLaunch, endBlock));
  Expr step = e.toI64(*e.make<gpu::GridDimOp>(gpu::Dimension::x));
  e.loop(
      first, end, step, sums.totals, [&](const Expr &block, ValueRange totals) {
        // Otherwise each address of each tile is computed before the loop,
        // and kept in registers.
        e.thread = e(emitPTX(e, "mov.u32 $0, %tid.x;", "=r", e.getI32Type(), {},
                             /*hasEffects=*/true)) &
                   (e.threads - 1);
        if (tapes)
          tapes->reset();
        sums.totals = totals;
        sums.isLastTurn = end - block <= step;
        runBlock(block);
        return sums.totals;
      });
}

static LogicalResult distribute(KernelOp kernel, OpBuilder &builder,
                                const Target &target, int64_t number) {
  int64_t bytes = countParameterBytes(kernel);
  if (bytes > kMostParameterBytes)
    return emitError(kernel.getLoc())
           << "this kernel needs " << bytes
           << " bytes of parameters, but the limit is " << kMostParameterBytes;
  auto workers = static_cast<int32_t>(*kernel.getThreads());
  int32_t threads = workers + (findProducerLoop(kernel) ? 1 << kGroupBits : 0);
  int64_t words =
      int64_t{sizeof(TileLaunch)} / 8 + countWords(kernel.getArgumentTypes());
  int64_t maps = std::ssize(getMappedLoads(kernel));
  SmallVector<Type> parameters{
      LLVM::LLVMArrayType::get(builder.getI64Type(), words)};
  if (maps != 0)
    parameters.push_back(getPointerType(builder));
  auto function = gpu::GPUFuncOp::create(
      builder, kernel.getLoc(), getDeviceName(kernel, number),
      builder.getFunctionType(parameters, {}));
  function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(),
                    builder.getUnitAttr());
  // Otherwise ptxas spills a few registers to fit in one more block. But with
  // it, a light loop over blocks gets half as many again as it needs.
  if (findCommonSums(kernel).empty() || !kernel.getOps<MatmulOp>().empty())
    function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                      builder.getI32IntegerAttr(1));
  ThreadEmitter e(kernel.getLoc(), &function.front(), target, workers, threads);
  Value launch = allocateWords(e, words);
  LLVM::StoreOp::create(e, function.getArgument(0), launch);
  emitBody(e, kernel, launch, maps != 0 ? function.getArgument(1) : Value());
  gpu::ReturnOp::create(e);

  // A barrier that counts is one for all teams.
  int64_t teams = mayShare(kernel) ? kMostTeams : 1;
  function.walk([&](NVVM::BarrierOp) { teams = 1; });
  function->setAttr(
      NVVM::NVVMDialect::getMaxntidAttrName(),
      builder.getDenseI32ArrayAttr({threads, static_cast<int32_t>(teams), 1}));
  bool canFail = false;
  function.walk([&](cf::AssertOp op) { canFail |= !op.getMsg().empty(); });
  for (auto [name, value] :
       {std::pair(kThreadsAttrName, int64_t{threads}),
        std::pair(kTapesAttrName, TapeCounts(kernel).getTotal()),
        std::pair(kWorkersAttrName, int64_t{workers}),
        std::pair(kMapsAttrName, maps), std::pair(kTeamsAttrName, teams),
        std::pair(kCanFailAttrName, int64_t{canFail})})
    function->setAttr(name, builder.getI64IntegerAttr(value));
  return success();
}

namespace {
struct DistributePass : impl::TileGPUDistributeBase<DistributePass> {
  using Base::Base;

  LogicalResult run() {
    ModuleOp module = getOperation();
    FailureOr<Target> target = getTarget(module, arch);
    if (failed(target))
      return failure();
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
          failed(distribute(kernel, builder, *target, number)))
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

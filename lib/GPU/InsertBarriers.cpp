#include "PassDetail.h"
#include "ThreadEmitter.h"

#include <set>

namespace mlir::tile {
#define GEN_PASS_DEF_TILEGPUINSERTBARRIERS
#include "TileDialect/GPU/Passes.h.inc"

using namespace device;

namespace {
struct Touch {
  auto operator<=>(const Touch &) const = default;
  bool conflicts(const Touch &other) const {
    return begin < other.end && other.begin < end &&
           (kind != other.kind || kind == AccessKind::Writes);
  }

  /// Bytes of shared memory. All arrays together count as byte -1.
  int64_t begin;
  int64_t end;
  AccessKind kind;
  /// A barrier alone does not end such an access.
  bool isAsync;
};
/// What threads may have done since the last barrier.
using Pending = std::set<Touch>;
} // namespace

static SmallVector<Touch> getTouches(AccessOp op) {
  bool copies = op.getKind() == AccessKind::Copies;
  SmallVector<Touch> touches;
  if (copies || op.getBuffers().empty())
    touches.push_back(
        {-1, 0, copies ? AccessKind::Reads : op.getKind(), copies});
  for (Value value : op.getBuffers()) {
    auto buffer = value.getDefiningOp<BufferOp>();
    auto begin = static_cast<int64_t>(*buffer.getOffset());
    touches.push_back({begin, begin + static_cast<int64_t>(buffer.getBytes()),
                       copies ? AccessKind::Writes : op.getKind(), copies});
  }
  return touches;
}

static void passBarrier(Pending &pending) {
  std::erase_if(pending, [](const Touch &touch) { return !touch.isAsync; });
}

static void passWait(Pending &pending) {
  Pending done;
  for (Touch touch : pending) {
    touch.isAsync = false;
    done.insert(touch);
  }
  pending = done;
}

static void visit(AccessOp op, Pending &pending) {
  SmallVector<Touch> touches = getTouches(op);
  bool needsBarrier = false;
  bool needsWait = false;
  for (const Touch &earlier : pending)
    for (const Touch &touch : touches) {
      needsBarrier |= touch.conflicts(earlier);
      needsWait |= touch.conflicts(earlier) && earlier.isAsync;
    }
  ImplicitLocOpBuilder b(op.getLoc(), op);
  if (needsWait) {
    NVVM::CpAsyncCommitGroupOp::create(b);
    NVVM::CpAsyncWaitGroupOp::create(b, 0);
    passWait(pending);
  }
  if (needsBarrier) {
    gpu::BarrierOp::create(b);
    passBarrier(pending);
  }
  pending.insert(touches.begin(), touches.end());
}

static void visit(Region &region, Pending &pending) {
  for (Operation &op : region.getOps()) {
    if (auto access = dyn_cast<AccessOp>(op)) {
      visit(access, pending);
    } else if (isa<gpu::BarrierOp, NVVM::BarrierOp>(op)) {
      passBarrier(pending);
    } else if (isa<NVVM::CpAsyncWaitGroupOp>(op)) {
      passWait(pending);
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      Pending otherwise = pending;
      visit(branch.getThenRegion(), pending);
      visit(branch.getElseRegion(), otherwise);
      pending.merge(otherwise);
    } else if (op.getNumRegions() != 0) {
      // A loop: each region may run after any other, or not at all.
      size_t known = 0;
      do {
        known = pending.size();
        Pending inside = pending;
        for (Region &body : op.getRegions()) {
          visit(body, inside);
          pending.insert(inside.begin(), inside.end());
        }
      } while (known != pending.size());
    }
  }
}

/// Copies to swizzled tiles need a fence before the barrier that follows them.
static void fenceCopies(gpu::GPUFuncOp function) {
  bool isNeeded = false;
  function.walk([&](AccessOp access) {
    for (Value buffer : access.getBuffers())
      isNeeded |=
          access.getKind() == AccessKind::Copies &&
          buffer.getDefiningOp<BufferOp>().getAlignment() == kSwizzleAlignment;
  });
  if (isNeeded)
    function.walk([](NVVM::CpAsyncWaitGroupOp wait) {
      Emitter e(wait->getNextNode());
      fenceForWarpGroups(e);
    });
}

/// A barrier leaves out the other teams of a thread block, and a producer.
static void narrowBarriers(gpu::GPUFuncOp function) {
  int64_t workers = getNumber(function, kWorkersAttrName);
  bool hasTeams = getNumber(function, kTeamsAttrName) > 1;
  if (!hasTeams && workers == getNumber(function, kThreadsAttrName))
    return;
  function.walk([&](gpu::BarrierOp barrier) {
    Emitter e(barrier);
    if (hasTeams)
      NVVM::SyncWarpOp::create(e, e.get(-1, e.getI32Type()));
    else
      NVVM::BarrierOp::create(e, Type(), e.get(1, e.getI32Type()),
                              e.get(workers, e.getI32Type()),
                              NVVM::BarrierReductionAttr(), Value());
    barrier.erase();
  });
}

static void lowerBuffers(gpu::GPUFuncOp function) {
  constexpr StringLiteral kName = "tile_shared";
  Operation *module = function->getParentOp();
  auto memory = dyn_cast_if_present<LLVM::GlobalOp>(
      SymbolTable::lookupSymbolIn(module, kName));
  function.walk([](AccessOp access) { access.erase(); });
  function.walk([&](BufferOp buffer) {
    // An array with no size is the shared memory that the launch asks for.
    if (OpBuilder builder(function); !memory)
      memory = LLVM::GlobalOp::create(
          builder, function.getLoc(),
          LLVM::LLVMArrayType::get(builder.getI8Type(), 0),
          /*isConstant=*/false, LLVM::Linkage::External, kName, Attribute(),
          kSwizzleAlignment,
          /*addrSpace=*/3);
    Emitter e(buffer);
    Expr offset = *buffer.getOffset();
    if (getNumber(function, kTeamsAttrName) > 1)
      offset = offset + e.toI64(*e.make<gpu::ThreadIdOp>(gpu::Dimension::y)) *
                            getNumber(function, kSharedBytesAttrName);
    buffer.replaceAllUsesWith(
        e.advance(LLVM::AddressOfOp::create(e, memory), offset));
    buffer.erase();
  });
}

namespace {
struct InsertBarriersPass
    : impl::TileGPUInsertBarriersBase<InsertBarriersPass> {
  void runOnOperation() override {
    WalkResult walk = getOperation().walk([](Operation *op) -> WalkResult {
      auto isPlaced = [](Value value) {
        auto buffer = value.getDefiningOp<BufferOp>();
        return buffer && buffer.getOffset();
      };
      if (!isa<AccessOp, BufferOp>(op) ||
          (llvm::all_of(op->getOperands(), isPlaced) &&
           llvm::all_of(op->getResults(), isPlaced)))
        return WalkResult::advance();
      return op->emitError("run tile-gpu-allocate-shared first");
    });
    if (walk.wasInterrupted())
      return signalPassFailure();
    for (gpu::GPUFuncOp function : getDeviceFunctions(getOperation())) {
      Pending pending;
      visit(function.getBody(), pending);
      fenceCopies(function);
      narrowBarriers(function);
      lowerBuffers(function);
    }
  }
};
} // namespace

} // namespace mlir::tile

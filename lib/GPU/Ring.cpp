#include "Ring.h"

#include "Pipelines.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::tile::device {

Turn Turn::next(int64_t stages) const {
  Expr wraps = equal(slot, stages - 1);
  return {select(wraps, 0, slot + 1), select(wraps, parity ^ 1, parity)};
}

Ring::Ring(ThreadEmitter &e, scf::ForOp loop)
    : stages(getNumber(loop, kStagesAttrName)),
      isMapped(loop->hasAttr(kMappedAttrName)),
      hasProducer(loop->hasAttr(kProducerAttrName)), e(e) {
  for (LoadOp load : getLoadsAhead(loop)) {
    SharedLayout layout(load.getType());
    tiles.emplace_back(layout, e.allocate(stages * layout.getAlignedBytes(),
                                          layout.getAlignment()));
  }
  e.announce(AccessKind::Reads);
  Values buffers = llvm::map_to_vector(tiles, std::mem_fn(&SharedTile::buffer));
  if (isMapped)
    buffers.push_back(barriers = e.allocate(16 * stages));
  e.announce(AccessKind::Writes, buffers);
  if (!isMapped)
    return;
  onOneThread(0, 1, [&] {
    for (int64_t i : llvm::seq(stages << hasProducer))
      e.run("mbarrier.init.shared.b64 [$0], $1;",
            {getBarrier(i),
             e.get(i < stages ? 1 : e.threads / kWarpSize, e.getI32Type())});
  });
  // TMA must see all that the block has written, in either memory.
  e.run("fence.proxy.async;");
  if (hasProducer)
    e.run("bar.sync 0;");
  else
    gpu::BarrierOp::create(e);
}

SharedTile Ring::getTile(size_t load, const Expr &slot) const {
  SharedTile tile = tiles[load];
  tile.start = slot * tile.getAlignedBytes();
  return tile;
}

Value Ring::getBarrier(const Expr &slot) const {
  return *(e.toNumber(barriers) + slot * 8);
}

/// ptxas knows that an elected thread is alone, and then needs no loop to get
/// TMA's operands into uniform registers.
void Ring::onOneThread(int64_t warp, const Expr &condition,
                       function_ref<void()> body) {
  e.when(condition & equal(e.getWarp(), warp), [&] {
    e.when(e(emitPTX(e, "elect.sync _|$0, -1;", "=b", e.getI1Type(), {},
                     /*hasEffects=*/true)),
           body);
  });
}

void Ring::fill(const Expr &slot, const Expr &tripExists,
                function_ref<void()> copyAll) {
  if (!barriers) {
    e.when(tripExists, copyAll);
    NVVM::CpAsyncCommitGroupOp::create(e);
    return;
  }
  int64_t bytes = 0;
  for (const SharedTile &tile : tiles)
    bytes += tile.bytes;
  auto start = [&] {
    e.run("mbarrier.arrive.expect_tx.shared.b64 _, [$0], $1;",
          {getBarrier(slot), e.get(bytes, e.getI32Type())});
    copyAll();
  };
  // A producer is one thread already.
  if (hasProducer)
    start();
  else
    onOneThread(0, tripExists, start);
}

void Ring::copyBoxes(size_t load, const Expr &slot, Value map,
                     ArrayRef<Expr> offsets) {
  SharedTile tile = getTile(load, slot);
  // Any offset farther out gives the same zeros.
  auto corner = llvm::map_to_vector(llvm::reverse(offsets), [&](const Expr &i) {
    return e(e.convert(
        e.get(min(max(i, -TILE_LONGEST_MAPPED_AXIS), TILE_LONGEST_MAPPED_AXIS)),
        e.getI32Type()));
  });
  if (tile.axis == 0)
    std::swap(corner[0], corner[1]);
  std::string code =
      llvm::formatv("cp.async.bulk.tensor.{0}d.shared::cluster.global."
                    "mbarrier::complete_tx::bytes [$0], [$1, {{{1}}], [$2];",
                    corner.size(), listOperands(3, std::ssize(corner)));
  auto [length, rows] = getBox(tile);
  for (int64_t first = 0; first < tile.shape[tile.axis]; first += length) {
    Values operands{*(e.toNumber(tile.buffer) + tile.start +
                      first * rows * getByteSize(tile.element)),
                    map, getBarrier(slot), *(corner[0] + first)};
    for (const Expr &coordinate : llvm::drop_begin(corner))
      operands.push_back(*coordinate);
    e.run(code, operands);
  }
}

void Ring::awaitGroups(int64_t left) {
  // As an op, it would tell tile-gpu-insert-barriers that all copies are done.
  e.run("cp.async.wait_group " + std::to_string(left) + ";");
  if (llvm::any_of(tiles, std::mem_fn(&SharedTile::isSwizzled)))
    fenceForWarpGroups(e);
}

void Ring::start() {
  // Without this, a wait for an earlier copy would drain the ring on each trip.
  if (barriers)
    NVVM::CpAsyncCommitGroupOp::create(e);
  NVVM::CpAsyncWaitGroupOp::create(e, barriers ? 0 : stages - 2);
  gpu::BarrierOp::create(e);
}

void Ring::awaitPhase(Value barrier, const Expr &parity) {
  e.run("{\n.reg .pred done;\nagain:\n"
        "mbarrier.try_wait.parity.shared.b64 done, [$0], $1;\n"
        "@!done bra again;\n}",
        {barrier, *parity});
}

void Ring::await(const Turn &turn) {
  if (!barriers)
    return awaitGroups(stages - 2);
  e.announce(AccessKind::Reads, barriers);
  awaitPhase(getBarrier(turn.slot), turn.parity);
}

void Ring::release(const Expr &slot, const Expr &condition) {
  e.announce(AccessKind::Reads, barriers);
  NVVM::SyncWarpOp::create(e, e.get(-1, e.getI32Type()));
  e.run("@$1 mbarrier.arrive.shared.b64 _, [$0];",
        {getBarrier(slot + stages),
         *(condition & equal(e.thread & (kWarpSize - 1), 0))});
}

void Ring::awaitRelease(const Turn &turn) {
  // A new mbarrier counts as having ended a phase of parity 1.
  awaitPhase(getBarrier(turn.slot + stages), turn.parity ^ 1);
}

void Ring::finish() {
  if (!barriers)
    return;
  e.announce(AccessKind::Writes, barriers);
  onOneThread(0, 1, [&] {
    for (int64_t i : llvm::seq(stages << hasProducer))
      e.run("mbarrier.inval.shared.b64 [$0];", getBarrier(i));
  });
}

} // namespace mlir::tile::device

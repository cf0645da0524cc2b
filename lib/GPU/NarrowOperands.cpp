#include "PassDetail.h"
#include "TileDialect/Codegen/Narrow.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILEGPUNARROWOPERANDS
#include "TileDialect/GPU/Passes.h.inc"

namespace {
struct NarrowOperandsPass
    : impl::TileGPUNarrowOperandsBase<NarrowOperandsPass> {
  void runOnOperation() override {
    getOperation().walk(narrowOperands);
    device::eraseUnusedTiles(getOperation());
  }
};
} // namespace

} // namespace mlir::tile

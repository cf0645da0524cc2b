#include "Rewrites.h"
#include "TileDialect/IR/TileOps.h"
#include "TileDialect/Transforms/Passes.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILEFUSE
#include "TileDialect/Transforms/Passes.h.inc"

/// Copies the body of `producer` to the top of `consumer`, which then takes the
/// producer's operands in place of its results.
static void absorb(MapOp producer, MapOp consumer) {
  Block *body = consumer.getBody();
  IRMapping mapping;
  for (auto [input, argument] :
       llvm::zip(producer.getInputs(), producer.getBody()->getArguments())) {
    auto inputs = consumer.getInputs();
    unsigned index = llvm::find(inputs, input) - inputs.begin();
    if (index == inputs.size()) {
      consumer.getInputsMutable().append(input);
      body->addArgument(argument.getType(), argument.getLoc());
    }
    mapping.map(argument, body->getArgument(index));
  }
  auto builder = OpBuilder::atBlockBegin(body);
  for (Operation &op : producer.getBody()->without_terminator())
    builder.clone(op, mapping);

  llvm::BitVector replaced(consumer.getNumOperands());
  for (auto [i, input] : llvm::enumerate(consumer.getInputs())) {
    if (input.getDefiningOp() != producer)
      continue;
    Value yielded =
        producer.getYielded()[cast<OpResult>(input).getResultNumber()];
    body->getArgument(i).replaceAllUsesWith(mapping.lookupOrDefault(yielded));
    replaced.set(i);
  }
  consumer->eraseOperands(replaced);
  body->eraseArguments(replaced);
}

/// Fusing into a loop would repeat the producer's work on every trip.
static bool canFuse(MapOp producer, Operation *user) {
  return isa<MapOp>(user) && user->getBlock() == producer->getBlock();
}

/// Whether computing the map again costs no more than loading its result: one
/// quick op on at most one whole tile.
static bool isCheap(MapOp map) {
  auto isWhole = [](Value tile) {
    return !isa_and_present<BroadcastOp, IotaOp>(tile.getDefiningOp());
  };
  return llvm::count_if(map.getInputs(), isWhole) <= 1 &&
         llvm::hasSingleElement(map.getBody()->without_terminator()) &&
         isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::NegFOp,
             arith::ExtFOp, arith::AddIOp, arith::SubIOp, arith::ExtSIOp,
             arith::ExtUIOp, arith::CmpIOp, arith::CmpFOp>(
             map.getBody()->front());
}

namespace {
struct FusePass : impl::TileFuseBase<FusePass> {
  using Base::Base;

  void runOnOperation() override {
    // Folding may have made an scf.if of tiles into a select.
    IRRewriter rewriter(&getContext());
    getOperation()->walk([&](Operation *op) { convertToMap(rewriter, op); });
    if (!merges)
      return;
    // Last map first: a producer's users have then merged as far as they can,
    // and each op is copied once, into the map where it stays.
    fuse([](MapOp, size_t users) { return users == 1; });
    fuse([](MapOp producer, size_t) { return isCheap(producer); });
  }

  void fuse(function_ref<bool(MapOp, size_t users)> pays) {
    SmallVector<MapOp> maps;
    getOperation()->walk([&](MapOp map) { maps.push_back(map); });
    for (MapOp producer : llvm::reverse(maps)) {
      SetVector<Operation *> users(producer->user_begin(),
                                   producer->user_end());
      if (!pays(producer, users.size()) ||
          !llvm::all_of(
              users, [&](Operation *user) { return canFuse(producer, user); }))
        continue;
      for (Operation *user : users)
        absorb(producer, cast<MapOp>(user));
      producer.erase();
    }
  }
};
} // namespace

} // namespace mlir::tile

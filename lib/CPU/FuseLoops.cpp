#include "Schedule.h"
#include "TileDialect/CPU/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::tile {
#define GEN_PASS_DEF_TILECPUFUSELOOPS
#include "TileDialect/CPU/Passes.h.inc"

/// How many ops apart the parts of one loop may be.
static constexpr int64_t kFarthest = 64;
/// A loop with more would run out of registers.
static constexpr size_t kMostOps = 64;
static constexpr size_t kMostTiles = 12;

/// The bytes of the widest element, which set the length of its vectors.
static int64_t getWidestElement(MapOp map) {
  int64_t bytes = 1;
  map.getBody()->walk([&](Operation *op) {
    for (Type type : op->getOperandTypes())
      if (isScalarType(type) && !type.isIndex())
        bytes = std::max(bytes, getByteSize(getPartType(type)));
  });
  return bytes;
}

namespace {
/// Two maps as one, in the place of the first, followed by their writes and
/// their reduction.
class Fusion {
public:
  Fusion(MapOp first, MapOp second) : maps{first, second} {}

  bool isPossible() {
    auto [first, second] = maps;
    return first.getShape() == second.getShape() &&
           getWidestElement(first) == getWidestElement(second) &&
           llvm::range_size(*first.getBody()) +
                   llvm::range_size(*second.getBody()) <=
               kMostOps &&
           first.getNumOperands() + first.getNumResults() +
                   second.getNumOperands() + second.getNumResults() <=
               kMostTiles &&
           findUsers() && canHoistOperands(second) &&
           llvm::all_of(writes,
                        [&](Operation *op) { return canHoistOperands(op); }) &&
           keepsMemoryOrder();
  }

  void apply() {
    auto [first, second] = maps;
    SmallVector<Operation *> ordered;
    for (Operation *op : between)
      if (hoisted.contains(op))
        op->moveBefore(first);
      else if (writes.contains(op))
        ordered.push_back(op);
    if (reduce)
      ordered.push_back(reduce);
    for (Operation *op : llvm::reverse(ordered))
      op->moveAfter(first);

    SetVector<Value> inputs;
    SmallVector<Value> results;
    for (MapOp map : maps) {
      for (Value input : map.getInputs())
        if (input.getDefiningOp() != first)
          inputs.insert(input);
      for (Value result : map.getResults())
        if (llvm::any_of(result.getUsers(),
                         [&](Operation *user) { return user != maps[1]; }))
          results.push_back(result);
    }
    OpBuilder builder(first);
    auto fused = MapOp::create(
        builder, first.getLoc(), ValueRange(results).getTypes(),
        inputs.getArrayRef(), [&](OpBuilder &b, Location, ValueRange elements) {
          IRMapping mapping;
          mapping.map(inputs, elements);
          for (MapOp map : maps) {
            for (auto [argument, input] :
                 llvm::zip(map.getBody()->getArguments(), map.getInputs()))
              mapping.map(argument, mapping.lookup(input));
            for (Operation &op : map.getBody()->without_terminator())
              b.clone(op, mapping);
            for (auto [result, yielded] :
                 llvm::zip(map.getResults(), map.getYielded()))
              mapping.map(result, mapping.lookupOrDefault(yielded));
          }
          return llvm::map_to_vector(
              results, [&](Value result) { return mapping.lookup(result); });
        });
    for (auto [old, result] : llvm::zip(results, fused.getResults()))
      old.replaceAllUsesWith(result);
    second.erase();
    first.erase();
  }

private:
  /// Neither map may lose a user whose loop could have taken it in.
  bool findUsers() {
    Block *block = maps[0]->getBlock();
    for (MapOp map : maps)
      for (Operation *user : map->getUsers()) {
        if (user->getBlock() != block)
          continue;
        auto reduction = dyn_cast<ReduceOp>(user);
        if (isa<FFTOp, ScanOp>(user) ||
            (reduction && (reduce || !reduction.getKind())))
          return false;
        if (reduction)
          reduce = reduction;
        else if (isa<StoreOp, AtomicAddOp>(user))
          writes.insert(user);
      }
    size_t missing = writes.size() + 1;
    for (Operation *op = maps[0]->getNextNode(); missing > 0;
         op = op->getNextNode()) {
      if (std::ssize(between) == kFarthest)
        return false;
      between.insert(op);
      missing -= op == maps[1] || writes.contains(op);
    }
    return !maps[1]->use_empty();
  }

  /// Whether what `op` needs beside the maps' results can come before them.
  bool canHoistOperands(Operation *op) {
    SetVector<Value> needed(op->operand_begin(), op->operand_end());
    getUsedValuesDefinedAbove(op->getRegions(), needed);
    return llvm::all_of(needed, [&](Value value) {
      Operation *source = value.getDefiningOp();
      if (llvm::is_contained(maps, source))
        return (op == maps[1] &&
                llvm::all_of(value.getUsers(),
                             [&](Operation *user) {
                               return !op->isProperAncestor(user);
                             })) ||
               writes.contains(op);
      if (!between.contains(source) || !hoisted.insert(source).second)
        return true;
      bool isFree = cpu::isViewOp(source) || isa<IotaOp, LoadOp>(source) ||
                    isa<arith::ConstantOp>(source) ||
                    (!touchesTiles(source) && isPure(source));
      return isFree && canHoistOperands(source);
    });
  }

  /// A load must pass no write. A write must pass no other use of memory,
  /// unless both add.
  bool keepsMemoryOrder() const {
    bool passesWrite = false;
    bool passesSum = false;
    bool passesOther = false;
    for (Operation *op : between) {
      if (isMemoryEffectFree(op))
        continue;
      if (hoisted.contains(op)
              ? passesWrite
              : writes.contains(op) &&
                    (passesOther || (passesSum && !isa<AtomicAddOp>(op))))
        return false;
      passesWrite |= !isa<LoadOp>(op);
      if (!hoisted.contains(op) && !writes.contains(op))
        (isa<AtomicAddOp>(op) ? passesSum : passesOther) = true;
    }
    return true;
  }

  std::array<MapOp, 2> maps;
  /// The ops after the first map, up to the last that has to move.
  SetVector<Operation *> between;
  SmallPtrSet<Operation *, 8> hoisted;
  SmallPtrSet<Operation *, 4> writes;
  ReduceOp reduce;
};
} // namespace

static void fuseWithEarlier(MapOp map) {
  Operation *op = map->getPrevNode();
  for (int64_t i = 0; op && i < kFarthest; op = op->getPrevNode(), ++i) {
    if (!isa<MapOp>(op))
      continue;
    if (Fusion fusion(cast<MapOp>(op), map); fusion.isPossible())
      return fusion.apply();
  }
}

namespace {
struct FuseLoopsPass : impl::TileCPUFuseLoopsBase<FuseLoopsPass> {
  void runOnOperation() override {
    SmallVector<MapOp> maps;
    getOperation().walk([&](MapOp map) {
      // A contraction makes its two operands at different times.
      auto loop = dyn_cast<scf::ForOp>(map->getParentOp());
      if (!loop || !cpu::matchContraction(loop))
        maps.push_back(map);
    });
    llvm::for_each(maps, fuseWithEarlier);
  }
};
} // namespace

} // namespace mlir::tile

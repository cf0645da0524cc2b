#include "TileDialect/Analysis/Ownership.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile {

/// Numbers stay this small, so that no sum here overflows and no offset of a
/// feasible grid wraps around.
static bool isModest(int64_t number) { return llvm::isInt<26>(number); }

LinearIndex::LinearIndex(OpFoldResult index) {
  SmallVector<std::pair<OpFoldResult, int64_t>> pending{{index, 1}};
  for (int budget = 64; !pending.empty(); --budget) {
    auto [part, factor] = pending.pop_back_val();
    std::optional<int64_t> number = getConstantIntValue(part);
    auto value = dyn_cast<Value>(part);
    if (number && (!value || isModest(*number))) {
      constant += factor * *number;
      continue;
    }
    // Narrower integers wrap too soon.
    Operation *op = budget > 0 ? value.getDefiningOp() : nullptr;
    if (op && !llvm::all_of(op->getOperandTypes(), [](Type type) {
          return type.isIndex() || type.isInteger(64);
        }))
      op = nullptr;
    auto scale = [&](unsigned by) {
      std::optional<int64_t> times = getConstantIntValue(op->getOperand(by));
      if (!times || !isModest(*times) || !isModest(factor * *times))
        return false;
      pending.emplace_back(op->getOperand(1 - by), factor * *times);
      return true;
    };
    if (isa_and_present<arith::AddIOp, arith::SubIOp, arith::IndexCastOp,
                        arith::IndexCastUIOp>(op)) {
      pending.emplace_back(op->getOperand(0), factor);
      if (op->getNumOperands() == 2)
        pending.emplace_back(op->getOperand(1),
                             isa<arith::SubIOp>(op) ? -factor : factor);
    } else if (!isa_and_present<arith::MulIOp>(op) || !(scale(1) || scale(0))) {
      terms[value] += factor;
    }
  }
  terms.remove_if([](const auto &term) { return term.second == 0; });
}

int64_t LinearIndex::take(function_ref<bool(Value)> matches) {
  int64_t sum = 0;
  terms.remove_if([&](const auto &term) {
    bool taken = matches(term.first);
    sum += taken ? term.second : 0;
    return taken;
  });
  return sum;
}

static bool isBlockId(Value value, unsigned axis) {
  auto id = value.getDefiningOp<BlockIdOp>();
  return id && id.getAxis() == axis;
}

int64_t LinearIndex::takeBlockId(unsigned axis) {
  return take([&](Value value) { return isBlockId(value, axis); });
}

bool dependsOnlyOn(Value value, function_ref<bool(Value)> isGiven) {
  SetVector<Value> needed;
  needed.insert(value);
  for (size_t i = 0; i < needed.size(); ++i) {
    if (isGiven(needed[i]))
      continue;
    Operation *op = needed[i].getDefiningOp();
    if (!op || op->getNumRegions() != 0 || !isMemoryEffectFree(op) ||
        touchesTiles(op) || isa<BlockIdOp>(op))
      return false;
    needed.insert_range(op->getOperands());
  }
  return true;
}

bool isLaunchInvariant(Value value) {
  return dependsOnlyOn(value, [](Value v) {
    return isa<BlockArgument>(v) &&
           isa<KernelOp>(v.getParentBlock()->getParentOp());
  });
}

static bool isLoopInvariant(scf::ForOp loop, Value value) {
  return dependsOnlyOn(value, [&](Value v) {
    return loop.isDefinedOutsideOfLoop(v) || v.getDefiningOp<BlockIdOp>();
  });
}

std::optional<int64_t> getSlope(scf::ForOp loop, Value index) {
  LinearIndex linear(index);
  int64_t slope =
      linear.take([&](Value v) { return v == loop.getInductionVar(); });
  linear.take([&](Value v) { return isLoopInvariant(loop, v); });
  return linear.terms.empty() ? std::optional(slope) : std::nullopt;
}

namespace {
/// What one op touches on each axis of an array. An extent of 0 is unknown.
struct Footprint {
  SmallVector<OpFoldResult> offsets;
  SmallVector<int64_t> extents;
};
} // namespace

/// Nothing if an op may touch any part.
static std::optional<SmallVector<Footprint>> findFootprints(Value array) {
  SmallVector<Footprint> footprints;
  auto place = [&](ValueRange offsets, Value value) {
    SmallVector<int64_t> extents(offsets.size(), 1);
    if (value && isTile(value))
      llvm::copy(llvm::reverse(getShapeOf(value).take_back(extents.size())),
                 extents.rbegin());
    footprints.push_back({getAsOpFoldResult(offsets), extents});
    return true;
  };
  SmallVector<Operation *> users(array.getUsers());
  while (!users.empty()) {
    bool isKnown =
        llvm::TypeSwitch<Operation *, bool>(users.pop_back_val())
            .Case([&](LoadOp load) { return place(load.getOffsets(), load); })
            .Case<StoreOp, AtomicAddOp>(
                [&](auto op) { return place(op.getOffsets(), op.getValue()); })
            .Case<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp>(
                [&](auto op) { return place(op.getIndices(), {}); })
            .Case<GatherOp, ScatterOp, AtomicOp>([&](Operation *op) {
              IndexedAccess access = *IndexedAccess::match(op);
              place(access.indices,
                    access.value ? access.value : op->getResult(0));
              for (auto [index, extent] :
                   llvm::zip(access.indices, footprints.back().extents))
                extent = isTile(index) ? 0 : extent;
              return true;
            })
            .Case([&](memref::SubViewOp view) {
              footprints.push_back({view.getMixedOffsets(), {}});
              for (auto [size, stride] :
                   llvm::zip(view.getMixedSizes(), view.getMixedStrides()))
                footprints.back().extents.push_back(
                    isOneInteger(stride) ? getConstantIntValue(size).value_or(0)
                                         : 0);
              return true;
            })
            .Case([&](memref::CastOp cast) {
              llvm::append_range(users, cast->getUsers());
              return true;
            })
            .Case<memref::DimOp, memref::ExtractStridedMetadataOp>(
                [](auto) { return true; })
            .Default(false);
    if (!isKnown)
      return std::nullopt;
  }
  return footprints;
}

/// The least and the greatest value of a lane's number or a loop's counter.
static std::optional<std::pair<int64_t, int64_t>> getRange(Value value) {
  Operation *owner = value.getParentBlock()->getParentOp();
  if (auto simt = dyn_cast<SimtOp>(owner); simt && value == simt.getLane())
    return std::pair(0, simt.getLanes() - 1);
  auto loop = dyn_cast<scf::ForOp>(owner);
  if (!loop || value != loop.getInductionVar())
    return std::nullopt;
  std::optional<int64_t> begin = getConstantIntValue(loop.getLowerBound());
  std::optional<int64_t> end = getConstantIntValue(loop.getUpperBound());
  std::optional<int64_t> step = getConstantIntValue(loop.getStep());
  if (!begin || !end || step < 1 || *begin < 0 || *end <= *begin ||
      !isModest(*end))
    return std::nullopt;
  return std::pair(*begin, *end - 1 - (*end - 1 - *begin) % *step);
}

/// Whether the footprints for different values of a variable, which differ by
/// `step` or more, miss each other on some axis. `isFixed` accepts the values
/// that do not change with it.
static bool separates(ArrayRef<Footprint> footprints,
                      function_ref<bool(Value)> isVariable, int64_t step,
                      function_ref<bool(Value)> isFixed) {
  auto separatesOn = [&](size_t axis) {
    int64_t slope = 0;
    int64_t begin = INT64_MAX;
    int64_t end = INT64_MIN;
    std::optional<LinearIndex> shared;
    for (const Footprint &footprint : footprints) {
      int64_t extent = footprint.extents[axis];
      if (extent <= 0 || !isModest(extent))
        return false;
      LinearIndex offset(footprint.offsets[axis]);
      if (!isModest(offset.constant))
        return false;
      int64_t factor = offset.take(isVariable);
      int64_t low = offset.constant;
      int64_t high = low + extent;
      for (auto [value, times] : offset.terms) {
        if (isFixed(value))
          continue;
        auto range = getRange(value);
        if (!range)
          return false;
        low += std::min(range->first * times, range->second * times);
        high += std::max(range->first * times, range->second * times);
      }
      offset.take([&](Value value) { return !isFixed(value); });
      if (shared &&
          (factor != slope || !llvm::equal(offset.terms, shared->terms)))
        return false;
      shared = offset;
      slope = factor;
      begin = std::min(begin, low);
      end = std::max(end, high);
    }
    return end - begin <= std::abs(slope) * step;
  };
  return footprints.empty() ||
         llvm::any_of(llvm::seq(footprints[0].offsets.size()), separatesOn);
}

unsigned findSeparatingAxes(Value array) {
  std::optional<SmallVector<Footprint>> footprints = findFootprints(array);
  unsigned axes = 0;
  for (unsigned axis = 0; footprints && axis < 3; ++axis)
    if (separates(
            *footprints, [&](Value value) { return isBlockId(value, axis); }, 1,
            isLaunchInvariant))
      axes |= 1U << axis;
  return axes;
}

bool tripsAreSeparate(Value array, ArrayRef<Operation *> accesses) {
  std::optional<SmallVector<Footprint>> footprints = findFootprints(array);
  if (!footprints)
    return false;
  for (Operation *access : accesses)
    for (Operation *op = access; (op = op->getParentOp());) {
      if (!isa<LoopLikeOpInterface>(op))
        continue;
      auto loop = dyn_cast<scf::ForOp>(op);
      int64_t step = loop ? getConstantIntValue(loop.getStep()).value_or(1) : 0;
      if (!loop || !isModest(step) ||
          !separates(
              *footprints, [&](Value v) { return v == loop.getInductionVar(); },
              step, [&](Value v) { return isLoopInvariant(loop, v); }))
        return false;
    }
  return true;
}

} // namespace mlir::tile

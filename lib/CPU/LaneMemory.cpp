// The memory ops of lanes.
//
// Where the indices show that all lanes use one element, or neighbouring ones,
// an access is one scalar or one masked vector. Any other is a gather or a
// scatter.

#include "RegionVectorizer.h"
#include "TileDialect/Codegen/Print.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile::cpu {

using Values = Emitter::Values;

/// One element for each active lane.
struct RegionVectorizer::Places {
  /// Runs the first of these that fits the step, as it is known at run time.
  Values dispatch(VectorEmitter &e, function_ref<Values(Value)> ifShared,
                  function_ref<Values(Value)> ifAdjacent,
                  function_ref<Values()> otherwise) const {
    if (!step)
      return otherwise();
    Value start = e.advance(data, first * getByteSize(element));
    if (step->is(0))
      return ifShared(start);
    return e.choose(
        equal(*step, 1), [&] { return ifAdjacent(start); }, otherwise);
  }

  /// For a vector of whole elements in memory; null if all lanes are active.
  Value getMask(VectorEmitter &e) const {
    if (active.is(1))
      return {};
    if (!isa<ComplexType>(element))
      return *active;
    return vector::InterleaveOp::create(e, *active, *active);
  }

  /// The address of one part of each element.
  Value getAddresses(VectorEmitter &e, int64_t part) const {
    int64_t bytes = getByteSize(element);
    return LLVM::GEPOp::create(
        e, VectorType::get(getWidth(*offsets), data.getType()),
        LLVM::LLVMArrayType::get(e.getI8Type(), bytes),
        e.advance(data, part * bytes / 2), ValueRange(*offsets));
  }

  Value data;
  Type element;
  Expr active;
  /// In elements, as a vector.
  Expr offsets;
  /// Set if the offsets are `first + step * lane`.
  std::optional<Expr> step;
  Expr first;
};

RegionVectorizer::Places RegionVectorizer::locate(Value array,
                                                  ValueRange indices,
                                                  Expr active, bool clips) {
  ArrayLayout layout(e, outside.lookup(array));
  Type i64 = e.getI64Type();
  auto widen = [&](const Expr &x) { return e(e.convert({e.get(x)}, i64)[0]); };
  Places places{layout.data, getElementTypeOrSelf(array),
                active,      e(e.getZeros(i64, width)[0]),
                Expr(0),     0};
  for (auto [index, size, stride] :
       llvm::zip(indices, layout.sizes, layout.strides)) {
    Value part = lookup(index)[0];
    Expr all = widen(getVector(part));
    places.offsets = places.offsets + all * getVector(e.get(stride));
    if (clips)
      places.active = places.active & below(all, getVector(e.get(size)));
    std::optional<Ramp> ramp = getRamp(part);
    if (!ramp || !places.step) {
      places.step.reset();
      continue;
    }
    places.first = places.first + widen(ramp->first) * stride;
    places.step = *places.step + widen(ramp->step) * stride;
  }
  return places;
}

/// Integers as wide as one part of an element in memory.
static Type getBitsType(Builder &builder, Type element) {
  return builder.getIntegerType(8 * getByteSize(getPartType(element)));
}

static Value toBits(VectorEmitter &e, Value part) {
  Value stored = e.toStorage({part});
  return *e.bitcast(e(stored), getBitsType(e, getElementTypeOrSelf(part)));
}

static Value fromBits(VectorEmitter &e, Value bits, Type part) {
  return part.isFloat() ? *e.bitcast(e(bits), part)
                        : e.convert({bits}, part)[0];
}

Lanes RegionVectorizer::load(const Places &places) {
  Type element = places.element;
  return Lanes(places.dispatch(
      e, [&](Value address) { return Values(e.load(address, element, 0)); },
      [&](Value address) {
        return Values(e.load(address, element, width, places.getMask(e),
                             e.getZeros(element, width)));
      },
      [&] {
        auto bits = VectorType::get(width, getBitsType(e, element));
        auto gather = [&](Value mask) {
          return llvm::map_to_vector(
              llvm::seq(countParts(element)), [&](int64_t part) {
                Value gathered = LLVM::masked_gather::create(
                    e, bits, places.getAddresses(e, part), mask, e.get(0, bits),
                    getByteSize(bits.getElementType()));
                return fromBits(e, gathered, getPartType(element));
              });
        };
        // Before AVX-512, LLVM may test each lane of a mask with a branch.
        return e.choose(
            e.target.hasAVX512 || places.active.is(1)
                ? 0
                : !anyLane(e, !places.active),
            [&] { return gather(e.get(1, places.active.getType())); },
            [&] { return gather(*places.active); });
      }));
}

void RegionVectorizer::store(const Places &places, const Lanes &lanes) {
  Lanes all = e.splat(lanes, width);
  auto scatter = [&] {
    for (auto [i, part] : llvm::enumerate(all))
      LLVM::masked_scatter::create(e, toBits(e, part),
                                   places.getAddresses(e, i), *places.active,
                                   getByteSize(getPartType(places.element)));
    return Values();
  };
  places.dispatch(
      e, [&](Value) { return scatter(); },
      [&](Value address) {
        e.store(address, all, places.getMask(e));
        return Values();
      },
      scatter);
}

View RegionVectorizer::spill(Type element, const Lanes &lanes) {
  View view = View::allocate(e, element, width);
  view.write(e, 0, width, lanes);
  return view;
}

void RegionVectorizer::forEachActive(const Expr &active,
                                     function_ref<void(const Expr &)> body) {
  View flags = spill(e.getI1Type(), {*active});
  e.loop(0, width, 1, [&](Expr lane) {
    e.when(e(flags[lane].readScalar(e)[0]), [&] { body(lane); });
  });
}

Lanes RegionVectorizer::forEachLane(
    const Places &places, const Lanes &lanes,
    function_ref<Lanes(Value, const Lanes &)> body) {
  View offsets = spill(e.getI64Type(), {*places.offsets});
  View numbers = spill(places.element, lanes);
  forEachActive(places.active, [&](const Expr &lane) {
    Value address = e.advance(places.data, e(offsets[lane].readScalar(e)[0]) *
                                               getByteSize(places.element));
    Lanes result = body(address, numbers[lane].readScalar(e));
    if (!result.empty())
      numbers.write(e, lane, 1, result);
  });
  return numbers.read(e, 0, width);
}

void RegionVectorizer::add(const Places &places, const Lanes &lanes) {
  Type element = places.element;
  Lanes all = e.splat(lanes, width);
  places.dispatch(
      e,
      [&](Value address) {
        e.when(anyLane(e, places.active), [&] {
          Type wide = isHalfType(element) ? e.getF32Type() : element;
          Lanes total = e.convert(all, wide);
          for (Value &part : total)
            part = sumLanes(e, *select(places.active, e(part), 0));
          e.addTo(address, element, e.convert(total, element));
        });
        return Values();
      },
      [&](Value address) {
        e.addTo(address, element, all, places.getMask(e));
        return Values();
      },
      [&] {
        forEachLane(places, all, [&](Value address, const Lanes &one) {
          e.addTo(address, element, e.splat(one, 1));
          return Lanes();
        });
        return Values();
      });
}

std::optional<LaneTapes> LaneTapes::create(VectorEmitter &e, Region &function) {
  int64_t lanes = 0;
  function.walk([&](Operation *op) {
    auto simt = op->getParentOfType<SimtOp>();
    if (simt && isa<PushOp, PopOp>(op))
      lanes = std::max<int64_t>(lanes, simt.getLanes());
  });
  if (lanes == 0)
    return std::nullopt;
  Type i64 = e.getI64Type();
  View heights =
      View::of(e.advance(e.scratch, e.arena.reserve(8 * lanes)), i64, lanes);
  copy(e, View::splat(e.get(0), lanes), heights);
  return LaneTapes{heights};
}

/// Moves the top of each active lane's tape up or down by one slot of 8 bytes,
/// and returns the slots passed.
RegionVectorizer::Places RegionVectorizer::moveTape(int64_t change,
                                                    const Expr &active) {
  Type i64 = e.getI64Type();
  Expr before = e(tapes->heights.read(e, firstLane, width)[0]);
  Expr after = select(active, before + change, before);
  e.require(!anyLane(e, after < 0), "the tape is empty");
  tapes->heights.write(e, firstLane, width, {*after});
  int64_t lanes = tapes->heights.shape[0];
  Expr row = change > 0 ? before : after;
  Expr rows =
      e.make<vector::ReductionOp>(vector::CombiningKind::MAXSI, *row) + 1;
  Value data = callExternal(e, "tileRtLaneTapes", getPointerType(e),
                            e.get(rows * lanes * 8));
  requireAddress(e, data,
                 "not enough memory for the tape, whose limit is 4 GiB");
  return {data,
          i64,
          active,
          row * lanes + getVector(e.get(firstLane)) +
              e.getLaneNumbers(width, i64),
          std::nullopt,
          0};
}

SmallVector<Lanes> RegionVectorizer::emitEffect(Operation &op,
                                                const Expr &active) {
  SmallVector<Lanes> results;
  llvm::TypeSwitch<Operation *>(&op)
      .Case([&](memref::LoadOp read) {
        results.push_back(
            load(locate(read.getMemref(), read.getIndices(), active, false)));
      })
      .Case([&](memref::StoreOp write) {
        store(locate(write.getMemref(), write.getIndices(), active, false),
              lookup(write.getValue()));
      })
      .Case([&](AtomicAddOp atomic) {
        add(locate(atomic.getArray(), atomic.getOffsets(), active, true),
            lookup(atomic.getValue()));
      })
      .Case([&](memref::AtomicRMWOp atomic) {
        Places places =
            locate(atomic.getMemref(), atomic.getIndices(), active, false);
        auto update = [&](Value address, const Lanes &one) {
          Lanes old = e.load(address, places.element, 0);
          e.store(address,
                  {combineAtomically(e, atomic.getKind(), old[0], one[0])});
          return old;
        };
        emitLocked(e, [&] {
          results.push_back(
              forEachLane(places, lookup(atomic.getValue()), update));
        });
      })
      .Case([&](PrintOp print) {
        SmallVector<View> columns;
        for (Value value : print.getValues())
          columns.push_back(spill(value.getType(), lookup(value)));
        forEachActive(active, [&](const Expr &lane) {
          printOnHost(e, print,
                      llvm::map_to_vector(columns, [&](const View &column) {
                        return e.join(column[lane].readScalar(e));
                      }));
        });
      })
      .Case([&](cf::AssertOp check) {
        Expr holds = e(lookup(check.getArg())[0]);
        e.require(getWidth(*holds) ? !anyLane(e, active & !holds) : holds,
                  check.getMsg());
      })
      .Case([&](PushOp push) {
        for (Value part : e.splat(lookup(push.getValue()), width))
          store(moveTape(1, active),
                e.convert({toBits(e, part)}, e.getI64Type(), true));
      })
      .Case([&](PopOp pop) {
        Type part = getPartType(getElementTypeOrSelf(pop.getType()));
        Lanes &lanes = results.emplace_back(countParts(pop.getType()));
        for (Value &value : llvm::reverse(lanes))
          value = fromBits(
              e, e.convert(load(moveTape(-1, active)), getBitsType(e, part))[0],
              part);
      });
  return results;
}

} // namespace mlir::tile::cpu

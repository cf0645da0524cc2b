#include "TileLowering.h"

#include "Indexed.h"
#include "Matmul.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile::cpu {

TileLowering::TileLowering(VectorEmitter &e, Region &body, ValueRange arguments)
    : e(e), schedule(body), entry(body.front()), wantedRows(body),
      laneTapes(LaneTapes::create(e, body)) {
  scalars.map(entry.getArguments(), arguments);
  int64_t matmuls = 0;
  body.walk([&](MatmulOp) { sharesMatmuls = ++matmuls >= 4; });
}

Expr TileLowering::getIndex(Value index) {
  return e.toI64(scalars.lookup(index));
}

Window TileLowering::getWindow(Value array, ValueRange offsets, Value tile) {
  return getWindow(array, offsets,
                   isTile(tile) ? getShapeOf(tile) : ArrayRef<int64_t>());
}

Window TileLowering::getWindow(Value array, ValueRange offsets,
                               ArrayRef<int64_t> shape) {
  return {e, scalars.lookup(array),
          llvm::map_to_vector(offsets, [&](Value v) { return getIndex(v); }),
          shape};
}

Window TileLowering::getWindow(const View &tile, ValueRange offsets,
                               ArrayRef<int64_t> shape) {
  return {e, makeContiguous(e, tile),
          llvm::map_to_vector(offsets, [&](Value v) { return getIndex(v); }),
          shape};
}

static Value getRootArray(Value array) {
  while (auto view = array.getDefiningOp<ViewLikeOpInterface>())
    array = view.getViewSource();
  return array;
}

Expr TileLowering::mayChange(Value array, ArrayRef<Operation *> writes) {
  Value root = getRootArray(array);
  SetVector<Value> written;
  for (Operation *write : writes)
    written.insert(getRootArray(getWrittenArray(write)));
  // The tests depend only on the arguments, so LLVM makes them once a launch.
  Expr changes = 0;
  for (Value other : written) {
    if (other == root || !isFixed(other) || !isFixed(root) ||
        !scalars.contains(other))
      return 1;
    changes =
        changes | mayOverlap(e, scalars.lookup(root), scalars.lookup(other));
  }
  return changes;
}

void TileLowering::prefetchNext(Operation *access, Value array,
                                ValueRange offsets, const Window &window,
                                const Expr &wanted) {
  auto loop = dyn_cast<scf::ForOp>(access->getParentOp());
  Prefetcher *prefetcher = prefetchers.lookup(access->getBlock());
  if (!loop || !prefetcher || !loop.isDefinedOutsideOfLoop(array))
    return;
  Expr advance = 0;
  for (auto [offset, stride] :
       llvm::zip(offsets, ArrayLayout(e, scalars.lookup(array)).strides)) {
    std::optional<int64_t> slope = getSlope(loop, offset);
    if (!slope)
      return;
    advance = advance + stride * *slope;
  }
  if (advance.is(0))
    return;
  Lanes step = e.convert({scalars.lookup(loop.getStep())}, e.getI64Type());
  prefetcher->add(window.getPlace(), advance * e(step[0]),
                  /*startsRows=*/isConstantIntValue(offsets.back(), 0),
                  !isa<LoadOp>(access), wanted);
}

std::optional<Expr> TileLowering::getWantedExtent(ValueRange tiles,
                                                  int64_t axis) {
  SetVector<Operation *> stores;
  for (Value tile : tiles) {
    if (wantedRows.getStores(tile).empty() && !tile.use_empty())
      return std::nullopt;
    stores.insert_range(wantedRows.getStores(tile));
  }
  std::optional<Expr> extent;
  for (auto store : llvm::map_range(stores, llvm::CastTo<StoreOp>)) {
    // Its place may be computed later, or within a loop that is over.
    if (!llvm::all_of(store->getOperands().drop_front(), [&](Value operand) {
          Value value = scalars.lookupOrNull(operand);
          return value &&
                 value.getParentRegion()->isAncestor(e.getBlock()->getParent());
        }))
      return std::nullopt;
    Value tile = store.getValue();
    Expr reach = getWindow(store.getArray(), store.getOffsets(), tile)
                     .getReach(axis, getShapeOf(tile)[axis]);
    extent = extent ? max(*extent, reach) : reach;
  }
  return extent && extent->is(getShapeOf(tiles[0])[axis]) ? std::nullopt
                                                          : extent;
}

View TileLowering::getDestination(Value tile) {
  std::optional<View> view;
  if (auto found = destinations.find(tile); found != destinations.end()) {
    view = found->second;
    destinations.erase(found);
  } else {
    view = View::allocate(e, getElementTypeOrSelf(tile), getShapeOf(tile));
  }
  return views[tile] = *view;
}

Source TileLowering::prepareMap(MapOp map, function_ref<bool(Value)> isKept) {
  Source source(map, scalars);
  source.rows = getWantedRows(map.getResults());
  for (Value input : map.getInputs())
    source.inputs.push_back(makeReadable(e, getView(input)));
  for (OpResult result : map.getResults())
    if (isKept(result))
      source.outputs.emplace_back(result.getResultNumber(),
                                  getDestination(result));
  return source;
}

void TileLowering::emitMapWithUsers(MapOp map) {
  SmallVector<Operation *> users = findFollowers(map);
  Source source = prepareMap(map, [&](Value result) {
    return users.empty() ||
           !llvm::all_of(result.getUsers(), [&](Operation *user) {
             return llvm::is_contained(users, user);
           });
  });
  if (users.empty())
    emitMap(e, source);
  else
    emitTogether(source, users);
}

Source TileLowering::getSource(Value tile) {
  if (!views.contains(tile)) {
    Source source = prepareMap(tile.getDefiningOp<MapOp>(), [&](Value result) {
      return result != tile || !tile.hasOneUse();
    });
    source.result = cast<OpResult>(tile).getResultNumber();
    return source;
  }
  Source source(makeReadable(e, getView(tile)));
  source.rows = getWantedRows(tile);
  return source;
}

void TileLowering::emit(Block &block) {
  for (Operation &op : block.without_terminator()) {
    if (!schedule.isDeferred(&op))
      emit(&op);
    for (Value tile : schedule.getDying(&op))
      views.erase(tile);
  }
}

/// Whether a matmul would spend much of its time on finding the rows of `load`,
/// which most likely follow each other in their array.
static bool isSmallLeftOperand(LoadOp load) {
  constexpr int64_t kMostElements = 1024;
  auto loop = dyn_cast<scf::ForOp>(load->getParentOp());
  return load->hasOneUse() && isa<MatmulOp>(*load->user_begin()) &&
         load->use_begin()->getOperandNumber() == 0 &&
         load.getType().getNumElements() <= kMostElements &&
         isConstantIntValue(load.getOffsets().back(), 0) &&
         !(loop && matchContraction(loop));
}

View TileLowering::makeView(Operation *op) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  ArrayRef<int64_t> shape = type.getShape();
  Type element = type.getElementType();
  return llvm::TypeSwitch<Operation *, View>(op)
      .Case([&](arith::ConstantOp constant) {
        if (Value scalar = getSplatValue(e, constant))
          return View::splat(scalar, shape);
        return View::of(getConstantAddress(e, constant.getValue()), element,
                        shape);
      })
      .Case([&](IotaOp iota) {
        return View::iota(element, shape, iota.getAxis());
      })
      .Case([&](BroadcastOp broadcast) {
        Value source = broadcast.getSource();
        return isTile(source) ? getView(source).broadcast(shape)
                              : View::splat(scalars.lookup(source), shape);
      })
      .Case([&](TransposeOp transpose) {
        return getView(transpose.getSource())
            .transpose(transpose.getPermutation());
      })
      .Case([&](ReshapeOp reshape) {
        View source = getView(reshape.getSource());
        if (std::optional<View> view = source.reshape(shape))
          return *view;
        View dense = View::allocate(e, element, source.shape);
        copy(e, source, dense);
        View view = View::of(dense.base, element, shape);
        view.storage = dense.storage;
        return view;
      })
      .Case([&](FlipOp flip) {
        View source = getView(flip.getSource());
        int64_t axis = flip.getAxis();
        View view = source.slice(axis, shape[axis] - 1, shape[axis]);
        view.strides[axis] = -view.strides[axis];
        return view;
      })
      .Case([&](SliceOp slice) {
        auto offsets = llvm::map_to_vector(
            slice.getOffsets(), [&](Value v) { return getIndex(v); });
        if (auto view = getView(slice.getSource()).sliceInside(offsets, shape))
          return *view;
        return getWindow(getView(slice.getSource()), slice.getOffsets(), shape)
            .read(scalars.lookupOrNull(slice.getPad()));
      })
      .Case([&](LoadOp load) {
        Window window = getWindow(load.getArray(), load.getOffsets(), load);
        prefetchNext(load, load.getArray(), load.getOffsets(), window);
        if (feedsOnlyRowLoops(load))
          window.prepareForRowLoops();
        else if (isSmallLeftOperand(load))
          window.requireDenseRows();
        return window.read(
            scalars.lookupOrNull(load.getPad()),
            mayChange(load.getArray(), schedule.getWritesDuring(load)));
      });
}

void TileLowering::emit(Operation *op) {
  e.setLoc(op->getLoc());
  auto loop = dyn_cast<scf::ForOp>(op);
  if (loop && matchContraction(loop)) {
    Value sum = loop.getResult(0);
    View result = getDestination(sum);
    auto columns =
        isOnlyMappedAndStored(sum) ? getWantedExtent(sum, 1) : std::nullopt;
    return emitContraction(*this, loop, result,
                           getWantedRows(sum).value_or(result.shape[0]),
                           columns.value_or(result.shape[1]));
  }
  if (isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op))
    return emitControlFlow(op);
  // Lanes read the vector constants that they use.
  if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<VectorType>))
    return;
  if (!touchesTiles(op) && !isa<SimtOp, AtomicAddOp>(op)) {
    e.clone(*op, scalars);
    return;
  }
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](MapOp map) { emitMapWithUsers(map); })
      .Case([&](SimtOp simt) {
        emitSimt(
            e, simt,
            llvm::map_to_vector(simt.getInputs(),
                                [&](Value v) { return getView(v); }),
            llvm::map_to_vector(simt.getResults(),
                                [&](Value v) { return getDestination(v); }),
            scalars, laneTapes);
      })
      .Case([&](PushOp push) {
        Value tile = push.getValue();
        copy(e, getView(tile),
             View::of(moveTape(e, tile.getType(), /*pushes=*/true),
                      getElementTypeOrSelf(tile), getShapeOf(tile)));
      })
      .Case([&](PopOp pop) {
        View result = getDestination(pop);
        copy(e,
             View::of(moveTape(e, pop.getType(), /*pushes=*/false),
                      result.element, result.shape),
             result);
      })
      .Case([&](ReduceOp reduce) {
        Source source = getSource(reduce.getSource());
        emitReduce(e, reduce, source, getDestination(reduce), scalars);
      })
      .Case([&](ScanOp scan) {
        Source source = getSource(scan.getInputs()[0]);
        emitScan(e, scan, source, getDestination(scan.getResult(0)));
      })
      .Case([&](FFTOp fft) {
        Source source = getSource(fft.getSource());
        emitFFT(e, fft, source, getDestination(fft));
      })
      .Case([&](MatmulOp matmul) { emitProductOf(matmul); })
      .Case([&](UpdateOp update) {
        View result = getDestination(update);
        View part = getView(update.getValue());
        copy(e, getView(update.getDest()), result);
        getWindow(result, update.getOffsets(), part.shape)
            .write([&](const View &target) { copy(e, part, target); });
      })
      .Case([&](ConcatOp concat) {
        View result = getDestination(concat);
        int64_t first = 0;
        for (Value input : concat.getInputs()) {
          int64_t count = getShapeOf(input)[concat.getAxis()];
          copy(e, getView(input), result.slice(concat.getAxis(), first, count));
          first += count;
        }
      })
      .Case<GatherOp, ScatterOp, AtomicOp>([&](auto) { emitAccess(op); })
      .Case<StoreOp, AtomicAddOp>([&](auto) { emitWrite(op); })
      .Case([&](ExtractOp extract) { emitExtract(extract); })
      .Default([&](Operation *) {
        View view = makeView(op);
        views[op->getResult(0)] = view;
      });
}

void TileLowering::emitProductOf(MatmulOp op) {
  auto findPadding = [&](Value operand, int64_t fromLast) -> Expr {
    int64_t axis = std::ssize(getShapeOf(operand)) - fromLast;
    int64_t depth = getShapeOf(operand)[axis];
    LoadOp load = findZeroPaddedLoad(operand, axis);
    return load ? getWindow(load.getArray(), load.getOffsets(), load)
                      .getReach(axis, depth)
                : depth;
  };
  Expr inA = findPadding(op.getA(), 1);
  Expr inB = findPadding(op.getB(), 2);
  int64_t depth = getShapeOf(op.getA()).back();
  std::optional<View> acc;
  if (op.getAcc())
    acc = getView(op.getAcc());
  View result = getDestination(op);
  emitMatmul(e, op, getView(op.getA()), getView(op.getB()), acc, result,
             getWantedRows(op.getResult()).value_or(result.shape[0]),
             inA.is(depth) || inB.is(depth) ? depth : max(inA, inB),
             sharesMatmuls);
}

void TileLowering::emitExtract(ExtractOp op) {
  View source = getView(op.getSource());
  SmallVector<Expr> position;
  Expr inside = 1;
  for (auto [offset, extent] : llvm::zip(op.getOffsets(), source.shape)) {
    position.push_back(getIndex(offset));
    inside = inside & below(position.back(), extent);
  }
  Emitter::Values value = e.choose(
      inside,
      [&] { return Emitter::Values{e.join(source[position].readScalar(e))}; },
      [&] {
        return Emitter::Values{op.getPad()
                                   ? scalars.lookup(op.getPad())
                                   : createZero(e, e.getLoc(), op.getType())};
      });
  scalars.map(op.getResult(), value[0]);
}

void TileLowering::emitAccess(Operation *op) {
  IndexedAccess access = *IndexedAccess::match(op);
  auto find = [&](Value tile) {
    return tile && isTile(tile) ? std::optional(makeReadable(e, getView(tile)))
                                : std::nullopt;
  };
  IndexedViews views;
  views.mask = find(access.mask);
  views.value = find(access.value);
  for (Value index : access.indices) {
    views.indices.push_back(find(index));
    views.offsets.push_back(isTile(index) ? 0 : getIndex(index));
  }
  Type element = getElementTypeOrSelf(access.whole);
  auto gather = dyn_cast<GatherOp>(op);
  views.pad = gather && gather.getPad() ? scalars.lookup(gather.getPad())
                                        : createZero(e, e.getLoc(), element);
  if (op->getNumResults() != 0)
    views.result = getDestination(op->getResult(0));

  if (isArray(access.whole)) {
    ArrayLayout layout(e, scalars.lookup(access.whole));
    views.whole = View::of(layout.data, element, {});
    views.whole.strides.assign(layout.strides.begin(), layout.strides.end());
    views.sizes = layout.sizes;
  } else {
    views.whole = getView(access.whole);
    views.sizes.assign(views.whole.shape.begin(), views.whole.shape.end());
    if (access.value) {
      copy(e, views.whole, *views.result);
      views.whole = *std::exchange(views.result, std::nullopt);
    } else if (views.whole.kind != View::Kind::Memory) {
      views.whole = makeContiguous(e, views.whole);
    }
  }
  if (isArraySum(op))
    awaitTurn(e);
  if (needsLock(op))
    emitLocked(e, [&] { emitIndexed(e, access, views); });
  else
    emitIndexed(e, access, views);
}

} // namespace mlir::tile::cpu

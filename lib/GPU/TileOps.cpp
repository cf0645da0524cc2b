// The part of KernelLowering that computes with tiles.

#include "Anchors.h"
#include "KernelLowering.h"
#include "Pipelines.h"
#include "TileDialect/Codegen/CoreOps.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile::device {

Tile KernelLowering::getTile(Value tile) const {
  return {getLayout(tile.getType()), getElementTypeOrSelf(tile),
          parts.at(tile)};
}

SharedTile KernelLowering::getShared(Value tile) {
  if (!isShared(tile.getType()))
    return stage(e, getTile(tile));
  SharedTile shared(SharedLayout(tile.getType()), getScalar(tile));
  shared.start = e(parts.at(tile)[1]);
  return shared;
}

void KernelLowering::setTile(Value result, const Tile &tile) {
  Type type = result.getType();
  if (isShared(type))
    return setShared(result, stage(e, tile, SharedLayout(type)));
  Values all = emitConversion(e, tile, getLayout(type)).values;
  parts[result] = all;
}

SmallVector<Expr> KernelLowering::getOffsets(ValueRange offsets) {
  return llvm::map_to_vector(
      offsets, [&](Value offset) { return e.toI64(getScalar(offset)); });
}

static Tile convertElements(ThreadEmitter &e, Tile tile, Type to,
                            bool isUnsigned = false) {
  for (Value &value : tile.values)
    value = e.convert(value, to, isUnsigned);
  tile.element = to;
  return tile;
}

static bool hasLoop(Operation *op) {
  return op->walk([](LoopLikeOpInterface) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

void KernelLowering::emitLoad(LoadOp op) {
  Window window = getWindow(op);
  Value pad = getScalar(op.getPad());
  if (isShared(op.getType())) {
    SharedTile tile(e, SharedLayout(op.getType()));
    e.announce(AccessKind::Copies, tile.buffer);
    copy(e, window, tile, pad);
    return setShared(op, tile);
  }
  e.announce(AccessKind::Reads);
  if (!pad)
    pad = e.getZero(window.element);
  setTile(op,
          read(e, window, getLayout(op.getType()), [&](Index) { return pad; }));
}

void KernelLowering::emitRearrangement(Operation *op) {
  Value source = op->getOperand(0);
  Value result = op->getResult(0);
  if (isShared(source.getType()))
    return setShared(result, getShared(source));
  Layout layout = getLayout(result.getType());
  Type element = getElementTypeOrSelf(result);
  if (!isTile(source))
    return setTile(result,
                   {layout, element, [&](Index) { return getScalar(source); }});
  if (auto toSource = getSourceMap(op)) {
    Tile tile = getTile(source, layout.map(getShapeOf(source), toSource));
    return setTile(
        result, {layout, element, [&](Index i) { return tile[toSource(i)]; }});
  }
  Value buffer =
      stage(e, getTile(source), getDenseLayout(getShapeOf(source), element))
          .buffer;
  setTile(result, fetch(e, {getDenseLayout(layout.getShape(), element), buffer},
                        layout));
}

void KernelLowering::emitConstant(arith::ConstantOp op) {
  auto dense = cast<DenseElementsAttr>(op.getValue());
  Layout layout = getLayout(op.getType());
  Type element = dense.getElementType();
  if (dense.isSplat()) {
    Value value = getSplatValue(e, op);
    return setTile(op, {layout, element, [&](Index) { return value; }});
  }
  Value table = getConstantAddress(e, dense);
  setTile(op, read(e,
                   Window(e, {getDenseLayout(layout.getShape(), element),
                              e.toGlobal(table)}),
                   layout));
}

void KernelLowering::emitMap(MapOp op) {
  Layout layout = getLayout(op.getResult(0).getType());
  auto inputs = llvm::map_to_vector<2>(
      op.getInputs(), [&](Value tile) { return getTile(tile, layout); });
  SmallVector<Values> outputs(op.getNumResults());
  bool loops = hasLoop(op);
  for (auto [slot, index] : llvm::enumerate(layout.getRegisters())) {
    Values elements = llvm::map_to_vector(
        inputs, [&](const Tile &input) { return input.values[slot]; });
    // A loop might never end on padding.
    Values yielded = e.choose(
        loops ? e.holdsElement(layout, index) : 1,
        [&] { return emit(*op.getBody(), elements); },
        [&] { return getZeros(TypeRange(op.getYielded())); });
    for (auto [output, value] : llvm::zip(outputs, yielded))
      output.push_back(value);
  }
  for (auto [result, output] : llvm::zip(op.getResults(), outputs))
    setTile(result, {layout, getElementTypeOrSelf(result), output});
}

void KernelLowering::emitReduce(ReduceOp op) {
  Tile tile = getTile(op.getSource());
  Type element = tile.element;
  bool isBuiltIn = op.getKind().has_value();
  if (isBuiltIn && isHalfType(element))
    tile = convertElements(e, tile, e.getF32Type());
  auto combine = [&](Value a, Value b) {
    return isBuiltIn
               ? combineScalars(e, *op.getKind(), op.getIsUnsigned(), a, b)
               : emit(op.getCombiner().front(), {a, b})[0];
  };
  tile =
      emitReduction(e, tile, op.getAxes(), {combine, isBuiltIn, hasLoop(op)});
  setTile(op, convertElements(e, tile, element));
}

void KernelLowering::emitProduct(MatmulOp op) {
  Layout layout = getMatmulLayout(op, e.threads);
  Type wide = op.getAccumulationType();
  Tile sum = op.getAcc()
                 ? convertElements(e, getTile(op.getAcc(), layout), wide,
                                   op.getIsUnsigned())
                 : Tile(layout, wide, [&](Index) { return e.getZero(wide); });
  auto getLeft = [&] {
    return takesRegisters(op) ? LeftOperand(getTile(op.getA()))
                              : getShared(op.getA());
  };
  if (usesWarpGroups(op))
    sum = emitWarpGroupMatmul(e, op, getLeft(), getShared(op.getB()), sum,
                              op == runningSum ? 1 : 0);
  else if (takesRegisters(op) && isShared(op.getB().getType()))
    sum = emitMatmul(e, op, getLeft(), getShared(op.getB()), sum);
  else
    sum = multiplyInRounds(op, sum);
  setTile(op, convertElements(e, sum, op.getType().getElementType()));
}

Tile KernelLowering::multiplyInRounds(MatmulOp op, Tile sum) {
  int64_t rank = sum.layout.getRank();
  int64_t bytes = 0;
  for (Value operand : {op.getA(), op.getB()})
    if (!isShared(operand.getType()))
      bytes += getSharedLayout(getLayout(operand.getType()),
                               getElementTypeOrSelf(operand))
                   .bytes;
  int64_t depth = getShapeOf(op.getA()).back();
  // Less would leave the vectors of a resident operand misaligned.
  int64_t step = std::max(countPerRound(depth, bytes), kVectorBytes);
  for (int64_t first = 0; first < depth; first += step) {
    auto getPart = [&](Value operand, int64_t axis) {
      int64_t count = std::min(step, depth - first);
      if (!isShared(operand.getType()))
        return stagePart(e, getTile(operand), axis, first, count);
      SharedTile part = getShared(operand);
      part.shape[axis] = count;
      part.start =
          part.start + first * part.strides[axis] * getByteSize(part.element);
      return part;
    };
    SharedTile a = getPart(op.getA(), rank - 1);
    sum = emitMatmul(e, op, a, getPart(op.getB(), rank - 2), sum);
  }
  return sum;
}

Tile KernelLowering::emitSlice(Value source, ValueRange offsets, Value pad,
                               const Layout &layout) {
  SharedTile tile = getShared(source);
  Value outside = pad ? getScalar(pad) : e.getZero(tile.element);
  e.announce(AccessKind::Reads, tile.buffer);
  return read(e, {e, tile, getOffsets(offsets), layout.getShape()}, layout,
              [&](Index) { return outside; });
}

/// The result is a slice of the new part, padded with the old tile.
void KernelLowering::emitUpdate(UpdateOp op) {
  Tile old = getTile(op.getDest());
  SharedTile part = getShared(op.getValue());
  int64_t missing = old.layout.getRank() - std::ssize(part.shape);
  part.shape.insert(part.shape.begin(), missing, 1);
  part.strides.insert(part.strides.begin(), missing, 0);
  part.axis += part.axis < 0 ? 0 : missing;
  SmallVector<Expr> offsets = getOffsets(op.getOffsets());
  for (Expr &offset : offsets)
    offset = -offset;
  e.announce(AccessKind::Reads, part.buffer);
  setTile(op, read(e, {e, part, offsets, old.layout.getShape()}, old.layout,
                   [&](Index index) { return old[index]; }));
}

bool KernelLowering::emitTileOp(Operation *op) {
  if (!touchesTiles(op))
    return false;
  bool isKnown = true;
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](LoadOp load) { emitLoad(load); })
      .Case<StoreOp, AtomicAddOp>([&](auto store) {
        Tile tile = getTile(store.getValue());
        Window window(e, getScalar(store.getArray()),
                      getParts(store.getOffsets()), store.getValue().getType());
        if (op->hasAttr(kAlignedAttrName)) {
          window.alignment = kVectorBytes;
          window.strides.back() = 1;
        }
        bool adds = isa<AtomicAddOp>(op);
        e.announce(adds ? AccessKind::Adds : AccessKind::Writes);
        (adds ? add : write)(e, window, tile);
      })
      .Case([&](ConvertOp convert) {
        setTile(convert, getTile(convert.getSource()));
      })
      .Case<BroadcastOp, TransposeOp, ReshapeOp>(
          [&](auto) { emitRearrangement(op); })
      .Case([&](arith::ConstantOp constant) { emitConstant(constant); })
      .Case([&](IotaOp iota) {
        Layout layout = getLayout(iota.getType());
        Type element = iota.getType().getElementType();
        Expr first = e.getCoordinate(layout, iota.getAxis());
        setTile(iota, {layout, element, [&](Index index) {
                         Expr at = first +
                                   layout.getCoordinate(index, iota.getAxis());
                         return e.convert(e.get(at, e.getI32Type()), element);
                       }});
      })
      .Case([&](MapOp map) { emitMap(map); })
      .Case([&](ReduceOp reduce) { emitReduce(reduce); })
      .Case([&](MatmulOp matmul) { emitProduct(matmul); })
      .Case([&](FFTOp fft) {
        setTile(fft, emitFFT(e, fft, getTile(fft.getSource())));
      })
      .Case([&](SliceOp slice) {
        setTile(slice, emitSlice(slice.getSource(), slice.getOffsets(),
                                 slice.getPad(), getLayout(slice.getType())));
      })
      .Case([&](ExtractOp extract) {
        Layout everywhere({}, SmallVector<Index>(llvm::Log2_64(e.threads)));
        setParts(extract.getResult(),
                 emitSlice(extract.getSource(), extract.getOffsets(),
                           extract.getPad(), everywhere)
                     .values);
      })
      .Case<GatherOp, ScatterOp, AtomicOp>(
          [&](auto) { emitIndexed(op, *IndexedAccess::match(op)); })
      .Case([&](UpdateOp update) { emitUpdate(update); })
      .Default([&](Operation *) { isKnown = false; });
  return isKnown;
}

} // namespace mlir::tile::device

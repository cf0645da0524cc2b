#include "Anchors.h"

#include "TileDialect/Codegen/FFTPlan.h"

namespace mlir::tile::device {

static int countBits(Index bits) { return llvm::popcount<uint64_t>(bits); }

/// Gives each remaining thread bit the lowest bit of the first group that has
/// one left.
static void deal(Layout &layout, int64_t threads, Coordinates groups) {
  groups.push_back(0);
  for (Index *group = groups.begin();
       int64_t{1} << layout.threads.size() < threads;) {
    if (*group == 0 && group != &groups.back())
      ++group;
    else
      layout.threads.push_back(takeLowest(*group));
  }
}

/// The bits of `axis` that number a thread's neighbouring elements. Vectors
/// never leave threads idle, and they end where a row does.
static Index getVectorBits(const Grid &grid, int64_t axis, Type element,
                           int64_t threads) {
  int64_t extent = grid.getShape()[axis];
  int64_t width =
      std::min({kVectorBytes / getByteSize(element), extent & -extent,
                std::max<int64_t>((grid.getAllBits() + 1) / threads, 1)});
  return grid.place(axis, width - 1);
}

int64_t getContiguousAxis(Value array, Type tile) {
  ArrayRef<int64_t> shape = cast<ShapedType>(tile).getShape();
  SmallVector<int64_t> all =
      cast<MemRefType>(array.getType()).getStridesAndOffset().first;
  ArrayRef<int64_t> strides = ArrayRef(all).take_back(shape.size());
  int64_t best = std::ssize(shape) - 1;
  for (int64_t axis = best; axis >= 0; --axis)
    if (shape[axis] != 1 &&
        (shape[best] == 1 || (strides[axis] == 1 && strides[best] != 1)))
      best = axis;
  return best;
}

Layout getBlockedLayout(Type tile, int64_t axis, int64_t threads) {
  Layout layout(cast<ShapedType>(tile).getShape(), {});
  Coordinates groups;
  for (int64_t next : orderAxes(layout.getRank(), axis))
    groups.push_back(layout.getBits(next));
  if (axis >= 0)
    groups[0] &=
        ~getVectorBits(layout, axis, getElementTypeOrSelf(tile), threads);
  deal(layout, threads, groups);
  return layout;
}

bool isCoalesced(const Layout &layout, Type element, int64_t axis,
                 bool isAtomic) {
  constexpr int64_t kSectorBytes = 32;
  constexpr int64_t kLineBytes = 128;
  if (axis < 0)
    return true;
  int64_t bytes = getByteSize(element);
  int64_t run = layout.countNeighbours(axis, kVectorBytes / bytes);
  // For a large tile, and sooner for atomics, short vectors are worth a trip
  // through shared memory.
  bool needsLines = run * bytes < kVectorBytes &&
                    (layout.getAllBits() + 1) * bytes >= (isAtomic ? 4 : 16)
                                                             << 10;
  while (run < layout.getShape()[axis] &&
         llvm::is_contained(ArrayRef(layout.threads).take_front(kLaneBits),
                            layout.place(axis, run)))
    run *= 2;
  return run * bytes >= (needsLines ? kLineBytes : kSectorBytes) ||
         run >= layout.getShape()[axis];
}

Layout getLaneLayout(ArrayRef<int64_t> shape, int64_t threads) {
  Layout layout(shape, {});
  deal(layout, threads, {layout.getBits(layout.getRank() - 1)});
  return layout;
}

bool usesTensorCores(MatmulOp op) {
  Type element = getElementTypeOrSelf(op.getA());
  ArrayRef<int64_t> a = getShapeOf(op.getA()).take_back(2);
  return (isHalfType(element) || (element.isF32() && op.getTf32())) &&
         element == getElementTypeOrSelf(op.getB()) &&
         op.getAccumulationType().isF32() && a[0] > 8 &&
         a[1] * getByteSize(element) >= 2 * kTensorDepth &&
         op.getType().getShape().back() > 4;
}

int64_t countRowThreads(MatmulOp op) {
  ArrayRef<int64_t> a = getShapeOf(op.getA());
  int64_t columns = op.getType().getShape().back();
  return usesTensorCores(op) && isHalfType(getElementTypeOrSelf(op.getA())) &&
                 a.size() == 2 && llvm::isPowerOf2_64(a[0] * a[1] * columns)
             ? a[0] / 16 * kWarpSize
             : 0;
}

int64_t countGroupThreads(MatmulOp op) {
  // Groups that share rows take whole panels of the second operand.
  int64_t columns = op.getType().getShape().back();
  return countRowThreads(op) >> kGroupBits != 0 && columns >= 16
             ? countRowThreads(op) * std::max<int64_t>(columns / 64, 1)
             : 0;
}

static Layout getRowLayout(ArrayRef<int64_t> shape, int64_t threads) {
  Layout layout(shape, {});
  Coordinates groups{layout.place(1, 6),
                     layout.getBits(0) & ~layout.place(0, 8)};
  for (int64_t half = shape[1] / 2; half >= 8; half /= 2)
    groups.push_back(layout.place(1, half));
  deal(layout, threads, groups);
  return layout;
}

bool takesRegisters(MatmulOp op) {
  Type type = op.getA().getType();
  if (!op->hasAttr(kByRowsAttrName) || isShared(type))
    return false;
  Layout layout = getLayout(type);
  int64_t threads = int64_t{1} << layout.threads.size();
  return threads <= countRowThreads(op) &&
         layout == getRowLayout(layout.getShape(), threads);
}

bool usesWarpGroups(MatmulOp op) {
  Type type = op.getB().getType();
  return isShared(type) && SharedLayout(type).isSwizzled();
}

bool isSharedOperand(OpOperand &use) {
  unsigned number = use.getOperandNumber();
  if (auto matmul = dyn_cast<MatmulOp>(use.getOwner()))
    return number == 1 || (number == 0 && !takesRegisters(matmul));
  return number == 0 && isTile(use.get()) &&
         isa<SliceOp, UpdateOp, ExtractOp, GatherOp>(use.getOwner());
}

Layout getMatmulLayout(MatmulOp op, int64_t threads) {
  if (op->hasAttr(kByRowsAttrName))
    return getRowLayout(op.getType().getShape(), threads);
  Layout layout(op.getType().getShape(), {});
  int64_t m = layout.getRank() - 2;
  int64_t n = m + 1;
  Index rows = layout.getBits(m);
  Index columns = layout.getBits(n);
  Index batch = layout.getAllBits() & ~rows & ~columns;
  // The bits that stay in a thread's registers, whatever the warps take.
  Index keptRows = 0;
  Index keptColumns = 0;
  if (usesTensorCores(op)) {
    layout.threads = {layout.place(n, 2), layout.place(n, 4),
                      layout.place(m, 1), layout.place(m, 2),
                      layout.place(m, 4)};
    keptRows = layout.place(m, 8);
    keptColumns = layout.place(n, 1);
  } else {
    // Eight lanes read one line of the second operand, or eight of its rows if
    // it is turned, and share the first.
    if (!op->hasAttr(kTurnedAttrNames[1]))
      keptColumns = getVectorBits(layout, n, op.getAccumulationType(), threads);
    if (op->hasAttr(kTurnedAttrNames[0]))
      keptRows =
          getVectorBits(layout, m, op.getAccumulationType(),
                        threads * (layout.getCoordinate(keptColumns, n) + 1));
    Index free = columns & ~keptColumns;
    Index first = 0;
    for (int i = 0; i < 3; ++i)
      first |= takeLowest(free);
    deal(layout, kWarpSize, {first, rows & ~keptRows, free, batch});
  }

  // Warps share the batch, and then keep each thread's block square. Rows come
  // first, so that reducing a row seldom needs other warps.
  while (int64_t{1} << layout.threads.size() < threads) {
    Index held = layout.getRegisterBits();
    Index down = held & rows & ~keptRows;
    Index across = held & columns & ~keptColumns;
    bool takesRow = across == 0 || (down != 0 && countBits(held & rows) >=
                                                     countBits(held & columns));
    Index choice = takesRow ? down : across;
    if (held & batch)
      choice = held & batch;
    layout.threads.push_back(takeLowest(choice));
  }
  return layout;
}

int64_t countFFTNeighbours(FFTOp op, int64_t threads) {
  RankedTensorType type = op.getType();
  return getByteSize(type.getElementType()) < kVectorBytes &&
                 op.getTransformAxis() == type.getRank() - 1 &&
                 llvm::isPowerOf2_64(type.getNumElements()) &&
                 op.getLength() >= 64 && type.getNumElements() >= 16 * threads
             ? 2
             : 1;
}

std::vector<int64_t> getRadices(FFTOp op, int64_t threads) {
  int64_t points = op.getType().getNumElements() / threads;
  return chooseRadices(
      op.getLength(),
      std::clamp<int64_t>(points / countFFTNeighbours(op, threads), 8, 16));
}

std::optional<Layout> getPassLayout(FFTOp op, int64_t radix, int64_t threads) {
  if (!llvm::isPowerOf2_64(op.getType().getNumElements()))
    return std::nullopt;
  Layout layout(op.getType().getShape(), {});
  int64_t length = op.getLength();
  deal(layout, threads,
       {layout.getAllBits() & -countFFTNeighbours(op, threads) &
        ~layout.place(op.getTransformAxis(), length - length / radix)});
  return layout;
}

Layout getReducedLayout(const Layout &source, ArrayRef<int64_t> axes) {
  Coordinates shape(source.getShape());
  for (int64_t axis : axes)
    shape[axis] = 1;
  return source.map(shape, [&](Index index) {
    for (int64_t axis : axes)
      index &= ~source.getBits(axis);
    return Grid(shape).join(source.split(index));
  });
}

} // namespace mlir::tile::device

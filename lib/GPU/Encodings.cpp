#include "Encodings.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"

namespace mlir::tile::device {

bool isShared(Type type) {
  auto tile = dyn_cast<RankedTensorType>(type);
  return tile && isa_and_present<SharedAttr>(tile.getEncoding());
}

Layout getLayout(Type type) {
  auto tile = cast<RankedTensorType>(type);
  auto encoding = cast<LayoutAttr>(tile.getEncoding());
  Layout layout(tile.getShape(), encoding.getLanes());
  llvm::append_range(layout.threads, encoding.getWarps());
  return layout;
}

int64_t countParts(Type type) {
  if (auto vector = dyn_cast<VectorType>(type))
    return vector.getNumElements();
  return isa<TensorType>(type) ? std::ssize(getLayout(type).getRegisters()) : 1;
}

RankedTensorType withLayout(Type type, const Layout &layout) {
  ArrayRef<Index> threads = layout.threads;
  return cast<RankedTensorType>(type).cloneWithEncoding(
      LayoutAttr::get(type.getContext(), threads.take_front(kLaneBits),
                      threads.drop_front(kLaneBits)));
}

SharedLayout::SharedLayout(Type type)
    : SharedLayout(cast<ShapedType>(type).getShape(),
                   getElementTypeOrSelf(type),
                   cast<SharedAttr>(cast<RankedTensorType>(type).getEncoding())
                       .getOrder()) {
  if (!cast<SharedAttr>(cast<RankedTensorType>(type).getEncoding())
           .getSwizzled())
    return;
  swizzle.rowBytes = std::min<int64_t>(2 * shape[axis], 128);
  swizzle.panelBytes = swizzle.rowBytes * shape[1 - axis];
  strides[1 - axis] = swizzle.rowBytes / 2;
  bytes = 2 * shape[0] * shape[1];
}

SharedLayout::SharedLayout(ArrayRef<int64_t> shape, Type element,
                           ArrayRef<int64_t> order, int64_t padBytes)
    : shape(shape), element(element), strides(shape.size()),
      axis(order.empty() ? -1 : order.front()) {
  int64_t perVector = kVectorBytes / getByteSize(element);
  int64_t pad = padBytes / getByteSize(element);
  int64_t count = 1;
  for (int64_t next : order) {
    strides[next] = count;
    count *= shape[next];
    if (next != axis)
      continue;
    width = std::min<int64_t>(perVector, pad != 0 ? llvm::PowerOf2Ceil(count)
                                                  : count & -count);
    count = llvm::alignTo(count, width);
    if (pad != 0 && count % (2 * pad) == 0 &&
        ShapedType::getNumElements(shape) != shape[axis])
      count += pad;
  }
  bytes = count * getByteSize(element);
}

Coordinates orderAxes(int64_t rank, int64_t first) {
  Coordinates order;
  for (int64_t axis : llvm::reverse(llvm::seq(rank)))
    order.insert(axis == first ? order.begin() : order.end(), axis);
  return order;
}

Coordinates getLaneOrder(const Layout &layout) {
  return orderAxes(layout.getRank(), layout.getLaneAxis());
}

SharedLayout getSharedLayout(const Layout &layout, Type element) {
  // Four lanes of `mma.sync` hold 32 bytes of a row of f32, and then comes the
  // next row.
  int64_t axis = layout.getLaneAxis();
  bool hasWideRuns = axis >= 0 && getByteSize(element) == 4 &&
                     layout.threads[0] == layout.place(axis, 2) &&
                     layout.threads[1] == layout.place(axis, 4) &&
                     !(layout.threads[2] & layout.getBits(axis));
  return {layout.getShape(), element, getLaneOrder(layout),
          kVectorBytes << hasWideRuns};
}

RankedTensorType withSharedOrder(Type type, ArrayRef<int64_t> order,
                                 bool isSwizzled) {
  return cast<RankedTensorType>(type).cloneWithEncoding(
      SharedAttr::get(type.getContext(), order, isSwizzled));
}

bool isZeroPad(Value pad) {
  return !pad || matchPattern(pad, m_Zero()) ||
         matchPattern(pad, m_PosZeroFloat());
}

/// Two shapes with the same result here give each element the same index.
static Coordinates mergeUnpaddedAxes(ArrayRef<int64_t> shape) {
  Coordinates merged{1};
  for (int64_t extent : shape) {
    if (llvm::isPowerOf2_64(extent) || merged.back() == 1)
      merged.back() *= extent;
    else
      merged.push_back(extent);
  }
  return merged;
}

std::function<Index(Index)> getSourceMap(Operation *op) {
  if (!isa<BroadcastOp, TransposeOp, ReshapeOp>(op) ||
      !isTile(op->getOperand(0)))
    return nullptr;
  Grid source(getShapeOf(op->getOperand(0)));
  Grid result(getShapeOf(op->getResult(0)));
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return [=, inverse = invertPermutationVector(transpose.getPermutation())](
               Index index) {
      return source.join(
          applyPermutation(ArrayRef<int64_t>(result.split(index)), inverse));
    };
  if (isa<BroadcastOp>(op))
    return [=](Index index) {
      Index kept = 0;
      for (auto [axis, extent] : llvm::enumerate(source.getShape()))
        if (extent != 1)
          kept |= source.place(
              axis, result.getCoordinate(index, axis + result.getRank() -
                                                    source.getRank()));
      return kept;
    };
  if (mergeUnpaddedAxes(source.getShape()) !=
      mergeUnpaddedAxes(result.getShape()))
    return nullptr;
  return std::identity();
}

} // namespace mlir::tile::device

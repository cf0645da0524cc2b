#include "TileDialect/GPU/Dialect.h"

#include "Layout.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "TileDialect/GPU/Dialect.cpp.inc"
#include "TileDialect/GPU/Enums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "TileDialect/GPU/Attrs.cpp.inc"
#define GET_OP_CLASSES
#include "TileDialect/GPU/Ops.cpp.inc"

namespace mlir::tile::device {

void TileGPUDialect::initialize() {
  addAttributes<LayoutAttr, SharedAttr>();
  addOperations<AccessOp, BufferOp, ConvertOp>();
}

LogicalResult
LayoutAttr::verifyEncoding(ArrayRef<int64_t> shape, Type,
                           function_ref<InFlightDiagnostic()> error) const {
  if (getLanes().size() != kLaneBits || getWarps().size() > kLaneBits)
    return error() << "a layout has 5 bits for lanes, and at most 5 for warps";
  Index free = Grid(shape).getAllBits();
  for (Index bit : llvm::concat<const int64_t>(getLanes(), getWarps())) {
    if (bit != 0 && !(llvm::isPowerOf2_64(bit) && (bit & free)))
      return error() << "expected 0 or an unused bit of the tile's index in "
                     << "this layout, but got " << bit;
    free &= ~bit;
  }
  return success();
}

LogicalResult
SharedAttr::verifyEncoding(ArrayRef<int64_t> shape, Type element,
                           function_ref<InFlightDiagnostic()> error) const {
  if (getSwizzled() &&
      (shape.size() != 2 || !(element.isF16() || element.isBF16()) ||
       !llvm::all_of(
           shape, [](int64_t n) { return n >= 16 && llvm::isPowerOf2_64(n); })))
    return error() << "a swizzled tile is a matrix of f16 or bf16, whose "
                      "extents are powers of two from 16";
  if (getOrder().size() != shape.size() || !isPermutationVector(getOrder()))
    return error() << "the order must name each of the " << shape.size()
                   << " axes once";
  return success();
}

} // namespace mlir::tile::device

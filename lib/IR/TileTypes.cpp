#include "TileDialect/IR/TileTypes.h"

namespace mlir::tile {

bool isScalarType(Type type) {
  if (auto complex = dyn_cast<ComplexType>(type))
    return isa<Float32Type, Float64Type>(complex.getElementType());
  if (type.isSignlessInteger())
    return llvm::is_contained({1U, 8U, 16U, 32U, 64U},
                              type.getIntOrFloatBitWidth());
  return isa<IndexType, Float16Type, BFloat16Type, Float32Type, Float64Type>(
      type);
}

bool isTileType(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && isScalarType(tensor.getElementType()) &&
         llvm::all_of(tensor.getShape(),
                      [](int64_t extent) { return extent > 0; });
}

bool isArrayType(Type type) {
  auto memref = dyn_cast<MemRefType>(type);
  return memref && isScalarType(memref.getElementType()) &&
         !memref.getElementType().isIndex() && memref.isStrided() &&
         !memref.getMemorySpace();
}

int64_t getBroadcastSource(ArrayRef<int64_t> position,
                           ArrayRef<int64_t> shape) {
  int64_t number = 0;
  for (auto [extent, index] :
       llvm::zip(shape, position.take_back(shape.size())))
    number = number * extent + index % extent;
  return number;
}

Type getGradientType(Type argument) {
  return isScalarType(argument) ? MemRefType::get({}, argument) : argument;
}

Type getMaskType(Type tile) {
  auto known = dyn_cast<RankedTensorType>(tile);
  return known ? known.clone(IntegerType::get(tile.getContext(), 1)) : tile;
}

Type getPartType(Type scalar) {
  auto complex = dyn_cast<ComplexType>(scalar);
  return complex ? complex.getElementType() : scalar;
}

int64_t getByteSize(Type scalar) {
  if (auto complex = dyn_cast<ComplexType>(scalar))
    return 2 * getByteSize(complex.getElementType());
  return scalar.isIndex() ? 8 : (scalar.getIntOrFloatBitWidth() + 7) / 8;
}

std::optional<int64_t> countElements(ArrayRef<int64_t> shape) {
  int64_t count = 1;
  for (int64_t extent : shape)
    if (llvm::MulOverflow(count, extent, count))
      return std::nullopt;
  return count;
}

} // namespace mlir::tile

// The builtin types that serve as scalars, tiles and arrays.

#ifndef TILEDIALECT_IR_TILETYPES_H
#define TILEDIALECT_IR_TILETYPES_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/IR/Value.h"

namespace mlir::tile {

/// i1, i8 to i64, index, f16, bf16, f32, f64, complex<f32> or complex<f64>.
bool isScalarType(Type type);
/// A tensor of scalars with static, positive extents.
bool isTileType(Type type);
/// A ranked memref with a strided layout, of any scalar but index.
bool isArrayType(Type type);

inline bool isTile(Value value) { return isa<TensorType>(value.getType()); }
inline bool isArray(Value value) { return isa<MemRefType>(value.getType()); }

/// f16 or bf16.
inline bool isHalfType(Type type) { return type.isF16() || type.isBF16(); }

/// Whether the type holds floats or complex numbers.
inline bool isDifferentiable(Type type) {
  return isa<FloatType, ComplexType>(getElementTypeOrSelf(type));
}
/// The array that holds the gradient of an array or a scalar argument.
Type getGradientType(Type argument);

/// A tile of i1 with the shape of `tile`, which the parser may not have
/// checked.
Type getMaskType(Type tile);

/// The type of each part of a complex number, or else `scalar` itself.
Type getPartType(Type scalar);
/// The bytes that a scalar takes in an array; an i1 takes one.
int64_t getByteSize(Type scalar);

/// The product of the extents, unless it overflows.
std::optional<int64_t> countElements(ArrayRef<int64_t> shape);

/// The row-major number of the element of `shape` that a broadcast puts at
/// `position`.
int64_t getBroadcastSource(ArrayRef<int64_t> position, ArrayRef<int64_t> shape);

inline ArrayRef<int64_t> getShapeOf(Value shaped) {
  return cast<ShapedType>(shaped.getType()).getShape();
}

} // namespace mlir::tile

#endif

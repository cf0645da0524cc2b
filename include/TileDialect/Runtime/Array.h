// Strided arrays. The functions here that touch elements are for host memory.

#ifndef TILEDIALECT_RUNTIME_ARRAY_H
#define TILEDIALECT_RUNTIME_ARRAY_H

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tilert {

/// A size or stride that is not known until the call.
constexpr int64_t kDynamic = std::numeric_limits<int64_t>::min();

enum class ElementType : uint8_t {
  I1,
  I8,
  I16,
  I32,
  I64,
  F16,
  BF16,
  F32,
  F64,
  ComplexF32,
  ComplexF64,
};

/// The type as MLIR spells it.
std::string_view getName(ElementType type);
std::optional<ElementType> parseElementType(std::string_view name);
int64_t getByteSize(ElementType type);
inline bool isInteger(ElementType type) { return type <= ElementType::I64; }
inline bool isComplex(ElementType type) {
  return type >= ElementType::ComplexF32;
}
/// The type of each part of a complex number, or else `type` itself.
ElementType getPartType(ElementType type);

/// Memory aligned to a cache line, or null if there is not enough.
std::shared_ptr<std::byte> allocateBytes(int64_t bytes);

/// The strides of an array whose last axis is contiguous.
std::vector<int64_t> getRowMajorStrides(std::span<const int64_t> shape);
void setRowMajorStrides(std::span<const int64_t> shape,
                        std::span<int64_t> strides);
/// The bytes in a contiguous array; nothing if a size is negative or too large.
std::optional<int64_t> countBytes(std::span<const int64_t> shape,
                                  int64_t elementBytes);

/// The memory that an array takes, in elements.
struct Placement {
  int64_t size;
  /// Of the element whose indices are all zero.
  int64_t origin;
};

/// Chooses the strides that are `kDynamic`: row-major, around the other axes.
/// Nothing if the array is too large.
std::optional<Placement> placeAxes(std::span<const int64_t> shape,
                                   std::span<int64_t> strides);
/// Whether two positions of an array may be one element.
bool overlapsItself(std::span<const int64_t> shape,
                    std::span<const int64_t> strides);

/// Where the elements of an array are, whatever their type.
struct Strided {
  std::byte *data;
  std::span<const int64_t> strides;
};

/// Copies between arrays that do not overlap. A source stride may be zero.
void copyElements(Strided to, Strided from, std::span<const int64_t> shape,
                  int64_t elementBytes);

struct Array;

/// An array that owns neither its elements nor its shape.
struct ArrayView {
  int64_t getNumElements() const;
  /// Whether it is contiguous and row-major. Axes of extent 1 have any stride.
  bool isContiguous() const;
  /// Such as `3x4xf32`.
  std::string describe() const;
  Array toArray() const;

  ElementType type;
  std::span<const int64_t> shape;
  std::span<const int64_t> strides;
  std::byte *data;
};

/// Throws `Error` unless the two have one shape and type.
void checkAlike(const ArrayView &to, const ArrayView &from);

/// An array or, with rank 0, a scalar. Copies of it share the elements.
struct Array {
  /// A new row-major array with unspecified contents, if memory allows.
  static std::optional<Array> allocate(ElementType type,
                                       std::vector<int64_t> shape);

  operator ArrayView() const { return {type, shape, strides, data}; }
  int64_t getNumElements() const { return ArrayView(*this).getNumElements(); }
  bool isContiguous() const { return ArrayView(*this).isContiguous(); }
  std::string describe() const { return ArrayView(*this).describe(); }
  void copyFrom(const ArrayView &source) const;

  ElementType type = ElementType::F32;
  std::vector<int64_t> shape;
  /// In elements.
  std::vector<int64_t> strides;
  std::byte *data = nullptr;
  /// Keeps `data` alive; null for a view of memory that the caller owns.
  std::shared_ptr<std::byte> storage;
};

} // namespace tilert

#endif

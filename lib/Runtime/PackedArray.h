// An array as argument words hold it.

#ifndef TILE_LIB_RUNTIME_PACKEDARRAY_H
#define TILE_LIB_RUNTIME_PACKEDARRAY_H

#include "TileDialect/Runtime/Array.h"

namespace tilert {

struct PackedArray : Strided {
  PackedArray(Strided array, std::span<const int64_t> shape,
              int64_t elementBytes);
  PackedArray(const int64_t *words, int64_t rank, int64_t elementBytes);
  explicit PackedArray(const ArrayView &array)
      : PackedArray({array.data, array.strides}, array.shape,
                    getByteSize(array.type)) {}

  /// False only if the two have no byte in common.
  bool mayOverlap(const PackedArray &other) const;

  std::span<const int64_t> shape;
  int64_t elementBytes;
  /// The lowest byte, and the one past the highest; equal if it is empty.
  std::byte *begin;
  std::byte *end;
};

} // namespace tilert

#endif

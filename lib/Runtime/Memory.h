// Arrays on the host or on a GPU, behind one interface.

#ifndef TILE_LIB_RUNTIME_MEMORY_H
#define TILE_LIB_RUNTIME_MEMORY_H

#include "PackedArray.h"
#include "TileDialect/Runtime/Cuda.h"

namespace tilert {

struct Memory {
  /// From the pool; null if there is not enough.
  std::shared_ptr<std::byte> allocate(int64_t bytes) const;
  /// The arrays may overlap. Returns false if that needs more memory than there
  /// is.
  bool copy(const PackedArray &to, const PackedArray &from) const;
  /// `value` is on the host.
  void fill(const PackedArray &to, const void *value) const;

  /// Null for the host.
  cuda::Stream *stream;
};

} // namespace tilert

#endif

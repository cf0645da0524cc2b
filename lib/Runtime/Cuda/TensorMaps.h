// Describes a launch's arrays to TMA.

#ifndef TILE_LIB_RUNTIME_CUDA_TENSORMAPS_H
#define TILE_LIB_RUNTIME_CUDA_TENSORMAPS_H

#include "Driver.h"

namespace tilert::cuda {

/// CUtensorMap.
struct alignas(128) TensorMap {
  std::array<std::byte, 128> opaque;
};

/// One for each array that is read. None if TMA cannot address one of them, or
/// if an array that is written is misaligned or may overlap one.
std::vector<TensorMap> mapArrays(const Driver &driver, const TileLaunch &launch,
                                 std::span<const TileMappedArray> uses);

} // namespace tilert::cuda

#endif

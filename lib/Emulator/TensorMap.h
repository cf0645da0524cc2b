// What the Tensor Memory Accelerator (TMA) knows about an array.

#ifndef TILE_LIB_EMULATOR_TENSORMAP_H
#define TILE_LIB_EMULATOR_TENSORMAP_H

#include "GlobalMemory.h"

#include <array>
#include <span>

namespace tileemu {

/// Where a byte is in shared memory if rows of `rowBytes` are swizzled: its
/// piece of 16 bytes trades places with another in the same row.
constexpr uint64_t swizzle(uint64_t offset, uint64_t rowBytes) {
  return offset ^ (offset >> 7 & (rowBytes / 16 - 1)) << 4;
}

/// The emulator's CUtensorMap. Axes count from the contiguous one.
struct TensorMap {
  static constexpr size_t kBytes = 128;
  static constexpr size_t kAlignment = 64;
  static constexpr uint32_t kSeal = 0x70616D54;

  /// The rows of the box at `corner`, with zeros outside the array.
  std::vector<std::byte> readBox(GlobalMemory &memory,
                                 std::span<const int32_t> corner,
                                 uint64_t &sectors) const;

  uint32_t seal;
  uint8_t rank;
  uint8_t elementBytes;
  /// 16 leaves each byte in its place.
  uint8_t swizzleBytes;
  uint64_t address;
  std::array<uint64_t, 5> sizes;
  /// In bytes.
  std::array<uint64_t, 5> strides;
  std::array<uint16_t, 5> box;
};
static_assert(sizeof(TensorMap) <= TensorMap::kBytes);

/// Takes the arguments of cuTensorMapEncodeTiled, and checks what cuda.h says
/// of them.
TensorMap encodeTensorMap(int type, uint32_t rank, uint64_t address,
                          const uint64_t *sizes, const uint64_t *strides,
                          const uint32_t *box, const uint32_t *steps,
                          int swizzleMode);

} // namespace tileemu

#endif

// The device's memory. Its addresses are none that the host can read, and they
// are never reused, so each stray access is caught.

#ifndef TILE_LIB_EMULATOR_GLOBALMEMORY_H
#define TILE_LIB_EMULATOR_GLOBALMEMORY_H

#include <cstddef>
#include <cstdint>
#include <map>
#include <unordered_set>
#include <vector>

namespace tileemu {

/// Fresh memory is all ones: NaN in every float type.
constexpr std::byte kPoison{0xFF};

/// A generic address has its space in its top bits.
enum class Window : uint8_t { Global = 4, Shared, Local, Parameters };
constexpr int kWindowShift = 60;
constexpr uint64_t getBase(Window window) {
  return static_cast<uint64_t>(window) << kWindowShift;
}

class GlobalMemory {
public:
  /// An address that no allocation has had. It has no memory until `map`.
  uint64_t reserve(size_t bytes);
  void map(uint64_t address, size_t bytes);
  /// Returns false unless `address` starts an allocation.
  bool release(uint64_t address) { return allocations.erase(address) != 0; }
  /// Fails unless the bytes lie within one allocation.
  std::byte *locate(uint64_t address, size_t bytes);
  /// The same for a kernel's access, which counts as traffic.
  std::byte *touch(uint64_t address, size_t bytes, bool changes);
  /// The sectors that were read, plus those that were changed, since the last
  /// call.
  size_t takeTraffic();
  size_t countBytes() const;

private:
  std::map<uint64_t, std::vector<std::byte>> allocations;
  std::unordered_set<uint64_t> touched;
  uint64_t next = getBase(Window::Global);
};

} // namespace tileemu

#endif

#include "GlobalMemory.h"

#include "Fault.h"

#include <utility>

namespace tileemu {

uint64_t GlobalMemory::reserve(size_t bytes) {
  // The driver promises only 256, so no more is given.
  constexpr uint64_t kAlignment = 256;
  constexpr uint64_t kGap = uint64_t{1} << 33;
  uint64_t address = next + kGap + kAlignment;
  next += (bytes / kGap + 2) * kGap;
  return address;
}

void GlobalMemory::map(uint64_t address, size_t bytes) {
  // A graph that runs again frees what it had left.
  allocations.insert_or_assign(address, std::vector(bytes, kPoison));
}

size_t GlobalMemory::countBytes() const {
  size_t bytes = 0;
  for (const auto &[address, memory] : allocations)
    bytes += memory.size();
  return bytes;
}

std::byte *GlobalMemory::locate(uint64_t address, size_t bytes) {
  auto found = allocations.upper_bound(address);
  if (found == allocations.begin())
    fail("the address 0x", std::hex, address, " is in no allocation");
  auto &[start, memory] = *--found;
  if (bytes > memory.size() || address - start > memory.size() - bytes)
    fail(bytes, " bytes at offset ", address - start,
         " are outside the nearest allocation below, which has ",
         memory.size());
  return memory.data() + (address - start);
}

std::byte *GlobalMemory::touch(uint64_t address, size_t bytes, bool changes) {
  std::byte *memory = locate(address, bytes);
  for (uint64_t sector = address / 32; sector * 32 < address + bytes; ++sector)
    touched.insert(2 * sector + changes);
  return memory;
}

size_t GlobalMemory::takeTraffic() { return std::exchange(touched, {}).size(); }

} // namespace tileemu

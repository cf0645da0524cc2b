#include "Access.h"

#include <algorithm>

namespace tileemu {

static Window getWindow(uint64_t address) {
  return static_cast<Window>(address >> kWindowShift);
}
static uint64_t getOffset(uint64_t address) {
  return address & ((uint64_t{1} << kWindowShift) - 1);
}

std::optional<Window> takeSpace(Decoder &d) {
  if (d.take("global") || d.take("const"))
    return Window::Global;
  if (d.take("shared") || d.take("shared::cta"))
    return Window::Shared;
  if (d.take("local"))
    return Window::Local;
  if (d.takeOneOf({"param", "param::entry", "param::func"}) >= 0)
    return Window::Parameters;
  return std::nullopt;
}

Address::Address(Decoder &d, std::optional<Window> space) : space(space) {
  const Operand &operand = d.takeOperand();
  if (operand.kind != Operand::Kind::Address)
    d.reject();
  base = operand.name.empty() ? d.linker.getConstant(0)
                              : d.linker.getValue(operand.name);
  offset = operand.bits;
}

uint64_t Address::get(Warp &warp) const {
  uint64_t address = warp[base][warp.lane] + offset;
  if (space == Window::Parameters)
    return getBase(*space) + address;
  // These two may be held in 32 bits.
  if (space == Window::Shared || space == Window::Local)
    return getBase(*space) + static_cast<uint32_t>(address);
  if (space && getWindow(address) != Window::Global)
    fail("the address 0x", std::hex, address, " is in no allocation");
  return address;
}

void Request::note(uint64_t address) {
  if (address % bytes != 0)
    fail("the address 0x", std::hex, getOffset(address), " is not aligned to ",
         std::dec, bytes, " bytes");
  addresses[warp.lane] = address;
  shared |= Mask{getWindow(address) == Window::Shared} << warp.lane;
  global |= Mask{getWindow(address) == Window::Global} << warp.lane;
}

std::byte *Request::locate(uint64_t address, bool changes) {
  Launch &launch = warp.block.launch;
  auto within = [&](std::span<std::byte> memory, const char *name) {
    if (bytes > memory.size() || getOffset(address) > memory.size() - bytes)
      fail(bytes, " bytes at offset ", getOffset(address), " are outside the ",
           memory.size(), " of ", name);
    return memory.data() + getOffset(address);
  };
  size_t localBytes = launch.kernel.localBytes;
  if (getWindow(address) == Window::Local)
    return within(
        std::span(warp.local).subspan(warp.lane * localBytes, localBytes),
        "local memory");
  if (getWindow(address) != Window::Parameters)
    return launch.global.touch(address, bytes, changes);
  if (changes)
    fail("the parameters of a kernel cannot be written");
  return within(launch.parameters, "the parameters");
}

void Request::read(uint64_t address, std::byte *to) {
  note(address);
  if (getWindow(address) == Window::Shared)
    warp.block.shared.read(getOffset(address), {to, bytes}, warp.getMoment());
  else
    std::copy_n(locate(address, /*changes=*/false), bytes, to);
}

void Request::write(uint64_t address, const std::byte *from) {
  note(address);
  if (getWindow(address) == Window::Shared)
    warp.block.shared.write(getOffset(address), {from, bytes},
                            warp.getMoment());
  else
    std::copy_n(from, bytes, locate(address, /*changes=*/true));
}

std::byte *Request::update(uint64_t address) {
  note(address);
  if (getWindow(address) == Window::Shared)
    return warp.block.shared.update(getOffset(address), bytes,
                                    warp.getMoment());
  return locate(address, /*changes=*/true);
}

void Request::finish() {
  constexpr size_t kSectorBytes = 32;
  constexpr size_t kBanks = 32;
  constexpr size_t kBankBytes = 4;
  TileEmulatorCounters &counters = warp.block.launch.counters;
  // The different units of `size` bytes in which the lanes' accesses start.
  Register units;
  auto findUnits = [&](Mask lanes, size_t size) {
    auto *end = units.begin();
    warp.forEach(lanes, [&](int lane) { *end++ = addresses[lane] / size; });
    std::sort(units.begin(), end);
    return std::span(units.begin(), std::unique(units.begin(), end));
  };
  size_t sectors = findUnits(global, kSectorBytes).size();
  counters.globalSectors += sectors;
  counters.narrowSectors += bytes < 16 ? sectors : 0;

  // The banks serve 128 bytes at a time, so wide accesses take several passes.
  size_t width = std::max(bytes, kBankBytes);
  size_t together = kBanks * kBankBytes / width;
  for (size_t first = 0; shared != 0 && first < kWarpSize; first += together) {
    std::array<int, kBanks> uses{};
    for (uint64_t unit :
         findUnits(shared & ((uint64_t{1} << together) - 1) << first, width))
      ++uses[unit % together];
    counters.bankConflicts += std::max(std::ranges::max(uses) - 1, 0);
  }
}

} // namespace tileemu

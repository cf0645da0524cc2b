// The memory accesses of one instruction: checked, and counted as a warp's
// request.

#ifndef TILE_LIB_EMULATOR_ACCESS_H
#define TILE_LIB_EMULATOR_ACCESS_H

#include "Decoder.h"

namespace tileemu {

/// Nothing for a generic address.
std::optional<Window> takeSpace(Decoder &d);

struct Address {
  /// Takes the next operand.
  Address(Decoder &d, std::optional<Window> space);

  /// As a generic address, for the lane that the warp is at.
  uint64_t get(Warp &warp) const;

  std::optional<Window> space;
  Slot base;
  uint64_t offset;
};

/// Each access is for the lane that the warp is at.
class Request {
public:
  Request(Warp &warp, size_t bytes) : warp(warp), bytes(bytes) {}

  void read(uint64_t address, std::byte *to);
  void write(uint64_t address, const std::byte *from);
  /// For an atomic update in place.
  std::byte *update(uint64_t address);
  /// Checks the alignment, and counts an access that the caller makes itself.
  void note(uint64_t address);
  /// Adds the sectors and the bank conflicts to the counters.
  void finish();

private:
  std::byte *locate(uint64_t address, bool changes);

  Warp &warp;
  size_t bytes;
  Mask shared = 0;
  Mask global = 0;
  Register addresses;
};

} // namespace tileemu

#endif

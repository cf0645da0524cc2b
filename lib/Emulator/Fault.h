// How the emulator gives up. The driver turns this into a status.

#ifndef TILE_LIB_EMULATOR_FAULT_H
#define TILE_LIB_EMULATOR_FAULT_H

#include <sstream>
#include <stdexcept>

namespace tileemu {

struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

[[noreturn]] void fail(const auto &...parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Fault(message.str());
}

} // namespace tileemu

#endif

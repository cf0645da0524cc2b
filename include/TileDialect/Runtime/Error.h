// What the runtime's C++ interface throws.

#ifndef TILEDIALECT_RUNTIME_ERROR_H
#define TILEDIALECT_RUNTIME_ERROR_H

#include "TileDialect/C/Runtime.h"

#include <stdexcept>
#include <string>

namespace tilert {

struct Error : std::runtime_error {
  Error(TileStatus status, const std::string &message)
      : std::runtime_error(message), status(status) {}

  TileStatus status;
};

[[noreturn]] inline void refuse(const std::string &message) {
  throw Error(TileInvalidArgument, message);
}

/// Within a `catch`: makes the exception that of `tileGetMessage`.
TileStatus reportException() noexcept;

/// Runs the body of a function of the C API.
TileStatus guard(auto body) noexcept {
  try {
    body();
    return TileOK;
  } catch (...) {
    return reportException();
  }
}

/// For the pointers that a function of the C API takes.
template <typename T>
T &require(T *pointer, const char *name) {
  if (!pointer)
    refuse(std::string(name) + " is null");
  return *pointer;
}

} // namespace tilert

#endif

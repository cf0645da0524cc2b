// Python's objects as the C API's arrays, with no copies.

#ifndef TILE_PYTHON_ARGUMENTS_H
#define TILE_PYTHON_ARGUMENTS_H

#include "TileDialect/C/Runtime.h"

#include <nanobind/nanobind.h>

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tilepy {

namespace nb = nanobind;

/// Raises the exception that goes with a status.
[[noreturn]] void raise(TileStatus status, const std::string &message);
inline void check(TileStatus status) {
  if (status != TileOK)
    raise(status, tileGetMessage());
}

/// Memory on a GPU, for those who have no library that gives it.
struct DeviceArray {
  TileArray describe() const;

  std::shared_ptr<void> memory;
  TileStream *stream;
  int32_t ordinal;
  TileType type;
  std::vector<int64_t> shape;
};

/// Keeps one argument alive and described for the length of a call.
class Argument {
public:
  /// `number` is for errors.
  TileArray takeArray(nb::handle object, bool writes, size_t number);
  TileArray takeScalar(nb::handle object, TileType type, size_t number);

  /// The stream that the array's library is working on. Returns false if it
  /// does not say.
  bool findStream(const TileArray &array, void *&stream) const;

private:
  std::optional<TileArray> takeFromNumPy(nb::handle object, bool writes);
  void keepLayout(TileArray &array);

  nb::object capsule;
  std::array<int64_t, 8> shape;
  std::array<int64_t, 8> strides;
  const struct ExchangeAPI *api = nullptr;
  alignas(16) std::byte scalar[16];
};

/// A result, which `bytes` holds.
nb::object toPython(const void *bytes, TileType type);

} // namespace tilepy

#endif

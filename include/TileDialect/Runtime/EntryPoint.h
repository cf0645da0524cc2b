// The signatures of compiled functions, and the checks of their arguments.

#ifndef TILEDIALECT_RUNTIME_ENTRYPOINT_H
#define TILEDIALECT_RUNTIME_ENTRYPOINT_H

#include "TileDialect/Runtime/ABI.h"
#include "TileDialect/Runtime/Array.h"

#include <array>

namespace tilert {

struct Parameter {
  /// Says how `argument` fails to fit, if it does.
  std::optional<std::string> findMismatch(const ArrayView &argument) const;
  int64_t countWords() const;

  /// The type as the program spells it.
  std::string spelling;
  ElementType type = ElementType::F32;
  bool isArray = false;
  std::vector<int64_t> shape;
  /// Absent for the identity layout, which takes only contiguous arrays.
  std::optional<std::vector<int64_t>> strides;
  /// Of an array: whether its old elements may matter, and whether they may
  /// change.
  bool reads = true;
  bool writes = true;
};

/// What an entry point that computes gradients takes: `gridAxes` extents, the
/// primal's arguments, the cotangents of the `seeded` ones and of float
/// results, and the gradients of the `wanted` ones.
struct Derivative {
  std::string primal;
  int64_t gridAxes = 0;
  std::vector<int64_t> seeded;
  std::vector<int64_t> wanted;
};

using Grid = std::array<int64_t, 3>;

struct EntryPoint {
  /// Those of the parameters, the grid and the results.
  int64_t countWords() const;
  /// Returns an error if the arguments do not fit.
  std::optional<std::string> pack(std::span<const ArrayView> arguments,
                                  const Grid &grid, bool isOnGPU,
                                  std::span<int64_t> words) const;

  std::string name;
  bool isKernel = false;
  std::vector<Parameter> parameters;
  /// Scalars only.
  std::vector<Parameter> results;
  std::optional<Derivative> derivative{};
  /// Set once its module is loaded.
  TileEntry code = nullptr;
};

} // namespace tilert

#endif

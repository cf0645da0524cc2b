// The signatures of compiled functions, and checked calls to them.

#ifndef TILEDIALECT_RUNTIME_ENTRYPOINT_H
#define TILEDIALECT_RUNTIME_ENTRYPOINT_H

#include "TileDialect/Runtime/ABI.h"
#include "TileDialect/Runtime/Array.h"

#include <array>

namespace tilert {

namespace cuda {
class Module;
class Stream;
} // namespace cuda

struct Parameter {
  /// Says how `argument` fails to fit, if it does.
  std::optional<std::string> findMismatch(const Array &argument) const;

  /// The type as the program spells it.
  std::string spelling;
  ElementType type = ElementType::F32;
  bool isArray = false;
  std::vector<int64_t> shape;
  /// Absent for the identity layout, which takes only contiguous arrays.
  std::optional<std::vector<int64_t>> strides;
};

struct EntryPoint {
  std::string name;
  bool isKernel = false;
  std::vector<Parameter> parameters;
  /// Scalars only.
  std::vector<Parameter> results;
};

using Grid = std::array<int64_t, 3>;

/// An entry point with its arguments checked and packed, ready to run any
/// number of times. The arguments must outlive it.
class Invocation {
public:
  /// Returns an error if the arguments do not fit. Only kernels use `grid`.
  std::optional<std::string> bind(const EntryPoint &entry, TileEntry code,
                                  std::span<const Array> arguments,
                                  Grid grid = {1, 1, 1});
  /// Returns an error if the program fails. 0 threads means all cores.
  std::optional<std::string> run(int threads = 0);
  /// The same for a GPU, where arrays are in device memory and scalars are not.
  /// It waits for the stream only to read elements, or if a kernel can fail.
  std::optional<std::string> run(const cuda::Module &module,
                                 cuda::Stream &stream);
  /// The scalars that the last run returned; they belong to the invocation.
  std::span<const Array> getResults() const { return results; }

private:
  std::optional<std::string> run(struct Call &call);

  TileEntry code = nullptr;
  std::vector<int64_t> words;
  std::vector<Array> results;
};

} // namespace tilert

#endif

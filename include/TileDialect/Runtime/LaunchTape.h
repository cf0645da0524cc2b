// Records launches, and runs them backward. C/Runtime.h gives the rules.

#ifndef TILEDIALECT_RUNTIME_LAUNCHTAPE_H
#define TILEDIALECT_RUNTIME_LAUNCHTAPE_H

#include "TileDialect/Runtime/Module.h"

namespace tilert {

class LaunchTape {
public:
  /// An array, and its cotangent or its gradient.
  using Pair = std::pair<ArrayView, ArrayView>;

  /// Null for the CPU.
  explicit LaunchTape(std::shared_ptr<cuda::Stream> stream = nullptr)
      : stream(std::move(stream)) {}

  void launch(const std::shared_ptr<const Module> &module,
              const EntryPoint &entry, std::span<const ArrayView> arguments,
              LaunchOptions options = {});
  void backward(std::span<const Pair> seeds, std::span<const Pair> gradients);

private:
  struct Step {
    std::shared_ptr<const Module> module;
    const EntryPoint *primal;
    const EntryPoint *adjoint;
    LaunchOptions options;
    /// Where the launch found its arguments, which is what names their
    /// gradients.
    std::vector<Array> places;
    /// The same, or copies with their values from before the launch.
    std::vector<Array> values;
  };

  void saveReadsOf(const ArrayView &overwritten);

  std::shared_ptr<cuda::Stream> stream;
  std::vector<Step> steps;
  /// The step and the number of each argument that was read and has no copy.
  std::vector<std::pair<size_t, size_t>> exposed;
  /// Set once a launch has failed, and so left its arrays half written.
  bool isBroken = false;
};

} // namespace tilert

#endif

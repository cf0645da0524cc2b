#include "TileDialect/Runtime/LaunchTape.h"

#include "Memory.h"
#include "Scratch.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace tilert {

static std::shared_ptr<std::byte> allocate(Memory memory, int64_t bytes) {
  std::shared_ptr<std::byte> found = memory.allocate(bytes);
  if (!found)
    throw std::bad_alloc();
  return found;
}

static void copy(Memory memory, const ArrayView &to, const ArrayView &from) {
  if (!memory.copy(PackedArray(to), PackedArray(from)))
    throw std::bad_alloc();
}

/// With the same strides, which the parameter's type may need.
static Array duplicate(Memory memory, const ArrayView &array) {
  PackedArray range(array);
  Array saved = array.toArray();
  saved.storage = allocate(memory, range.end - range.begin);
  saved.data = saved.storage.get() + (array.data - range.begin);
  copy(memory, saved, array);
  return saved;
}

void LaunchTape::saveReadsOf(const ArrayView &overwritten) {
  PackedArray target(overwritten);
  // Many launches may have read one array, and they share its copy.
  std::vector<std::pair<const Array *, Array>> copies;
  std::vector<std::pair<size_t, size_t>> left;
  for (auto [step, i] : exposed) {
    const Array &place = steps[step].places[i];
    if (!target.mayOverlap(PackedArray(place))) {
      left.emplace_back(step, i);
      continue;
    }
    auto found = std::ranges::find_if(copies, [&](const auto &known) {
      const Array &other = *known.first;
      return std::tie(other.data, other.type, other.shape, other.strides) ==
             std::tie(place.data, place.type, place.shape, place.strides);
    });
    if (found == copies.end())
      found = copies.emplace(found, &place, duplicate({stream.get()}, place));
    steps[step].values[i] = found->second;
  }
  exposed = left;
}

void LaunchTape::launch(const std::shared_ptr<const Module> &module,
                        const EntryPoint &entry,
                        std::span<const ArrayView> arguments,
                        LaunchOptions options) {
  if (isBroken)
    refuse("a launch on this tape has failed");
  options.stream = stream.get();
  if (module->isForGPU() != (stream != nullptr))
    refuse("a tape has a stream if, and only if, its modules are for a GPU");
  Scratch<int64_t, 128> words(entry.countWords());
  if (std::optional<std::string> mismatch =
          entry.pack(arguments, options.grid, module->isForGPU(), words))
    refuse(*mismatch);

  bool isDifferentiable =
      std::ranges::any_of(entry.parameters, [](const Parameter &parameter) {
        return parameter.writes && !isInteger(parameter.type);
      });
  const EntryPoint *adjoint =
      isDifferentiable ? &module->find(entry.name + "_accumulate") : nullptr;
  if (adjoint && !adjoint->derivative)
    refuse("@" + adjoint->name +
           " is the program's own, so a tape cannot use it");
  isBroken = true;
  if (adjoint) {
    Step &step =
        steps.emplace_back(Step{module, &entry, adjoint, options, {}, {}});
    step.options.results = nullptr;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Parameter &parameter = entry.parameters[i];
      step.places.push_back(arguments[i].toArray());
      step.values.push_back(parameter.isArray ? step.places[i]
                                              : duplicate({}, arguments[i]));
      if (parameter.isArray &&
          adjoint->parameters.at(adjoint->derivative->gridAxes + i).reads)
        exposed.emplace_back(steps.size() - 1, i);
    }
  }
  for (size_t i = 0; i < arguments.size(); ++i)
    if (entry.parameters[i].writes)
      saveReadsOf(arguments[i]);
  module->launch(entry, arguments, options);
  isBroken = false;
}

namespace {
/// Zeros that mirror the memory of some arrays, so that views of one array have
/// the matching views of one gradient.
class Shadows {
public:
  Shadows(Memory memory, const std::vector<ArrayView> &arrays) {
    for (const ArrayView &array : arrays)
      if (PackedArray range(array); range.begin != range.end)
        regions.push_back({range.begin, range.end, nullptr});
    std::ranges::sort(regions, {}, &Region::begin);
    std::vector<Region> merged;
    for (const Region &region : regions) {
      if (merged.empty() || merged.back().end <= region.begin)
        merged.push_back(region);
      merged.back().end = std::max(merged.back().end, region.end);
    }
    regions = merged;
    constexpr std::byte kZero{};
    for (Region &region : regions) {
      // The same alignment as the original's.
      int64_t lead = std::bit_cast<int64_t>(region.begin) % 16;
      std::array<int64_t, 2> layout{lead + (region.end - region.begin), 1};
      std::shared_ptr<std::byte> all = allocate(memory, layout[0]);
      memory.fill(
          PackedArray(
              {ElementType::I8, {&layout[0], 1}, {&layout[1], 1}, all.get()}),
          &kZero);
      region.shadow = {all, all.get() + lead};
    }
  }

  ArrayView find(ArrayView array) const {
    if (array.getNumElements() == 0)
      return array;
    const Region &region =
        std::ranges::upper_bound(regions, array.data, {}, &Region::begin)[-1];
    array.data = region.shadow.get() + (array.data - region.begin);
    return array;
  }

private:
  struct Region {
    std::byte *begin;
    std::byte *end;
    std::shared_ptr<std::byte> shadow;
  };
  std::vector<Region> regions;
};
} // namespace

static void checkPairs(std::span<const LaunchTape::Pair> pairs,
                       const std::string &kind,
                       const std::vector<ArrayView> &used) {
  for (size_t i = 0; i < pairs.size(); ++i) {
    const auto &[array, derivative] = pairs[i];
    std::string name = kind + " " + std::to_string(i) + ": ";
    if (isInteger(array.type) || array.type != derivative.type ||
        !std::ranges::equal(array.shape, derivative.shape))
      refuse(name + "expected floats of one shape and type, but got " +
             array.describe() + " and " + derivative.describe());
    PackedArray range(array);
    if (range.begin != range.end &&
        std::ranges::none_of(used, [&](const ArrayView &other) {
          return range.mayOverlap(PackedArray(other));
        }))
      refuse(name + "no launch on the tape that writes floats uses this array");
  }
}

void LaunchTape::backward(std::span<const Pair> seeds,
                          std::span<const Pair> gradients) {
  if (isBroken)
    refuse("a launch on this tape has failed");
  std::vector<ArrayView> arrays;
  for (const Step &step : steps)
    for (size_t i = 0; i < step.places.size(); ++i)
      if (step.primal->parameters[i].isArray && !isInteger(step.places[i].type))
        arrays.push_back(step.places[i]);
  checkPairs(seeds, "seed", arrays);
  checkPairs(gradients, "gradient", arrays);
  for (size_t i = 0; i < seeds.size(); ++i)
    for (size_t j = 0; j < i; ++j)
      if (PackedArray(seeds[i].first).mayOverlap(PackedArray(seeds[j].first)))
        refuse("seeds " + std::to_string(j) + " and " + std::to_string(i) +
               " overlap");
  for (std::span<const Pair> pairs : {seeds, gradients})
    for (const Pair &pair : pairs)
      arrays.push_back(pair.first);

  Memory memory{stream.get()};
  Shadows shadows(memory, arrays);
  for (const auto &[array, cotangent] : seeds)
    copy(memory, shadows.find(array), cotangent);
  constexpr int64_t kScalarBytes = 16;
  alignas(kScalarBytes) std::array<std::byte, kScalarBytes> zero{};
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const Derivative &derivative = *step->adjoint->derivative;
    std::vector<ArrayView> all;
    for (int64_t &extent :
         std::span(step->options.grid).first(derivative.gridAxes))
      all.push_back(
          {ElementType::I64, {}, {}, reinterpret_cast<std::byte *>(&extent)});
    all.insert(all.end(), step->values.begin(), step->values.end());
    for (const Parameter &result : step->primal->results)
      if (!isInteger(result.type))
        all.push_back({result.type, {}, {}, zero.data()});
    // Nothing reads the gradients of scalars.
    std::shared_ptr<std::byte> spare =
        allocate(memory, kScalarBytes * std::ssize(step->places));
    for (int64_t i : derivative.wanted)
      all.push_back(step->primal->parameters.at(i).isArray
                        ? shadows.find(step->places[i])
                        : ArrayView{step->places[i].type,
                                    {},
                                    {},
                                    spare.get() + kScalarBytes * i});
    step->module->launch(*step->adjoint, all, step->options);
  }
  for (const auto &[array, gradient] : gradients)
    copy(memory, gradient, shadows.find(array));
}

} // namespace tilert

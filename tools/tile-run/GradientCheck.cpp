// A probe moves the input by a small step each way, and compares the change in
// the weighted outputs with what the gradient predicts. Curvature and kinks
// make both predictions miss on the same side. Only a wrong slope makes them
// miss on opposite sides, so that is what fails.

#include "GradientCheck.h"

#include "llvm/Support/FormatVariadic.h"

#include <numeric>
#include <random>

namespace tilerun {

static constexpr size_t kElementProbes = 32;
static constexpr int kDirectionProbes = 2;

double getEpsilon(ElementType type) {
  switch (getPartType(type)) {
  case ElementType::F16:
    return 0x1p-10;
  case ElementType::BF16:
    return 0x1p-7;
  case ElementType::F32:
    return 0x1p-23;
  default:
    return 0x1p-52;
  }
}

namespace {
/// An array as real numbers, two for each complex one.
struct Parts {
  explicit Parts(const Array &array)
      : data(array.data), type(getPartType(array.type)),
        size(array.getNumElements() * (isComplex(array.type) ? 2 : 1)) {}

  double get(size_t i) const {
    return getValue(data + i * getByteSize(type), type).real();
  }
  void set(size_t i, double value) const {
    setReal(data + i * getByteSize(type), type, value);
  }
  std::vector<double> getAll() const {
    std::vector<double> all(size);
    for (size_t i = 0; i < size; ++i)
      all[i] = get(i);
    return all;
  }

  std::byte *data;
  ElementType type;
  size_t size;
};

/// Some parts of the input, and how far each moves for a step of 1.
using Direction = std::vector<std::pair<size_t, double>>;

/// What one step did to the weighted sum of the outputs.
struct Change {
  double getMiss() const { return measured - predicted; }

  double predicted = 0;
  double measured = 0;
  /// The size of the terms of `predicted`, and of the outputs that moved.
  double scale = 0;
  double outputs = 0;
};

class Prober {
public:
  Prober(const GradientCheck &check, const Array &input, const Array &gradient)
      : check(check), input(input), values(this->input.getAll()),
        slopes(Parts(gradient).getAll()) {
    for (double slope : slopes)
      typicalSlope +=
          std::isfinite(slope) ? std::abs(slope) / slopes.size() : 0;
    for (const GradientCheck::Output &output : check.outputs) {
      weights.push_back(Parts(output.cotangent).getAll());
      centre.push_back(Parts(output.values).getAll());
    }
  }

  /// `what` names the direction in the error.
  llvm::Error probe(const Direction &direction, const llvm::Twine &what) const {
    double tolerance = check.tolerance.value_or(std::sqrt(check.epsilon) * 8);
    double usual = std::cbrt(check.epsilon) / 4;
    std::optional<double> firstMiss;
    std::string report;
    // Rounding errors call for a longer step, and a sharp bend for a shorter.
    for (double step : {usual, usual * 4, usual / 4}) {
      llvm::Expected<Change> up = move(direction, step);
      if (!up)
        return up.takeError();
      llvm::Expected<Change> down = move(direction, -step);
      if (!down)
        return down.takeError();
      double miss =
          std::min(std::abs(up->getMiss()), std::abs(down->getMiss()));
      double allowed = tolerance * up->scale + 2 * check.epsilon * up->outputs;
      if (!std::isfinite(up->measured - down->measured) || miss <= allowed ||
          up->getMiss() * down->getMiss() > 0 ||
          (step < usual && miss < *firstMiss / 32))
        return llvm::Error::success();
      if (firstMiss)
        continue;
      firstMiss = miss;
      double length = 2 * step * std::abs(direction[0].second);
      report = llvm::formatv(
          "{0}, the gradient gives a slope of {1:e4}, but finite differences "
          "give {2:e4}",
          what.str(), (up->predicted - down->predicted) / length,
          (up->measured - down->measured) / length);
    }
    return makeError(report);
  }

  /// Large numbers need a longer step to change at all.
  double getUnit(size_t i) const { return std::max(std::abs(values[i]), 1.0); }

private:
  llvm::Expected<Change> move(const Direction &direction, double step) const {
    Change change;
    for (auto [i, length] : direction) {
      if (!std::isfinite(values[i]))
        continue;
      input.set(i, values[i] + step * length);
      double moved = input.get(i) - values[i];
      change.predicted += slopes[i] * moved;
      change.scale = std::hypot(
          change.scale, std::max(std::abs(slopes[i]), typicalSlope) * moved);
    }
    llvm::Error error = check.run();
    for (auto [i, length] : direction)
      input.set(i, values[i]);
    if (error)
      return error;
    for (auto [output, weight, before] :
         llvm::zip(check.outputs, weights, centre)) {
      Parts now(output.values);
      for (size_t i = 0; i < now.size; ++i) {
        double value = weight[i] != 0 ? now.get(i) : before[i];
        if (value == before[i] || !std::isfinite(before[i]))
          continue;
        change.measured += weight[i] * (value - before[i]);
        change.outputs = std::hypot(change.outputs, weight[i] * value);
      }
    }
    // A step too short to change any output says no more than their rounding.
    for (auto [weight, before] : llvm::zip(weights, centre))
      for (size_t i = 0; change.measured == 0 && i < weight.size(); ++i)
        if (std::isfinite(before[i]))
          change.outputs =
              std::max(change.outputs, std::abs(weight[i] * before[i]));
    return change;
  }

  const GradientCheck &check;
  Parts input;
  std::vector<double> values;
  std::vector<double> slopes;
  double typicalSlope = 0;
  std::vector<std::vector<double>> weights;
  std::vector<std::vector<double>> centre;
};
} // namespace

llvm::Error GradientCheck::check(const Array &input,
                                 const Array &gradient) const {
  if (llvm::Error error = run())
    return error;
  Prober prober(*this, input, gradient);
  std::mt19937_64 engine; // NOLINT(bugprone-random-generator-seed): repeatable.
  std::vector<size_t> all(Parts(input).size);
  std::iota(all.begin(), all.end(), 0);
  std::vector<size_t> sample;
  std::ranges::sample(all, std::back_inserter(sample), kElementProbes, engine);
  for (size_t part : sample) {
    bool isPair = isComplex(input.type);
    const char *which = part % 2 == 0 ? " (real part)" : " (imaginary part)";
    if (llvm::Error error = prober.probe(
            {{part, prober.getUnit(part)}},
            "at " + formatPosition(input, isPair ? part / 2 : part) +
                (isPair ? which : "")))
      return error;
  }
  for (int i = 0; i < kDirectionProbes && all.size() > sample.size(); ++i) {
    Direction direction;
    for (size_t part : all)
      direction.emplace_back(part,
                             prober.getUnit(part) * (engine() % 2 ? 1 : -1));
    if (llvm::Error error = prober.probe(direction, "along a random direction"))
      return error;
  }
  return llvm::Error::success();
}

} // namespace tilerun

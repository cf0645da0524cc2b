#include "Report.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace tilerun {

static void printAxis(llvm::raw_ostream &os, const Data &data,
                      const std::byte *first, size_t axis) {
  constexpr int64_t kMostElements = 1000;
  constexpr int64_t kEdge = 3;
  const Array &array = data.array;
  if (axis == array.shape.size()) {
    os << formatElement(first, array.type, data.isUnsigned);
    return;
  }
  std::string between = axis + 1 == array.shape.size()
                            ? ", "
                            : ",\n" + std::string(axis + 1, ' ');
  llvm::ListSeparator separator(between);
  int64_t extent = array.getNumElements() == 0 ? 0 : array.shape[axis];
  os << '[';
  for (int64_t i = 0; i < extent; ++i) {
    if (i == kEdge && extent > 2 * kEdge &&
        array.getNumElements() > kMostElements) {
      os << separator << "...";
      i = extent - kEdge;
    }
    os << separator;
    printAxis(os, data,
              first + i * array.strides[axis] * getByteSize(array.type),
              axis + 1);
  }
  os << ']';
}

void printArray(llvm::raw_ostream &os, const Data &data) {
  printAxis(os, data, data.array.data, 0);
  os << '\n';
}

static double getDefaultTolerance(ElementType type) {
  switch (getPartType(type)) {
  case ElementType::F16:
    return 4e-3;
  case ElementType::BF16:
    return 3e-2;
  case ElementType::F32:
    return 1e-4;
  default:
    return 1e-10;
  }
}

/// A sum that cancels keeps the rounding errors of its terms, so the absolute
/// tolerance follows the size of the data. The cap keeps a few huge values from
/// hiding errors in the rest.
static double getTypicalSize(const Array &array) {
  double sum = 0;
  int64_t count = array.getNumElements();
  for (int64_t i = 0; i < count; ++i) {
    double size = std::abs(
        getValue(array.data + i * getByteSize(array.type), array.type));
    sum += std::isfinite(size) ? size : 0;
  }
  return std::min(sum / static_cast<double>(std::max<int64_t>(count, 1)), 1.0);
}

llvm::Error compareArrays(const Data &actual, const Array &expected,
                          Tolerance tolerance) {
  ElementType type = expected.type;
  int64_t bytes = getByteSize(type);
  double relative = tolerance.relative.value_or(getDefaultTolerance(type));
  double absolute = tolerance.absolute.value_or(
      isInteger(type) ? 0 : relative * getTypicalSize(expected));
  auto matches = [&](const std::byte *got, const std::byte *want) {
    if (std::memcmp(got, want, bytes) == 0)
      return true;
    if (isInteger(type))
      return false;
    std::complex<double> a = getValue(got, type);
    std::complex<double> b = getValue(want, type);
    auto isSame = [](double x, double y) {
      return x == y || (std::isnan(x) && std::isnan(y));
    };
    if (!std::isfinite(std::abs(b)))
      return isSame(a.real(), b.real()) && isSame(a.imag(), b.imag());
    return std::abs(a - b) <= absolute + relative * std::abs(b);
  };

  int64_t wrong = 0;
  int64_t first = 0;
  int64_t count = expected.getNumElements();
  for (int64_t i = 0; i < count; ++i)
    if (!matches(actual.array.data + i * bytes, expected.data + i * bytes) &&
        wrong++ == 0)
      first = i;
  if (wrong == 0)
    return llvm::Error::success();
  auto format = [&](const Array &array) {
    return formatElement(array.data + first * bytes, type, actual.isUnsigned);
  };
  return makeError(llvm::formatv(
      "{0} of {1} elements differ; at {2} expected {3}, but got {4}", wrong,
      count, formatPosition(expected, first), format(expected),
      format(actual.array)));
}

llvm::Error benchmark(llvm::raw_ostream &os,
                      llvm::function_ref<llvm::Expected<double>()> time,
                      double compileMilliseconds) {
  std::vector<double> times;
  auto repeat = [&](double milliseconds, size_t leastRuns) -> llvm::Error {
    constexpr size_t kMostRuns = 100000;
    times.clear();
    Stopwatch total;
    while (
        times.size() < leastRuns ||
        (total.getMilliseconds() < milliseconds && times.size() < kMostRuns)) {
      if (llvm::Error error = time().moveInto(times.emplace_back()))
        return error;
    }
    return llvm::Error::success();
  };
  if (llvm::Error error = repeat(100, 1))
    return error;
  if (llvm::Error error = repeat(400, 5))
    return error;
  llvm::sort(times);
  os << llvm::format(
      R"({"compile_ms": %.6g, "median_ms": %.6g, "min_ms": %.6g, "runs": %zu})"
      "\n",
      compileMilliseconds, times[times.size() / 2], times.front(),
      times.size());
  return llvm::Error::success();
}

void printCounters(llvm::raw_ostream &os,
                   const TileEmulatorCounters &counters) {
  constexpr std::array<const char *, TileEmulatorClassCount> kClasses{
      "arithmetic", "matrix",          "shuffle", "global",     "shared",
      "local",      "synchronisation", "control", "bulk_copies"};
  llvm::json::Object all{{"sectors", counters.globalSectors},
                         {"narrow_sectors", counters.narrowSectors},
                         {"distinct_sectors", counters.distinctSectors},
                         {"bank_conflicts", counters.bankConflicts},
                         {"loop_conflicts", counters.loopConflicts}};
  for (auto [name, count] : llvm::zip(kClasses, counters.instructions))
    all[name] = count;
  os << llvm::json::Value(std::move(all)) << "\n";
}

} // namespace tilerun

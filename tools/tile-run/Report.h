// What tile-run says about a run: values, differences and times.

#ifndef TILE_RUN_REPORT_H
#define TILE_RUN_REPORT_H

#include "Elements.h"
#include "TileDialect/Emulator/Emulator.h"
#include "TileDialect/Runtime/Array.h"
#include "llvm/Support/raw_ostream.h"

#include <chrono>

namespace tilerun {

/// Prints a contiguous array as nested lists. A large one shows only the ends
/// of each axis.
void printArray(llvm::raw_ostream &os, const Data &data);

/// Each left out has a default that suits the element type.
struct Tolerance {
  std::optional<double> relative;
  std::optional<double> absolute;
};

/// Compares contiguous arrays of one type and shape. Integers must be equal;
/// NaN matches NaN.
llvm::Error compareArrays(const Data &actual, const Array &expected,
                          Tolerance tolerance);

class Stopwatch {
public:
  double getMilliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start)
        .count();
  }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
};

/// Warms up, repeats, and prints the times as one line of JSON.
llvm::Error benchmark(llvm::raw_ostream &os,
                      llvm::function_ref<llvm::Expected<double>()> time,
                      double compileMilliseconds);

/// As one line of JSON.
void printCounters(llvm::raw_ostream &os, const TileEmulatorCounters &counters);

} // namespace tilerun

#endif

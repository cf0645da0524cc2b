// Times launches through the C API, as `tile-run --bench` does. The benchmark
// loads this as a library, so that C gets the arrays that Python does.

#include "TileDialect/C/Runtime.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

/// The median milliseconds of a launch, or NaN if one fails. A kernel gets one
/// block. The clock is read after each `batch` of launches.
extern "C" double timeLaunches(const char *path, const char *name,
                               const TileArray *arrays, int count, int batch) {
  TileModule *module = nullptr;
  const TileEntryPoint *entry = nullptr;
  if (tileModuleLoadFile(path, &module) != TileOK ||
      tileModuleFind(module, name, &entry) != TileOK)
    return NAN;
  TileLaunchOptions options{entry->isKernel, {1}, 0, nullptr, nullptr};
  std::vector<double> times;
  for (double limit : {50, 200}) {
    times.clear();
    for (auto start = Clock::now();
         Clock::now() - start < Milliseconds(limit);) {
      auto before = Clock::now();
      for (int i = 0; i < batch; ++i)
        if (tileLaunch(entry, arrays, count, &options) != TileOK)
          return NAN;
      times.push_back(Milliseconds(Clock::now() - before).count() / batch);
    }
  }
  tileModuleDestroy(module);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

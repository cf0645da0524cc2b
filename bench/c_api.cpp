// Times launches through the C API, as `tile-run --bench` does:
//
//   bench-c-api MODULE ENTRY BLOCKS SIZE...
//
// It passes three f32 arrays of that shape, and prints the median milliseconds.

#include "TileDialect/C/Runtime.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

static void check(TileStatus status) {
  if (status != TileOK) {
    std::fprintf(stderr, "%s\n", tileGetMessage());
    std::exit(1);
  }
}

int main(int, char **argv) {
  TileModule *module = nullptr;
  const TileEntryPoint *entry = nullptr;
  check(tileModuleLoadFile(argv[1], &module));
  check(tileModuleFind(module, argv[2], &entry));
  TileLaunchOptions options{entry->isKernel,
                            {std::strtoll(argv[3], nullptr, 10)},
                            0,
                            nullptr,
                            nullptr};
  std::vector<int64_t> shape;
  int64_t count = 1;
  for (char **size = argv + 4; *size; ++size)
    count *= shape.emplace_back(std::strtoll(*size, nullptr, 10));
  std::array<TileArray, 3> arrays{};
  std::mt19937 engine(count);
  for (TileArray &array : arrays) {
    array = {nullptr,
             TileOnHost,
             0,
             static_cast<int32_t>(shape.size()),
             {TileFloat, 32, 1},
             shape.data(),
             nullptr,
             0};
    check(tileAllocate(nullptr, 4 * count, &array.data));
    std::generate_n(static_cast<float *>(array.data), count, [&] {
      return std::uniform_real_distribution<float>(-1, 1)(engine);
    });
  }

  // A small launch takes no longer than reading the clock.
  int batch = count < 1000 ? 1000 : 1;
  std::vector<double> times;
  for (double limit : {100, 400}) {
    times.clear();
    for (auto start = Clock::now();
         Clock::now() - start < Milliseconds(limit);) {
      auto before = Clock::now();
      for (int i = 0; i < batch; ++i)
        check(tileLaunch(entry, arrays.data(), arrays.size(), &options));
      times.push_back(Milliseconds(Clock::now() - before).count() / batch);
    }
  }
  std::ranges::sort(times);
  std::printf("%g\n", times[times.size() / 2]);
}

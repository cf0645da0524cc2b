// Times a launch of about 20 microseconds of work through the runtime, and the
// same work in an OpenMP region, with the machine idle and with it busy.

#include "TileDialect/Runtime/ABI.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

using Clock = std::chrono::steady_clock;

constexpr int64_t kBlocks = 20;

/// Each block takes a microsecond.
static void runBlocks(const int64_t *, int64_t begin, int64_t end) {
  auto until = Clock::now() + std::chrono::microseconds(end - begin);
  while (Clock::now() < until) {
  }
}

static void launchWithRuntime() {
  tileRtCall([](int64_t *) { tileRtLaunch(runBlocks, nullptr, kBlocks, 1000); },
             nullptr, 0);
}

static void launchWithOpenMP() {
#pragma omp parallel for schedule(static)
  for (int64_t i = 0; i < kBlocks; ++i)
    runBlocks(nullptr, i, i + 1);
}

static void measure(const char *name, void (*launch)(), bool isBusy) {
  std::jthread neighbour([isBusy](const std::stop_token &stop) {
    while (isBusy && !stop.stop_requested()) {
    }
  });
  std::vector<double> times;
  double total = 0;
  while (total < 2e6) {
    auto start = Clock::now();
    launch();
    times.push_back(
        std::chrono::duration<double, std::micro>(Clock::now() - start)
            .count());
    total += times.back();
  }
  std::ranges::sort(times);
  auto stalls = std::ranges::count_if(times, [](double t) { return t > 1000; });
  auto count = static_cast<double>(times.size());
  std::printf("| %-7s | %-4s | %6.1f | %6.1f | %5.2f%% |\n", name,
              isBusy ? "busy" : "idle", times[times.size() / 2], total / count,
              100 * static_cast<double>(stalls) / count);
}

int main() {
  std::printf("| Threads | Machine | Median µs | Mean µs | Over 1 ms |\n"
              "| :--- | :--- | ---: | ---: | ---: |\n");
  for (bool isBusy : {false, true})
    measure("tile", launchWithRuntime, isBusy);
  for (bool isBusy : {false, true})
    measure("OpenMP", launchWithOpenMP, isBusy);
}

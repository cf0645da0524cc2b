// Launches, and the other calls that only host code for a GPU makes.

#include "../Call.h"
#include "TensorMaps.h"

#include <algorithm>
#include <bit>

using namespace tilert;
using namespace tilert::cuda;

/// A host loop that never waits still ends soon after one of its kernels fails.
static constexpr int64_t kMostDoubts = 1024;

void Stream::launch(const Module &module, int64_t number, TileLaunch &launch,
                    void *maps, bool inTurns) {
  const Module::Kernel &kernel = module.kernels[number];
  int64_t blocks = launch.grid[0] * launch.grid[1] * launch.grid[2];
  if (blocks == 0)
    return;
  if (module.device->number != device->number)
    throw DeviceError("the module and the stream are on different GPUs");
  if (doubts >= kMostDoubts)
    settle();

  inTurns |= kernel.tapes != 0;
  int64_t together = inTurns ? std::min(blocks, kernel.resident) : INT32_MAX;
  std::shared_ptr<std::byte> tapes;
  if (kernel.tapes != 0) {
    // Tapes of unknown length share a thirty-second of the device's memory.
    // Known ones may take a quarter, with fewer blocks at once if need be.
    int64_t rowBytes = int64_t{4} * kernel.tapes * kernel.threads;
    int64_t rows = device->memoryBytes / 4 / rowBytes;
    if (launch.tapeWords < 0)
      launch.tapeWords = rows / 8 / together;
    launch.tapeWords = std::clamp<int64_t>(
        launch.tapeWords, 1, std::clamp<int64_t>(rows, 1, INT32_MAX / 2));
    together = std::clamp<int64_t>(rows / launch.tapeWords, 1, together);
    tapes = allocate(together * launch.tapeWords * rowBytes);
    if (!tapes)
      throw Error(TileOutOfMemory,
                  "the GPU has not enough memory for the tape");
  }
  launch.tapes = std::bit_cast<int64_t>(tapes.get());
  launch.status = std::bit_cast<int64_t>(status);
  // Blocks share thread blocks only once there are enough for all
  // multiprocessors.
  int64_t teams = std::clamp<int64_t>(blocks / 8 / device->multiprocessors, 1,
                                      kernel.teams);
  const Driver &driver = device->use();
  std::array<void *, 2> parameters{&launch, maps};
  for (launch.firstBlock = 0; launch.firstBlock < blocks;
       launch.firstBlock = launch.endBlock) {
    int64_t count = std::min(blocks - launch.firstBlock, together);
    launch.endBlock = inTurns ? blocks : launch.firstBlock + count;
    launch.ticket = ++tickets;
    launch.isInDoubt = isInDoubt();
    driver.launch(kernel.function, (count + teams - 1) / teams, 1, 1,
                  kernel.threads, teams, 1, teams * kernel.sharedBytes,
                  handle.get(), parameters.data(), nullptr);
    doubts += kernel.canFail;
  }
}

/// Runs `body` unless the call has failed.
static void onStream(auto body) {
  Call &call = *Call::current();
  if (call.stream)
    call.attempt([&] { body(*call.stream, *call.module); });
  else
    tileRtFail("this module is for a GPU, so it must run on a stream");
}

void tileRtLaunchKernel(int64_t kernel, TileLaunch *launch) {
  onStream([&](Stream &stream, const Module &module) {
    stream.launch(module, kernel, *launch);
  });
}

void tileRtLaunchInTurns(int64_t kernel, TileLaunch *launch) {
  onStream([&](Stream &stream, const Module &module) {
    stream.launch(module, kernel, *launch, /*maps=*/nullptr, /*inTurns=*/true);
  });
}

void tileRtLaunchMapped(int64_t kernel, TileLaunch *launch, int64_t mapped,
                        const TileMappedArray *arrays, int64_t count) {
  onStream([&](Stream &stream, const Module &module) {
    std::vector<TensorMap> maps =
        mapArrays(stream.getDevice().use(), *launch, {arrays, arrays + count});
    stream.launch(module, maps.empty() ? kernel : mapped, *launch, maps.data());
  });
}

void *tileRtGlobal(const char *name) {
  void *address = nullptr;
  onStream([&](Stream &, const Module &module) {
    address = module.findGlobal(name);
  });
  return address;
}

void tileRtRead(void *to, const void *from, int64_t bytes) {
  onStream(
      [&](Stream &stream, const Module &) { stream.read(to, from, bytes); });
}

void tileRtSettle() {
  onStream([](Stream &stream, const Module &) { stream.settle(); });
}

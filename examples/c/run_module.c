/* Multiplies two matrices and gets both gradients, with only the runtime:
 *
 *   tile-run examples/matmul.mlir --emit module -o matmul.tile
 *   run_module matmul.tile
 *
 * A module for a GPU runs on the first one or, with --emulator after the file,
 * in the emulator. */

#include "check.h"

#include <string.h>

/* The order in which main_backward takes them. */
enum { A, B, C, DC, DA, DB, ArrayCount };

int main(int argc, char **argv) {
  if (argc < 2) {
    fprintf(stderr, "usage: run_module MODULE [--emulator]\n");
    return 1;
  }
  TileModule *module;
  TileModuleInfo info;
  const TileEntryPoint *forward, *backward;
  check(tileModuleLoadFile(argv[1], &module));
  check(tileModuleDescribe(module, &info));
  check(tileModuleFind(module, "main", &forward));
  check(tileModuleFind(module, "main_backward", &backward));

  /* With no stream, the same calls work on the host. */
  TileDevice *device = nullptr;
  TileLaunchOptions options = {0};
  if (info.isForGPU) {
    check(argc > 2 && strcmp(argv[2], "--emulator") == 0
              ? tileDeviceOpenEmulator(90, &device)
              : tileDeviceOpen(0, &device));
    check(tileStreamCreate(device, &options.stream));
  }

  const int64_t shape[] = {2, 2};
  float values[ArrayCount][4] = {
      [A] = {1, 2, 3, 4}, [B] = {5, 6, 7, 8}, [DC] = {1, 1, 1, 1}};
  TileArray onHost[ArrayCount], arrays[ArrayCount];
  for (int i = 0; i < ArrayCount; ++i) {
    onHost[i] = (TileArray){.data = values[i],
                            .place = TileOnHost,
                            .rank = 2,
                            .type = {TileFloat, 32, 1},
                            .shape = shape};
    arrays[i] = onHost[i];
    arrays[i].place = device ? TileOnGPU : TileOnHost;
    check(tileAllocate(options.stream, sizeof values[i], &arrays[i].data));
    check(tileCopy(options.stream, &arrays[i], &onHost[i]));
  }
  check(tileLaunch(forward, arrays, 3, &options));
  check(tileLaunch(backward, arrays, ArrayCount, &options));

  const char *names[ArrayCount] = {[C] = "C", [DA] = "dA", [DB] = "dB"};
  for (int i = 0; i < ArrayCount; ++i) {
    check(tileCopy(options.stream, &onHost[i], &arrays[i]));
    check(tileFree(arrays[i].data));
    if (names[i])
      printf("%s = [[%g, %g], [%g, %g]]\n", names[i], values[i][0],
             values[i][1], values[i][2], values[i][3]);
  }
  check(tileStreamDestroy(options.stream));
  check(tileModuleDestroy(module));
  check(tileDeviceDestroy(device));
  return 0;
}

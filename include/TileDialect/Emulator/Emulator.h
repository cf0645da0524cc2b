/* What the stand-in CUDA driver, libTileEmulator.so, offers beyond the Driver
 * API. It runs PTX on the CPU, and says nothing about time on a GPU. */

#ifndef TILEDIALECT_EMULATOR_EMULATOR_H
#define TILEDIALECT_EMULATOR_EMULATOR_H

// NOLINTBEGIN(modernize-*, performance-enum-size): this header is also C.
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  /* 80 or 90. */
  int32_t architecture;
  /* Chooses the order of blocks and of warps. */
  uint32_t seed;
  /* Whether an asynchronous copy reads its source when it is waited for, and
   * not when it starts. */
  int32_t copiesLate;
} TileEmulatorSettings;

typedef enum {
  TileEmulatorArithmetic,
  TileEmulatorMatrix,
  TileEmulatorShuffle,
  /* Accesses through a generic address count as global. */
  TileEmulatorGlobal,
  TileEmulatorShared,
  TileEmulatorLocal,
  TileEmulatorSynchronisation,
  TileEmulatorControl,
  /* Copies by TMA. */
  TileEmulatorBulkCopy,
  TileEmulatorClassCount
} TileEmulatorClass;

typedef struct {
  /* One for each time that a warp runs one, by class. */
  uint64_t instructions[TileEmulatorClassCount];
  /* The pieces of 32 bytes that each such instruction touches. */
  uint64_t globalSectors;
  /* The passes over the banks that accesses take, beyond the fewest possible.
   */
  uint64_t bankConflicts;
  /* The global sectors of accesses of under 16 bytes for a thread. */
  uint64_t narrowSectors;
  /* The global sectors, with each counted once for each launch that reads it
   * and once for each that writes it: the traffic behind a perfect cache. */
  uint64_t distinctSectors;
  /* The bank conflicts of instructions that their warp has run before. */
  uint64_t loopConflicts;
} TileEmulatorCounters;

void tileEmulatorConfigure(const TileEmulatorSettings *settings);
/* Gives the counts since the last call. */
void tileEmulatorTakeCounters(TileEmulatorCounters *counters);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, performance-enum-size)

#endif

/* Compiles tile programs, from C. Link TileCompilerC. The rules of Runtime.h
 * hold here too. */

#ifndef TILEDIALECT_C_COMPILER_H
#define TILEDIALECT_C_COMPILER_H

#include "TileDialect/C/Runtime.h"

// NOLINTBEGIN(modernize-*): this header is C.
#ifdef __cplusplus
extern "C" {
#endif

/* Zeros and nulls are the defaults. */
typedef struct {
  /* What messages call the source. */
  const char *name;
  /* As `tile-run --arch` takes it; by default the device's, or this CPU. */
  const char *arch;
  TileDevice *device;
  /* The only function to give entry points; by default, all public ones. */
  const char *entry;
  /* Whether to add NAME_backward, and NAME_accumulate, which tapes use. */
  int32_t backward;
  int32_t tape;
  int32_t fastMath;
  /* The hint for the threads of a GPU's block. */
  int32_t threads;
  /* The file of NVIDIA's math library. */
  const char *libdevice;
  /* Neither read nor write the disk cache. */
  int32_t noCache;
} TileCompileOptions;

/* The source is MLIR text or bytecode. The options may be null. After a failure
 * the message has all diagnostics. */
TileStatus tileCompile(const void *source, size_t size,
                       const TileCompileOptions *options, TileModule **module);
/* Saves the module without loading it, so it may be for another processor. */
TileStatus tileCompileToFile(const void *source, size_t size,
                             const TileCompileOptions *options,
                             const char *path);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)

#endif

/* Loads and runs compiled modules. Link TileRuntime, which needs no LLVM.
 *
 * Each call returns a status, and none prints or aborts. Any thread may make
 * any call, but must not destroy what another is using. Where a stream may be
 * null, null means the host, and the call is over when it returns. */

#ifndef TILEDIALECT_C_RUNTIME_H
#define TILEDIALECT_C_RUNTIME_H

// NOLINTBEGIN(modernize-*, performance-enum-size): this header is C.
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  TileOK = 0,
  /* Nothing has run. */
  TileInvalidArgument,
  TileCompileError,
  /* The module is damaged, too new, or for another processor. */
  TileInvalidModule,
  /* The program has ended with an error, such as a failed assertion. */
  TileProgramError,
  TileOutOfMemory,
  TileFileError,
  /* There is no such GPU, or its driver has failed. */
  TileDeviceError,
  TileInternalError
} TileStatus;

/* Why this thread's last failed call failed. It lasts until the next failure.
 */
const char *tileGetMessage(void);

typedef struct TileModule TileModule;
typedef struct TileDevice TileDevice;
typedef struct TileStream TileStream;
typedef struct TileEvent TileEvent;
typedef struct TileGraph TileGraph;
typedef struct TileTape TileTape;

/* Arrays. The numbers and the layout are DLPack's, so a pointer to a DLTensor
 * can be cast to one to a TileArray. */

enum { TileOnHost = 1, TileOnGPU = 2, TilePinned = 3, TileManaged = 13 };
enum {
  TileInt = 0,
  TileUnsigned = 1,
  TileFloat = 2,
  TileBFloat = 4,
  TileComplex = 5,
  TileBool = 6
};

typedef struct {
  uint8_t code;
  /* Of a whole element: 8 for a bool, and 64 for a complex<f32>. */
  uint8_t bits;
  /* Must be 1. */
  uint16_t lanes;
} TileType;

/* A scalar is an array of rank 0 on the host. */
typedef struct {
  void *data;
  /* TileOnHost, TileOnGPU, ..., and which GPU. */
  int32_t place;
  int32_t ordinal;
  int32_t rank;
  TileType type;
  const int64_t *shape;
  /* In elements. Null means row-major. */
  const int64_t *strides;
  uint64_t byteOffset;
} TileArray;

/* Modules. A module is machine code, so load only those that you trust. */

TileStatus tileModuleLoad(const void *bytes, size_t size, TileModule **module);
TileStatus tileModuleLoadFile(const char *path, TileModule **module);
/* The file appears whole or not at all. */
TileStatus tileModuleSave(const TileModule *module, const char *path);
/* Loads a GPU's code now, and not at its first launch there. */
TileStatus tileModulePrepare(const TileModule *module, TileDevice *device);
/* This and the other functions that destroy accept null. */
TileStatus tileModuleDestroy(TileModule *module);

/* A size or stride that the type leaves open. */
#define TILE_DYNAMIC INT64_MIN

typedef struct {
  /* As the program spells it. */
  const char *spelling;
  TileType type;
  int32_t isArray;
  int32_t rank;
  const int64_t *shape;
  /* Null if the array must be contiguous. */
  const int64_t *strides;
  /* Whether the old elements may matter, and whether they may change. */
  int32_t reads;
  int32_t writes;
} TileParameter;

typedef struct {
  const char *name;
  int32_t isKernel;
  int32_t parameterCount;
  const TileParameter *parameters;
  int32_t resultCount;
  const TileParameter *results;
  /* If it computes gradients: the name of its primal, or else null; how many
   * extents of a grid it takes first; and which of the primal's arguments have
   * cotangents, and which get gradients. */
  const char *primal;
  int32_t gridAxes;
  int32_t seededCount;
  const int64_t *seeded;
  int32_t wantedCount;
  const int64_t *wanted;
} TileEntryPoint;

/* All of this lasts as long as the module. */
typedef struct {
  /* Such as "znver4" or "sm_90". */
  const char *arch;
  int32_t isForGPU;
  int32_t entryCount;
  const TileEntryPoint *const *entries;
  /* What tileModuleLoad takes. */
  const void *bytes;
  size_t size;
} TileModuleInfo;

TileStatus tileModuleDescribe(const TileModule *module, TileModuleInfo *info);
/* If a gradient's entry point was refused, the message says why. */
TileStatus tileModuleFind(const TileModule *module, const char *name,
                          const TileEntryPoint **entry);

/* Launches. Null options are all zeros. */

typedef struct {
  /* A kernel needs 1 to 3 extents, and a host function takes none. */
  int32_t gridAxes;
  int64_t grid[3];
  /* On the CPU, the most threads to use, or 0 for all cores. */
  int32_t threads;
  /* Needed by a module for a GPU, and only by that. */
  TileStream *stream;
  /* Null, or for each result the place to write it. */
  void *const *results;
} TileLaunchOptions;

/* Checks each argument's type, rank, sizes, strides, alignment and place. On a
 * stream it waits only to read an element, or if a kernel can fail. */
TileStatus tileLaunch(const TileEntryPoint *entry, const TileArray *arguments,
                      int32_t count, const TileLaunchOptions *options);

/* Devices. */

typedef struct {
  /* It lasts as long as the device. */
  const char *name;
  int32_t ordinal;
  /* 90 for sm_90. */
  int32_t architecture;
  int32_t multiprocessors;
  int64_t totalBytes;
  int64_t freeBytes;
  /* What the pool has from the device, and how much of that is allocated. */
  int64_t pooledBytes;
  int64_t usedBytes;
} TileDeviceInfo;

TileStatus tileDeviceCount(int32_t *count);
TileStatus tileDeviceOpen(int32_t ordinal, TileDevice **device);
/* The PTX emulator, as a GPU of the given architecture, such as 90. */
TileStatus tileDeviceOpenEmulator(int32_t architecture, TileDevice **device);
TileStatus tileDeviceDescribe(TileDevice *device, TileDeviceInfo *info);
/* Its streams and its memory stay valid. */
TileStatus tileDeviceDestroy(TileDevice *device);

/* Streams, events and graphs. */

TileStatus tileStreamCreate(TileDevice *device, TileStream **stream);
/* Works on the caller's CUstream or cudaStream_t, which may be null. */
TileStatus tileStreamBorrow(TileDevice *device, void *handle,
                            TileStream **stream);
/* Also reports a failure in a graph. */
TileStatus tileStreamSynchronize(TileStream *stream);
TileStatus tileStreamWait(TileStream *stream, const TileEvent *event);
TileStatus tileStreamDestroy(TileStream *stream);

TileStatus tileEventRecord(TileStream *stream, TileEvent **event);
TileStatus tileEventSynchronize(const TileEvent *event);
TileStatus tileEventElapsed(const TileEvent *start, const TileEvent *end,
                            double *milliseconds);
TileStatus tileEventDestroy(TileEvent *event);

/* Between these two, which one thread must call, the stream's work is recorded
 * and does not run. Its modules must be prepared, and it must not wait. */
TileStatus tileGraphBegin(TileStream *stream);
TileStatus tileGraphEnd(TileStream *stream, TileGraph **graph);
/* On the same stream. Its modules and arrays must still exist. */
TileStatus tileGraphLaunch(const TileGraph *graph);
TileStatus tileGraphDestroy(TileGraph *graph);

/* Memory. */

/* From the device's pool, in the stream's order, or from the host's. */
TileStatus tileAllocate(TileStream *stream, int64_t bytes, void **memory);
TileStatus tileAllocatePinned(TileDevice *device, int64_t bytes, void **memory);
/* Device memory is freed in the order of the stream that allocated it. */
TileStatus tileFree(void *memory);
/* How much freed memory the device's pool, or with null the host's, keeps. */
TileStatus tileSetReleaseThreshold(TileDevice *device, int64_t bytes);

/* Between arrays of one shape and type, which may overlap. Each is on the host
 * or on the stream's GPU; `from` may also be on another GPU if `to` is on the
 * stream's. Contiguous pinned memory is used in the stream's order, and other
 * host memory before the call returns. */
TileStatus tileCopy(TileStream *stream, const TileArray *to,
                    const TileArray *from);
/* `value` is one element, on the host. */
TileStatus tileFill(TileStream *stream, const TileArray *to, const void *value);

/* Tapes. A tape runs launches, and later runs them backward. It copies an array
 * only if one of its launches is about to overwrite what another, or the same,
 * has read. Nothing else may change or free those arrays in between. */

TileStatus tileTapeCreate(TileStream *stream, TileTape **tape);
/* As tileLaunch, but on the tape's stream. Unless the entry point writes no
 * floats, its module must have been compiled for a tape. */
TileStatus tileTapeLaunch(TileTape *tape, const TileEntryPoint *entry,
                          const TileArray *arguments, int32_t count,
                          const TileLaunchOptions *options);

/* An array that the launches use, or a view of one, and one of the same shape
 * and type for its cotangent or its gradient. */
typedef struct {
  TileArray array;
  TileArray derivative;
} TilePair;

/* The seeds weigh the last values of arrays, and must not overlap. The
 * gradients are with respect to the values from before the first launch;
 * nothing else is changed, so the call can be repeated. */
TileStatus tileTapeBackward(TileTape *tape, const TilePair *seeds,
                            int32_t seedCount, const TilePair *gradients,
                            int32_t gradientCount);
TileStatus tileTapeDestroy(TileTape *tape);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, performance-enum-size)

#endif

/* The interface between generated code and the runtime. Apart from these
 * functions, generated code calls only the C and vector math libraries.
 *
 * Arguments travel as a sequence of 64-bit words:
 *
 *   array    the address of its first element, then its sizes, then its
 *            strides in elements
 *   scalar   its bytes, in one word, or two for complex<f64>
 *
 * An entry point takes the words of its parameters. After them a kernel takes
 * three grid extents, and a host function has room for its results. */

#ifndef TILEDIALECT_RUNTIME_ABI_H
#define TILEDIALECT_RUNTIME_ABI_H

// NOLINTBEGIN(modernize-*): this header is also C.
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The symbol of an entry point is this prefix and the function's name. */
#define TILE_ENTRY_PREFIX "tile_entry_"
/* The symbol of a module's manifest, a string of JSON. */
#define TILE_MANIFEST_SYMBOL "tile_manifest"

/* In a module for a GPU: its PTX, as a string, and its array of TileKernel. */
#define TILE_PTX_SYMBOL "tile_ptx"
#define TILE_KERNELS_SYMBOL "tile_kernels"

typedef void (*TileEntry)(int64_t *words);
/* Runs the blocks from `begin` up to `end` of a flattened grid. */
typedef void (*TileBlocks)(const int64_t *words, int64_t begin, int64_t end);

/* Runs an entry point on at most `threads` threads, or on all cores for 0.
 * Returns null, or an error message that lasts until the thread's next call.
 * All other functions here may be used only from within such a call. */
const char *tileRtCall(TileEntry entry, int64_t *words, int32_t threads);

/* Records an error, unless there is one already. */
void tileRtFail(const char *message);
int32_t tileRtFailed(void);

/* Shares blocks among threads. `cost` estimates one block's nanoseconds; 0
 * keeps all blocks on one thread. */
void tileRtLaunch(TileBlocks run, const int64_t *words, int64_t blocks,
                  int64_t cost);

/* How often to halve each block of a launch that makes so many multiply-adds,
 * so that no thread is idle. A block has room for `most` parts. */
int64_t tileRtCountHalvings(int64_t blocks, int64_t products, int64_t most);
/* The same, so that a fast core has parts to take over from a slow one. */
int64_t tileRtCountSpareHalvings(int64_t blocks, int64_t products,
                                 int64_t most);

/* An array that a kernel with `tile.atomic_add` touches. */
typedef struct {
  /* Where it is among the words. */
  int64_t word;
  int64_t rank;
  /* A tilert::ElementType. */
  int64_t type;
  /* Whether the kernel adds to it, and whether it does anything else to it. */
  int64_t adds;
  int64_t doesMore;
  /* A bit for each axis of the grid, from the fastest, along which blocks never
   * touch the same element. */
  int64_t separated;
} TileArrayUse;

/* Launches such a kernel, so that its sums do not depend on timing. The words
 * start with the grid's three extents, from the fastest. With no `uses`, the
 * blocks always take turns. */
void tileRtLaunchSums(TileBlocks run, const int64_t *words, int64_t wordCount,
                      int64_t cost, const TileArrayUse *uses, int64_t useCount);
/* Comes before each addition of such a kernel. */
void tileRtAwaitTurn(void);

/* This thread's arena, aligned to 64 bytes; null when out of memory. */
void *tileRtScratch(int64_t bytes);
/* Whether that arena still holds what other blocks of this launch left. */
int32_t tileRtIsScratchKept(void);
/* Excludes the other blocks of the launch, for other atomic updates. */
void tileRtLock(void);
void tileRtUnlock(void);

/* Room on this thread's tape; null when out of memory. `type` is any number
 * that stands for the value's type. */
void *tileRtPush(int64_t bytes, int64_t type);
/* The last value pushed, until the next push; null unless it has that type. */
void *tileRtPop(int64_t bytes, int64_t type);
/* Grows the memory of this thread's lane tapes, keeping what it holds. */
void *tileRtLaneTapes(int64_t bytes);

/* Fills in the address of an array whose sizes are set, and each stride that is
 * INT64_MIN. The call frees what the program does not. These four return 0 on
 * failure. */
int32_t tileRtAlloc(int64_t *array, int64_t rank, int64_t elementBytes);
int32_t tileRtFree(void *data);
/* Copies between arrays of one shape, which may overlap. */
int32_t tileRtCopy(const int64_t *to, const int64_t *from, int64_t rank,
                   int64_t elementBytes);
/* Whether the first `written` of some arrays overlap neither themselves nor any
 * other. If not, the next error names them. `formats` has the rank and element
 * bytes of each array, and `names` a string for each. */
int32_t tileRtAreDisjoint(const int64_t *arrays, const int64_t *formats,
                          const char *names, int64_t count, int64_t written);
void tileRtFill(const int64_t *array, const void *value, int64_t rank,
                int64_t elementBytes);

/* The rest is for modules for a GPU. Their entry points run on a stream, and
 * the functions above then work on device memory. */

/* The last of an array has an empty name. */
typedef struct {
  char name[52];
  /* These two are for one block. */
  int32_t threads;
  int32_t sharedBytes;
  /* How many tapes each thread has. */
  int32_t tapes;
  int32_t canFail;
  /* The most blocks that can share a thread block, along its y axis. */
  int32_t teams;
} TileKernel;

/* Where a kernel reports an error, in device memory. */
typedef struct {
  /* That of the launch that failed, or 0. Later launches do nothing. */
  int64_t ticket;
  /* The device address of a 32-bit length, which the text follows. */
  int64_t message;
} TileDeviceStatus;

/* A kernel's first parameter is this, and then the words of its arguments. */
typedef struct {
  /* The device address of a TileDeviceStatus. */
  int64_t status;
  int64_t ticket;
  /* Whether an earlier launch may have failed. */
  int64_t isInDoubt;
  /* The launch's part of the flattened grid. If it has more blocks than there
   * are thread blocks, those take them in turn. */
  int64_t firstBlock;
  int64_t endBlock;
  /* Their device address, and the 32-bit words that each has room for. */
  int64_t tapes;
  int64_t tapeWords;
  int64_t grid[3];
} TileLaunch;

/* Launches a kernel, by its number. The caller sets the grid and the arguments,
 * and the most words that a tape can take, or -1 if it does not know. */
void tileRtLaunchKernel(int64_t kernel, TileLaunch *launch);
/* The same, with only as many thread blocks as can run at once. A kernel with
 * tapes always gets that. */
void tileRtLaunchInTurns(int64_t kernel, TileLaunch *launch);

/* An argument that a kernel reads by TMA, in matrices on its last two axes. */
typedef struct {
  /* Where it is among the words. */
  int64_t word;
  int64_t rank;
  int64_t elementBytes;
  /* Whether rows run along the first of the two. */
  int64_t isTransposed;
  /* The length of a row and their number. With a length of 0, it is an array
   * that the kernel changes while it reads the others; the second is then 1 if
   * its rows must be whole, aligned vectors of 16 bytes. */
  int64_t box[2];
  /* 0, 32, 64 or 128. */
  int64_t swizzleBytes;
} TileMappedArray;
#define TILE_LONGEST_MAPPED_AXIS (1 << 30)

/* Launches kernel `mapped`, with tensor maps as its second parameter, if the
 * arrays allow that; and otherwise `kernel`. */
void tileRtLaunchMapped(int64_t kernel, TileLaunch *launch, int64_t mapped,
                        const TileMappedArray *arrays, int64_t count);

/* The device address of one of the module's variables. */
void *tileRtGlobal(const char *name);
/* Copies from the device, once all earlier work has ended. */
void tileRtRead(void *to, const void *from, int64_t bytes);
/* Waits for earlier launches, if any of them can fail. */
void tileRtSettle(void);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)

#endif

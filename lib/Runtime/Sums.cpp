// Launches kernels that add to arrays, with no lock and no dependence on
// timing.
//
// The compiler says along which axes of the grid the blocks keep to separate
// parts of each array. Blocks that may meet in an array then form runs, or
// groups, of the flattened grid. In order of preference:
//
//   1. Each group runs in order, on one thread at a time, and adds in place.
//   2. The grid is cut into fixed parts, one or a few for each thread. All but
//      the first sum into private copies of the arrays whose groups are too
//      long, and the copies are added up in a fixed order.
//   3. The blocks take turns.

#include "Call.h"
#include "Launch.h"
#include "PackedArray.h"
#include "Pool.h"
#include "Scratch.h"
#include "Threads.h"

#include <algorithm>
#include <bit>
#include <ranges>

namespace tilert {

/// Clearing a private copy and adding it up takes about this long for each
/// byte.
static constexpr double kNanosecondsPerByte = 0.1;
/// Starting a part takes about this long.
static constexpr double kPartNanoseconds = 400;
static constexpr int64_t kCopyAlignment = 64;
static constexpr int64_t kMostPrivateBytes = int64_t{1} << 30;
/// Parts beyond one for each thread let a fast core relieve a slow one. Their
/// copies may take this share of a thread's time, and this much of its memory.
static constexpr double kSpareTime = 0.06;
static constexpr int64_t kSpareBytes = 2 << 20;
static constexpr int64_t kMostPartsInShare = 4;
/// This many groups for each thread balance them without being cut.
static constexpr int64_t kManyGroups = 48;

namespace {
struct Sum {
  const TileArrayUse *use;
  PackedArray array;
  /// Blocks in different groups of this many never touch the same element.
  int64_t group;
  bool canBePrivate;
};
} // namespace

/// Calls `use` with the zero that changes no sum, as the type of one part of an
/// element. Returns false for the types that have no private sums.
static bool withZero(int64_t type, auto use) {
  switch (getPartType(static_cast<ElementType>(type))) {
  case ElementType::F32:
    return use(-0.0F), true;
  case ElementType::F64:
    return use(-0.0), true;
  case ElementType::I32:
    return use(uint32_t{0}), true;
  case ElementType::I64:
    return use(uint64_t{0}), true;
  default:
    return false;
  }
}

#ifdef __x86_64__
#define TILE_ALSO_FOR_AVX2 [[gnu::target_clones("avx2", "default")]]
#else
#define TILE_ALSO_FOR_AVX2
#endif

namespace {
// Clang cannot clone a function template.
template <typename T>
struct Runs {
  TILE_ALSO_FOR_AVX2 static void fill(T *begin, T *end, T zero) {
    std::fill(begin, end, zero);
  }
  TILE_ALSO_FOR_AVX2 static void add(T *__restrict to, const T *__restrict from,
                                     int64_t count) {
    for (int64_t i = 0; i < count; ++i)
      to[i] += from[i];
  }
};
} // namespace

template <typename T>
static void addAxes(T *__restrict to, const T *__restrict from,
                    const PackedArray &array, size_t axis) {
  int64_t parts = array.elementBytes / sizeof(T);
  // Later axes that lie in order with no gaps are one run.
  int64_t run = 1;
  size_t outer = array.shape.size();
  while (outer > axis && array.strides[outer - 1] == run)
    run *= array.shape[--outer];
  if (outer == axis)
    return Runs<T>::add(to, from, run * parts);
  int64_t step = array.strides[axis] * parts;
  for (int64_t i = 0; i < array.shape[axis]; ++i)
    addAxes(to + i * step, from + i * step, array, axis + 1);
}

static std::vector<Sum> findSums(const int64_t *words,
                                 std::span<const TileArrayUse> uses) {
  std::vector<PackedArray> arrays;
  arrays.reserve(uses.size());
  for (const TileArrayUse &use : uses)
    arrays.emplace_back(words + use.word, use.rank,
                        getByteSize(static_cast<ElementType>(use.type)));
  std::vector<Sum> sums;
  sums.reserve(uses.size());
  for (auto [use, array] : std::views::zip(uses, std::as_const(arrays))) {
    if (!use.adds || array.begin == array.end)
      continue;
    bool isAlone = !overlapsItself(array.shape, array.strides) &&
                   std::ranges::none_of(arrays, [&](const PackedArray &other) {
                     return &other != &array && array.mayOverlap(other);
                   });
    int64_t group = 1;
    int64_t blocks = 1;
    for (int axis = 0; axis < 3; ++axis) {
      blocks *= words[axis];
      if (words[axis] > 1 && !(isAlone && use.separated >> axis & 1))
        group = blocks;
    }
    sums.push_back(
        {&use, array, group,
         isAlone && !use.doesMore && withZero(use.type, [](auto) {})});
  }
  return sums;
}

/// The first block of each of `parts`, and the end of the last.
static std::vector<int64_t> cutParts(int64_t groups, int64_t length,
                                     int64_t parts) {
  std::vector<int64_t> cuts(parts + 1);
  for (int64_t part = 1; part <= parts; ++part)
    cuts[part] = splitEvenly(groups, parts, part) * length;
  return cuts;
}

/// Runs each group in order, adding in place.
static void runGroups(TileBlocks run, const int64_t *words, int64_t groups,
                      int64_t length, int64_t grain) {
  if (length <= grain || groups >= kManyGroups * getThreadLimit())
    shareRanges(groups, std::max<int64_t>(grain / length, 1),
                [&](int64_t begin, int64_t end) {
                  run(words, begin * length, end * length);
                });
  else
    shareChains(
        cutParts(groups, length,
                 std::min(groups, kMostPartsInShare * getThreadLimit())),
        grain,
        [&](int64_t, int64_t begin, int64_t end) { run(words, begin, end); });
}

/// Runs the blocks between each two cuts in order, with private copies of
/// `sums`.
static void runParts(TileBlocks run, std::span<const int64_t> words,
                     std::span<const Sum> sums, std::span<const int64_t> cuts,
                     int64_t grain) {
  // One allocation gives a part the same memory in each launch, which is then
  // likely to be in the cache of the thread that runs it.
  auto getRoom = [](const Sum &sum) {
    return (sum.array.end - sum.array.begin + kCopyAlignment - 1) &
           -kCopyAlignment;
  };
  int64_t parts = std::ssize(cuts) - 1;
  int64_t room = 0;
  for (const Sum &sum : sums)
    room += getRoom(sum);
  std::shared_ptr<std::byte> copies = allocateFromPool(room * (parts - 1));
  if (!copies)
    return tileRtFail("not enough memory for the threads' private sums");

  // A copy has the strides of its array, which the kernel may rely on.
  auto forEachSum = [&](auto use) {
    int64_t offset = 0;
    for (const Sum &sum : sums) {
      withZero(sum.use->type, [&]<typename T>(T zero) {
        use(sum, zero, [&](int64_t part, std::byte *place) {
          if (part > 0)
            place = copies.get() + (part - 1) * room + offset +
                    (place - sum.array.begin);
          return reinterpret_cast<T *>(place);
        });
      });
      offset += getRoom(sum);
    }
  };
  auto add = [&](int64_t into, int64_t from) {
    forEachSum([&](const Sum &sum, auto, auto locate) {
      addAxes(locate(into, sum.array.data), locate(from, sum.array.data),
              sum.array, 0);
    });
  };
  // Parts join in a fixed tree: of two neighbours, the later to end adds the
  // second to the first. The root is left to the caller, whose core holds the
  // arrays and is the next to need them.
  int64_t half = std::bit_floor<uint64_t>(parts - 1);
  std::vector<std::atomic_flag> hasMet(parts);
  auto join = [&](int64_t part) {
    for (int64_t gap = 1; gap < half; gap *= 2) {
      part &= ~gap;
      if (part + gap >= parts)
        continue;
      if (!hasMet[part + gap].test_and_set())
        return;
      add(part, part + gap);
    }
  };
  auto runPiece = [&](int64_t part, int64_t begin, int64_t end) {
    Scratch<int64_t, 128> own(words.size());
    std::ranges::copy(words, own.begin());
    if (part > 0)
      forEachSum([&](const Sum &sum, auto zero, auto locate) {
        if (begin == cuts[part])
          Runs<decltype(zero)>::fill(locate(part, sum.array.begin),
                                     locate(part, sum.array.end), zero);
        own[sum.use->word] =
            std::bit_cast<int64_t>(locate(part, sum.array.data));
      });
    run(own.data(), begin, end);
    if (end == cuts[part + 1])
      join(part);
  };
  shareChains(cuts, grain, std::ref(runPiece));
  if (!tileRtFailed())
    add(0, half);
}

} // namespace tilert

using namespace tilert;

void tileRtLaunchSums(TileBlocks run, const int64_t *words, int64_t wordCount,
                      int64_t cost, const TileArrayUse *uses,
                      int64_t useCount) {
  int64_t blocks = words[0] * words[1] * words[2];
  cost = adjustCost(cost);
  int64_t threads = countThreads(blocks, cost);
  if (threads == 1)
    return tileRtLaunch(run, words, blocks, cost);

  std::vector<Sum> sums = findSums(words, {uses, uses + useCount});
  int64_t longest = useCount == 0 ? blocks : 1;
  int64_t kept = 1; // The longest group that leaves the threads evenly loaded.
  for (const Sum &sum : sums) {
    int64_t groups = blocks / sum.group;
    longest = std::max(longest, sum.group);
    if (groups % threads == 0 || groups >= 4 * threads)
      kept = std::max(kept, sum.group);
  }

  int64_t groups = blocks / longest;
  std::erase_if(sums, [&](const Sum &sum) { return sum.group <= kept; });
  int64_t bytes = 0;
  for (const Sum &sum : sums)
    bytes += sum.array.end - sum.array.begin;
  // Each further share must save more time than its copies take.
  int64_t shares = threads;
  double work = static_cast<double>(blocks) * cost;
  double copying = bytes * kNanosecondsPerByte;
  while (shares > 1 && (bytes * (shares - 1) > kMostPrivateBytes ||
                        copying > work / shares / (shares - 1)))
    --shares;
  // A power of two keeps all joins but the last few within one thread.
  int64_t parts = kMostPartsInShare;
  while (
      parts > 1 &&
      (parts * shares > blocks / kept || bytes * (parts - 1) > kSpareBytes ||
       (copying + kPartNanoseconds) * (parts - 1) > kSpareTime * work / shares))
    parts /= 2;

  int64_t grain = getLeastBlocks(cost);
  if (!sums.empty() && shares > groups &&
      std::ranges::all_of(sums, &Sum::canBePrivate))
    runParts(run, {words, words + wordCount}, sums,
             cutParts(blocks / kept, kept, parts * shares), grain);
  else if (groups > 1)
    runGroups(run, words, groups, longest, grain);
  else if (grain == 1)
    runInTurns(run, words, blocks, threads);
  else
    run(words, 0, blocks);
}

// The C API, on the host and in the emulator.

#include "TileDialect/C/Compiler.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <filesystem>
#include <random>
#include <thread>

using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;
using Numbers = std::vector<double>;

#define OK(call) ASSERT_EQ(call, TileOK) << tileGetMessage()
#define FAILS(call, status, text)                                              \
  do {                                                                         \
    EXPECT_EQ(call, status);                                                   \
    EXPECT_THAT(tileGetMessage(), HasSubstr(text));                            \
  } while (false)

static constexpr std::string_view kSource = R"(
!v = memref<?xf64, strided<[?], offset: ?>>
!t = tensor<16xf64>
memref.global @state : memref<1xf64> = dense<1.0>
tile.kernel @square(%x: !v) {
  %c0 = arith.constant 0 : index
  %t = tile.load %x[%c0] : !v -> !t
  %s = arith.mulf %t, %t : !t
  tile.store %s, %x[%c0] : !t, !v
  tile.return
}
tile.kernel @mix(%x: !v, %y: !v, %k: f64, %z: !v) {
  %c0 = arith.constant 0 : index
  %a = tile.load %x[%c0] : !v -> !t
  %b = tile.load %y[%c0] : !v -> !t
  %ks = tile.broadcast %k : f64 -> !t
  %s = math.sin %a : !t
  %r = math.fma %s, %b, %ks : !t
  tile.store %r, %z[%c0] : !t, !v
  tile.return
}
tile.kernel @add(%x: !v, %y: !v) {
  %c0 = arith.constant 0 : index
  %t = tile.load %x[%c0] : !v -> !t
  tile.atomic_add %t, %y[%c0] : !t, !v
  tile.return
}
func.func @get(%x: !v, %i: index) -> (i1, f64) {
  %v = memref.load %x[%i] : !v
  %true = arith.constant true
  return %true, %v : i1, f64
}
func.func @stateful(%x: !v) {
  %c0 = arith.constant 0 : index
  %state = memref.get_global @state : memref<1xf64>
  %v = memref.load %state[%c0] : memref<1xf64>
  memref.store %v, %x[%c0] : !v
  return
}
)";

namespace {
/// The parameter says whether it is for a GPU.
struct CAPI : testing::TestWithParam<bool> {
  void SetUp() override {
    if (GetParam()) {
      OK(tileDeviceOpenEmulator(90, &device));
      OK(tileStreamCreate(device, &stream));
    }
    static std::array<std::string, 2> saved;
    std::string &bytes = saved[GetParam()];
    if (!bytes.empty()) {
      OK(tileModuleLoad(bytes.data(), bytes.size(), &module));
      return;
    }
    TileCompileOptions options{};
    options.device = device;
    options.tape = options.noCache = 1;
    OK(tileCompile(kSource.data(), kSource.size(), &options, &module));
    TileModuleInfo info;
    OK(tileModuleDescribe(module, &info));
    bytes.assign(static_cast<const char *>(info.bytes), info.size);
  }

  void TearDown() override {
    OK(tileTapeDestroy(tape));
    OK(tileDeviceDestroy(device));
    for (void *memory : allocations)
      OK(tileFree(memory));
    OK(tileModuleDestroy(module));
    OK(tileStreamDestroy(stream));
  }

  TileArray onHost(void *data, int64_t count, uint8_t code = TileFloat) {
    return {data,
            TileOnHost,
            0,
            count >= 0,
            {code, 64, 1},
            &numbers.emplace_back(count),
            nullptr,
            0};
  }
  TileArray scalar(double &value) { return onHost(&value, -1); }
  TileArray make(Numbers values) {
    TileArray from = onHost(values.data(), std::ssize(values));
    TileArray array = from;
    array.place = stream ? TileOnGPU : TileOnHost;
    EXPECT_EQ(tileAllocate(stream, 8 * std::ssize(values), &array.data),
              TileOK);
    allocations.push_back(array.data);
    EXPECT_EQ(tileCopy(stream, &array, &from), TileOK);
    return array;
  }
  TileArray slice(TileArray array, int64_t first, int64_t count, int64_t step) {
    array.byteOffset = 8 * first;
    array.shape = &numbers.emplace_back(count);
    array.strides = &numbers.emplace_back(step);
    return array;
  }
  Numbers read(const TileArray &array) {
    Numbers values(*array.shape);
    TileArray to = onHost(values.data(), *array.shape);
    EXPECT_EQ(tileCopy(stream, &to, &array), TileOK) << tileGetMessage();
    return values;
  }
  const TileEntryPoint *find(const char *name) const {
    const TileEntryPoint *entry = nullptr;
    EXPECT_EQ(tileModuleFind(module, name, &entry), TileOK) << tileGetMessage();
    return entry;
  }
  /// On the tape, if there is one.
  TileStatus launch(const char *name, std::vector<TileArray> arguments,
                    int64_t blocks = 1) const {
    TileLaunchOptions options{
        find(name)->isKernel, {blocks}, 0, stream, nullptr};
    auto count = static_cast<int32_t>(arguments.size());
    return tape ? tileTapeLaunch(tape, find(name), arguments.data(), count,
                                 &options)
                : tileLaunch(find(name), arguments.data(), count, &options);
  }
  TileStatus backward(TilePair seed, TilePair gradient) const {
    return tileTapeBackward(tape, &seed, 1, &gradient, 1);
  }

  TileDevice *device = nullptr;
  TileStream *stream = nullptr;
  TileModule *module = nullptr;
  TileTape *tape = nullptr;
  std::deque<int64_t> numbers;
  std::vector<void *> allocations;
};
} // namespace

INSTANTIATE_TEST_SUITE_P(, CAPI, testing::Bool());

TEST_P(CAPI, DescribesItsEntryPoints) {
  TileModuleInfo info;
  OK(tileModuleDescribe(module, &info));
  EXPECT_EQ(info.isForGPU, GetParam());
  EXPECT_EQ(info.entries[0], find("square"));
  const TileEntryPoint &mix = *find("mix");
  ASSERT_EQ(mix.parameterCount, 4);
  EXPECT_STREQ(mix.parameters[2].spelling, "f64");
  const TileParameter &z = mix.parameters[3];
  EXPECT_THAT((std::vector<int64_t>{z.isArray, z.rank, *z.shape, *z.strides,
                                    z.type.bits, z.reads, z.writes}),
              ElementsAre(1, 1, TILE_DYNAMIC, TILE_DYNAMIC, 64, 0, 1));
  EXPECT_EQ(find("get")->results[0].type.code, TileBool);
  EXPECT_STREQ(find("mix_accumulate")->primal, "mix");
}

TEST_P(CAPI, GivesResultsAndGoesOnAfterAnError) {
  int64_t index = 3;
  std::array arguments{make({5, 6, 7}), onHost(&index, -1, TileInt)};
  std::array<bool, 2> flag{};
  double value = 0;
  std::array<void *, 2> results{flag.data(), &value};
  TileLaunchOptions options{0, {}, 0, stream, results.data()};
  FAILS(tileLaunch(find("get"), arguments.data(), 2, &options),
        TileProgramError, "<source>:29:8: memref.load is outside");
  index = 2;
  OK(tileLaunch(find("get"), arguments.data(), 2, &options));
  EXPECT_THAT(flag, ElementsAre(true, false));
  EXPECT_EQ(value, 7);
}

TEST_P(CAPI, RefusesWrongArguments) {
  TileArray good = make({2});
  auto with = [&](auto change) {
    TileArray array = good;
    change(array);
    return launch("square", {array});
  };
  auto wrong = TileInvalidArgument;
  FAILS(launch("square", {}), wrong, "takes 1 arguments, but got 0");
  FAILS(launch("square", {good}, -1), wrong, "negative extent");
  FAILS(with([](TileArray &a) { a.type.bits = 32; }), wrong, "type differs");
  FAILS(with([](TileArray &a) { a.type.lanes = 2; }), wrong, "no element type");
  FAILS(with([](TileArray &a) { a.rank = 0; }), wrong, "the rank is 0, not 1");
  FAILS(with([](TileArray &a) { a.rank = 9; }), wrong, "0 to 8 axes");
  FAILS(with([](TileArray &a) { a.shape = nullptr; }), wrong, "0 to 8 axes");
  FAILS(with([](TileArray &a) { a.data = nullptr; }), wrong, "data is null");
  FAILS(with([](TileArray &a) { a.byteOffset = 4; }), wrong, "not aligned");
  FAILS(with([](TileArray &a) { a.place ^= 3; }), wrong, "expected it in");
  FAILS(launch("square", {slice(good, 0, -1, 1)}), wrong, "size is negative");
  FAILS(tileLaunch(find("square"), &good, 1, nullptr), wrong, "needs a grid");
  FAILS(tileLaunch(find("get"), nullptr, 2, nullptr), wrong, "a list is null");
  FAILS(tileLaunch(nullptr, &good, 1, nullptr), wrong, "entry point is null");
  if (stream)
    FAILS(tileLaunch(find("stateful"), &good, 1, nullptr), wrong,
          "needs a stream");
  EXPECT_THAT(read(good), ElementsAre(2));
}

TEST(CAPIWithoutAModule, NullsAndMissingThingsAreErrors) {
  TileModule *module = nullptr;
  TileDevice *device = nullptr;
  void *memory = static_cast<void *>(&module);
  auto wrong = TileInvalidArgument;
  FAILS(tileCompile(nullptr, 1, nullptr, &module), wrong, "source is null");
  FAILS(tileCompile("", 0, nullptr, nullptr), wrong, "result is null");
  FAILS(tileCompile("%", 1, nullptr, &module), TileCompileError, "<source>:1:");
  FAILS(tileModuleLoad("junk", 4, &module), TileInvalidModule,
        "not a tile module");
  FAILS(tileModuleLoadFile("/", &module), TileFileError, "cannot read /");
  FAILS(tileModuleSave(nullptr, "x"), wrong, "module is null");
  FAILS(tileStreamSynchronize(nullptr), wrong, "stream is null");
  FAILS(tileTapeBackward(nullptr, nullptr, 0, nullptr, 0), wrong,
        "tape is null");
  FAILS(tileDeviceOpen(1 << 20, &device), TileDeviceError, "there is no GPU");
  FAILS(tileFree(memory), wrong, "not from tileAllocate");
  FAILS(tileAllocate(nullptr, -1, &memory), wrong, "negative");
  FAILS(tileAllocate(nullptr, INT64_MAX, &memory), TileOutOfMemory, "memory");
  EXPECT_EQ(memory, nullptr);
}

TEST_P(CAPI, SavesAndLoads) {
  std::string path = testing::TempDir() + "tile" + std::to_string(getpid());
  FAILS(tileModuleSave(module, (path + "/x").c_str()), TileFileError,
        "cannot write");
  OK(tileModuleSave(module, path.c_str()));
  OK(tileModuleDestroy(module));
  OK(tileModuleLoadFile(path.c_str(), &module));
  TileArray x = make({3});
  OK(launch("square", {x}));
  EXPECT_THAT(read(x), ElementsAre(9));

  TileCompileOptions options{};
  options.arch = "sm_100";
  options.entry = "square";
  options.noCache = 1;
  OK(tileCompileToFile(kSource.data(), kSource.size(), &options, path.c_str()));
  OK(tileModuleDestroy(module));
  OK(tileModuleLoadFile(path.c_str(), &module));
  if (device)
    FAILS(tileModulePrepare(module, device), TileInvalidModule,
          "is for sm_100");
  std::filesystem::remove(path);
}

TEST_P(CAPI, CopiesAndFillsViews) {
  TileArray x = make({0, 1, 2, 3, 4, 5});
  TileArray to = slice(x, 4, 4, -1);
  TileArray from = slice(x, 0, 4, 1);
  OK(tileCopy(stream, &to, &from));
  double nine = 9;
  to = slice(x, 0, 2, 5);
  OK(tileFill(stream, &to, &nine));
  EXPECT_THAT(read(x), ElementsAre(9, 3, 2, 1, 0, 9));
  FAILS(tileCopy(stream, &to, &from), TileInvalidArgument, "4xf64 to 2xf64");
  if (!stream)
    return;
  // The emulator has one device, so this only pretends.
  from = slice(x, 2, 2, -1);
  from.ordinal = 1;
  OK(tileCopy(stream, &to, &from));
  EXPECT_THAT(read(x), ElementsAre(2, 3, 2, 1, 0, 3));
  FAILS(tileCopy(stream, &from, &to), TileInvalidArgument, "memory of GPU 0");
}

TEST_P(CAPI, ManyThreadsShareAModuleAndAStream) {
  TileArray one = make({1});
  std::array sums{make({0}), make({0}), make({0}), make({0})};
  {
    std::vector<std::jthread> threads;
    threads.reserve(sums.size());
    for (const TileArray &sum : sums)
      threads.emplace_back([&] {
        for (int i = 0; i < 200; ++i) {
          OK(launch("add", {one, sum}, 3));
          FAILS(launch("add", {sum}), TileInvalidArgument, "but got 1");
        }
      });
  }
  for (const TileArray &sum : sums)
    EXPECT_THAT(read(sum), ElementsAre(600));
}

TEST_P(CAPI, GraphsEventsAndMemory) {
  OK(tileSetReleaseThreshold(device, 0));
  if (!device)
    return;
  TileArray x = make({2});
  TileGraph *graph = nullptr;
  FAILS(tileGraphEnd(stream, &graph), TileInvalidArgument, "no capture");
  OK(tileModulePrepare(module, device));
  OK(tileGraphBegin(stream));
  OK(launch("square", {x}));
  OK(tileGraphEnd(stream, &graph));
  std::array<TileEvent *, 2> events{};
  for (TileEvent *&event : events) {
    OK(tileGraphLaunch(graph));
    OK(tileEventRecord(stream, &event));
  }
  void *pinned = nullptr;
  TileStream *other = nullptr;
  OK(tileAllocatePinned(device, 8, &pinned));
  OK(tileStreamBorrow(device, nullptr, &other));
  OK(tileStreamWait(other, events[1]));
  TileArray to = onHost(pinned, 1);
  OK(tileCopy(other, &to, &x));
  OK(tileStreamSynchronize(other));
  EXPECT_EQ(*static_cast<double *>(pinned), 16);
  double milliseconds = -1;
  OK(tileEventElapsed(events[0], events[1], &milliseconds));
  EXPECT_GE(milliseconds, 0);

  std::array<TileDeviceInfo, 2> info{};
  OK(tileDeviceDescribe(device, &info[0]));
  make(Numbers(1000));
  OK(tileDeviceDescribe(device, &info[1]));
  EXPECT_EQ(info[1].architecture, 90);
  EXPECT_EQ(info[1].usedBytes - info[0].usedBytes, 8000);
  EXPECT_THAT((std::array{tileFree(pinned), tileEventDestroy(events[0]),
                          tileEventDestroy(events[1]), tileGraphDestroy(graph),
                          tileStreamDestroy(other)}),
              Each(TileOK));
}

TEST_P(CAPI, MemoryComesAndGoesDuringACapture) {
  if (!device)
    return;
  std::array<TileDeviceInfo, 2> info{};
  void *older = nullptr;
  void *kept = nullptr;
  TileGraph *graph = nullptr;
  OK(tileModulePrepare(module, device));
  OK(tileDeviceDescribe(device, &info[0]));
  OK(tileAllocate(stream, 800, &older));
  OK(tileGraphBegin(stream));
  OK(tileFree(older));
  OK(tileAllocate(stream, 80, &kept));
  OK(tileGraphEnd(stream, &graph));
  OK(tileGraphLaunch(graph));
  OK(tileGraphLaunch(graph));
  OK(tileFree(kept));
  OK(tileStreamSynchronize(stream));
  OK(tileGraphDestroy(graph));
  OK(tileDeviceDescribe(device, &info[1]));
  EXPECT_EQ(info[1].usedBytes, info[0].usedBytes);

  TileStream *perThread = nullptr;
  FAILS(
      tileStreamBorrow(device, std::bit_cast<void *>(uintptr_t{2}), &perThread),
      TileInvalidArgument, "per-thread");
}

TEST_P(CAPI, ATapeSavesWhatIsOverwritten) {
  OK(tileTapeCreate(stream, &tape));
  TileArray x = make({3});
  TileArray dx = make({-1});
  OK(launch("square", {x}));
  OK(launch("square", {x}));
  for (double seed : {1, 2}) {
    OK(backward({x, make({seed})}, {x, dx}));
    EXPECT_THAT(read(dx), ElementsAre(108 * seed));
    EXPECT_THAT(read(x), ElementsAre(81));
  }
}

/// Random launches on views that meet those of other launches in every way.
TEST_P(CAPI, ATapeAgreesWithFiniteDifferences) {
  constexpr int64_t kSize = 24;
  std::mt19937 engine(7); // NOLINT(bugprone-random-generator-seed)
  auto draw = [&] {
    Numbers values(kSize);
    for (double &value : values)
      value = std::uniform_real_distribution(-0.9, 0.9)(engine);
    return values;
  };
  for (unsigned trial = 0; trial < 20; ++trial) {
    Numbers weights = draw();
    Numbers centre = draw();
    // The same launches on the same views, through tile or by hand.
    auto run = [&](Numbers &all, const TileArray *array) {
      std::mt19937 choose(trial);
      for (int step = 0; step < 8; ++step) {
        std::array<int64_t, 3> thirds{0, 8, 16};
        std::ranges::shuffle(thirds, choose);
        std::array<int64_t, 3> steps{};
        std::vector<TileArray> views;
        for (size_t i = 0; i < 3; ++i) {
          steps[i] = std::array{1, 2, -1}[choose() % 3];
          thirds[i] += steps[i] < 0 ? 7 - choose() % 4 : choose() % 2;
          if (array)
            views.push_back(slice(*array, thirds[i], 4, steps[i]));
        }
        double k = 0.125 * step;
        unsigned kind = choose() % 3;
        if (array) {
          OK(kind == 0 ? launch("square", {views[0]})
             : kind == 1
                 ? launch("add", {views[0], views[1]}, 2)
                 : launch("mix", {views[0], views[1], scalar(k), views[2]}));
          continue;
        }
        for (int64_t j = 0; j < 4; ++j) {
          auto at = [&](size_t i) -> double & {
            return all[thirds[i] + j * steps[i]];
          };
          if (kind == 0)
            at(0) *= at(0);
          else if (kind == 1)
            at(1) += 2 * at(0);
          else
            at(2) = std::sin(at(0)) * at(1) + k;
        }
      }
    };
    Numbers slopes;
    for (int64_t i = 0; i < kSize; ++i) {
      std::array moved{centre, centre};
      moved[0][i] += 1e-6;
      moved[1][i] -= 1e-6;
      run(moved[0], nullptr);
      run(moved[1], nullptr);
      slopes.push_back(0);
      for (int64_t j = 0; j < kSize; ++j)
        slopes[i] += weights[j] * (moved[0][j] - moved[1][j]) / 2e-6;
    }
    OK(tileTapeDestroy(tape));
    OK(tileTapeCreate(stream, &tape));
    TileArray x = make(centre);
    TileArray dx = make(centre);
    run(centre, &x);
    OK(backward({x, make(weights)}, {x, dx}));
    EXPECT_THAT(read(dx), Pointwise(DoubleNear(1e-5), slopes)) << trial;
    run(centre, nullptr);
    EXPECT_THAT(read(x), Pointwise(DoubleNear(1e-9), centre)) << trial;
  }
}

TEST_P(CAPI, ATapeRefusesWhatItWouldGetWrong) {
  OK(tileTapeCreate(stream, &tape));
  TileArray x = make({3, 4});
  TileArray other = make({1, 1});
  auto wrong = TileInvalidArgument;
  FAILS(launch("stateful", {x}), wrong, "a global that is not constant");
  OK(launch("square", {x}));
  FAILS(backward({other, other}, {x, other}), wrong, "seed 0: no launch");
  FAILS(backward({x, other}, {x, make({1})}), wrong,
        "gradient 0: expected floats");
  std::array<TilePair, 2> twice{{{x, other}, {x, other}}};
  FAILS(tileTapeBackward(tape, twice.data(), 2, nullptr, 0), wrong, "overlap");
  double k = 0;
  OK(launch("mix", {x, other, scalar(k), x}));
  FAILS(backward({x, other}, {x, make({0, 0})}), TileProgramError, "overlaps");
}

// The CUDA side of the runtime, in the emulator or, with TILE_TEST_ON_GPU set,
// on a GPU. The emulator runs nothing before it must, so a missing wait shows.

#include "TileDialect/Runtime/Cuda.h"
#include "../../lib/Runtime/Cuda/Driver.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <cstring>
#include <numeric>
#include <random>

using namespace tilert;
using namespace tilert::cuda;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// `bump` adds 1 to an i32 for each block, and `object` fails.
static const char *const kPTX = R"(
.version 8.0
.target sm_80
.address_size 64
.global .align 4 .b8 message[6] = {2, 0, 0, 0, 110, 111};
.visible .entry bump(.param .align 8 .b8 launch[88]) {
  .reg .b64 %address;
  ld.param.u64 %address, [launch+80];
  red.global.add.u32 [%address], 1;
  ret;
}
.visible .entry object(.param .align 8 .b8 launch[88]) {
  .reg .b64 %status, %ticket, %text;
  ld.param.u64 %status, [launch];
  ld.param.u64 %ticket, [launch+8];
  mov.u64 %text, message;
  st.global.v2.u64 [%status], {%ticket, %text};
  ret;
}
)";
static const TileKernel kKernels[] = {
    {"bump", 1, 0, 0, 0, 1}, {"object", 1, 0, 0, 1, 1}, {}};
enum : uint8_t { Bump, Object };

namespace {
// NOLINTNEXTLINE(bugprone-random-generator-seed): runs should repeat.
struct Cuda : testing::Test {
  Array makeHostArray(ElementType type, std::vector<int64_t> shape) {
    Array array = *Array::allocate(type, std::move(shape));
    std::generate_n(array.data, countAll(array),
                    [&] { return static_cast<std::byte>(engine()); });
    return array;
  }
  static int64_t countAll(const Array &array) {
    return array.getNumElements() * getByteSize(array.type);
  }
  Array makeCounter() {
    Array counter = stream->upload(makeHostArray(ElementType::I32, {}));
    set(counter, 0);
    return counter;
  }
  void set(const Array &counter, int32_t value) {
    stream->fill({counter.data, {}}, &value, {}, sizeof value);
  }
  int32_t get(const Array &counter) {
    int32_t value = -1;
    stream->read(&value, counter.data, sizeof value);
    return value;
  }
  void launch(Stream &on, int64_t kernel, int64_t blocks,
              const Array &counter) {
    struct {
      TileLaunch header;
      std::byte *address;
    } words{{0, 0, 0, 0, 0, 0, 0, {blocks, 1, 1}}, counter.data};
    on.launch(module, kernel, words.header);
  }

  Graph capture(const std::function<void()> &body) {
    stream->beginCapture();
    body();
    return stream->endCapture();
  }

  std::shared_ptr<Device> device = std::getenv("TILE_TEST_ON_GPU")
                                       ? Device::open()
                                       : Device::openEmulator({80, 0, 0});
  std::shared_ptr<Stream> stream = Stream::create(device);
  Module module{device, kPTX, kKernels};
  std::mt19937 engine;
};
} // namespace

/// A view of a matrix, with any order of axes and any signs of steps.
static Array pickView(const Array &whole, std::mt19937 engine,
                      std::vector<int64_t> shape) {
  Array view = whole;
  view.shape = shape;
  if (engine() % 2)
    std::swap(view.strides[0], view.strides[1]);
  for (size_t axis = 0; axis < 2; ++axis) {
    int64_t step = std::array{1, 1, 1, 2, -1, -2}[engine() % 6];
    int64_t first = std::array{0, 0, 1, 4}[engine() % 4] +
                    std::max<int64_t>(-step, 0) * shape[axis];
    view.data += first * view.strides[axis] * getByteSize(view.type);
    view.strides[axis] *= step;
  }
  return view;
}

TEST_F(Cuda, StridedCopiesAndFillsDoWhatTheHostDoes) {
  for (int trial = 0; trial < 220; ++trial) {
    auto type = static_cast<ElementType>(trial % 11);
    int64_t bytes = getByteSize(type);
    std::vector<int64_t> shape{std::array{0, 1, 3, 16}[engine() % 4],
                               std::array{1, 5, 16, 16}[engine() % 4]};
    Array source = makeHostArray(type, {48, 48});
    Array expected = makeHostArray(type, {48, 48});
    Array from = stream->upload(source);
    Array to = stream->upload(expected);
    std::mt19937 a(engine());
    std::mt19937 b(engine());
    Array hostFrom = pickView(source, a, shape);
    Array hostTo = pickView(expected, b, shape);
    Array deviceFrom = pickView(from, a, shape);
    Array deviceTo = pickView(to, b, shape);
    if (trial % 8 == 4) {
      stream->copyFromPeer(deviceTo, deviceFrom);
    } else if (trial % 4 == 0) {
      stream->copy({deviceTo.data, deviceTo.strides},
                   {deviceFrom.data, deviceFrom.strides}, shape, bytes);
    } else if (trial % 4 == 1) {
      stream->fill({deviceTo.data, deviceTo.strides}, hostFrom.data, shape,
                   bytes);
      hostFrom.strides = {0, 0};
    } else if (trial % 4 == 2) {
      stream->upload(deviceTo, hostFrom);
    } else {
      stream->download(hostTo, deviceFrom);
      stream->upload(to, expected);
    }
    hostTo.copyFrom(hostFrom);
    Array actual = makeHostArray(type, {48, 48});
    stream->download(actual, to);
    stream->synchronize();
    ASSERT_EQ(std::memcmp(actual.data, expected.data, countAll(actual)), 0)
        << "trial " << trial;
  }
}

TEST_F(Cuda, PinnedCopiesFollowTheOrderOfTheStream) {
  Array counter = makeCounter();
  std::shared_ptr<std::byte> pinned = device->allocatePinned(12);
  std::span values(reinterpret_cast<int32_t *>(pinned.get()), 3);
  values[0] = 40;
  auto at = [&](int i) {
    return Array{ElementType::I32, {}, {}, pinned.get() + int64_t{4} * i, {}};
  };
  stream->upload(counter, at(0));
  stream->download(at(1), counter);
  launch(*stream, Bump, 2, counter);
  stream->download(at(2), counter);
  stream->record().synchronize();
  EXPECT_THAT(values, ElementsAre(40, 40, 42));
}

TEST_F(Cuda, AnEventOrdersTwoStreams) {
  Array counter = makeCounter();
  std::shared_ptr<Stream> other = Stream::create(device);
  Event start = stream->record();
  other->wait(start);
  launch(*other, Bump, 5, counter);
  Event end = other->record();
  stream->wait(end);
  EXPECT_EQ(get(counter), 5);
  EXPECT_GE(end.getMillisecondsSince(start), 0);
}

TEST_F(Cuda, TheCallersDefaultStreamCanBeBorrowed) {
  stream = Stream::borrow(device, nullptr);
  Array counter = makeCounter();
  launch(*stream, Bump, 3, counter);
  EXPECT_EQ(get(counter), 3);
}

TEST_F(Cuda, AGraphRunsOnlyWhenItIsReplayed) {
  Array counter = makeCounter();
  Graph graph = capture([&] {
    Array copy = counter;
    copy.storage = stream->allocate(4);
    copy.data = copy.storage.get();
    stream->copy({copy.data, {}}, {counter.data, {}}, {}, 4);
    launch(*stream, Bump, 7, copy);
    stream->copy({counter.data, {}}, {copy.data, {}}, {}, 4);
  });
  EXPECT_EQ(get(counter), 0);
  for (int i = 0; i < 3; ++i)
    graph.replay();
  EXPECT_EQ(get(counter), 21);
}

TEST_F(Cuda, ACaptureThatWaitsIsRefusedAndTheStreamGoesOn) {
  Array counter = makeCounter();
  capture([&] {
    EXPECT_THAT([&] { get(counter); },
                ThrowsMessage<Error>(HasSubstr("a graph cannot hold")));
  });
  launch(*stream, Bump, 1, counter);
  EXPECT_EQ(get(counter), 1);
}

TEST_F(Cuda, AFailureDropsLaterWorkAndIsThrownOnce) {
  Array counter = makeCounter();
  Graph graph = capture([&] { launch(*stream, Object, 1, counter); });
  for (bool replays : {false, true}) {
    set(counter, 1);
    if (replays)
      graph.replay();
    else
      launch(*stream, Object, 1, counter);
    set(counter, 2);
    EXPECT_THAT([&] { stream->synchronize(); },
                ThrowsMessage<Error>(testing::StrEq("no")));
    EXPECT_EQ(get(counter), 1);
  }
}

TEST_F(Cuda, ALoopThatNeverWaitsStillLearnsOfAFailure) {
  Array counter = makeCounter();
  EXPECT_THROW(for (int i = 0; i < 2000; ++i)
                   launch(*stream, Object, 1, counter),
               Error);
}

TEST_F(Cuda, ANewStreamDoesNotInheritAFailure) {
  Array counter = makeCounter();
  stream->synchronize();
  launch(*Stream::create(device), Object, 1, counter);
  std::shared_ptr<Stream> next = Stream::create(device);
  next->beginCapture();
  int32_t value = 9;
  next->fill({counter.data, {}}, &value, {}, sizeof value);
  next->endCapture().replay();
  next->synchronize();
  EXPECT_EQ(get(counter), 9);
}

TEST_F(Cuda, AThreadWithNoContextIsLeftWithNone) {
  const Driver &driver = device->use();
  driver.setContext(nullptr);
  {
    ContextScope scope(*device);
    device->use();
  }
  void *context = this;
  driver.getContext(&context);
  EXPECT_EQ(context, nullptr);
}

TEST_F(Cuda, ThePerThreadStreamIsRefused) {
  EXPECT_THAT([&] { Stream::borrow(device, std::bit_cast<void *>(2UL)); },
              ThrowsMessage<Error>(HasSubstr("per-thread stream")));
}

TEST_F(Cuda, OlderMemoryCanBeFreedDuringACapture) {
  Array counter = makeCounter();
  std::shared_ptr<std::byte> older = stream->allocate(64);
  std::shared_ptr<std::byte> kept;
  Graph graph = capture([&] {
    older.reset();
    kept = stream->allocate(64);
    launch(*stream, Bump, 3, counter);
  });
  graph.replay();
  graph.replay();
  EXPECT_EQ(get(counter), 6);
}

TEST_F(Cuda, PageableMemoryIsFreeToChangeAfterAnUpload) {
  Array counter = makeCounter();
  Array host = makeHostArray(ElementType::I32, {});
  std::memset(host.data, 0, 4);
  stream->upload(counter, host);
  std::memset(host.data, 1, 4);
  EXPECT_EQ(get(counter), 0);
}

TEST_F(Cuda, ErrorsNameTheirCause) {
  EXPECT_EQ(stream->allocate(device->memoryBytes + 1), nullptr);
  EXPECT_THAT([&] { Module(device, "not PTX", kKernels); },
              ThrowsMessage<Error>(HasSubstr("cuModuleLoadDataEx gave")));
  EXPECT_THAT([&] { module.findGlobal("absent"); },
              ThrowsMessage<Error>(HasSubstr("cuModuleGetGlobal gave 500")));
  EXPECT_THAT(
      [&] {
        stream->upload(makeCounter(), makeHostArray(ElementType::I32, {2}));
      },
      ThrowsMessage<Error>(HasSubstr("cannot copy 2xi32 to i32")));
  EXPECT_THAT([] { Device::open(1 << 20); },
              ThrowsMessage<Error>(HasSubstr("there is no GPU")));
}

// The C API: messages, arrays and memory.

#include "../Memory.h"
#include "../Pool.h"
#include "Handles.h"

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <utility>

using namespace tilert;

static thread_local std::string message;

const char *tileGetMessage() { return message.c_str(); }

TileStatus tilert::reportException() noexcept {
  try {
    try {
      throw;
    } catch (const Error &error) {
      message = error.what();
      return error.status;
    } catch (const std::bad_alloc &) {
      throw;
    } catch (const std::exception &error) {
      message = error.what();
      return TileInternalError;
    }
  } catch (...) {
    // Short enough to need no memory.
    message = "out of memory";
    return TileOutOfMemory;
  }
}

/// In the order of ElementType.
static constexpr auto kTypes = std::to_array<TileType>({{TileBool, 8, 1},
                                                        {TileInt, 8, 1},
                                                        {TileInt, 16, 1},
                                                        {TileInt, 32, 1},
                                                        {TileInt, 64, 1},
                                                        {TileFloat, 16, 1},
                                                        {TileBFloat, 16, 1},
                                                        {TileFloat, 32, 1},
                                                        {TileFloat, 64, 1},
                                                        {TileComplex, 64, 1},
                                                        {TileComplex, 128, 1}});

TileType tilert::toDLPack(ElementType type) {
  return kTypes[std::to_underlying(type)];
}

[[noreturn]] static void refuseArray(const char *label, int64_t number,
                                     const std::string &problem) {
  refuse(label + (number < 0 ? "" : " " + std::to_string(number)) + ": " +
         problem);
}

ArrayView CheckedArray::check(const TileArray &array, const char *label,
                              int64_t number, ElementType expected) {
  TileType type = array.type;
  if (type.code == TileUnsigned)
    type.code =
        expected == ElementType::BF16 && type.bits == 16 ? TileBFloat : TileInt;
  const auto *found = std::ranges::find(
      kTypes, std::bit_cast<uint32_t>(type),
      [](TileType known) { return std::bit_cast<uint32_t>(known); });
  if (found == kTypes.end())
    refuseArray(label, number,
                "no element type has code " + std::to_string(type.code) + ", " +
                    std::to_string(type.bits) + " bits and " +
                    std::to_string(type.lanes) + " lanes");
  if (array.rank < 0 || array.rank > kMostAxes || (array.rank && !array.shape))
    refuseArray(label, number, "expected a shape of 0 to 8 axes");
  size_t rank = array.rank;
  ArrayView view{static_cast<ElementType>(found - kTypes.begin()),
                 {array.shape, rank},
                 {array.strides ? array.strides : rowMajor, rank},
                 static_cast<std::byte *>(array.data) + array.byteOffset};
  std::optional<int64_t> bytes = countBytes(view.shape, type.bits / 8);
  if (!bytes)
    refuseArray(label, number, "a size is negative or too large");
  if (*bytes != 0 && !array.data)
    refuseArray(label, number, "its data is null");
  if (!array.strides)
    setRowMajorStrides(view.shape, {rowMajor, rank});
  return view;
}

void tilert::checkPlace(const TileArray &array, const cuda::Stream *stream,
                        const char *label, int64_t number) {
  if (array.place == TileManaged)
    return;
  if (!stream && !isOnHost(array))
    refuseArray(label, number, "expected it in host memory");
  if (stream && (array.place != TileOnGPU ||
                 array.ordinal != stream->getDevice().ordinal))
    refuseArray(label, number,
                "expected it in the memory of GPU " +
                    std::to_string(stream->getDevice().ordinal));
}

namespace {
struct Allocation {
  std::shared_ptr<std::byte> memory;
  /// Null for host memory.
  std::shared_ptr<cuda::Stream> stream;
};

struct Allocations {
  /// Never destroyed, since the driver may be gone by then.
  static Allocations &get() {
    static auto &all = *new Allocations;
    return all;
  }

  void *add(Allocation allocation) {
    void *address = allocation.memory.get();
    if (!address)
      throw std::bad_alloc();
    std::scoped_lock lock(mutex);
    live.emplace(address, std::move(allocation));
    return address;
  }

  std::mutex mutex;
  std::unordered_map<void *, Allocation> live;
};
} // namespace

static int64_t checkSize(int64_t bytes) {
  if (bytes < 0)
    refuse("the size is negative");
  return bytes;
}

TileStatus tileAllocate(TileStream *stream, int64_t bytes, void **memory) {
  return create(memory, [&] {
    StreamUse use(stream);
    return Allocations::get().add(
        {Memory{use.stream}.allocate(checkSize(bytes)),
         stream ? stream->stream : nullptr});
  });
}

TileStatus tileAllocatePinned(TileDevice *device, int64_t bytes,
                              void **memory) {
  return create(memory, [&] {
    cuda::Device &gpu = *require(device, "the device").device;
    cuda::ContextScope context(gpu);
    return Allocations::get().add({gpu.allocatePinned(checkSize(bytes)), {}});
  });
}

TileStatus tileFree(void *memory) {
  return guard([&] {
    Allocations &all = Allocations::get();
    std::unique_lock lock(all.mutex);
    auto found = all.live.extract(memory);
    lock.unlock();
    if (memory && !found)
      refuse("that memory is not from tileAllocate, or is already freed");
  });
}

TileStatus tileSetReleaseThreshold(TileDevice *device, int64_t bytes) {
  return guard([&] {
    if (!device)
      return setPoolThreshold(checkSize(bytes));
    cuda::ContextScope context(*device->device);
    device->device->setReleaseThreshold(checkSize(bytes));
  });
}

TileStatus tileCopy(TileStream *stream, const TileArray *to,
                    const TileArray *from) {
  return guard([&] {
    std::array<CheckedArray, 2> arrays;
    ArrayView target = arrays[0].check(require(to, "the target"), "the target");
    ArrayView source =
        arrays[1].check(require(from, "the source"), "the source");
    checkAlike(target, source);
    StreamUse use(stream);
    if (!isOnHost(*to))
      checkPlace(*to, use.stream, "the target");
    bool isPeer = stream && !isOnHost(*to) && from->place == TileOnGPU &&
                  from->ordinal != use.stream->getDevice().ordinal;
    if (isPeer)
      return use.stream->copyFromPeer(target, source);
    if (!isOnHost(*from))
      checkPlace(*from, use.stream, "the source");
    if (stream && isOnHost(*to) != isOnHost(*from))
      return isOnHost(*to) ? use.stream->download(target, source)
                           : use.stream->upload(target, source);
    if (stream && isOnHost(*to))
      use.stream->synchronize();
    if (!Memory{isOnHost(*to) ? nullptr : use.stream}.copy(PackedArray(target),
                                                           PackedArray(source)))
      throw std::bad_alloc();
  });
}

TileStatus tileFill(TileStream *stream, const TileArray *to,
                    const void *value) {
  return guard([&] {
    CheckedArray array;
    ArrayView target = array.check(require(to, "the target"), "the target");
    require(static_cast<const char *>(value), "the value");
    StreamUse use(stream);
    checkPlace(*to, use.stream, "the target");
    Memory{use.stream}.fill(PackedArray(target), value);
  });
}

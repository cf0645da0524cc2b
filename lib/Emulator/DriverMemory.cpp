// The stand-in driver's allocations and copies.

#include "Driver.h"

#include <cstring>

namespace tileemu {

bool Context::isPinned(const void *address) const {
  auto found = pinned.upper_bound(address);
  return found != pinned.begin() &&
         address < std::to_address(std::prev(found)->second.end());
}

static uint64_t reserve(Context &context, size_t bytes) {
  if (bytes == 0)
    fail("an allocation cannot be empty");
  if (bytes > Device::kMemoryBytes)
    throw std::bad_alloc();
  return context.device.memory.reserve(bytes);
}

static void releaseNow(Context &context, uint64_t address) {
  if (!context.device.memory.release(address))
    fail("that is not the start of an allocation");
}

static Status allocate(uint64_t *address, size_t bytes) {
  return inContext(InvalidValue, [&](Context &context) {
    context.finishAll();
    *address = reserve(context, bytes);
    context.device.memory.map(*address, bytes);
  });
}

static Status release(uint64_t address) {
  return inContext(InvalidValue, [&](Context &context) {
    context.finishAll();
    releaseNow(context, address);
  });
}

/// Reads the first four fields of a CUmemPoolProps.
static Status createPool(uint64_t **pool, const int *properties) {
  return inContext(InvalidValue, [&](Context &context) {
    if (!std::ranges::equal(std::span(properties, 4), std::array{1, 0, 1, 0}))
      fail("a pool must be pinned memory of device 0, with no handle types");
    *pool = context.pools.add();
  });
}

static Status destroyPool(uint64_t *pool) {
  return inContext(InvalidValue,
                   [&](Context &context) { context.pools.remove(pool); });
}

static Status setPoolAttribute(uint64_t *pool, int attribute,
                               const uint64_t *value) {
  constexpr int kReleaseThreshold = 4;
  return inContext(InvalidValue, [&](Context &context) {
    if (attribute != kReleaseThreshold)
      fail("attribute ", attribute, " is not supported");
    *context.pools.find(pool) = *value;
  });
}

/// A pool keeps nothing, and all memory counts as its own.
static Status getPoolAttribute(uint64_t *pool, int attribute, uint64_t *value) {
  constexpr int kReservedNow = 5;
  constexpr int kUsedNow = 7;
  return inContext(InvalidValue, [&](Context &context) {
    if (attribute != kReservedNow && attribute != kUsedNow)
      fail("attribute ", attribute, " is not supported");
    context.pools.find(pool);
    *value = context.device.memory.countBytes();
  });
}

static Status getUsage(size_t *free, size_t *total) {
  return inContext(InvalidValue, [&](Context &context) {
    *total = Device::kMemoryBytes;
    *free = *total - std::min(*total, context.device.memory.countBytes());
  });
}

static Status allocateInStream(uint64_t *address, size_t bytes, uint64_t *pool,
                               Stream *stream) {
  return inContext(InvalidValue, [&](Context &context) {
    context.pools.find(pool);
    *address = reserve(context, bytes);
    if (context.find(stream)->capture)
      context.graphMemory.insert(*address);
    context.enqueue(stream, [&context, bytes, at = *address] {
      context.device.memory.map(at, bytes);
    });
  });
}

static Status releaseInStream(uint64_t address, Stream *stream) {
  return inContext(InvalidValue, [&](Context &context) {
    if (context.find(stream)->capture && !context.graphMemory.contains(address))
      fail("a capture can free only what a graph has allocated");
    context.enqueue(stream,
                    [&context, address] { releaseNow(context, address); });
  });
}

static Status allocatePinned(void **address, size_t bytes) {
  return inContext(InvalidValue, [&](Context &context) {
    if (bytes == 0)
      fail("an allocation cannot be empty");
    std::vector memory(bytes, kPoison);
    *address = memory.data();
    context.pinned.emplace(*address, std::move(memory));
  });
}

static Status releasePinned(void *address) {
  return inContext(InvalidValue, [&](Context &context) {
    context.finishAll();
    if (context.pinned.erase(address) == 0)
      fail("that is not the start of pinned memory");
  });
}

static Status getPinnedFlags(unsigned *flags, const void *address) {
  return inContext(InvalidValue, [&](Context &context) {
    if (!context.isPinned(address))
      fail("that is not pinned memory");
    *flags = 0;
  });
}

/// The driver does not promise to be done with pageable memory on return.
static Status copy(const void *host, Stream *stream, bool waits, auto move) {
  return inContext(InvalidValue, [&](Context &context) {
    if (!waits && (context.isPinned(host) || !context.find(stream)->capture))
      return context.enqueue(stream,
                             [&context, move] { move(context.device.memory); });
    context.finish(*context.find(stream));
    move(context.device.memory);
  });
}

static auto makeUpload(uint64_t to, const void *from, size_t bytes) {
  return [=](GlobalMemory &memory) {
    std::memcpy(memory.locate(to, bytes), from, bytes);
  };
}

static auto makeDownload(void *to, uint64_t from, size_t bytes) {
  return [=](GlobalMemory &memory) {
    std::memcpy(to, memory.locate(from, bytes), bytes);
  };
}

static Status upload(uint64_t to, const void *from, size_t bytes) {
  return copy(from, nullptr, /*waits=*/true, makeUpload(to, from, bytes));
}

static Status download(void *to, uint64_t from, size_t bytes) {
  return copy(to, nullptr, /*waits=*/true, makeDownload(to, from, bytes));
}

static Status uploadInStream(uint64_t to, const void *from, size_t bytes,
                             Stream *stream) {
  return copy(from, stream, /*waits=*/false, makeUpload(to, from, bytes));
}

static Status downloadInStream(void *to, uint64_t from, size_t bytes,
                               Stream *stream) {
  return copy(to, stream, /*waits=*/false, makeDownload(to, from, bytes));
}

/// Only between device addresses.
static Status copyInStream(uint64_t to, uint64_t from, size_t bytes,
                           Stream *stream) {
  return inContext(InvalidValue, [&](Context &context) {
    context.enqueue(stream, [=, &memory = context.device.memory] {
      std::memcpy(memory.locate(to, bytes), memory.locate(from, bytes), bytes);
    });
  });
}

const Symbols &getMemorySymbols() {
  static const Symbols symbols{
      {"cuMemAlloc", {allocate, 3020}},
      {"cuMemFree", {release, 3020}},
      {"cuMemPoolCreate", {createPool, 11020}},
      {"cuMemPoolDestroy", {destroyPool, 11020}},
      {"cuMemPoolSetAttribute", {setPoolAttribute, 11020}},
      {"cuMemPoolGetAttribute", {getPoolAttribute, 11020}},
      {"cuMemGetInfo", {getUsage, 3020}},
      {"cuMemcpyAsync", {copyInStream, 4000}},
      {"cuMemAllocFromPoolAsync", {allocateInStream, 11020}},
      {"cuMemFreeAsync", {releaseInStream, 11020}},
      {"cuMemAllocHost", {allocatePinned, 3020}},
      {"cuMemHostGetFlags", {getPinnedFlags, 2030}},
      {"cuMemFreeHost", {releasePinned, 2000}},
      {"cuMemcpyHtoD", {upload, 3020}},
      {"cuMemcpyDtoH", {download, 3020}},
      {"cuMemcpyHtoDAsync", {uploadInStream, 3020}},
      {"cuMemcpyDtoHAsync", {downloadInStream, 3020}}};
  return symbols;
}

} // namespace tileemu

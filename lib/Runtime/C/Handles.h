// What the handles and arrays of the C API are in C++.

#ifndef TILE_LIB_RUNTIME_C_HANDLES_H
#define TILE_LIB_RUNTIME_C_HANDLES_H

#include "../Scratch.h"
#include "TileDialect/Runtime/Module.h"

struct TileDevice {
  std::shared_ptr<tilert::cuda::Device> device;
};

struct TileStream {
  std::shared_ptr<tilert::cuda::Stream> stream;
};

namespace tilert {

constexpr int kMostAxes = 8;

/// Holds a stream, if there is one, for one thread, and afterwards gives that
/// thread its own CUDA context back.
class StreamUse {
public:
  explicit StreamUse(cuda::Stream *stream) : stream(stream) {
    if (stream) {
      lock = std::unique_lock(stream->mutex);
      context.emplace(stream->getDevice());
    }
  }
  explicit StreamUse(const TileStream *handle)
      : StreamUse(handle ? handle->stream.get() : nullptr) {}

  cuda::Stream *stream;

private:
  std::unique_lock<std::mutex> lock;
  std::optional<cuda::ContextScope> context;
};

TileType toDLPack(ElementType type);
inline bool isOnHost(const TileArray &array) {
  return array.place == TileOnHost || array.place == TilePinned;
}

/// A checked TileArray, which must outlive it.
class CheckedArray {
public:
  /// `label` and `number` name it in errors. Unsigned 16-bit integers count as
  /// the bits of `expected`, if that is bf16.
  ArrayView check(const TileArray &array, const char *label,
                  int64_t number = -1, ElementType expected = ElementType::I1);

private:
  int64_t rowMajor[kMostAxes];
};

/// Refuses an array that is not where work on `stream` needs it.
void checkPlace(const TileArray &array, const cuda::Stream *stream,
                const char *label, int64_t number = -1);

template <typename T>
TileStatus destroy(T *handle) {
  return guard([&] { delete handle; });
}

/// Leaves null in `*out` if `make` throws.
template <typename T>
TileStatus create(T **out, auto make) {
  return guard([&] {
    require(out, "the place for the result") = nullptr;
    *out = make();
  });
}

} // namespace tilert

#endif

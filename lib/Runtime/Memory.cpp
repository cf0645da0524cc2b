#include "Memory.h"

#include "Call.h"
#include "Pool.h"
#include "Scratch.h"
#include "Threads.h"

#include <algorithm>
#include <ranges>

namespace tilert {

/// The least of a copy that is worth handing to another thread.
static constexpr int64_t kLeastSharedBytes = 128 << 10;

/// Within a call, its threads share the outermost axis of a large copy.
static void copyOnHost(const PackedArray &to, Strided from) {
  if (to.end - to.begin < 2 * kLeastSharedBytes || !Call::current() ||
      getThreadLimit() == 1 || overlapsItself(to.shape, to.strides))
    return copyElements(to, from, to.shape, to.elementBytes);
  size_t axis = std::ranges::max(
      std::views::iota(size_t{0}, to.shape.size()), {},
      [&](size_t i) { return to.shape[i] > 1 ? std::abs(to.strides[i]) : 0; });
  int64_t toStep = to.strides[axis] * to.elementBytes;
  int64_t fromStep = from.strides[axis] * to.elementBytes;
  shareRanges(to.shape[axis], 1 + kLeastSharedBytes / std::abs(toStep),
              [&](int64_t begin, int64_t end) {
                std::vector<int64_t> shape(to.shape.begin(), to.shape.end());
                shape[axis] = end - begin;
                copyElements({to.data + begin * toStep, to.strides},
                             {from.data + begin * fromStep, from.strides},
                             shape, to.elementBytes);
              });
}

std::shared_ptr<std::byte> Memory::allocate(int64_t bytes) const {
  return stream ? stream->allocate(bytes) : allocateFromPool(bytes);
}

bool Memory::copy(const PackedArray &to, const PackedArray &from) const {
  auto copyDisjoint = [&](Strided target, Strided source) {
    if (stream)
      stream->copy(target, source, to.shape, to.elementBytes);
    else
      copyOnHost({target, to.shape, to.elementBytes}, source);
  };
  if (!to.mayOverlap(from)) {
    copyDisjoint(to, from);
    return true;
  }
  std::optional<int64_t> bytes = countBytes(to.shape, to.elementBytes);
  std::shared_ptr<std::byte> memory = bytes ? allocate(*bytes) : nullptr;
  if (!memory)
    return false;
  std::vector<int64_t> strides = getRowMajorStrides(to.shape);
  Strided saved{memory.get(), strides};
  copyDisjoint(saved, from);
  copyDisjoint(to, saved);
  return true;
}

void Memory::fill(const PackedArray &to, const void *value) const {
  if (stream)
    return stream->fill(to, value, to.shape, to.elementBytes);
  Scratch<int64_t, 8> zeros(to.shape.size());
  std::ranges::fill(zeros, 0);
  copyOnHost(to, {static_cast<std::byte *>(const_cast<void *>(value)), zeros});
}

} // namespace tilert

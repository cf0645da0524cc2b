#include "Memory.h"

#include "Pool.h"

namespace tilert {

std::shared_ptr<std::byte> Memory::allocate(int64_t bytes) const {
  return stream ? stream->allocate(bytes) : allocateFromPool(bytes);
}

bool Memory::copy(const PackedArray &to, const PackedArray &from) const {
  auto copyDisjoint = [&](Strided target, Strided source) {
    if (stream)
      stream->copy(target, source, to.shape, to.elementBytes);
    else
      copyElements(target, source, to.shape, to.elementBytes);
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
  std::vector<int64_t> zeros(to.shape.size());
  copyElements(to, {static_cast<std::byte *>(const_cast<void *>(value)), zeros},
               to.shape, to.elementBytes);
}

} // namespace tilert

// A few items for the length of a call. Allocating them would cost as much as
// all the rest of a small launch.

#ifndef TILE_LIB_RUNTIME_SCRATCH_H
#define TILE_LIB_RUNTIME_SCRATCH_H

#include <cstddef>
#include <memory>
#include <span>

namespace tilert {

/// Up to `N` items are on the stack. None is initialised.
template <typename T, size_t N>
class Scratch : public std::span<T> {
public:
  explicit Scratch(size_t count)
      : heap(count > N ? std::make_unique<T[]>(count) : nullptr) {
    std::span<T>::operator=(
        {heap ? heap.get() : reinterpret_cast<T *>(stack), count});
  }
  Scratch(const Scratch &) = delete;
  Scratch &operator=(const Scratch &) = delete;

private:
  std::unique_ptr<T[]> heap;
  alignas(T) std::byte stack[N * sizeof(T)];
};

} // namespace tilert

#endif

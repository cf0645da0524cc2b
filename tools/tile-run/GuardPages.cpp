#include "GuardPages.h"

#include "llvm/Support/MathExtras.h"

#include <sys/mman.h>
#include <unistd.h>

namespace tilerun {

llvm::Expected<Array> copyBetweenGuards(const Array &array, Guard guard) {
  Array copy = array;
  std::optional<tilert::Placement> placement =
      tilert::placeAxes(copy.shape, copy.strides);
  if (guard == Guard::None || !placement)
    return array;
  size_t page = sysconf(_SC_PAGESIZE);
  size_t bytes = array.getNumElements() == 0
                     ? 0
                     : placement->size * getByteSize(array.type);
  size_t inner = llvm::alignTo(bytes, page);
  size_t all = inner + 2 * page;
  auto *memory = static_cast<std::byte *>(
      mmap(nullptr, all, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (memory != MAP_FAILED)
    copy.storage.reset(memory, [all](std::byte *start) { munmap(start, all); });
  if (memory == MAP_FAILED ||
      mprotect(memory + page, inner, PROT_READ | PROT_WRITE) != 0)
    return makeError("not enough memory for " + array.describe());
  copy.data = memory + page + (guard == Guard::End ? inner - bytes : 0) +
              placement->origin * getByteSize(array.type);
  copy.copyFrom(array);
  return copy;
}

} // namespace tilerun

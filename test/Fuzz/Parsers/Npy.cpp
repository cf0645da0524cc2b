// libFuzzer target: a .npy file that parses must survive writing and reading.

#include "Npy.h"

using namespace tilerun;

static std::string write(const Data &data) {
  std::string bytes;
  llvm::raw_string_ostream os(bytes);
  writeNpy(os, data);
  return bytes;
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerTestOneInput(const char *bytes, size_t size) {
  for (ElementType wanted : {ElementType::F32, ElementType::BF16})
    if (auto data = llvm::expectedToOptional(parseNpy({bytes, size}, wanted))) {
      std::string written = write(*data);
      if (write(llvm::cantFail(parseNpy(written, wanted))) != written)
        std::abort();
    }
  return 0;
}

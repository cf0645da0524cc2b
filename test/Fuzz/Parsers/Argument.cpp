// libFuzzer target: the value of --arg, after a byte that picks the parameter.

#include "Arguments.h"

using namespace tilerun;

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerTestOneInput(const char *bytes, size_t size) {
  llvm::StringRef text(bytes, size);
  // A path would read some file of this machine.
  if (text.empty() || text.contains('/'))
    return -1;
  constexpr unsigned kTypes =
      static_cast<unsigned>(ElementType::ComplexF64) + 1;
  unsigned choice = text.bytes_begin()[0];
  tilert::Parameter parameter;
  parameter.type = static_cast<ElementType>(choice % kTypes);
  parameter.isArray = choice / kTypes % 2;
  if (parameter.isArray) {
    parameter.shape = {tilert::kDynamic, 3};
    parameter.strides = {-4, tilert::kDynamic};
  }
  if (auto data = llvm::expectedToOptional(
          parseArgument(text.drop_front(), parameter, /*seed=*/0)))
    llvm::consumeError(arrangeFor(data->array, parameter).takeError());
  return 0;
}

#include "Arguments.h"

#include "Npy.h"
#include "llvm/Support/FileSystem.h"

#include <random>

namespace tilerun {

using llvm::StringRef;

/// Floats, and both parts of complex numbers, are uniform in [-1, 1]. Integers
/// are uniform in [0, 100).
static void fillRandom(const Array &array, uint64_t seed) {
  // The engine's output is fixed by the standard; a distribution's is not.
  std::mt19937_64 engine(seed);
  ElementType part = getPartType(array.type);
  int64_t step = getByteSize(part);
  int64_t bytes = array.getNumElements() * getByteSize(array.type);
  for (int64_t i = 0; i < bytes; i += step) {
    uint64_t bits = engine();
    if (isInteger(part)) {
      bits %= part == ElementType::I1 ? 2 : 100;
      std::memcpy(array.data + i, &bits, step);
    } else {
      setReal(array.data + i, part,
              static_cast<double>(bits >> 11) * 0x1p-52 - 1);
    }
  }
}

/// `SHAPExTYPE=NUMBER` or `SHAPExTYPE=random`.
static llvm::Expected<Data> parseFilled(StringRef text, uint64_t seed) {
  auto [spelling, value] = text.split('=');
  std::vector<int64_t> shape;
  int64_t extent = 0;
  StringRef rest = spelling;
  while (!rest.consumeInteger(10, extent) && extent >= 0 &&
         rest.consume_front("x")) {
    shape.push_back(extent);
    spelling = rest;
  }
  std::optional<ElementType> type = tilert::parseElementType(spelling);
  if (!type)
    return makeError("'" + text +
                     "' is neither a file nor an array such as 4x8xf32=0; the "
                     "types are i1, i8, i16, i32, i64, f16, bf16, f32, f64, "
                     "complex<f32> and complex<f64>");
  std::array<std::byte, 16> element{};
  if (value != "random")
    if (llvm::Error error = parseElement(value, *type, element.data()))
      return error;
  llvm::Expected<Array> array = allocate(*type, shape);
  if (!array)
    return array.takeError();
  if (value == "random")
    fillRandom(*array, seed);
  else
    array->copyFrom(
        {*type, shape, std::vector<int64_t>(shape.size()), element.data(), {}});
  return Data{*array};
}

llvm::Expected<Data> parseArgument(StringRef text,
                                   const tilert::Parameter &parameter,
                                   uint64_t seed) {
  if (text.ends_with_insensitive(".npy"))
    return readNpy(text, parameter.type);
  if (text.contains('=') && !llvm::sys::fs::exists(text))
    return parseFilled(text, seed);

  std::array<std::byte, 16> unused{};
  bool isNumber = !llvm::errorToBool(
      parseElement(text, ElementType::ComplexF64, unused.data()));
  if (isNumber && parameter.isArray)
    return makeError("expected " + parameter.spelling +
                     ", but got the number " + text +
                     "; an array is a .npy file or SHAPExTYPE=NUMBER");
  if (parameter.isArray || (!isNumber && llvm::sys::fs::exists(text)))
    return readNpy(text, parameter.type);
  llvm::Expected<Array> scalar = allocate(parameter.type, {});
  if (!scalar)
    return scalar.takeError();
  if (llvm::Error error = parseElement(text, parameter.type, scalar->data))
    return error;
  return Data{*scalar};
}

llvm::Expected<Array> arrangeFor(const Array &array,
                                 const tilert::Parameter &parameter) {
  if (!parameter.strides || !parameter.findMismatch(array) ||
      array.type != parameter.type ||
      array.shape.size() != parameter.shape.size())
    return array;
  // Place the axes from the smallest static stride up, and then the others. If
  // elements would share memory, the array goes on as it is, to be refused.
  const std::vector<int64_t> &wanted = *parameter.strides;
  auto axes = llvm::to_vector(llvm::reverse(llvm::seq(wanted.size())));
  auto getSize = [&](size_t axis) -> uint64_t {
    return wanted[axis] == tilert::kDynamic ? UINT64_MAX
                                            : std::abs(wanted[axis]);
  };
  llvm::sort(axes, [&](size_t a, size_t b) {
    return std::pair(getSize(a), b) < std::pair(getSize(b), a);
  });
  Array arranged = array;
  int64_t span = 1;
  int64_t origin = 0;
  for (size_t axis : axes) {
    int64_t stride = wanted[axis] == tilert::kDynamic ? span : wanted[axis];
    int64_t reach = 0;
    if ((array.shape[axis] > 1 && std::abs(stride) < span) ||
        llvm::MulOverflow(std::abs(stride), array.shape[axis] - 1, reach) ||
        llvm::AddOverflow(span, reach, span))
      return array;
    arranged.strides[axis] = stride;
    origin += stride < 0 ? reach : 0;
  }
  llvm::Expected<Array> memory = allocate(array.type, {span});
  if (!memory)
    return memory.takeError();
  arranged.storage = memory->storage;
  arranged.data = memory->data + origin * getByteSize(array.type);
  arranged.copyFrom(array);
  return arranged;
}

} // namespace tilerun

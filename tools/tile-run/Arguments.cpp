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

/// `value` is a number or `random`.
static llvm::Expected<Data> makeFilled(StringRef value, ElementType type,
                                       const std::vector<int64_t> &shape,
                                       uint64_t seed) {
  std::array<std::byte, 16> element{};
  if (value != "random")
    if (llvm::Error error = parseElement(value, type, element.data()))
      return error;
  llvm::Expected<Array> array = allocate(type, shape);
  if (!array)
    return array.takeError();
  if (value == "random")
    fillRandom(*array, seed);
  else
    array->copyFrom(
        {type, shape, std::vector<int64_t>(shape.size()), element.data()});
  return Data{*array};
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
  return makeFilled(value, *type, shape, seed);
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

llvm::Expected<Data> parseLike(StringRef text, ElementType type,
                               const std::vector<int64_t> &shape,
                               uint64_t seed) {
  std::array<std::byte, 16> unused{};
  if (text == "random" || !llvm::errorToBool(parseElement(
                              text, ElementType::ComplexF64, unused.data())))
    return makeFilled(text, type, shape, seed);
  llvm::Expected<Data> data = readNpy(text, type);
  if (data && (data->array.type != type || data->array.shape != shape))
    return makeError("expected " +
                     Array{type, shape, {}, nullptr, {}}.describe() +
                     ", but the file holds " + data->array.describe());
  return data;
}

llvm::Expected<Array> arrangeFor(const Array &array,
                                 const tilert::Parameter &parameter) {
  if (!parameter.strides || !parameter.findMismatch(array) ||
      array.type != parameter.type ||
      array.shape.size() != parameter.shape.size())
    return array;
  // If elements would share memory, the array goes on as it is, to be refused.
  Array arranged = array;
  arranged.strides = *parameter.strides;
  std::optional<tilert::Placement> placement =
      tilert::placeAxes(array.shape, arranged.strides);
  if (!placement || tilert::overlapsItself(array.shape, arranged.strides))
    return array;
  llvm::Expected<Array> memory = allocate(array.type, {placement->size});
  if (!memory)
    return memory.takeError();
  arranged.storage = memory->storage;
  arranged.data = memory->data + placement->origin * getByteSize(array.type);
  arranged.copyFrom(array);
  return arranged;
}

} // namespace tilerun

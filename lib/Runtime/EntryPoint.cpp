#include "TileDialect/Runtime/EntryPoint.h"

#include "Call.h"

#include <bit>
#include <cstring>

namespace tilert {

std::optional<std::string>
Parameter::findMismatch(const Array &argument) const {
  auto mismatch = [&](const std::string &detail) {
    return "expected " + spelling + ", but got " + argument.describe() + ": " +
           detail;
  };
  auto differs = [&](const std::string &what, int64_t actual,
                     int64_t expected) {
    return mismatch(what + " is " + std::to_string(actual) + ", not " +
                    std::to_string(expected));
  };
  if (argument.type != type)
    return mismatch("the element type differs");
  if (argument.shape.size() != shape.size())
    return differs("the rank", std::ssize(argument.shape), std::ssize(shape));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    std::string which = " of axis " + std::to_string(axis);
    if (shape[axis] != kDynamic && shape[axis] != argument.shape[axis])
      return differs("the size" + which, argument.shape[axis], shape[axis]);
    if (strides && (*strides)[axis] != kDynamic && argument.shape[axis] > 1 &&
        (*strides)[axis] != argument.strides[axis] &&
        argument.getNumElements() != 0)
      return differs("the stride" + which, argument.strides[axis],
                     (*strides)[axis]);
  }
  if (strides || argument.isContiguous())
    return std::nullopt;
  std::string anyStrides = "?";
  for (size_t axis = 1; axis < shape.size(); ++axis)
    anyStrides += ", ?";
  return mismatch("it is not contiguous; to take any view, declare the "
                  "parameter as " +
                  spelling.substr(0, spelling.size() - 1) + ", strided<[" +
                  anyStrides + "], offset: ?>>");
}

static int64_t countScalarWords(ElementType type) {
  return (getByteSize(type) + 7) / 8;
}

std::optional<std::string> Invocation::bind(const EntryPoint &entry,
                                            TileEntry entryCode,
                                            std::span<const Array> arguments,
                                            Grid grid) {
  if (arguments.size() != entry.parameters.size())
    return "@" + entry.name + " takes " +
           std::to_string(entry.parameters.size()) + " arguments, but got " +
           std::to_string(arguments.size());
  code = nullptr;
  words.clear();
  results.clear();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Parameter &parameter = entry.parameters[i];
    const Array &argument = arguments[i];
    if (std::optional<std::string> mismatch = parameter.findMismatch(argument))
      return "argument " + std::to_string(i) + ": " + *mismatch;
    if (!parameter.isArray) {
      size_t first = words.size();
      words.resize(first + countScalarWords(argument.type));
      std::memcpy(&words[first], argument.data, getByteSize(argument.type));
      continue;
    }
    std::vector<int64_t> strides = parameter.strides
                                       ? argument.strides
                                       : getRowMajorStrides(argument.shape);
    words.push_back(std::bit_cast<int64_t>(argument.data));
    words.insert(words.end(), argument.shape.begin(), argument.shape.end());
    words.insert(words.end(), strides.begin(), strides.end());
  }
  if (entry.isKernel)
    words.insert(words.end(), grid.begin(), grid.end());

  size_t next = words.size();
  for (const Parameter &result : entry.results)
    words.resize(words.size() + countScalarWords(result.type));
  for (const Parameter &result : entry.results) {
    results.push_back(
        {result.type, {}, {}, reinterpret_cast<std::byte *>(&words[next]), {}});
    next += countScalarWords(result.type);
  }
  code = entryCode;
  return std::nullopt;
}

std::optional<std::string> Invocation::run(Call &call) {
  if (!code)
    return "the invocation has no arguments bound";
  if (const char *error = call.run(code, words.data()))
    return error;
  return std::nullopt;
}

std::optional<std::string> Invocation::run(int threads) {
  Call call;
  call.threads = threads;
  return run(call);
}

std::optional<std::string> Invocation::run(const cuda::Module &module,
                                           cuda::Stream &stream) {
  Call call;
  call.module = &module;
  call.stream = &stream;
  return run(call);
}

} // namespace tilert

#include "TileDialect/Runtime/EntryPoint.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace tilert {

std::optional<std::string>
Parameter::findMismatch(const ArrayView &argument) const {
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
    auto which = [&] { return " of axis " + std::to_string(axis); };
    if (shape[axis] != kDynamic && shape[axis] != argument.shape[axis])
      return differs("the size" + which(), argument.shape[axis], shape[axis]);
    if (strides && (*strides)[axis] != kDynamic && argument.shape[axis] > 1 &&
        (*strides)[axis] != argument.strides[axis] &&
        argument.getNumElements() != 0)
      return differs("the stride" + which(), argument.strides[axis],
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

int64_t Parameter::countWords() const {
  return isArray ? 1 + 2 * std::ssize(shape) : (getByteSize(type) + 7) / 8;
}

int64_t EntryPoint::countWords() const {
  int64_t count = isKernel ? std::ssize(Grid()) : 0;
  for (const auto *list : {&parameters, &results})
    for (const Parameter &parameter : *list)
      count += parameter.countWords();
  return count;
}

std::optional<std::string>
EntryPoint::pack(std::span<const ArrayView> arguments, const Grid &grid,
                 bool isOnGPU, std::span<int64_t> words) const {
  if (arguments.size() != parameters.size())
    return "@" + name + " takes " + std::to_string(parameters.size()) +
           " arguments, but got " + std::to_string(arguments.size());
  int64_t *next = words.data();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Parameter &parameter = parameters[i];
    const ArrayView &argument = arguments[i];
    auto refuse = [&](const std::string &problem) {
      return "argument " + std::to_string(i) + ": " + problem;
    };
    if (std::optional<std::string> mismatch = parameter.findMismatch(argument))
      return refuse(*mismatch);
    if (!parameter.isArray) {
      *next = 0;
      std::memcpy(next, argument.data, getByteSize(argument.type));
      next += parameter.countWords();
      continue;
    }
    int64_t alignment =
        getByteSize(isOnGPU ? argument.type : getPartType(argument.type));
    *next = std::bit_cast<int64_t>(argument.data);
    if (*next++ & (alignment - 1) && argument.getNumElements() != 0)
      return refuse("its elements are not aligned to " +
                    std::to_string(alignment) + " bytes");
    size_t rank = argument.shape.size();
    for (size_t axis = 0; axis < rank; ++axis) {
      next[axis] = argument.shape[axis];
      next[rank + axis] = argument.strides[axis];
    }
    if (!parameter.strides)
      setRowMajorStrides(argument.shape, {next + rank, rank});
    next += 2 * rank;
  }
  if (isKernel)
    std::ranges::copy(grid, next);
  return std::nullopt;
}

} // namespace tilert

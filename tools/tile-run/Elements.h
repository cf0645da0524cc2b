// Single elements of arrays, as text and as numbers.

#ifndef TILE_RUN_ELEMENTS_H
#define TILE_RUN_ELEMENTS_H

#include "TileDialect/Runtime/Array.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <complex>

namespace tilerun {

using tilert::Array;
using tilert::ElementType;

/// An array, and how NumPy sees its integers, which to a program are signless.
struct Data {
  Array array;
  bool isUnsigned = false;
};

inline llvm::Error makeError(const llvm::Twine &message) {
  return llvm::createStringError(message);
}

/// Puts `context` and a colon before the message of `error`.
inline llvm::Error addContext(const llvm::Twine &context, llvm::Error error) {
  return makeError(context + ": " + llvm::toString(std::move(error)));
}

llvm::Expected<Array> allocate(ElementType type, std::vector<int64_t> shape);
/// A contiguous copy.
llvm::Expected<Array> duplicate(const Array &array);

/// The indices, such as `[2, 0]`, of an element of a contiguous array.
std::string formatPosition(const Array &array, int64_t number);

/// Reads a number such as `-3`, `0x1f`, `true`, `1e-3`, `-inf` or `1+2j`. It is
/// an error if the type cannot hold it, other than by rounding a float.
llvm::Error parseElement(llvm::StringRef text, ElementType type, std::byte *to);

/// Text that reads back as the same element.
std::string formatElement(const std::byte *element, ElementType type,
                          bool isUnsigned);

/// Of a float or complex element.
std::complex<double> getValue(const std::byte *element, ElementType type);
/// Rounds `value` to a float type.
void setReal(std::byte *element, ElementType type, double value);

} // namespace tilerun

#endif

#include "Elements.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <charconv>

namespace tilerun {

using llvm::APFloat;
using llvm::APInt;
using llvm::StringRef;

llvm::Expected<Array> allocate(ElementType type, std::vector<int64_t> shape) {
  if (std::optional<Array> array = Array::allocate(type, shape))
    return *array;
  return makeError("not enough memory for " +
                   Array{type, std::move(shape), {}, {}, {}}.describe());
}

static const llvm::fltSemantics &getSemantics(ElementType type) {
  switch (type) {
  case ElementType::F16:
    return APFloat::IEEEhalf();
  case ElementType::BF16:
    return APFloat::BFloat();
  case ElementType::F32:
    return APFloat::IEEEsingle();
  default:
    return APFloat::IEEEdouble();
  }
}

static APInt loadBits(const std::byte *element, ElementType type) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, getByteSize(type));
  return {static_cast<unsigned>(8 * getByteSize(type)), bits};
}

static void storeBits(std::byte *element, ElementType type, uint64_t bits) {
  std::memcpy(element, &bits, getByteSize(type));
}

static double getReal(const std::byte *element, ElementType type) {
  APInt bits = loadBits(element, type);
  if (type == ElementType::F32)
    return bits.bitsToFloat();
  if (type == ElementType::F64)
    return bits.bitsToDouble();
  return APFloat(getSemantics(type), bits).convertToDouble();
}

std::complex<double> getValue(const std::byte *element, ElementType type) {
  ElementType part = getPartType(type);
  return {getReal(element, part),
          isComplex(type) ? getReal(element + getByteSize(part), part) : 0};
}

void setReal(std::byte *element, ElementType type, double value) {
  if (type == ElementType::F32)
    return storeBits(element, type,
                     std::bit_cast<uint32_t>(static_cast<float>(value)));
  APFloat real(value);
  bool losesInfo = false;
  real.convert(getSemantics(type), APFloat::rmNearestTiesToEven, &losesInfo);
  storeBits(element, type, real.bitcastToAPInt().getZExtValue());
}

static bool parseInteger(StringRef text, ElementType type, std::byte *to) {
  if (type == ElementType::I1) {
    bool isSet = text == "1" || text.equals_insensitive("true");
    storeBits(to, type, isSet);
    return isSet || text == "0" || text.equals_insensitive("false");
  }
  bool isNegative = text.consume_front("-");
  if (!isNegative)
    text.consume_front("+");
  // A leading zero does not mean octal.
  unsigned radix = text.consume_front_insensitive("0x") ? 16 : 10;
  uint64_t size = 0;
  auto bits = static_cast<unsigned>(8 * getByteSize(type));
  if (text.getAsInteger(radix, size))
    return false;
  storeBits(to, type, isNegative ? -size : size);
  return size <=
         (isNegative ? uint64_t{1} << (bits - 1) : llvm::maxUIntN(bits));
}

static bool parseReal(StringRef text, ElementType type, std::byte *to) {
  APFloat real(getSemantics(type));
  // APFloat knows infinity and NaN only in lower case and with no plus sign.
  if (!text.starts_with("+-"))
    text.consume_front("+");
  if (text.ends_with_insensitive("e") && !text.contains_insensitive("x"))
    return false;
  auto status =
      real.convertFromString(text.lower(), APFloat::rmNearestTiesToEven);
  if (!status) {
    llvm::consumeError(status.takeError());
    return false;
  }
  storeBits(to, type, real.bitcastToAPInt().getZExtValue());
  return (*status & APFloat::opOverflow) == 0;
}

static bool parseComplex(StringRef text, ElementType part, std::byte *to) {
  std::byte *imaginary = to + getByteSize(part);
  if (!text.consume_back("j") && !text.consume_back("i"))
    return parseReal(text, part, to) && parseReal("0", part, imaginary);
  for (size_t i = 1; i < text.size(); ++i)
    if (StringRef("+-").contains(text[i]) &&
        !StringRef("eEpP").contains(text[i - 1]))
      return parseReal(text.take_front(i), part, to) &&
             parseReal(text.drop_front(i), part, imaginary);
  return parseReal("0", part, to) && parseReal(text, part, imaginary);
}

llvm::Error parseElement(StringRef text, ElementType type, std::byte *to) {
  auto *parse = isInteger(type) ? parseInteger : parseReal;
  if (isComplex(type) ? parseComplex(text, getPartType(type), to)
                      : parse(text, type, to))
    return llvm::Error::success();
  return makeError("expected a number that " + StringRef(getName(type)) +
                   " can hold, but got '" + text + "'");
}

static std::string formatReal(double value, ElementType type) {
  if (std::isnan(value))
    return "nan";
  std::array<char, 32> buffer{};
  char *end = buffer.data() + buffer.size();
  end = type == ElementType::F64
            ? std::to_chars(buffer.data(), end, value).ptr
            : std::to_chars(buffer.data(), end, static_cast<float>(value)).ptr;
  return {buffer.data(), end};
}

std::string formatElement(const std::byte *element, ElementType type,
                          bool isUnsigned) {
  if (type == ElementType::I1)
    return loadBits(element, type).isZero() ? "false" : "true";
  if (isInteger(type))
    return llvm::toString(loadBits(element, type), 10, !isUnsigned);
  std::complex<double> value = getValue(element, type);
  std::string text = formatReal(value.real(), getPartType(type));
  if (!isComplex(type))
    return text;
  std::string imaginary = formatReal(value.imag(), getPartType(type));
  return text + (imaginary.starts_with('-') ? "" : "+") + imaginary + "j";
}

llvm::Expected<Array> duplicate(const Array &array) {
  llvm::Expected<Array> copy = allocate(array.type, array.shape);
  if (copy)
    copy->copyFrom(array);
  return copy;
}

std::string formatPosition(const Array &array, int64_t number) {
  llvm::SmallVector<int64_t> position;
  for (auto [extent, stride] : llvm::zip(array.shape, array.strides))
    position.push_back(number / stride % extent);
  return llvm::formatv("[{0}]", llvm::iterator_range(position));
}

} // namespace tilerun

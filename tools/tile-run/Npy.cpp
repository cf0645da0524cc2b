#include "Npy.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/MemoryBuffer.h"

namespace tilerun {

using llvm::StringRef;

static_assert(std::endian::native == std::endian::little);

namespace {

constexpr StringRef kMagic = "\x93NUMPY";

struct NumPyType {
  StringRef code;
  ElementType type;
  bool isUnsigned = false;
};

/// A type is written with its first entry, and a code is read as its first
/// entry unless the wanted type has one too.
constexpr auto kTypes = std::to_array<NumPyType>({
    {"b1", ElementType::I1},
    {"i1", ElementType::I8},
    {"i2", ElementType::I16},
    {"i4", ElementType::I32},
    {"i8", ElementType::I64},
    {"u1", ElementType::I8, true},
    {"u2", ElementType::I16, true},
    {"u4", ElementType::I32, true},
    {"u8", ElementType::I64, true},
    {"f2", ElementType::F16},
    {"f4", ElementType::F32},
    {"f8", ElementType::F64},
    {"c8", ElementType::ComplexF32},
    {"c16", ElementType::ComplexF64},
    {"u2", ElementType::BF16},
    {"V2", ElementType::BF16}, // As the ml_dtypes package saves it.
});

struct Header {
  StringRef descr;
  bool isFortranOrder = false;
  std::vector<int64_t> shape;
};

/// Reads the Python dictionary that describes the array.
class HeaderParser {
public:
  explicit HeaderParser(StringRef text) : text(text) {}

  llvm::Expected<Header> parse() {
    Header header;
    llvm::SmallVector<StringRef> keys;
    bool isValid =
        consume("{") && parseList("}", [&] {
          StringRef &key = keys.emplace_back();
          return parseString(key) && consume(":") && parseEntry(key, header);
        });
    if (!isValid && !keys.empty() && keys.back() == "descr" && consume("["))
      return makeError(
          "it holds a structured array; save each field by itself");
    llvm::sort(keys);
    if (!isValid || !text.trim().empty() ||
        !llvm::equal(keys, std::array{"descr", "fortran_order", "shape"}))
      return makeError("its header is damaged");
    return header;
  }

private:
  bool consume(StringRef token) {
    text = text.ltrim();
    return text.consume_front(token);
  }

  bool parseList(StringRef close, llvm::function_ref<bool()> parseItem) {
    while (!consume(close)) {
      if (!parseItem())
        return false;
      if (!consume(","))
        return consume(close);
    }
    return true;
  }

  bool parseString(StringRef &value) {
    for (StringRef quote : {"'", "\""})
      if (consume(quote)) {
        std::tie(value, text) = text.split(quote);
        return true;
      }
    return false;
  }

  bool parseEntry(StringRef key, Header &header) {
    if (key == "descr")
      return parseString(header.descr);
    if (key == "fortran_order") {
      header.isFortranOrder = consume("True");
      return header.isFortranOrder || consume("False");
    }
    return key == "shape" && consume("(") && parseList(")", [&] {
             int64_t &extent = header.shape.emplace_back();
             if (text.consumeInteger(10, extent) || extent < 0)
               return false;
             consume("L"); // Python 2 marked long integers.
             return true;
           });
  }

  StringRef text;
};

} // namespace

/// Takes the header's text from the front of `bytes`.
static llvm::Expected<StringRef> takeHeader(StringRef &bytes) {
  if (bytes.starts_with("PK"))
    return makeError("it is a zip archive, such as an .npz or a PyTorch "
                     "checkpoint; save the array with numpy.save");
  if (!bytes.consume_front(kMagic))
    return makeError(bytes.empty() ? "it is empty" : "it is not a .npy file");
  auto truncated = [] { return makeError("it ends within its header"); };
  if (bytes.size() < 6)
    return truncated();
  unsigned major = bytes.bytes_begin()[0];
  unsigned minor = bytes.bytes_begin()[1];
  if (major < 1 || major > 3 || minor != 0)
    return makeError("it has version " + llvm::Twine(major) +
                     (minor == 0 ? "" : "." + std::to_string(minor)) +
                     " of the format, and only 1 to 3 are known");
  namespace endian = llvm::support::endian;
  size_t length = major == 1 ? endian::read16le(bytes.data() + 2)
                             : endian::read32le(bytes.data() + 2);
  bytes = bytes.drop_front(major == 1 ? 4 : 6);
  if (bytes.size() < length)
    return truncated();
  return std::exchange(bytes, bytes.drop_front(length)).take_front(length);
}

static const NumPyType *findType(StringRef code, ElementType wanted) {
  const NumPyType *found = nullptr;
  for (const NumPyType &entry : kTypes)
    if (entry.code == code && (!found || entry.type == wanted))
      found = &entry;
  return found;
}

llvm::Expected<Data> parseNpy(StringRef bytes, ElementType wanted) {
  llvm::Expected<StringRef> text = takeHeader(bytes);
  if (!text)
    return text.takeError();
  llvm::Expected<Header> header = HeaderParser(*text).parse();
  if (!header)
    return header.takeError();
  const NumPyType *type = findType(header->descr.ltrim("<>|="), wanted);
  if (!type) {
    std::string escaped;
    llvm::raw_string_ostream(escaped).write_escaped(header->descr);
    return makeError("its NumPy type '" + escaped + "' is not an element type");
  }
  int64_t elementBytes = getByteSize(type->type);
  std::optional<int64_t> size = tilert::countBytes(header->shape, elementBytes);
  if (!size || header->shape.size() > 64)
    return makeError("its shape is too large");
  if (std::ssize(bytes) != *size)
    return makeError("its header promises " + llvm::Twine(*size) +
                     " bytes of data, but it has " + llvm::Twine(bytes.size()));

  llvm::Expected<Array> array = allocate(type->type, header->shape);
  if (!array)
    return array.takeError();
  Array stored = *array;
  stored.data = reinterpret_cast<std::byte *>(const_cast<char *>(bytes.data()));
  if (header->isFortranOrder) {
    std::ranges::reverse(header->shape);
    stored.strides = tilert::getRowMajorStrides(header->shape);
    std::ranges::reverse(stored.strides);
  }
  array->copyFrom(stored);
  std::span<std::byte> data(array->data, *size);
  if (header->descr.starts_with(">"))
    for (int64_t i = 0, n = getByteSize(getPartType(type->type)); i < *size;
         i += n)
      std::ranges::reverse(data.subspan(i, n));
  // NumPy takes any byte but 0 as true; programs see only the lowest bit.
  if (type->type == ElementType::I1)
    for (std::byte &element : data)
      element = static_cast<std::byte>(element != std::byte{0});
  return Data{*array, type->isUnsigned};
}

llvm::Expected<Data> readNpy(StringRef path, ElementType wanted) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  llvm::Expected<Data> data = file ? parseNpy((*file)->getBuffer(), wanted)
                                   : makeError(file.getError().message());
  if (!data)
    return addContext("cannot read " + path, data.takeError());
  return data;
}

void writeNpy(llvm::raw_ostream &os, const Data &data) {
  const Array &array = data.array;
  const auto *type = std::ranges::find_if(kTypes, [&](const NumPyType &entry) {
    return entry.type == array.type && entry.isUnsigned == data.isUnsigned;
  });
  int64_t elementBytes = getByteSize(array.type);
  std::string header;
  llvm::raw_string_ostream text(header);
  text << "{'descr': '" << (elementBytes == 1 ? '|' : '<') << type->code
       << "', 'fortran_order': False, 'shape': (";
  llvm::interleaveComma(array.shape, text);
  text << (array.shape.size() == 1 ? ",), }" : "), }");
  // Spaces and a newline make the data start at a multiple of 64.
  size_t prefix = kMagic.size() + 4;
  header.resize(llvm::alignTo(prefix + header.size() + 1, 64) - prefix, ' ');
  header.back() = '\n';
  os << kMagic << '\1' << '\0';
  llvm::support::endian::write<uint16_t>(os, header.size(),
                                         llvm::endianness::little);
  os << header;
  os.write(reinterpret_cast<const char *>(array.data),
           array.getNumElements() * elementBytes);
}

} // namespace tilerun

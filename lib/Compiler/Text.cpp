#include "TileDialect/Compiler/Text.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/Support/ConvertUTF.h"

namespace mlir::tile {

/// The parser takes a frame of the stack for each.
static constexpr size_t kMaxBrackets = 256;

/// The position of the first bracket past the limit, if there is one.
static std::optional<size_t> findDeepBracket(StringRef text) {
  std::string open;
  for (size_t i = 0; i < text.size(); ++i) {
    StringRef rest = text.drop_front(i);
    if (rest.starts_with("//")) {
      i = std::min(text.find_first_of("\r\n", i), text.size());
    } else if (rest.starts_with("->") || rest.starts_with("<=")) {
      ++i;
    } else if (rest[0] == '"') {
      for (++i; i < text.size() && text[i] != '"';)
        i += text[i] == '\\' ? 2 : 1;
    } else if (size_t kind = StringRef("([{<").find(rest[0]);
               kind != StringRef::npos) {
      open += ")]}>"[kind];
    } else if (open.ends_with(rest[0])) {
      open.pop_back();
    }
    if (open.size() > kMaxBrackets)
      return i;
  }
  return std::nullopt;
}

std::unique_ptr<llvm::MemoryBuffer> prepareText(llvm::MemoryBufferRef source,
                                                raw_ostream &diagnostics) {
  StringRef name = source.getBufferIdentifier();
  StringRef text = source.getBuffer();
  std::string converted;
  if (ArrayRef bytes(text.data(), text.size());
      llvm::hasUTF16ByteOrderMark(bytes)) {
    if (!llvm::convertUTF16ToUTF8String(bytes, converted)) {
      diagnostics << name << ": error: it starts as UTF-16, but is damaged\n";
      return nullptr;
    }
    text = converted;
  }
  text.consume_front("\xEF\xBB\xBF");
  if (auto deep = isBytecode(source) ? std::nullopt : findDeepBracket(text)) {
    diagnostics << name << ":" << text.take_front(*deep).count('\n') + 1
                << ": error: past the limit of " << kMaxBrackets
                << " nested brackets\n";
    return nullptr;
  }
  return llvm::MemoryBuffer::getMemBufferCopy(text, name);
}

} // namespace mlir::tile

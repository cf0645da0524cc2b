// Cuts PTX into words and single punctuation marks.

#ifndef TILE_LIB_EMULATOR_LEXER_H
#define TILE_LIB_EMULATOR_LEXER_H

#include "Fault.h"

#include <string_view>

namespace tileemu {

class Lexer {
public:
  explicit Lexer(std::string_view text) : rest(text) { advance(); }

  /// Empty at the end.
  std::string_view peek() const { return token; }
  std::string_view take();
  bool skip(std::string_view wanted);
  void expect(std::string_view wanted);
  /// For the directives that end with their line.
  void skipLine();
  int getLine() const { return line; }

  [[noreturn]] void reject(const auto &...parts) const {
    fail("line ", line, ": ", parts...);
  }

private:
  void advance();

  std::string_view rest;
  std::string_view token;
  int line = 1;
};

} // namespace tileemu

#endif

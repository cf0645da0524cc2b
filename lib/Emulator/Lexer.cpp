#include "Lexer.h"

#include <algorithm>
#include <cctype>

namespace tileemu {

static bool isWordCharacter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '$' ||
         c == '%' || c == '.';
}

void Lexer::advance() {
  auto drop = [&](size_t count) {
    count = std::min(count, rest.size());
    line += std::count(rest.begin(), rest.begin() + count, '\n');
    rest.remove_prefix(count);
  };
  while (true) {
    drop(rest.find_first_not_of(" \t\r\n"));
    if (rest.starts_with("//"))
      drop(rest.find('\n'));
    else if (rest.starts_with("/*"))
      drop(std::min(rest.find("*/"), rest.size()) + 2);
    else
      break;
  }
  size_t length = 0;
  while (length < rest.size()) {
    // A modifier may hold two colons, as `shared::cta` does.
    bool isQualified = rest.substr(length).starts_with("::");
    if (!isQualified && !isWordCharacter(rest[length]))
      break;
    length += 1 + isQualified;
  }
  if (rest.starts_with('"'))
    length = rest.find('"', 1) + 1;
  token = rest.substr(0, std::max<size_t>(length, 1));
  rest.remove_prefix(token.size());
}

std::string_view Lexer::take() {
  if (token.empty())
    reject("the text ends too soon");
  std::string_view taken = token;
  advance();
  return taken;
}

bool Lexer::skip(std::string_view wanted) {
  if (token != wanted)
    return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view wanted) {
  if (!skip(wanted))
    reject("expected '", wanted, "', but got '", token, "'");
}

void Lexer::skipLine() {
  for (int first = line; line == first && !token.empty();)
    advance();
}

} // namespace tileemu

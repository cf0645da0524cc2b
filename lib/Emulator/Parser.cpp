#include "Lexer.h"
#include "Numbers.h"
#include "Syntax.h"

#include <algorithm>
#include <bit>
#include <charconv>

namespace tileemu {
namespace {

class Parser : Lexer {
public:
  using Lexer::Lexer;

  Syntax parseModule() {
    while (!peek().empty()) {
      if (skipAnnotation() || skip(".visible") || skip(".extern") ||
          skip(".weak"))
        continue;
      if (skip(".target")) {
        parseTarget();
      } else if (skip(".address_size")) {
        expect("64");
      } else if (peek() == ".entry" || peek() == ".func") {
        parseFunction();
      } else {
        parseDeclaration(module.variables);
        expect(";");
      }
    }
    if (module.architecture == 0)
      reject("there is no .target");
    return std::move(module);
  }

private:
  /// Skips what has no effect on results.
  bool skipAnnotation() {
    if (peek() == ".version" || peek() == ".loc" || peek() == ".file") {
      skipLine();
    } else if (skip(".section")) {
      while (take() != "}") {
      }
    } else if (skip(".pragma")) {
      while (take() != ";") {
      }
    } else {
      return false;
    }
    return true;
  }

  void parseTarget() {
    do {
      std::string_view name = take();
      if (name.starts_with("sm_"))
        std::from_chars(name.begin() + 3, name.end(), module.architecture);
    } while (skip(","));
  }

  static bool isNumber(std::string_view token) {
    return token == "-" ||
           (!token.empty() && token[0] >= '0' && token[0] <= '9');
  }

  Operand parseNumber() {
    bool isNegative = skip("-");
    std::string_view text = take();
    Operand number;
    number.kind = Operand::Kind::Integer;
    int base = text.starts_with('0') ? 8 : 10;
    char mark = text.size() > 2 && text[0] == '0' ? text[1] | 0x20 : 0;
    if (mark == 'x' || mark == 'f' || mark == 'd') {
      base = 16;
      text.remove_prefix(2);
      if (mark != 'x')
        number.kind =
            mark == 'f' ? Operand::Kind::Single : Operand::Kind::Double;
    }
    if (text.ends_with('U'))
      text.remove_suffix(1);
    std::from_chars_result read{};
    if (!text.contains('.')) {
      read = std::from_chars(text.begin(), text.end(), number.bits, base);
    } else {
      double value = 0;
      read = std::from_chars(text.begin(), text.end(), value);
      number.kind = Operand::Kind::Double;
      number.bits = std::bit_cast<uint64_t>(value);
    }
    if (read.ec != std::errc() || read.ptr != text.end())
      reject("cannot read the number '", text, "'");
    if (isNegative && number.kind == Operand::Kind::Integer)
      number.bits = -number.bits;
    else if (isNegative)
      number.bits ^= uint64_t{1}
                     << (number.kind == Operand::Kind::Single ? 31 : 63);
    return number;
  }

  /// Returns the last name.
  std::string parseDeclaration(std::map<std::string, Variable> &variables) {
    Variable common;
    std::optional<Type> type;
    std::optional<size_t> alignment;
    bool isPointer = false;
    while (peek().starts_with('.'))
      for (const std::string &word : split(take().substr(1))) {
        if (word == "align") {
          // After .ptr, it is about what the parameter points to.
          uint64_t bytes = parseNumber().bits;
          alignment = isPointer ? alignment : bytes;
        } else if (word == "ptr") {
          isPointer = true;
        } else if (Type::parse(word)) {
          type = Type::parse(word);
        } else if (common.space.empty()) {
          common.space = word;
        } else if (!isPointer) {
          reject("unknown directive .", word);
        }
      }
    constexpr std::array kSpaces{"reg",    "param",  "local",
                                 "shared", "global", "const"};
    if (!type || std::ranges::count(kSpaces, common.space) == 0)
      reject("unknown directive .", common.space);
    common.bytes = std::max(type->getBytes(), 1);
    common.alignment = std::max<size_t>(alignment.value_or(common.bytes), 1);
    Variable variable;
    do {
      variable = common;
      parseDeclarator(variable);
      variables[variable.name] = variable;
    } while (common.space != "param" && skip(","));
    return variable.name;
  }

  void parseDeclarator(Variable &variable) {
    size_t elementBytes = variable.bytes;
    variable.name = take();
    if (skip("<")) {
      variable.registers = parseNumber().bits;
      expect(">");
    }
    for (; skip("["); expect("]"))
      variable.bytes *= peek() == "]" ? 0 : parseNumber().bits;
    if (!skip("="))
      return;
    Operand value = parseOperand();
    for (const Operand &item :
         value.kind == Operand::Kind::List ? value.items : std::vector{value}) {
      if (item.kind == Operand::Kind::Name)
        reject("an address as an initial value is not supported");
      for (size_t i = 0; i < elementBytes; ++i)
        variable.contents.push_back(
            static_cast<std::byte>(item.bits >> (8 * i)));
    }
    variable.bytes = std::max(variable.bytes, variable.contents.size());
  }

  static std::vector<std::string> split(std::string_view text) {
    std::vector<std::string> words(1);
    for (char c : text)
      if (c == '.')
        words.emplace_back();
      else
        words.back() += c;
    return words;
  }

  std::vector<std::string> parseParameters(Scope &scope) {
    std::vector<std::string> names;
    if (!skip("(") || skip(")"))
      return names;
    do
      names.push_back(parseDeclaration(scope.variables));
    while (skip(","));
    expect(")");
    return names;
  }

  std::array<uint32_t, 3> parseExtents() {
    std::array<uint32_t, 3> extents{1, 1, 1};
    for (uint32_t &extent : extents) {
      extent = parseNumber().bits;
      if (!skip(","))
        break;
    }
    return extents;
  }

  void parseFunction() {
    Function function;
    function.isEntry = take() == ".entry";
    Scope &top = function.scopes.emplace_back();
    function.results = parseParameters(top);
    std::string name(take());
    function.parameters = parseParameters(top);
    while (peek().starts_with('.')) {
      if (skip(".reqntid")) {
        function.requiredThreads = parseExtents();
      } else if (skip(".maxntid")) {
        auto [x, y, z] = parseExtents();
        function.mostThreads = x * y * z;
      } else if (skip(".minnctapersm") || skip(".maxnreg")) {
        parseNumber();
      } else if (!skip(".noreturn")) {
        reject("unknown directive ", peek());
      }
    }
    if (skip(";")) {
      if (name != "vprintf")
        return;
      Statement &body = function.statements.emplace_back();
      body.words = {name};
      for (const std::string &parameter : function.parameters)
        body.operands.push_back(
            {Operand::Kind::Address, parameter, 0, false, {}});
      module.functions[name] = std::move(function);
      return;
    }
    expect("{");
    for (int scope = 0; scope >= 0;)
      scope = parseItem(function, scope);
    module.functions[name] = std::move(function);
  }

  /// Returns the scope of the next item, or -1 at the end of the function.
  int parseItem(Function &function, int scope) {
    if (skip("}"))
      return function.scopes[scope].parent;
    if (skip("{")) {
      function.scopes.emplace_back().parent = scope;
      return static_cast<int>(function.scopes.size()) - 1;
    }
    if (skip(";") || skipAnnotation())
      return scope;
    if (peek().starts_with('.')) {
      parseDeclaration(function.scopes[scope].variables);
      expect(";");
      return scope;
    }
    Statement statement;
    statement.line = getLine();
    statement.scope = scope;
    if (skip("@"))
      statement.guard = parseOperand();
    std::string_view word = take();
    if (skip(":")) {
      function.scopes[scope].labels[std::string(word)] =
          function.statements.size();
      return scope;
    }
    statement.words = split(word);
    statement.operands = parseOperands(";");
    function.statements.push_back(std::move(statement));
    return scope;
  }

  std::vector<Operand> parseOperands(std::string_view end) {
    std::vector<Operand> operands;
    if (skip(end))
      return operands;
    do
      operands.push_back(parseOperand());
    while (skip(","));
    expect(end);
    return operands;
  }

  Operand parseOperand() {
    if (isNumber(peek()))
      return parseNumber();
    Operand operand;
    if (peek() == "{" || peek() == "(") {
      operand.kind = Operand::Kind::List;
      operand.items = parseOperands(take() == "{" ? "}" : ")");
      return operand;
    }
    if (skip("[")) {
      operand = parseOperand();
      operand.kind = Operand::Kind::Address;
      if (skip(","))
        operand.items = parseOperand().items;
      expect("]");
      return operand;
    }
    operand.isNegated = skip("!");
    operand.name = take();
    if (skip("+") || peek() == "-")
      operand.bits = parseNumber().bits;
    if (!skip("|"))
      return operand;
    Operand pair;
    pair.kind = Operand::Kind::List;
    pair.items = {operand, parseOperand()};
    return pair;
  }

  Syntax module;
};

} // namespace

Syntax parse(std::string_view text) { return Parser(text).parseModule(); }

} // namespace tileemu

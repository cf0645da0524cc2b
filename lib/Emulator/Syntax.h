// A PTX module as it is written, with its names not yet resolved.

#ifndef TILE_LIB_EMULATOR_SYNTAX_H
#define TILE_LIB_EMULATOR_SYNTAX_H

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace tileemu {

struct Operand {
  enum class Kind : uint8_t {
    Name,
    Integer,
    /// `bits` are those of an f32 or an f64.
    Single,
    Double,
    /// `{a, b}`, `(a, b)` or `a|b`.
    List,
    /// `[name + bits]`, where the name may be missing, or `[name, {a, b}]`.
    Address,
  };

  Kind kind = Kind::Name;
  std::string name;
  uint64_t bits = 0;
  /// `!name`.
  bool isNegated = false;
  std::vector<Operand> items;
};

struct Statement {
  int line = 0;
  int scope = 0;
  /// Its name is empty if there is no guard.
  Operand guard;
  /// The opcode and its modifiers.
  std::vector<std::string> words;
  std::vector<Operand> operands;
};

struct Variable {
  std::string name;
  /// `reg`, `param`, `local`, `shared`, `global` or `const`.
  std::string space;
  /// 0 for dynamic shared memory.
  size_t bytes = 0;
  size_t alignment = 1;
  /// For `%r<N>`.
  size_t registers = 0;
  std::vector<std::byte> contents;
};

/// The names between a pair of braces.
struct Scope {
  int parent = -1;
  std::map<std::string, Variable> variables;
  /// To the number of a statement.
  std::map<std::string, size_t> labels;
};

struct Function {
  bool isEntry = false;
  /// Names in the first scope.
  std::vector<std::string> parameters;
  std::vector<std::string> results;
  std::vector<Scope> scopes;
  std::vector<Statement> statements;
  /// From `.reqntid`, or zeros.
  std::array<uint32_t, 3> requiredThreads{};
  uint32_t mostThreads = 1024;
};

struct Syntax {
  /// Such as 80.
  int architecture = 0;
  std::map<std::string, Variable> variables;
  std::map<std::string, Function> functions;
};

Syntax parse(std::string_view text);

} // namespace tileemu

#endif

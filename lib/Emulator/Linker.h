// Turns an entry and the functions that it calls into a kernel.
//
// Nothing is recursive, so each function has registers and local memory of its
// own, and needs no stack.

#ifndef TILE_LIB_EMULATOR_LINKER_H
#define TILE_LIB_EMULATOR_LINKER_H

#include "Machine.h"
#include "Numbers.h"
#include "Syntax.h"

namespace tileemu {

/// Where the module's global and constant variables are.
using Addresses = std::map<std::string, uint64_t>;

Kernel link(const Syntax &module, const std::string &entry,
            const Addresses &globals);

class Linker {
public:
  Linker(const Syntax &module, const Addresses &globals)
      : module(module), globals(globals) {}

  Kernel link(const std::string &entry);

  /// The rest is for the statement that is being decoded.
  Slot getRegister(const std::string &name);
  bool isPredicate(const std::string &name) const;
  /// A register, or a constant that holds an address in its own space.
  Slot getValue(const std::string &name, uint64_t offset = 0);
  Slot getConstant(uint64_t bits);
  /// A register that no name reaches, the same for each `purpose`.
  Slot getHidden(const std::string &purpose);
  uint32_t getLabel(const std::string &name) const;

  /// Bytes of a thread's local memory.
  using Range = Kernel::Parameter;
  struct Callee {
    uint32_t start;
    /// Holds where to go back to.
    Slot link;
    std::vector<Range> parameters;
    std::vector<Range> results;
  };
  const Callee &getCallee(const std::string &name);
  /// Null in the entry.
  const Callee *getCurrentCallee() const;
  Range getCallParameter(const std::string &name);
  /// Adds an instruction after the current one, which must be a call.
  void addAfterCall(Instruction instruction) {
    afterCall = std::move(instruction);
  }

private:
  void place(const std::string &name, std::vector<std::string> &callers);
  void decodeFunction(const std::string &name);
  const Variable *find(const std::string &name) const;
  uint64_t getAddress(const Variable &variable);
  Slot addPreset(const std::string &key, decltype(Kernel::Preset::get) get);

  const Syntax &module;
  const Addresses &globals;
  Kernel kernel;
  std::vector<std::string> order;
  std::map<std::string, Callee> callees;
  /// For each function, the number of each statement's instruction.
  std::map<const Function *, std::vector<uint32_t>> positions;
  uint32_t size = 0;
  std::map<std::pair<const Variable *, std::string>, Slot> slots;
  std::map<const Variable *, uint64_t> addresses;
  size_t dynamicAlignment = 1;

  std::string functionName;
  const Function *function = nullptr;
  int scope = 0;
  Instruction afterCall;
};

} // namespace tileemu

#endif

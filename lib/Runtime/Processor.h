// What differs between x86-64 and AArch64 when a module is loaded.

#ifndef TILE_LIB_RUNTIME_PROCESSOR_H
#define TILE_LIB_RUNTIME_PROCESSOR_H

#include <cstdint>
#include <span>
#include <string_view>

namespace tilert {

/// As a manifest spells it.
extern const char *const kMachine;
extern const char *const kVectorMathLibrary;

/// Takes LLVM's name. Features that generated code never uses count as present.
bool hasFeature(std::string_view name);

/// A jump to a symbol, whose address also serves as its entry in the global
/// offset table.
struct Stub {
  explicit Stub(void *symbol);

  uint64_t jump;
  uint64_t address;
};

/// `place` runs to the end of its section. Returns false if the type is
/// unknown, or if the value or the field does not fit.
bool applyRelocation(uint32_t type, std::span<char> place, const Stub &symbol,
                     int64_t addend, bool isImport);

} // namespace tilert

#endif

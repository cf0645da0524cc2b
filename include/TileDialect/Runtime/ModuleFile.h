// The bytes of a saved module: an ELF object, a manifest, and a footer.
//
// Linkers ignore what follows an object, so a module is also one for them. The
// footer has four little-endian words of 64 bits: the size of the manifest, the
// FNV-1a hash of all bytes before that hash, the version, and "TILE-MOD". The
// version covers the manifest and the functions of ABI.h.

#ifndef TILEDIALECT_RUNTIME_MODULEFILE_H
#define TILEDIALECT_RUNTIME_MODULEFILE_H

#include "TileDialect/Runtime/EntryPoint.h"

namespace tilert {

constexpr uint64_t kModuleVersion = 1;

struct Manifest {
  /// An entry point that was asked for, but could not be made.
  struct Refusal {
    std::string name;
    std::string reason;
  };

  /// Of the host code: `x86_64` or `aarch64`, and LLVM's names of the processor
  /// and of its features.
  std::string machine;
  std::string cpu;
  std::vector<std::string> features;
  /// Such as `sm_90a`; empty for a CPU's module.
  std::string gpu;
  std::vector<EntryPoint> entries;
  std::vector<Refusal> refusals;
};

std::string packModule(std::string object, const Manifest &manifest);
/// Whether the bytes end as a module does.
bool looksLikeModule(std::string_view bytes);
/// Throws `Error` if the module is damaged or too new.
Manifest readManifest(std::string_view bytes);

/// The file appears whole or not at all. Both throw `Error`.
void writeFile(const std::string &path, std::string_view bytes);
std::string readFile(const std::string &path);

} // namespace tilert

#endif

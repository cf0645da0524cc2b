// libFuzzer target: a saved module is read and linked, but never run.

#include "TileDialect/Runtime/Module.h"
#include "TileDialect/Runtime/Error.h"

#include <cstring>

/// Without the right hash, no change would get past the footer.
static void repairHash(std::string &module) {
  size_t end = module.size() - 3 * sizeof(uint64_t);
  uint64_t hash = 0xcbf29ce484222325;
  for (unsigned char byte : std::string_view(module).substr(0, end))
    hash = (hash ^ byte) * 0x100000001b3;
  std::memcpy(&module[end], &hash, sizeof hash);
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerTestOneInput(const char *bytes, size_t size) {
  std::string contents(bytes, size);
  if (tilert::looksLikeModule(contents))
    repairHash(contents);
  try {
    const tilert::Module module(contents);
    for (const tilert::EntryPoint &entry : module.getManifest().entries)
      for (const tilert::Parameter &parameter :
           module.find(entry.name).parameters)
        parameter.findMismatch(
            tilert::Array{parameter.type, {2, 3}, {3, 1}, nullptr, {}});
  } catch (const tilert::Error &) {
    return 0;
  }
  return 0;
}

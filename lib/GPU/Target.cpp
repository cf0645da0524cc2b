#include "TileDialect/GPU/Target.h"

#include "llvm/ADT/StringExtras.h"

namespace mlir::tile::device {

static constexpr auto kTargets = std::to_array<Target>({
    {"sm_80", 80, "+ptx80", 163 << 10},
    {"sm_86", 86, "+ptx80", 99 << 10},
    {"sm_87", 87, "+ptx80", 163 << 10},
    {"sm_89", 89, "+ptx80", 99 << 10},
    {"sm_90a", 90, "+ptx81", 227 << 10},
    {"sm_90", 90, "+ptx81", 227 << 10},
    {"sm_100", 100, "+ptx86", 227 << 10},
    {"sm_120", 120, "+ptx87", 99 << 10},
});

llvm::Expected<Target> Target::get(StringRef arch) {
  const auto *found = std::ranges::find(kTargets, arch, &Target::name);
  if (found != kTargets.end())
    return *found;
  return llvm::createStringError(
      "unknown GPU architecture '" + arch + "'; use " +
      llvm::join(llvm::map_range(kTargets, [](Target t) { return t.name; }),
                 ", "));
}

Target Target::getForDevice(int architecture) {
  const auto *found =
      std::ranges::find(kTargets, architecture, &Target::architecture);
  // Later GPUs run the PTX of earlier ones, and none has less shared memory.
  return found != kTargets.end() ? *found : llvm::cantFail(get("sm_86"));
}

} // namespace mlir::tile::device

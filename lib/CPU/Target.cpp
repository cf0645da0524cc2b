#include "TileDialect/CPU/Target.h"

#include "TileDialect/Codegen/Machine.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/SubtargetFeature.h"
#include "llvm/TargetParser/X86TargetParser.h"

namespace mlir::tile::cpu {

static std::unique_ptr<llvm::MCSubtargetInfo> describe(const Target &target) {
  return std::unique_ptr<llvm::MCSubtargetInfo>(
      findBackEnd(target.triple)
          ->createMCSubtargetInfo(target.triple, target.cpu, target.features));
}

llvm::Expected<Target> Target::get(llvm::StringRef arch) {
  Target target;
  target.cpu = arch;
  if (arch == "native") {
    target.triple = llvm::Triple(llvm::sys::getProcessTriple());
    target.cpu = llvm::sys::getHostCPUName();
    llvm::SubtargetFeatures features;
    for (const auto &feature : llvm::sys::getHostCPUFeatures())
      features.AddFeature(feature.getKey(), feature.getValue());
    target.features = features.getString();
  } else if (llvm::X86::parseArchX86(arch, /*Only64Bit=*/true) !=
             llvm::X86::CK_None) {
    target.triple = llvm::Triple("x86_64-unknown-linux-gnu");
  } else if (arch == "aarch64" || llvm::AArch64::parseCpu(arch)) {
    target.triple = llvm::Triple("aarch64-unknown-linux-gnu");
    if (arch == "aarch64")
      target.cpu = "generic";
  }
  if (!(target.triple.isX86_64() || target.triple.isAArch64()) ||
      !findBackEnd(target.triple))
    return llvm::createStringError(
        "unknown architecture '" + arch +
        "'; use native, aarch64, or an x86-64 or AArch64 processor by its LLVM "
        "name, such as x86-64-v3, x86-64-v4 or neoverse-n1");

  if (target.triple.isAArch64()) {
    target.vectorRegisters = 32;
    target.hasFMA = true;
    return target;
  }
  std::unique_ptr<llvm::MCSubtargetInfo> info = describe(target);
  target.hasFMA = info->checkFeatures("+fma");
  target.hasAVX512 = info->checkFeatures("+avx512vl,+avx512bw,+avx512dq");
  if (target.hasAVX512) {
    target.vectorBytes = 64;
    target.vectorRegisters = 32;
    target.hasByteProducts = info->checkFeatures("+avx512vnni");
    // Intel's processors have the instruction too, but run it more slowly.
    target.hasPairProducts = info->checkFeatures("+avx512bf16") &&
                             llvm::StringRef(target.cpu).starts_with("znver");
  } else if (info->checkFeatures("+avx2,+fma")) {
    target.vectorBytes = 32;
    target.hasByteProducts = info->checkFeatures("+avxvnni");
  }
  return target;
}

std::unique_ptr<llvm::TargetMachine> Target::createMachine() const {
  // The next level only adds a second scheduler, which gains nothing on a
  // processor that reorders instructions itself.
  auto level = llvm::CodeGenOptLevel::Less;
  return std::unique_ptr<llvm::TargetMachine>(
      findBackEnd(triple)->createTargetMachine(triple, cpu, features, {},
                                               llvm::Reloc::PIC_, {}, level));
}

std::vector<std::string> Target::listFeatures() const {
  std::vector<std::string> names;
  for (const llvm::SubtargetFeatureKV &feature :
       describe(*this)->getEnabledProcessorFeatures())
    names.emplace_back(feature.Key);
  return names;
}

} // namespace mlir::tile::cpu

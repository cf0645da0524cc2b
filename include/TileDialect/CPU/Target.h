// What the code generator knows about a processor.

#ifndef TILEDIALECT_CPU_TARGET_H
#define TILEDIALECT_CPU_TARGET_H

#include "llvm/Support/Error.h"
#include "llvm/Target/TargetMachine.h"

namespace mlir::tile::cpu {

struct Target {
  /// `arch` is `native`, `aarch64`, or an x86-64 or AArch64 processor by its
  /// LLVM name, such as `x86-64-v3`, `znver4` or `neoverse-n1`.
  static llvm::Expected<Target> get(llvm::StringRef arch);

  std::unique_ptr<llvm::TargetMachine> createMachine() const;
  /// All that the code may use, by their LLVM names.
  std::vector<std::string> listFeatures() const;

  llvm::Triple triple;
  std::string cpu;
  std::string features;

  int64_t vectorBytes = 16;
  int64_t vectorRegisters = 16;
  bool hasFMA = false;
  /// Mask registers, with loads and stores as fast as unmasked ones.
  bool hasAVX512 = false;
  /// VNNI, which sums four products of bytes in one instruction.
  bool hasByteProducts = false;
  /// One instruction for two products of bf16, as fast as a multiply-add.
  bool hasPairProducts = false;
};

} // namespace mlir::tile::cpu

#endif

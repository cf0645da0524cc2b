// What the code generator knows about a GPU, and its last step: PTX.

#ifndef TILEDIALECT_GPU_TARGET_H
#define TILEDIALECT_GPU_TARGET_H

#include "TileDialect/Runtime/ABI.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

namespace mlir::tile::device {

struct Target {
  static bool isNamedBy(StringRef arch) { return arch.starts_with("sm_"); }
  /// `arch` is such as `sm_80` or `sm_90a`.
  static llvm::Expected<Target> get(StringRef arch);
  /// The best target whose code runs on a GPU of this architecture, such as 90.
  static Target getForDevice(int architecture);

  bool hasTMA() const { return architecture >= 90; }
  bool hasVectorAtomics() const { return architecture >= 90; }
  bool hasMatrixStores() const { return architecture >= 90; }
  bool hasWarpGroups() const { return name == "sm_90a"; }

  StringRef name;
  int32_t architecture;
  /// The oldest version of PTX that has all that we use, as LLVM spells that.
  StringRef features;
  /// The most that one block can have.
  int64_t sharedBytes;
};

struct DeviceCode {
  /// PTX, or LLVM IR if that was asked for.
  std::string text;
  /// As `TILE_KERNELS_SYMBOL` holds them.
  std::vector<TileKernel> kernels;
};

struct SerializeOptions {
  /// The file of NVIDIA's math library. If empty: that of the toolkit at
  /// `CUDA_HOME` or, without that variable, the one that the build found.
  std::string libdevice;
  bool stopsAtLLVM = false;
  bool verifies = false;
};

/// The file that `SerializeOptions::libdevice` stands for.
std::string findLibdevice(const std::string &chosen);

/// Takes the `gpu.module`, in the LLVM and NVVM dialects, out of `module`.
FailureOr<DeviceCode> serialize(ModuleOp module, const Target &target,
                                const SerializeOptions &options);

} // namespace mlir::tile::device

#endif

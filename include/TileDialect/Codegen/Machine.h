// Running LLVM, for any target.

#ifndef TILEDIALECT_CODEGEN_MACHINE_H
#define TILEDIALECT_CODEGEN_MACHINE_H

#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"

namespace mlir::tile {

/// Null if this build of LLVM has none.
const llvm::Target *findBackEnd(const llvm::Triple &triple);

/// `pipeline` is as `opt -passes` takes it.
void runPasses(llvm::Module &module, llvm::TargetMachine &machine,
               llvm::StringRef pipeline);
/// Generated loops are already vectorised, blocked and unrolled, so LLVM needs
/// only to clean up and to hoist. That takes a fraction of the time of its -O2.
void cleanUp(llvm::Module &module, llvm::TargetMachine &machine);
/// The target must be able to write that type of file.
std::string emitFile(llvm::Module &module, llvm::TargetMachine &machine,
                     llvm::CodeGenFileType type);

} // namespace mlir::tile

#endif

// From a program to a module that is ready to save or run, through the disk
// cache. These ignore `CompileOptions::stage`.

#ifndef TILEDIALECT_COMPILER_BUILD_H
#define TILEDIALECT_COMPILER_BUILD_H

#include "TileDialect/Compiler/Compiler.h"
#include "TileDialect/Runtime/Module.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::tile {

/// Verifies `program` and leaves it as it is. Errors go to its context's
/// diagnostic handlers.
FailureOr<std::shared_ptr<tilert::Module>>
compileAndLoad(ModuleOp program, const CompileOptions &options = {});

/// The same, but it gives the bytes of the module, for any processor.
FailureOr<std::string> buildModule(ModuleOp program,
                                   const CompileOptions &options = {});
/// The same from text or bytecode, which is not even parsed if the cache has
/// it.
FailureOr<std::string> buildModule(llvm::MemoryBufferRef source,
                                   const CompileOptions &options,
                                   raw_ostream &diagnostics);

/// Makes the cache give `module`, which tuning has found, for this program and
/// these options.
void replaceInCache(ModuleOp program, const CompileOptions &options,
                    const std::string &module);

/// A program in a context of its own, whose diagnostics show the source lines.
class Source {
public:
  Source(llvm::MemoryBufferRef source, raw_ostream &diagnostics);
  /// Null if the source does not parse.
  ModuleOp get() const { return *program; }

private:
  llvm::SourceMgr sources;
  MLIRContext context{MLIRContext::Threading::DISABLED};
  SourceMgrDiagnosticHandler handler;
  OwningOpRef<ModuleOp> program;
};

} // namespace mlir::tile

#endif

// The disk cache of modules.
//
// A file appears only by renaming, and its own hash is checked when it is read.
// So writers need no lock, and one that is killed leaves nothing in the way.

#ifndef TILE_LIB_COMPILER_CACHE_H
#define TILE_LIB_COMPILER_CACHE_H

#include "TileDialect/Compiler/Compiler.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace mlir::tile {

/// The module for this source, its name, the options and this very compiler. A
/// cache that cannot be read or written is only slower.
FailureOr<std::string>
findOrBuild(llvm::MemoryBufferRef source, const CompileOptions &options,
            function_ref<FailureOr<std::string>()> build);
/// Takes the place of any module that the cache has for them.
void store(llvm::MemoryBufferRef source, const CompileOptions &options,
           const std::string &module);

} // namespace mlir::tile

#endif

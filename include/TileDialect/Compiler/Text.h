// A program's text, as editors save it.

#ifndef TILEDIALECT_COMPILER_TEXT_H
#define TILEDIALECT_COMPILER_TEXT_H

#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

namespace mlir::tile {

/// A copy for MLIR's parser: UTF-8 with no byte-order mark, or bytecode. It is
/// null, after a message, if the parser could not survive it.
std::unique_ptr<llvm::MemoryBuffer> prepareText(llvm::MemoryBufferRef source,
                                                llvm::raw_ostream &diagnostics);

} // namespace mlir::tile

#endif

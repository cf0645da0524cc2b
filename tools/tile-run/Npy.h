// NumPy's .npy format, versions 1 to 3.

#ifndef TILE_RUN_NPY_H
#define TILE_RUN_NPY_H

#include "Elements.h"
#include "llvm/Support/raw_ostream.h"

namespace tilerun {

/// Gives a row-major array in this machine's byte order. NumPy has no bf16, so
/// where `wanted` is bf16, uint16 and two-byte void elements are read as that.
llvm::Expected<Data> parseNpy(llvm::StringRef bytes, ElementType wanted);
llvm::Expected<Data> readNpy(llvm::StringRef path, ElementType wanted);

/// The array must be contiguous.
void writeNpy(llvm::raw_ostream &os, const Data &data);

} // namespace tilerun

#endif

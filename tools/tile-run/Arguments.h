// The values of --arg.

#ifndef TILE_RUN_ARGUMENTS_H
#define TILE_RUN_ARGUMENTS_H

#include "Elements.h"
#include "TileDialect/Runtime/EntryPoint.h"

namespace tilerun {

/// Makes the contiguous array, or the scalar, that `text` stands for. `seed`
/// selects the values of a random array.
llvm::Expected<Data> parseArgument(llvm::StringRef text,
                                   const tilert::Parameter &parameter,
                                   uint64_t seed);

/// An array of a known type and shape: a .npy file, a number or `random`.
llvm::Expected<Data> parseLike(llvm::StringRef text, ElementType type,
                               const std::vector<int64_t> &shape,
                               uint64_t seed);

/// `array` itself, or a copy with the static strides that `parameter` has.
llvm::Expected<Array> arrangeFor(const Array &array,
                                 const tilert::Parameter &parameter);

} // namespace tilerun

#endif

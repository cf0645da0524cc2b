// The dialect that Dialect.td describes.

#ifndef TILEDIALECT_GPU_DIALECT_H
#define TILEDIALECT_GPU_DIALECT_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TensorEncoding.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "TileDialect/GPU/Dialect.h.inc"
#include "TileDialect/GPU/Enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "TileDialect/GPU/Attrs.h.inc"
#define GET_OP_CLASSES
#include "TileDialect/GPU/Ops.h.inc"

namespace mlir::tile::device {

/// A device function has these for the fields of its `TileKernel`.
constexpr llvm::StringLiteral kThreadsAttrName = "tile_gpu.threads";
constexpr llvm::StringLiteral kSharedBytesAttrName = "tile_gpu.shared_bytes";
constexpr llvm::StringLiteral kTapesAttrName = "tile_gpu.tapes";
constexpr llvm::StringLiteral kCanFailAttrName = "tile_gpu.can_fail";
constexpr llvm::StringLiteral kTeamsAttrName = "tile_gpu.teams";
/// Its threads, apart from those of a producer.
constexpr llvm::StringLiteral kWorkersAttrName = "tile_gpu.workers";
/// The number of tensor maps in its second parameter.
constexpr llvm::StringLiteral kMapsAttrName = "tile_gpu.maps";

/// 0 if the function has no such attribute.
inline int64_t getNumber(Operation *function, StringRef name) {
  auto number = function->getAttrOfType<IntegerAttr>(name);
  return number ? number.getInt() : 0;
}

} // namespace mlir::tile::device

#endif

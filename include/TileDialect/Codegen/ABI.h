// The compiler's side of Runtime/ABI.h: argument words and runtime calls.

#ifndef TILEDIALECT_CODEGEN_ABI_H
#define TILEDIALECT_CODEGEN_ABI_H

#include "TileDialect/Codegen/Emitter.h"
#include "TileDialect/Runtime/Array.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::tile {

/// Where an array's elements are. Strides count elements.
struct ArrayLayout {
  /// Emits the code that reads the layout of a memref.
  ArrayLayout(Emitter &e, Value array);

  /// The address of the element whose indices are all zero.
  Value data;
  SmallVector<Expr> sizes;
  SmallVector<Expr> strides;
};

inline Type getPointerType(Builder &builder) {
  return LLVM::LLVMPointerType::get(builder.getContext());
}

/// The number of argument words that values of these types take.
int64_t countWords(TypeRange types);
/// Reserves words on the stack. They hold `fill` when the function starts.
Value allocateWords(Emitter &e, int64_t count,
                    std::optional<int64_t> fill = std::nullopt);
void storeWords(Emitter &e, Value words, ValueRange values);
SmallVector<Value> loadWords(Emitter &e, Value words, TypeRange types);
/// Stores `values` in new words.
Value packWords(Emitter &e, ValueRange values);

/// Calls an external function, declaring it on first use. `result` may be null.
/// With `fixedArguments`, the function is variadic after that many.
Value callExternal(Emitter &e, StringRef name, Type result,
                   ValueRange arguments, size_t fixedArguments = SIZE_MAX);
/// Fails with `message` if `address` is null.
void requireAddress(Emitter &e, Value address, const Twine &message);
/// Pushes or pops room for a value of `type` on the tape, and gives its
/// address.
Value moveTape(Emitter &e, Type type, bool pushes);
/// Returns from the current function if the runtime has recorded an error.
void propagateFailure(Emitter &e);

/// The type by which the runtime knows a scalar, or the elements of an array.
tilert::ElementType getRuntimeType(Type type);

/// The address of a private constant with the given dense or string contents.
Value getConstantAddress(Emitter &e, Attribute contents);

} // namespace mlir::tile

#endif

// A builder for the code of one thread of a block.

#ifndef TILE_LIB_GPU_THREADEMITTER_H
#define TILE_LIB_GPU_THREADEMITTER_H

#include "Encodings.h"
#include "TileDialect/Codegen/ABI.h"
#include "TileDialect/GPU/Target.h"

namespace mlir::tile::device {

using Values = Emitter::Values;

/// This thread's part of a tile.
struct Tile {
  Tile(Layout layout, Type element, Values values)
      : layout(std::move(layout)), element(element),
        indices(this->layout.getRegisters()), values(std::move(values)) {}
  Tile(const Layout &layout, Type element, function_ref<Value(Index)> compute);

  /// Null if the register holds padding in all threads.
  Value operator[](Index index) const;

  Layout layout;
  Type element;
  SmallVector<Index, 0> indices;
  /// One for each of `indices`.
  Values values;
};

class ThreadEmitter : public Emitter {
public:
  /// `threads` share the tiles; `launched` also counts a producer's.
  ThreadEmitter(Location loc, Block *entry, const Target &target,
                int64_t threads, int64_t launched);

  /// The sum of the weights of the bits that are set in the thread's number.
  /// This and the coordinates below are i32.
  Expr weigh(ArrayRef<int64_t> weights);
  /// The warp's number, in a form that ptxas keeps in a uniform register.
  Expr getWarp();
  /// What the thread adds to the coordinates of its registers.
  Expr getCoordinate(const Layout &layout, int64_t axis);
  Expr isOwner(const Layout &layout) {
    return equal(thread & layout.getReplicaBits(), 0);
  }
  /// Whether a register holds an element in this thread, and not padding.
  Expr holdsElement(const Layout &layout, Index index);
  /// To i64.
  Expr widen(const Expr &number);
  Value getZero(Type scalar) { return get(0, scalar); }
  Value convert(Value scalar, Type to, bool isUnsigned = false) {
    return createConversion(*this, getLoc(), scalar, to, isUnsigned);
  }

  /// A scalar as one to four i32, and back.
  Values split(Value scalar);
  Value join(ArrayRef<Value> words, Type scalar);
  static int64_t countWords(Type scalar) {
    return (getByteSize(scalar) + 3) / 4;
  }
  /// The value of another lane, by its number or by the bits that differ.
  Value shuffle(Value scalar, const Expr &lane, bool isRelative);

  Value allocate(int64_t bytes, int64_t alignment = kBufferAlignment) {
    return BufferOp::create(*this, LLVM::LLVMPointerType::get(getContext(), 3),
                            bytes, alignment, IntegerAttr());
  }
  /// Must come before accesses, where all threads run. With no buffers it is
  /// about arrays.
  void announce(AccessKind kind, ValueRange buffers = {}) {
    AccessOp::create(*this, kind, buffers);
  }
  /// From an address in the device's memory, as an i64 or a plain pointer.
  Value toGlobal(Value address);
  /// An address in shared memory as an i32.
  Expr toNumber(Value address) {
    return make<LLVM::PtrToIntOp>(getI32Type(), address);
  }
  /// Inline PTX with effects and no result.
  void run(StringRef code, ValueRange operands = {});

  /// Reads neighbouring elements in one access. Unless `wanted`, it gives
  /// `pads` and touches nothing.
  Values load(Value address, const Expr &wanted, ArrayRef<Value> pads);
  void store(Value address, const Expr &wanted, ArrayRef<Value> elements);
  /// Neighbouring elements as the integers that an access moves, and back.
  Values pack(ArrayRef<Value> elements);
  Values unpack(ArrayRef<Value> words, Type element);

  const Target &target;
  int64_t threads;
  Expr thread;

private:
  Value warp;
};

/// Lets `wgmma` see what this thread has written to shared memory.
void fenceForWarpGroups(Emitter &e);

/// LLVM's letter for the register of a predicate, an f32, an integer of 32 or
/// 64 bits, or a pointer.
std::string getConstraint(Value value);
/// Such as `$3,$4,$5`.
std::string listOperands(int64_t first, int64_t count);
/// Inline PTX, with LLVM's constraints. `result` may be null.
Value emitPTX(Emitter &e, StringRef code, StringRef constraints, Type result,
              ValueRange operands, bool hasEffects = false);

} // namespace mlir::tile::device

#endif

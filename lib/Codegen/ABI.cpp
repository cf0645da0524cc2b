#include "TileDialect/Codegen/ABI.h"

#include "TileDialect/IR/TileOps.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/Support/xxhash.h"

namespace mlir::tile {

ArrayLayout::ArrayLayout(Emitter &e, Value array) {
  auto metadata = memref::ExtractStridedMetadataOp::create(e, array);
  for (OpFoldResult size : metadata.getConstifiedMixedSizes())
    sizes.push_back(e.toI64(size));
  for (OpFoldResult stride : metadata.getConstifiedMixedStrides())
    strides.push_back(e.toI64(stride));
  Value base =
      memref::ExtractAlignedPointerAsIndexOp::create(e, array).getResult();
  data =
      e.advance(LLVM::IntToPtrOp::create(e, getPointerType(e), *e.toI64(base)),
                e.toI64(metadata.getConstifiedMixedOffset()) *
                    getByteSize(getElementTypeOrSelf(array)));
}

int64_t countWords(TypeRange types) {
  int64_t count = 0;
  for (Type type : types) {
    auto array = dyn_cast<MemRefType>(type);
    count += array ? 1 + 2 * array.getRank() : (getByteSize(type) + 7) / 8;
  }
  return count;
}

Value allocateWords(Emitter &e, int64_t count, std::optional<int64_t> fill) {
  // The emitter's own constants may come later in the block.
  auto b = ImplicitLocOpBuilder::atBlockBegin(e.getLoc(), &e.getEntryBlock());
  Type pointer = getPointerType(b);
  Type word = b.getI64Type();
  Value words = LLVM::AllocaOp::create(
      b, pointer, word, arith::ConstantIntOp::create(b, word, count));
  for (int32_t i = 0; fill && i < count; ++i) {
    Value address =
        LLVM::GEPOp::create(b, pointer, word, words, LLVM::GEPArg(i));
    LLVM::StoreOp::create(b, arith::ConstantIntOp::create(b, word, *fill),
                          address);
  }
  return words;
}

static void storeValue(Emitter &e, Value at, Value value) {
  auto storeAt = [&](int64_t byte, Value part) {
    LLVM::StoreOp::create(e, part, e.advance(at, byte));
  };
  Type type = value.getType();
  if (isa<MemRefType>(type)) {
    ArrayLayout layout(e, value);
    storeAt(0, layout.data);
    int64_t byte = 0;
    for (const Expr &word : llvm::concat<Expr>(layout.sizes, layout.strides))
      storeAt(byte += 8, e.get(word));
  } else if (isa<ComplexType>(type)) {
    storeAt(0, complex::ReOp::create(e, value));
    storeAt(getByteSize(type) / 2, complex::ImOp::create(e, value));
  } else if (type.isIntOrIndex()) {
    storeAt(0, createConversion(e, e.getLoc(), value, e.getI64Type(),
                                /*isUnsigned=*/true));
  } else {
    storeAt(0, value);
  }
}

static Value loadValue(Emitter &e, Value at, Type type) {
  auto loadAt = [&](int64_t byte, Type part) -> Value {
    return LLVM::LoadOp::create(e, part, e.advance(at, byte));
  };
  Location loc = e.getLoc();
  if (isa<ComplexType>(type)) {
    Value re = loadAt(0, getPartType(type));
    Value im = loadAt(getByteSize(type) / 2, getPartType(type));
    return complex::CreateOp::create(e, type, re, im);
  }
  if (type.isIntOrIndex())
    return createConversion(e, loc, loadAt(0, e.getI64Type()), type);
  auto array = dyn_cast<MemRefType>(type);
  if (!array)
    return loadAt(0, type);

  // The words hold the first element's address, whatever offset the type has.
  auto [strides, offset] = array.getStridesAndOffset();
  if (ShapedType::isDynamic(offset))
    offset = 0;
  Value base = e.advance(loadAt(0, getPointerType(e)),
                         -offset * getByteSize(array.getElementType()));
  auto descriptor = MemRefDescriptor::poison(
      e, loc, LLVMTypeConverter(e.getContext()).convertType(array));
  descriptor.setAllocatedPtr(e, loc, base);
  descriptor.setAlignedPtr(e, loc, base);
  descriptor.setConstantOffset(e, loc, offset);
  int64_t rank = array.getRank();
  for (int64_t axis = 0; axis < rank; ++axis) {
    descriptor.setSize(e, loc, axis, loadAt(8 * (1 + axis), e.getI64Type()));
    descriptor.setStride(e, loc, axis,
                         ShapedType::isDynamic(strides[axis])
                             ? loadAt(8 * (1 + rank + axis), e.getI64Type())
                             : e.get(strides[axis]));
  }
  return UnrealizedConversionCastOp::create(e, type, Value(descriptor))
      .getResult(0);
}

void storeWords(Emitter &e, Value words, ValueRange values) {
  int64_t next = 0;
  for (Value value : values) {
    storeValue(e, e.advance(words, 8 * next), value);
    next += countWords(value.getType());
  }
}

SmallVector<Value> loadWords(Emitter &e, Value words, TypeRange types) {
  SmallVector<Value> values;
  int64_t next = 0;
  for (Type type : types) {
    values.push_back(loadValue(e, e.advance(words, 8 * next), type));
    next += countWords(type);
  }
  return values;
}

Value packWords(Emitter &e, ValueRange values) {
  Value words = allocateWords(e, countWords(values.getTypes()));
  storeWords(e, words, values);
  return words;
}

/// The builtin module, or that of the device.
static Block *getModuleBody(Emitter &e) {
  return e.getEntryBlock().getParentOp()->getBlock();
}

Value callExternal(Emitter &e, StringRef name, Type result,
                   ValueRange arguments, size_t fixedArguments) {
  Operation *module = getModuleBody(e)->getParentOp();
  auto callee = dyn_cast_if_present<LLVM::LLVMFuncOp>(
      SymbolTable::lookupSymbolIn(module, name));
  if (!callee) {
    auto builder = OpBuilder::atBlockBegin(getModuleBody(e));
    callee = LLVM::LLVMFuncOp::create(
        builder, module->getLoc(), name,
        LLVM::LLVMFunctionType::get(
            result ? result : LLVM::LLVMVoidType::get(e.getContext()),
            llvm::to_vector(arguments.take_front(fixedArguments).getTypes()),
            fixedArguments != SIZE_MAX));
    callee.setNoUnwind(true);
  }
  auto call = LLVM::CallOp::create(e, callee, arguments);
  return result ? call.getResult() : Value();
}

void requireAddress(Emitter &e, Value address, const Twine &message) {
  e.require(!equal(e.make<LLVM::PtrToIntOp>(e.getI64Type(), address), 0),
            message);
}

Value moveTape(Emitter &e, Type type, bool pushes) {
  auto tile = dyn_cast<RankedTensorType>(type);
  int64_t bytes =
      tile ? tile.getNumElements() * getByteSize(tile.getElementType())
           : 8 * countWords(type);
  Value address =
      callExternal(e, pushes ? "tileRtPush" : "tileRtPop", getPointerType(e),
                   {e.get(bytes), e.get(llvm::xxh3_64bits(debugString(type)))});
  requireAddress(e, address,
                 pushes ? "not enough memory for the tape, whose limit is 4 GiB"
                        : "the tape does not end in a value of this type");
  return address;
}

void propagateFailure(Emitter &e) {
  // The runtime keeps the first message, so this one is never seen.
  e.require(equal(e(callExternal(e, "tileRtFailed", e.getI32Type(), {})), 0),
            "");
}

tilert::ElementType getRuntimeType(Type type) {
  // `index` is the one scalar that the runtime has no name for.
  return tilert::parseElementType(debugString(getElementTypeOrSelf(type)))
      .value_or(tilert::ElementType::I64);
}

/// As parts in their storage type, which is all that LLVM needs to know.
static DenseElementsAttr flatten(DenseElementsAttr dense) {
  Type part = getPartType(dense.getElementType());
  if (part.isIntOrIndex()) {
    unsigned bits = 8 * getByteSize(part);
    part = IntegerType::get(dense.getContext(), bits);
    dense = dense.mapValues(
        part, [&](const APInt &value) { return value.zext(bits); });
  }
  int64_t bytes = dense.getNumElements() * getByteSize(dense.getElementType());
  SmallVector<char> all;
  while (std::ssize(all) < bytes) // A splat holds its value once.
    llvm::append_range(all, dense.getRawData());
  return DenseElementsAttr::getFromRawBuffer(
      RankedTensorType::get(bytes / getByteSize(part), part), all);
}

Value getConstantAddress(Emitter &e, Attribute contents) {
  if (auto dense = dyn_cast<DenseElementsAttr>(contents))
    contents = flatten(dense);
  auto globals = getModuleBody(e)->getOps<LLVM::GlobalOp>();
  auto found = llvm::find_if(globals, [&](LLVM::GlobalOp global) {
    return global.getValueOrNull() == contents;
  });
  if (found != globals.end())
    return LLVM::AddressOfOp::create(e, *found);

  auto text = dyn_cast<StringAttr>(contents);
  auto dense = dyn_cast<DenseElementsAttr>(contents);
  Type type = text ? LLVM::LLVMArrayType::get(e.getI8Type(), text.size())
                   : LLVM::LLVMArrayType::get(dense.getElementType(),
                                              dense.getNumElements());
  auto builder = OpBuilder::atBlockBegin(getModuleBody(e));
  auto global = LLVM::GlobalOp::create(
      builder, e.getLoc(), type, /*isConstant=*/true, LLVM::Linkage::Private,
      "tile.constant." + std::to_string(llvm::range_size(globals)), contents,
      /*alignment=*/text ? 4 : 64);
  return LLVM::AddressOfOp::create(e, global);
}

} // namespace mlir::tile

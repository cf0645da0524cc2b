#include "ThreadEmitter.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::tile::device {

Tile::Tile(const Layout &layout, Type element,
           function_ref<Value(Index)> compute)
    : Tile(layout, element, Values()) {
  values = llvm::map_to_vector(indices, compute);
}

Value Tile::operator[](Index index) const {
  const Index *found = llvm::lower_bound(indices, index);
  return found != indices.end() && *found == index
             ? values[found - indices.begin()]
             : Value();
}

ThreadEmitter::ThreadEmitter(Location loc, Block *entry, const Target &target,
                             int64_t threads, int64_t launched)
    : Emitter(loc, entry), target(target), threads(threads),
      thread(*this, convert(gpu::ThreadIdOp::create(*this, gpu::Dimension::x,
                                                    getIndexAttr(launched)),
                            getI32Type())) {}

Expr ThreadEmitter::getWarp() {
  if (InsertionGuard guard(*this); !warp) {
    setInsertionPointAfterValue(*thread);
    warp = shuffle(*(thread >> kLaneBits), 0, /*isRelative=*/false);
  }
  return (*this)(warp);
}

Expr ThreadEmitter::weigh(ArrayRef<int64_t> weights) {
  Expr sum = 0;
  for (size_t first = 0, end = 1; first < weights.size(); first = end++) {
    if (weights[first] == 0)
      continue;
    while (end < weights.size() && weights[end] == 2 * weights[end - 1])
      ++end;
    sum =
        sum + ((thread >> first) & ((1 << (end - first)) - 1)) * weights[first];
  }
  return sum;
}

Expr ThreadEmitter::getCoordinate(const Layout &layout, int64_t axis) {
  return weigh(llvm::map_to_vector(layout.threads, [&](Index bit) {
    return layout.getCoordinate(bit, axis);
  }));
}

Expr ThreadEmitter::holdsElement(const Layout &layout, Index index) {
  Expr holds = 1;
  for (auto [axis, extent] : llvm::enumerate(layout.getShape()))
    if (layout.getCoordinate(index | layout.getThreadBits(), axis) >= extent)
      holds = holds & (getCoordinate(layout, axis) <
                       extent - layout.getCoordinate(index, axis));
  return holds;
}

Expr ThreadEmitter::widen(const Expr &number) {
  if (std::optional<int64_t> known = number.getConstant())
    return *known;
  return (*this)(convert(*number, getI64Type()));
}

/// The integer that holds a real number in memory.
static Type getStorageType(Type part) {
  return IntegerType::get(part.getContext(), 8 * getByteSize(part));
}

Values ThreadEmitter::pack(ArrayRef<Value> elements) {
  Values words;
  for (Value element : elements) {
    Values parts{element};
    if (isa<ComplexType>(element.getType()))
      parts = {createOrFold<complex::ReOp>(element),
               createOrFold<complex::ImOp>(element)};
    for (Value part : parts) {
      Type storage = getStorageType(part.getType());
      words.push_back(part.getType().isFloat()
                          ? *bitcast((*this)(part), storage)
                          : convert(part, storage, /*isUnsigned=*/true));
    }
  }
  int64_t bits = words[0].getType().getIntOrFloatBitWidth();
  int64_t group = std::min<int64_t>(32 / bits, std::ssize(words));
  if (group <= 1)
    return words;
  Values packed;
  for (ArrayRef<Value> rest = words; !rest.empty();) {
    Value vector = LLVM::PoisonOp::create(
        *this, VectorType::get(group, words[0].getType()));
    for (int64_t i = 0; i < group; ++i)
      vector = LLVM::InsertElementOp::create(*this, vector,
                                             rest.consume_front(), get(i));
    packed.push_back(
        LLVM::BitcastOp::create(*this, getIntegerType(group * bits), vector));
  }
  return packed;
}

Values ThreadEmitter::unpack(ArrayRef<Value> words, Type element) {
  Type part = getPartType(element);
  Type storage = getStorageType(part);
  Values parts;
  for (Value word : words) {
    int64_t group = getByteSize(word.getType()) / getByteSize(part);
    if (group > 1)
      word =
          LLVM::BitcastOp::create(*this, VectorType::get(group, storage), word);
    for (int64_t i = 0; i < group; ++i) {
      Value bits = group > 1
                       ? LLVM::ExtractElementOp::create(*this, word, get(i))
                       : word;
      parts.push_back(part.isFloat() ? *bitcast((*this)(bits), part)
                                     : convert(bits, part));
    }
  }
  if (part == element)
    return parts;
  Values elements;
  for (size_t i = 0; i < parts.size(); i += 2)
    elements.push_back(
        complex::CreateOp::create(*this, element, parts[i], parts[i + 1]));
  return elements;
}

Values ThreadEmitter::split(Value scalar) {
  Values words;
  for (Value word : pack(scalar)) {
    words.push_back(convert(word, getI32Type()));
    if (word.getType().isInteger(64))
      words.push_back(convert(*((*this)(word) >> 32), getI32Type()));
  }
  return words;
}

Value ThreadEmitter::join(ArrayRef<Value> words, Type scalar) {
  Type storage = getStorageType(getPartType(scalar));
  auto take = [&] {
    return (*this)(
        convert(words.consume_front(), storage, /*isUnsigned=*/true));
  };
  Values parts;
  while (!words.empty()) {
    Expr low = take();
    parts.push_back(*(storage.isInteger(64) ? low | (take() << 32) : low));
  }
  return unpack(parts, scalar)[0];
}

Value ThreadEmitter::shuffle(Value scalar, const Expr &lane, bool isRelative) {
  Values words = split(scalar);
  for (Value &word : words)
    word = gpu::ShuffleOp::create(*this, word, get(lane, getI32Type()),
                                  get(kWarpSize, getI32Type()),
                                  isRelative ? gpu::ShuffleMode::XOR
                                             : gpu::ShuffleMode::IDX)
               .getShuffleResult();
  return join(words, scalar.getType());
}

Value ThreadEmitter::toGlobal(Value address) {
  Type global = LLVM::LLVMPointerType::get(getContext(), 1);
  if (!address.getType().isInteger())
    address = LLVM::PtrToIntOp::create(*this, getI64Type(), address);
  return LLVM::IntToPtrOp::create(*this, global, address);
}

Value emitPTX(Emitter &e, StringRef code, StringRef constraints, Type result,
              ValueRange operands, bool hasEffects) {
  return LLVM::InlineAsmOp::create(
             e, result, operands, code, constraints, hasEffects,
             /*is_align_stack=*/false, LLVM::TailCallKind::None,
             LLVM::AsmDialectAttr(), ArrayAttr())
      .getRes();
}

std::string getConstraint(Value value) {
  Type type = value.getType();
  return type.isInteger(1)    ? "b"
         : type.isF32()       ? "f"
         : type.isInteger(32) ? "r"
                              : "l";
}

std::string listOperands(int64_t first, int64_t count) {
  return llvm::join(
      llvm::map_range(llvm::seq(first, first + count),
                      [](int64_t i) { return "$" + std::to_string(i); }),
      ",");
}

void ThreadEmitter::run(StringRef code, ValueRange operands) {
  emitPTX(*this, code,
          llvm::join(llvm::map_range(operands, getConstraint), ","), {},
          operands, /*hasEffects=*/true);
}

void fenceForWarpGroups(Emitter &e) {
  emitPTX(e, "fence.proxy.async.shared::cta;", "", {}, {}, /*hasEffects=*/true);
}

namespace {
/// An access that is written in PTX, since LLVM has none with a predicate and
/// would make a branch for each.
struct Predicated {
  Predicated(Value address, ArrayRef<Value> words)
      : count(words.size()), bits(words[0].getType().getIntOrFloatBitWidth()),
        isShared(
            cast<LLVM::LLVMPointerType>(address.getType()).getAddressSpace() ==
            3) {}

  std::string getSuffix() const {
    return llvm::formatv("{0}{1}.b{2}", isShared ? "shared" : "global",
                         count > 1 ? ".v" + std::to_string(count) : "", bits);
  }
  /// `pattern` for each word, with commas between. Its {0} is the word's
  /// number.
  std::string list(const char *pattern) const {
    return llvm::join(
        llvm::map_range(
            llvm::seq(count),
            [&](size_t i) { return llvm::formatv(false, pattern, i).str(); }),
        ",");
  }
  std::string getClass() const {
    return bits > 32 ? "l" : bits > 16 ? "r" : "h";
  }
  /// PTX has no registers of one byte.
  Values toRegisters(ThreadEmitter &e, Values words) const {
    if (bits == 8)
      words[0] = e.convert(words[0], e.getI16Type());
    return words;
  }

  size_t count;
  unsigned bits;
  bool isShared;
};
} // namespace

static int64_t countBytes(ArrayRef<Value> words) {
  return std::ssize(words) * getByteSize(words[0].getType());
}

Values ThreadEmitter::load(Value address, const Expr &wanted,
                           ArrayRef<Value> pads) {
  if (wanted.is(0))
    return Values(pads);
  Values words = pack(pads);
  Type word = words[0].getType();
  int64_t count = std::ssize(words);
  if (wanted.is(1)) {
    Value all = LLVM::LoadOp::create(
        *this, count > 1 ? VectorType::get(count, word) : word, address,
        countBytes(words));
    for (int64_t i = 0; i < count; ++i)
      words[i] =
          count > 1 ? LLVM::ExtractElementOp::create(*this, all, get(i)) : all;
    return unpack(words, pads[0].getType());
  }
  Predicated access(address, words);
  Values operands{*wanted, address};
  llvm::append_range(operands, access.toRegisters(*this, words));
  Type result = operands.back().getType();
  if (count > 1)
    result = LLVM::LLVMStructType::getLiteral(getContext(),
                                              SmallVector<Type>(count, result));
  Value all =
      emitPTX(*this,
              llvm::formatv("@${0} ld.{1} {{ {2} }, [${3}];", count,
                            access.getSuffix(), access.list("${0}"), count + 1)
                  .str(),
              access.list(("=" + access.getClass()).c_str()) + ",b,l," +
                  access.list("{0}"),
              result, operands, /*hasEffects=*/true);
  for (int64_t i = 0; i < count; ++i)
    words[i] = count > 1 ? LLVM::ExtractValueOp::create(*this, all, i)
                         : convert(all, word);
  return unpack(words, pads[0].getType());
}

void ThreadEmitter::store(Value address, const Expr &wanted,
                          ArrayRef<Value> elements) {
  if (wanted.is(0))
    return;
  Values words = pack(elements);
  int64_t count = std::ssize(words);
  if (wanted.is(1)) {
    Value all = words[0];
    if (count > 1)
      all =
          LLVM::PoisonOp::create(*this, VectorType::get(count, all.getType()));
    for (int64_t i = 0; count > 1 && i < count; ++i)
      all = LLVM::InsertElementOp::create(*this, all, words[i], get(i));
    LLVM::StoreOp::create(*this, all, address, countBytes(words));
    return;
  }
  Predicated access(address, words);
  Values operands = access.toRegisters(*this, words);
  operands.append({*wanted, address});
  emitPTX(*this,
          llvm::formatv("@${0} st.{1} [${2}], {{ {3} };", count,
                        access.getSuffix(), count + 1, access.list("${0}"))
              .str(),
          access.list(access.getClass().c_str()) + ",b,l", {}, operands,
          /*hasEffects=*/true);
}

} // namespace mlir::tile::device

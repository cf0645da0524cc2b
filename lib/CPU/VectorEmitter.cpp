#include "VectorEmitter.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::tile::cpu {

Arena::Handle Arena::allocate(int64_t bytes) {
  bytes = ceilDiv(bytes, kCacheLine) * kCacheLine;
  int64_t offset = 0;
  for (auto [start, length] : taken) {
    if (start - offset >= bytes)
      break;
    offset = start + length;
  }
  auto range = taken.emplace(offset, bytes).first;
  size = std::max(size, offset + bytes);
  return {&range->first,
          [this, range](const int64_t *) { taken.erase(range); }};
}

int64_t Arena::reserve(int64_t bytes) {
  bytes = ceilDiv(bytes, kCacheLine) * kCacheLine;
  taken.emplace(size, bytes);
  return std::exchange(size, size + bytes);
}

int64_t getWidth(Value value) {
  auto vector = dyn_cast<VectorType>(value.getType());
  return vector ? vector.getNumElements() : 0;
}

Value splat(Emitter &e, Value value, int64_t width) {
  if (getWidth(value) != 0)
    return value;
  return e.createOrFold<vector::BroadcastOp>(
      VectorType::get(width, value.getType()), value);
}

Value shuffle(Emitter &e, Value a, Value b, int64_t width,
              function_ref<int64_t(int64_t)> source) {
  return vector::ShuffleOp::create(
      e, a, b, llvm::map_to_vector(llvm::seq(width), source));
}

Value sliceLanes(Emitter &e, Value vector, int64_t first, int64_t width) {
  int64_t have = getWidth(vector);
  if (first == 0 && width == have)
    return vector;
  return shuffle(e, vector, vector, width,
                 [&](int64_t i) { return std::min(first + i, have - 1); });
}

Value concatLanes(Emitter &e, ArrayRef<Value> vectors) {
  if (vectors.size() == 1)
    return vectors.front();
  size_t half = (vectors.size() + 1) / 2;
  Value a = concatLanes(e, vectors.take_front(half));
  Value b = concatLanes(e, vectors.drop_front(half));
  // LLVM shuffles only vectors of one type.
  int64_t common = std::max(getWidth(a), getWidth(b));
  Value wideA = sliceLanes(e, a, 0, common);
  Value wideB = sliceLanes(e, b, 0, common);
  return shuffle(e, wideA, wideB, getWidth(a) + getWidth(b), [&](int64_t i) {
    return i < getWidth(a) ? i : i - getWidth(a) + common;
  });
}

std::pair<Value, Value> exchangeBlocks(Emitter &e, Value a, Value b,
                                       int64_t block) {
  int64_t width = getWidth(a);
  return {shuffle(e, a, b, width,
                  [&](int64_t i) { return i & block ? width + i - block : i; }),
          shuffle(e, a, b, width, [&](int64_t i) {
            return i & block ? width + i : i + block;
          })};
}

Expr anyLane(Emitter &e, const Expr &mask) {
  return e.make<vector::ReductionOp>(vector::CombiningKind::OR, *mask);
}

Value sumLanes(Emitter &e, Value vector) {
  int64_t width = getWidth(vector);
  if (width == 1)
    return vector;
  auto part = [&](int64_t first, int64_t count) {
    return sliceLanes(e, vector, first, count);
  };
  if (width % 2 != 0)
    return *(e(sumLanes(e, part(1, width - 1))) + e(part(0, 1)));
  return sumLanes(e, *(e(part(0, width / 2)) + e(part(width / 2, width / 2))));
}

void awaitTurn(Emitter &e) { callExternal(e, "tileRtAwaitTurn", {}, {}); }

void emitLocked(Emitter &e, function_ref<void()> update) {
  callExternal(e, "tileRtLock", {}, {});
  update();
  callExternal(e, "tileRtUnlock", {}, {});
}

bool needsLock(Operation *op) {
  std::optional<IndexedAccess> access = IndexedAccess::match(op);
  return access && access->kind && isArray(access->whole) && !isArraySum(op);
}

int64_t VectorEmitter::getNativeWidth(Type element) const {
  // Half precision is computed in f32.
  return target.vectorBytes /
         (isHalfType(element) ? 4 : getByteSize(getPartType(element)));
}

Lanes VectorEmitter::split(Value scalar) {
  if (!isa<ComplexType>(scalar.getType()))
    return {scalar};
  return {createOrFold<complex::ReOp>(scalar),
          createOrFold<complex::ImOp>(scalar)};
}

Value VectorEmitter::join(const Lanes &scalar) {
  if (scalar.size() == 1)
    return scalar[0];
  return complex::CreateOp::create(*this, ComplexType::get(scalar[0].getType()),
                                   scalar[0], scalar[1]);
}

Lanes VectorEmitter::splat(const Lanes &lanes, int64_t width) {
  return llvm::map_to_vector<2>(
      lanes, [&](Value part) { return cpu::splat(*this, part, width); });
}

Lanes VectorEmitter::convert(const Lanes &lanes, Type to, bool isUnsigned) {
  Lanes result = llvm::map_to_vector<2>(lanes, [&](Value part) {
    return createConversion(*this, getLoc(), part, getPartType(to), isUnsigned);
  });
  if (isa<ComplexType>(to) && result.size() == 1)
    result.push_back(get(0, result[0].getType()));
  return result;
}

Lanes VectorEmitter::getZeros(Type element, int64_t width) {
  return Lanes(isa<ComplexType>(element) ? 2 : 1,
               get(0, VectorType::get(width, getPartType(element))));
}

Expr VectorEmitter::getLaneNumbers(int64_t width, Type integer) {
  auto numbers = llvm::map_to_vector(llvm::seq(width), [&](int64_t i) {
    return APInt(integer.getIntOrFloatBitWidth(), i);
  });
  return constant(
      DenseElementsAttr::get(VectorType::get(width, integer), numbers));
}

static Type getStorageType(Type part) {
  if (!part.isIntOrIndex())
    return part;
  return IntegerType::get(part.getContext(), 8 * getByteSize(part));
}

Value VectorEmitter::loadVector(Value address, VectorType type, Value mask,
                                Value others) {
  int64_t width = type.getNumElements();
  int64_t full = roundUpToPowerOf2(width);
  auto alignment = static_cast<unsigned>(getByteSize(type.getElementType()));
  if (mask)
    return LLVM::MaskedLoadOp::create(*this, type, address, mask, others,
                                      alignment);
  if (width == full || !target.hasAVX512)
    return LLVM::LoadOp::create(*this, type, address, alignment);
  VectorType fullType = VectorType::get(full, type.getElementType());
  Value loaded = loadVector(address, fullType,
                            *(getLaneNumbers(full, getI32Type()) < width),
                            get(0, fullType));
  return sliceLanes(*this, loaded, 0, width);
}

void VectorEmitter::storeVector(Value address, Value vector, Value mask) {
  int64_t width = getWidth(vector);
  int64_t full = roundUpToPowerOf2(width);
  auto alignment =
      static_cast<unsigned>(getByteSize(getElementTypeOrSelf(vector)));
  if (mask)
    LLVM::MaskedStoreOp::create(*this, vector, address, mask, alignment);
  else if (width == full || !target.hasAVX512)
    LLVM::StoreOp::create(*this, vector, address, alignment);
  else
    storeVector(address, sliceLanes(*this, vector, 0, full),
                *(getLaneNumbers(full, getI32Type()) < width));
}

Expr VectorEmitter::getMask(Type element, int64_t width, const Expr &count) {
  int64_t parts = isa<ComplexType>(element) ? 2 : 1;
  Value bound = convert({get(count * parts)}, getI32Type())[0];
  return getLaneNumbers(width * parts, getI32Type()) <
         (*this)(cpu::splat(*this, bound, width * parts));
}

Lanes VectorEmitter::load(Value address, Type element, int64_t width,
                          Value mask, const Lanes &others) {
  Type part = getPartType(element);
  Type storage = getStorageType(part);
  int64_t parts = part == element ? 1 : 2;
  Lanes lanes;
  if (width == 0) {
    for (int64_t i = 0; i < parts; ++i)
      lanes.push_back(LLVM::LoadOp::create(
          *this, storage, advance(address, i * getByteSize(part))));
    return convert(lanes, element);
  }
  Value all = loadVector(address, VectorType::get(width * parts, storage), mask,
                         mask ? toStorage(splat(others, width)) : Value());
  if (parts == 1)
    return convert({all}, element);
  for (int64_t i = 0; i < parts; ++i)
    lanes.push_back(shuffle(*this, all, all, width,
                            [&](int64_t lane) { return 2 * lane + i; }));
  return lanes;
}

Value VectorEmitter::toStorage(const Lanes &lanes) {
  if (lanes.size() == 1)
    return createConversion(*this, getLoc(), lanes[0],
                            getStorageType(getElementTypeOrSelf(lanes[0])),
                            /*isUnsigned=*/true);
  int64_t width = getWidth(lanes[0]);
  return shuffle(*this, lanes[0], lanes[1], 2 * width,
                 [&](int64_t i) { return i / 2 + i % 2 * width; });
}

void VectorEmitter::store(Value address, const Lanes &lanes, Value mask) {
  storeVector(address, toStorage(splat(lanes, 1)), mask);
}

void VectorEmitter::addTo(Value address, Type element, const Lanes &lanes,
                          Value mask) {
  int64_t width = getWidth(lanes[0]);
  Lanes sum = load(address, element, width, mask, getZeros(element, width));
  for (auto [part, more] : llvm::zip(sum, lanes))
    part = *((*this)(part) + (*this)(more));
  store(address, sum, mask);
}

void VectorEmitter::stream(Value address, Type element, const Lanes &lanes,
                           const Expr &count) {
  hasStreams = true;
  Value all = toStorage(lanes);
  int64_t partBytes = getByteSize(getPartType(element));
  int64_t bytes = getWidth(all) * partBytes;
  auto storePieces = [&](int64_t size) {
    for (int64_t byte = 0; byte < bytes; byte += size)
      when(count * getByteSize(element) > byte, [&] {
        LLVM::StoreOp::create(
            *this, sliceLanes(*this, all, byte / partBytes, size / partBytes),
            advance(address, byte), size, /*isVolatile=*/false,
            /*isNonTemporal=*/true);
      });
  };
  Expr isAligned = 0;
  if (target.vectorBytes == kCacheLine && bytes % kCacheLine == 0 &&
      count.getConstant())
    isAligned = equal(
        make<LLVM::PtrToIntOp>(getI64Type(), address) & (kCacheLine - 1), 0);
  when(
      isAligned, [&] { storePieces(kCacheLine); },
      [&] { storePieces(kStreamAlignment); });
}

void VectorEmitter::finishStreams() {
  if (hasStreams)
    LLVM::CallIntrinsicOp::create(*this, getStringAttr("llvm.x86.sse.sfence"),
                                  ValueRange());
}

void VectorEmitter::prefetch(Value address, bool forWriting, bool intoL1) {
  LLVM::Prefetch::create(*this, address, forWriting, /*hint=*/intoL1 ? 3 : 2,
                         /*cache=*/1);
}

SmallVector<Value> VectorEmitter::transpose(ArrayRef<Value> rows) {
  int64_t height = std::ssize(rows);
  int64_t width = getWidth(rows.front());
  int64_t side = std::min(height, width);
  // Exchanging the off-diagonal blocks at every scale transposes each square.
  SmallVector<Value> matrix(rows);
  for (int64_t block = side / 2; block >= 1; block /= 2)
    for (int64_t row = 0; row < height; ++row)
      if (!(row & block))
        std::tie(matrix[row], matrix[row + block]) =
            exchangeBlocks(*this, matrix[row], matrix[row + block], block);
  return llvm::map_to_vector(llvm::seq(width), [&](int64_t column) {
    SmallVector<Value> pieces;
    for (int64_t row = column % side; row < height; row += side)
      pieces.push_back(
          sliceLanes(*this, matrix[row], column - column % side, side));
    return concatLanes(*this, pieces);
  });
}

void VectorEmitter::forEachVector(int64_t extent, int64_t width, int64_t unroll,
                                  function_ref<void(Expr, int64_t)> body) {
  int64_t step = width * unroll;
  int64_t looped = extent / step * step;
  loop(0, looped, step, [&](Expr first) {
    for (int64_t i = 0; i < step; i += width)
      body(first + i, width);
  });
  for (int64_t first = looped; first < extent; first += width)
    body(first, std::min(width, extent - first));
}

} // namespace mlir::tile::cpu

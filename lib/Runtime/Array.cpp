#include "TileDialect/Runtime/Array.h"

#include "TileDialect/Runtime/Error.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace tilert {

namespace {
struct TypeInfo {
  std::string_view name;
  int64_t bytes;
};
} // namespace

/// In the order of ElementType.
static constexpr auto kTypes = std::to_array<TypeInfo>({{"i1", 1},
                                                        {"i8", 1},
                                                        {"i16", 2},
                                                        {"i32", 4},
                                                        {"i64", 8},
                                                        {"f16", 2},
                                                        {"bf16", 2},
                                                        {"f32", 4},
                                                        {"f64", 8},
                                                        {"complex<f32>", 8},
                                                        {"complex<f64>", 16}});

std::string_view getName(ElementType type) {
  return kTypes[std::to_underlying(type)].name;
}

int64_t getByteSize(ElementType type) {
  return kTypes[std::to_underlying(type)].bytes;
}

std::optional<ElementType> parseElementType(std::string_view name) {
  const auto *found = std::ranges::find(kTypes, name, &TypeInfo::name);
  if (found == kTypes.end())
    return std::nullopt;
  return static_cast<ElementType>(found - kTypes.begin());
}

ElementType getPartType(ElementType type) {
  if (!isComplex(type))
    return type;
  return type == ElementType::ComplexF32 ? ElementType::F32 : ElementType::F64;
}

static constexpr int64_t kAlignment = 64;

/// One plain allocation holds the count and the bytes. That is much faster than
/// an aligned one and a separate count.
static std::shared_ptr<std::byte> allocateFewBytes(int64_t bytes) try {
  size_t room = std::max<int64_t>(bytes, 0) + kAlignment;
  auto block = std::make_shared_for_overwrite<std::byte[]>(room);
  void *first = block.get();
  std::align(kAlignment, 1, first, room);
  return {std::move(block), static_cast<std::byte *>(first)};
} catch (const std::bad_alloc &) {
  return nullptr;
}

std::shared_ptr<std::byte> allocateBytes(int64_t bytes) {
  constexpr int64_t kFewBytes = 64 << 10;
  if (bytes < kFewBytes)
    return allocateFewBytes(bytes);
  // Large arrays ask for huge pages, as NumPy's do: they spare the TLB.
  constexpr int64_t kHugePage = 2 << 20;
  bool isLarge = bytes >= kHugePage;
  void *memory = nullptr;
  if (posix_memalign(&memory, isLarge ? kHugePage : kAlignment, bytes) != 0)
    return nullptr;
  if (isLarge)
    madvise(memory, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte *>(memory), std::free};
}

void setRowMajorStrides(std::span<const int64_t> shape,
                        std::span<int64_t> strides) {
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
}

std::vector<int64_t> getRowMajorStrides(std::span<const int64_t> shape) {
  std::vector<int64_t> strides(shape.size());
  setRowMajorStrides(shape, strides);
  return strides;
}

std::optional<int64_t> countBytes(std::span<const int64_t> shape,
                                  int64_t elementBytes) {
  // The other extents of an empty array must not overflow its strides either.
  int64_t bytes = elementBytes;
  for (int64_t extent : shape)
    if (extent < 0 ||
        __builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes))
      return std::nullopt;
  return std::ranges::count(shape, 0) ? 0 : bytes;
}

std::optional<Placement> placeAxes(std::span<const int64_t> shape,
                                   std::span<int64_t> strides) {
  Placement placement{1, 0};
  for (bool chooses : {false, true})
    for (size_t axis = shape.size(); axis-- > 0;) {
      if ((strides[axis] == kDynamic) != chooses)
        continue;
      if (chooses)
        strides[axis] = placement.size;
      int64_t reach = 0;
      if (__builtin_mul_overflow(std::abs(strides[axis]),
                                 std::max<int64_t>(shape[axis] - 1, 0),
                                 &reach) ||
          __builtin_add_overflow(placement.size, reach, &placement.size))
        return std::nullopt;
      placement.origin += strides[axis] < 0 ? reach : 0;
    }
  return std::ranges::count(shape, 0) ? Placement{0, 0} : placement;
}

bool overlapsItself(std::span<const int64_t> shape,
                    std::span<const int64_t> strides) {
  if (std::ranges::count(shape, 0))
    return false;
  // Each axis must step past all that the axes with smaller strides reach.
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t reach = 0;
    for (size_t other = 0; other < shape.size(); ++other)
      if (other != axis && std::abs(strides[other]) <= std::abs(strides[axis]))
        reach += (shape[other] - 1) * std::abs(strides[other]);
    if (shape[axis] > 1 && std::abs(strides[axis]) <= reach)
      return true;
  }
  return false;
}

template <int64_t Bytes>
static void copyAxes(Strided to, Strided from, std::span<const int64_t> shape) {
  if (shape.empty()) {
    std::memcpy(to.data, from.data, Bytes);
    return;
  }
  // A column-major target is written in its own order.
  if (shape.size() == 2 && to.strides[0] == 1 && to.strides[1] != 1) {
    auto turn = [](std::span<const int64_t> pair) {
      return std::array{pair[1], pair[0]};
    };
    return copyAxes<Bytes>({to.data, turn(to.strides)},
                           {from.data, turn(from.strides)}, turn(shape));
  }
  // Rows that follow one another in both arrays are one long row.
  if (shape.size() == 2 && to.strides[0] == shape[1] * to.strides[1] &&
      from.strides[0] == shape[1] * from.strides[1])
    return copyAxes<Bytes>({to.data, to.strides.subspan(1)},
                           {from.data, from.strides.subspan(1)},
                           std::array{shape[0] * shape[1]});
  int64_t count = shape[0];
  int64_t toStep = to.strides[0] * Bytes;
  int64_t fromStep = from.strides[0] * Bytes;
  if (shape.size() > 1) {
    for (int64_t i = 0; i < count; ++i)
      copyAxes<Bytes>({to.data + i * toStep, to.strides.subspan(1)},
                      {from.data + i * fromStep, from.strides.subspan(1)},
                      shape.subspan(1));
  } else if (toStep == Bytes && fromStep == Bytes) {
    std::memcpy(to.data, from.data, count * Bytes);
  } else if (toStep == Bytes && fromStep == 0) {
    using Element = std::array<std::byte, Bytes>;
    Element value = *reinterpret_cast<Element *>(from.data);
    if (value == Element())
      std::memset(to.data, 0, count * Bytes);
    else
      std::fill_n(reinterpret_cast<Element *>(to.data), count, value);
  } else {
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(to.data + i * toStep, from.data + i * fromStep, Bytes);
  }
}

void copyElements(Strided to, Strided from, std::span<const int64_t> shape,
                  int64_t elementBytes) {
  if (std::ranges::count(shape, 0))
    return;
  switch (elementBytes) {
  case 1:
    return copyAxes<1>(to, from, shape);
  case 2:
    return copyAxes<2>(to, from, shape);
  case 4:
    return copyAxes<4>(to, from, shape);
  case 8:
    return copyAxes<8>(to, from, shape);
  default:
    return copyAxes<16>(to, from, shape);
  }
}

std::optional<Array> Array::allocate(ElementType type,
                                     std::vector<int64_t> shape) {
  std::optional<int64_t> bytes = countBytes(shape, getByteSize(type));
  std::shared_ptr<std::byte> storage = bytes ? allocateBytes(*bytes) : nullptr;
  if (!storage)
    return std::nullopt;
  std::vector<int64_t> strides = getRowMajorStrides(shape);
  return Array{type, std::move(shape), std::move(strides), storage.get(),
               storage};
}

int64_t ArrayView::getNumElements() const {
  return countBytes(shape, 1).value_or(0);
}

bool ArrayView::isContiguous() const {
  int64_t expected = 1;
  for (size_t axis = shape.size(); axis-- > 0; expected *= shape[axis])
    if (shape[axis] != 1 && strides[axis] != expected)
      return getNumElements() == 0;
  return true;
}

Array ArrayView::toArray() const {
  return {type,
          {shape.begin(), shape.end()},
          {strides.begin(), strides.end()},
          data,
          nullptr};
}

void checkAlike(const ArrayView &to, const ArrayView &from) {
  if (to.type != from.type || !std::ranges::equal(to.shape, from.shape))
    refuse("cannot copy " + from.describe() + " to " + to.describe());
}

void Array::copyFrom(const ArrayView &source) const {
  copyElements({data, strides}, {source.data, source.strides}, shape,
               getByteSize(type));
}

std::string ArrayView::describe() const {
  std::string text;
  for (int64_t extent : shape)
    text += std::to_string(extent) + "x";
  return text.append(getName(type));
}

} // namespace tilert

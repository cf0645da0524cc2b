// Copies and fills. One kernel does all of them on the device, so that they too
// are dropped after a launch that failed.

#include "../PackedArray.h"
#include "Driver.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace tilert::cuda {

/// The parameter of the kernel, which knows the offsets of the fields.
struct CopyJob {
  /// Steps are in bytes.
  struct Axis {
    int64_t size;
    int64_t toStep;
    int64_t fromStep;
  };
  /// An array's axes, and that of the bytes in an element.
  static constexpr size_t kMostAxes = 9;

  CopyJob(Strided target, Strided source, std::span<const int64_t> shape,
          int64_t elementBytes);

  /// Null if no launch can have failed.
  const void *status = nullptr;
  std::byte *to;
  /// Null to fill with `pattern`.
  std::byte *from;
  /// How many pieces there are, and the bytes in each: 1 to 16.
  int64_t count = 1;
  int64_t width;
  std::byte pattern[16]{};
  /// From the innermost. The outermost has size 0, as it takes what is left.
  Axis axes[kMostAxes]{};
};

const char *const kCopyPTX = R"(
.version 8.0
.target sm_80
.address_size 64
.visible .global .align 16 .b8 tile_statuses[65536];
.visible .entry tile_copy(.param .align 8 .b8 job[272]) {
  .reg .pred %p, %copies, %is<5>;
  .reg .b32 %block, %threads, %thread, %blocks;
  .reg .b64 %status, %count, %width, %low, %high, %index, %stride, %rest, %at;
  .reg .b64 %to, %from, %axis, %size, %step, %next;
  ld.param.u64 %status, [job];
  setp.eq.u64 %p, %status, 0;
  @%p bra START;
  ld.global.u64 %status, [%status];
  setp.ne.u64 %p, %status, 0;
  @%p ret;
START:
  ld.param.u64 %count, [job+24];
  ld.param.u64 %width, [job+32];
  ld.param.u64 %low, [job+40];
  ld.param.u64 %high, [job+48];
  setp.eq.u64 %is0, %width, 1;
  setp.eq.u64 %is1, %width, 2;
  setp.eq.u64 %is2, %width, 4;
  setp.eq.u64 %is3, %width, 8;
  setp.eq.u64 %is4, %width, 16;
  mov.u32 %block, %ctaid.x;
  mov.u32 %blocks, %nctaid.x;
  mov.u32 %thread, %tid.x;
  mov.u32 %threads, %ntid.x;
  cvt.u64.u32 %index, %thread;
  mad.wide.u32 %index, %block, %threads, %index;
  mul.wide.u32 %stride, %blocks, %threads;
PIECE:
  setp.ge.u64 %p, %index, %count;
  @%p ret;
  ld.param.u64 %to, [job+8];
  ld.param.u64 %from, [job+16];
  setp.ne.u64 %copies, %from, 0;
  mov.u64 %rest, %index;
  mov.u64 %axis, job;
AXIS:
  ld.param.u64 %size, [%axis+56];
  mov.u64 %at, %rest;
  setp.eq.u64 %p, %size, 0;
  @%p bra STEP;
  div.u64 %rest, %at, %size;
  mul.lo.u64 %next, %rest, %size;
  sub.u64 %at, %at, %next;
STEP:
  ld.param.u64 %step, [%axis+64];
  mad.lo.u64 %to, %at, %step, %to;
  ld.param.u64 %step, [%axis+72];
  mad.lo.u64 %from, %at, %step, %from;
  add.u64 %axis, %axis, 24;
  @!%p bra AXIS;
  @!%copies bra STORE;
  @%is0 ld.global.u8 %low, [%from];
  @%is1 ld.global.u16 %low, [%from];
  @%is2 ld.global.u32 %low, [%from];
  @%is3 ld.global.u64 %low, [%from];
  @%is4 ld.global.v2.u64 {%low, %high}, [%from];
STORE:
  @%is0 st.global.u8 [%to], %low;
  @%is1 st.global.u16 [%to], %low;
  @%is2 st.global.u32 [%to], %low;
  @%is3 st.global.u64 [%to], %low;
  @%is4 st.global.v2.u64 [%to], {%low, %high};
  add.u64 %index, %index, %stride;
  bra PIECE;
}
)";
static_assert(kMostStreams * sizeof(TileDeviceStatus) == 65536);
static_assert(sizeof(CopyJob) == 272 && offsetof(CopyJob, axes) == 56);

CopyJob::CopyJob(Strided target, Strided source, std::span<const int64_t> shape,
                 int64_t elementBytes)
    : to(target.data), from(source.data) {
  if (shape.size() >= kMostAxes)
    refuse("an array on the GPU has at most 8 axes");
  std::vector<Axis> all;
  for (size_t i = 0; i < shape.size(); ++i)
    if (shape[i] != 1)
      all.push_back({shape[i], target.strides[i] * elementBytes,
                     source.strides[i] * elementBytes});
  std::ranges::sort(all, {}, [](Axis axis) { return std::abs(axis.toStep); });
  Axis *last = axes;
  *last = {elementBytes, 1, 1};
  for (Axis axis : all)
    if (axis.toStep == last->size * last->toStep &&
        axis.fromStep == last->size * last->fromStep)
      last->size *= axis.size;
    else
      *++last = axis;

  uint64_t bits = 16 | std::bit_cast<uint64_t>(to) |
                  std::bit_cast<uint64_t>(from) | axes[0].size;
  for (const Axis &axis : std::span(axes + 1, last + 1))
    bits |= axis.toStep | axis.fromStep;
  width = int64_t{1} << std::countr_zero(bits);
  axes[0] = {axes[0].size / width, width, width};
  for (const Axis &axis : std::span(axes, last + 1))
    count *= axis.size;
  last->size = 0;
}

void Stream::runCopy(CopyJob &job) {
  constexpr int64_t kThreads = 256;
  constexpr int64_t kMostBlocks = 1 << 20;
  if (job.count == 0)
    return;
  job.status = isInDoubt() ? status : nullptr;
  void *parameter = &job;
  device->use().launch(device->copyKernel,
                       std::min((job.count - 1) / kThreads + 1, kMostBlocks), 1,
                       1, kThreads, 1, 1, 0, handle.get(), &parameter, nullptr);
}

void Stream::copy(Strided to, Strided from, std::span<const int64_t> shape,
                  int64_t elementBytes) {
  CopyJob job(to, from, shape, elementBytes);
  runCopy(job);
}

void Stream::fill(Strided to, const void *value, std::span<const int64_t> shape,
                  int64_t elementBytes) {
  CopyJob job(to, {nullptr, to.strides}, shape, elementBytes);
  if (job.width < elementBytes)
    refuse("an array on the GPU must be aligned to its element's size");
  for (size_t byte = 0; byte < sizeof job.pattern; byte += elementBytes)
    std::memcpy(job.pattern + byte, value, elementBytes);
  runCopy(job);
}

Array Stream::allocateLike(const ArrayView &model,
                           std::vector<int64_t> strides) {
  int64_t elementBytes = getByteSize(model.type);
  std::optional<Placement> placement = placeAxes(model.shape, strides);
  std::optional<int64_t> bytes =
      placement ? countBytes({&placement->size, 1}, elementBytes)
                : std::nullopt;
  std::shared_ptr<std::byte> memory = bytes ? allocate(*bytes) : nullptr;
  if (!memory)
    throw Error(TileOutOfMemory,
                "the GPU has not enough memory for " + model.describe());
  Array array = model.toArray();
  array.strides = std::move(strides);
  array.data = memory.get() + placement->origin * elementBytes;
  array.storage = memory;
  return array;
}

static Array allocateOnHost(const ArrayView &model) {
  std::optional<Array> array =
      Array::allocate(model.type, model.toArray().shape);
  if (!array)
    throw Error(TileOutOfMemory, "not enough memory for " + model.describe());
  return *array;
}

/// The bytes that a transfer moves.
static int64_t countMoved(const ArrayView &to, const ArrayView &from) {
  checkAlike(to, from);
  return to.getNumElements() * getByteSize(to.type);
}

void Stream::waitUnlessPinned(const void *host) {
  const Driver &driver = device->use();
  unsigned flags = 0;
  if (!isCapturing() && !driver.getPinnedFlags.succeeds(&flags, host))
    driver.synchronizeStream(handle.get());
}

void Stream::upload(const ArrayView &to, const ArrayView &from) {
  int64_t bytes = countMoved(to, from);
  if (bytes == 0)
    return;
  if (!from.isContiguous()) {
    if (isCapturing())
      refuse("a graph cannot hold a copy from a strided host array");
    Array packed = allocateOnHost(from);
    packed.copyFrom(from);
    upload(to, packed);
  } else if (!to.isContiguous()) {
    Array packed = allocateLike(to, getRowMajorStrides(to.shape));
    upload(packed, from);
    copy({to.data, to.strides}, {packed.data, packed.strides}, to.shape,
         getByteSize(to.type));
  } else {
    device->use().upload(to.data, from.data, bytes, handle.get());
    waitUnlessPinned(from.data);
  }
}

Array Stream::upload(const ArrayView &from) {
  Array to = allocateLike(from, from.toArray().strides);
  upload(to, from);
  return to;
}

void Stream::download(const ArrayView &to, const ArrayView &from) {
  int64_t bytes = countMoved(to, from);
  if (bytes == 0)
    return;
  if (!from.isContiguous()) {
    Array packed = allocateLike(from, getRowMajorStrides(from.shape));
    copy({packed.data, packed.strides}, {from.data, from.strides}, from.shape,
         getByteSize(from.type));
    download(to, packed);
  } else if (!to.isContiguous()) {
    Array packed = allocateOnHost(to);
    read(packed.data, from.data, bytes);
    to.toArray().copyFrom(packed);
  } else {
    device->use().download(to.data, from.data, bytes, handle.get());
    waitUnlessPinned(to.data);
  }
}

void Stream::copyFromPeer(const ArrayView &to, const ArrayView &from) {
  int64_t bytes = countMoved(to, from);
  if (bytes == 0)
    return;
  // The driver's copy would not be dropped after a failure.
  if (to.isContiguous() && from.isContiguous() && !isInDoubt())
    return device->use().copy(to.data, from.data, bytes, handle.get());
  // No kernel here may read the other GPU, so the gaps come along.
  Array near = allocateLike(from, from.toArray().strides);
  PackedArray range(from);
  device->use().copy(near.storage.get(), range.begin, range.end - range.begin,
                     handle.get());
  copy({to.data, to.strides}, {near.data, near.strides}, to.shape,
       getByteSize(to.type));
}

} // namespace tilert::cuda

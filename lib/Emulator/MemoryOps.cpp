// Loads, stores, atomics and asynchronous copies. One warp runs at a time, so
// memory orders and cache hints change nothing.

#include "Access.h"

#include <algorithm>
#include <cstring>

namespace tileemu {

using Word = uint64_t;

static void skipHints(Decoder &d) {
  while (d.takeOneOf({"weak",
                      "volatile",
                      "relaxed",
                      "acquire",
                      "release",
                      "acq_rel",
                      "cta",
                      "gpu",
                      "sys",
                      "nc",
                      "ca",
                      "cg",
                      "cs",
                      "lu",
                      "cv",
                      "wb",
                      "wt",
                      "L1::evict_first",
                      "L1::evict_last",
                      "L1::evict_normal",
                      "L1::no_allocate",
                      "L2::64B",
                      "L2::128B",
                      "L2::256B"}) >= 0) {
  }
}

static void classify(Decoder &d, std::optional<Window> space) {
  if (space == Window::Shared)
    d.instruction.kind = TileEmulatorShared;
  else if (space == Window::Local)
    d.instruction.kind = TileEmulatorLocal;
  else if (space != Window::Parameters)
    d.instruction.kind = TileEmulatorGlobal;
}

static void decodeTransfer(Decoder &d) {
  skipHints(d);
  std::optional<Window> space = takeSpace(d);
  classify(d, space);
  size_t count = size_t{1} << (d.takeOneOf({"v2", "v4"}) + 1);
  Type type = d.takeType();
  size_t size = type.getBytes();
  bool stores = d.getOpcode() == "st";
  std::vector<Slot> slots = stores ? std::vector<Slot>() : d.takeTargets();
  Address address(d, space);
  if (stores)
    slots = d.takeSources(type);
  if (slots.size() != count || size == 0 || count * size > 16)
    d.reject();
  d.instruction.run = [=](Warp &warp, Mask lanes) {
    Request request(warp, count * size);
    warp.forEach(lanes, [&](int lane) {
      std::array<std::byte, 16> data;
      if (!stores)
        request.read(address.get(warp), data.data());
      for (size_t i = 0; i < count; ++i) {
        Word &value = warp[slots[i]][lane];
        if (stores) {
          std::memcpy(&data[i * size], &value, size);
        } else {
          std::memcpy(&value, &data[i * size], size);
          value = type.extend(value);
        }
      }
      if (stores)
        request.write(address.get(warp), data.data());
    });
    request.finish();
  };
}

static Word addFloats(Type type, Word a, Word b, bool flushes) {
  auto clean = [&](double x) { return flushes ? type.flush(x) : x; };
  Word sum = 0;
  for (int shift = 0; shift < type.bits * type.count; shift += type.bits)
    sum |= type.encode(clean(clean(type.decode(a >> shift)) +
                             clean(type.decode(b >> shift))))
           << shift;
  return sum;
}

/// `red` of several floats, in global memory.
static void decodeVectorAddition(Decoder &d, size_t count) {
  d.requireOneOf({"add"});
  d.take("noftz");
  Type type = d.takeType();
  Address address(d, Window::Global);
  std::vector<Slot> slots = d.takeSources(type);
  size_t size = type.getBytes();
  if (d.getOpcode() != "red" || !type.isFloat() || size > 4 ||
      slots.size() != count)
    d.reject();
  d.instruction.run = [=](Warp &warp, Mask lanes) {
    Request request(warp, count * size);
    warp.forEach(lanes, [&](int lane) {
      std::byte *memory = request.update(address.get(warp));
      for (size_t i = 0; i < count; ++i) {
        Word sum = 0;
        std::memcpy(&sum, memory + i * size, size);
        sum = addFloats(type, sum, warp[slots[i]][lane], type.bits == 32);
        std::memcpy(memory + i * size, &sum, size);
      }
    });
    request.finish();
  };
}

static void decodeAtomic(Decoder &d) {
  skipHints(d);
  std::optional<Window> space = takeSpace(d);
  classify(d, space);
  if (int vector = d.takeOneOf({"v2", "v4"}); vector >= 0)
    return decodeVectorAddition(d, size_t{2} << vector);
  enum : uint8_t { Add, Min, Max, And, Or, Xor, Exchange, Swap };
  int kind =
      d.requireOneOf({"add", "min", "max", "and", "or", "xor", "exch", "cas"});
  d.take("noftz");
  Type type = d.takeType();
  if (type.isFloat() && kind != Add)
    d.reject();
  Slot target =
      d.getOpcode() == "atom" ? d.takeTarget() : d.linker.getRegister("_");
  Address address(d, space);
  Slot first = d.takeSource(type);
  Slot second = kind == Swap ? d.takeSource(type) : first;
  d.instruction.run = [=](Warp &warp, Mask lanes) {
    Request request(warp, type.getBytes());
    warp.forEach(lanes, [&](int lane) {
      uint64_t at = address.get(warp);
      std::byte *memory = request.update(at);
      Word old = 0;
      std::memcpy(&old, memory, type.getBytes());
      old = type.extend(old);
      Word b = type.extend(warp[first][lane]);
      bool isLess = type.isSigned()
                        ? static_cast<int64_t>(b) < static_cast<int64_t>(old)
                        : b < old;
      // In global memory, f32 additions flush subnormal numbers to zero.
      Word next =
          type.isFloat()
              ? addFloats(type, old, b,
                          type.bits == 32 && at < getBase(Window::Shared))
              : std::array{old + b,
                           isLess ? b : old,
                           isLess ? old : b,
                           old & b,
                           old | b,
                           old ^ b,
                           b,
                           old == b ? warp[second][lane] : old}[kind];
      std::memcpy(memory, &next, type.getBytes());
      warp[target][lane] = old;
    });
    request.finish();
  };
}

static void decodeAddressConversion(Decoder &d) {
  bool leavesGeneric = d.take("to");
  std::optional<Window> space = takeSpace(d);
  if (!space)
    d.reject();
  d.requireOneOf({"u64"});
  Word base = space == Window::Global ? 0 : getBase(*space);
  d.define({kU64}, [=](Word a) { return leavesGeneric ? a - base : a + base; });
}

static void readSource(Warp &warp, AsyncCopy &copy) {
  if (copy.sourceBytes != 0)
    std::copy_n(warp.block.launch.global.touch(copy.source, copy.sourceBytes,
                                               /*changes=*/false),
                copy.sourceBytes, copy.data.data());
}

static void decodeCopyStart(Decoder &d) {
  skipHints(d);
  d.requireOneOf({"shared", "shared::cta"});
  d.requireOneOf({"global"});
  d.instruction.kind = TileEmulatorGlobal;
  Address target(d, Window::Shared);
  Address source(d, std::nullopt);
  auto bytes = static_cast<uint32_t>(d.takeOperand().bits);
  if (bytes != 4 && bytes != 8 && bytes != 16)
    d.reject();
  // A predicate in place of the size says to read nothing.
  bool isFlag = d.hasOperand() && d.linker.isPredicate(d.peekOperand().name);
  Slot present =
      d.hasOperand() ? d.takeSource(kU32) : d.linker.getConstant(bytes);
  d.instruction.run = [=](Warp &warp, Mask lanes) {
    Request reads(warp, bytes);
    Request writes(warp, bytes);
    warp.forEach(lanes, [&](int lane) {
      auto given = static_cast<uint32_t>(warp[present][lane]);
      AsyncCopy copy{source.get(warp),
                     static_cast<uint32_t>(target.get(warp)),
                     isFlag ? bytes * (~given & 1) : given,
                     bytes,
                     {}};
      if (copy.sourceBytes > bytes)
        fail("a copy of ", bytes, " bytes cannot read ", copy.sourceBytes);
      if (copy.sourceBytes != 0)
        reads.note(copy.source);
      writes.note(target.get(warp));
      readSource(warp, copy);
      warp.block.shared.startCopy(copy.target, bytes, warp.getMoment());
      if (warp.copies[lane].empty())
        warp.copies[lane].emplace_back();
      warp.copies[lane].back().push_back(copy);
    });
    reads.finish();
    writes.finish();
  };
}

static void decodeCopy(Decoder &d) {
  d.requireOneOf({"async"});
  if (d.take("bulk"))
    return decodeBulkCopy(d);
  enum : uint8_t { Commit, WaitForGroups, WaitForAll };
  int kind = d.takeOneOf({"commit_group", "wait_group", "wait_all"});
  if (kind < 0)
    return decodeCopyStart(d);
  d.instruction.kind = TileEmulatorSynchronisation;
  size_t left = kind == WaitForGroups ? d.takeOperand().bits : 0;
  d.instruction.run = [=](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](int lane) {
      auto &groups = warp.copies[lane];
      groups.resize(std::max<size_t>(groups.size(), 1) +
                    (kind != WaitForGroups));
      for (; kind != Commit && groups.size() - 1 > left;
           groups.erase(groups.begin()))
        for (AsyncCopy &copy : groups.front()) {
          if (warp.block.launch.settings.copiesLate)
            readSource(warp, copy);
          warp.block.shared.finishCopy(
              copy.target, {copy.data.data(), copy.bytes}, warp.getMoment());
        }
    });
  };
}

const Opcodes &getMemoryOpcodes() {
  static const Opcodes opcodes{{"ld", decodeTransfer},
                               {"st", decodeTransfer},
                               {"atom", decodeAtomic},
                               {"red", decodeAtomic},
                               {"cvta", decodeAddressConversion},
                               {"cp", decodeCopy}};
  return opcodes;
}

} // namespace tileemu

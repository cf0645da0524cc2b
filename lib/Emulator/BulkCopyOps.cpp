// TMA's copies to shared memory, and the mbarriers that say when they are done.

#include "Access.h"

#include <cstring>

namespace tileemu {

static MemoryBarrier &find(Warp &warp, const Address &address) {
  auto found =
      warp.block.memoryBarriers.find(static_cast<uint32_t>(address.get(warp)));
  if (found == warp.block.memoryBarriers.end())
    fail("there is no mbarrier at this address");
  std::array<std::byte, 8> word;
  warp.block.shared.read(found->first, word, warp.getMoment());
  if (word != MemoryBarrier::kContents)
    fail("this mbarrier has been overwritten");
  return found->second;
}

/// Ends the current phase, if all its arrivals and bytes have come.
static void settle(Block &block, MemoryBarrier &barrier) {
  if (barrier.arrivals != barrier.count || barrier.missingBytes != 0)
    return;
  barrier.signal = block.shared.addSignal();
  for (BulkCopy &copy : barrier.copies) {
    uint64_t sectors = 0;
    if (block.launch.settings.copiesLate)
      copy.data = copy.map.readBox(block.launch.global, copy.corner, sectors);
    Moment end{block.barriers, 0, Moment::kNoThread, copy.line, barrier.signal};
    for (size_t i = 0; i < copy.data.size(); i += 16)
      block.shared.finishCopy(swizzle(copy.target + i, copy.map.swizzleBytes),
                              {&copy.data[i], 16}, end);
  }
  barrier.copies.clear();
  barrier.released = barrier.arrived;
  barrier.arrivals = 0;
  barrier.parity ^= 1;
  barrier.isAwaited = false;
}

static void decodeWait(Decoder &d) {
  d.requireOneOf({"parity"});
  Slot target = d.takeTarget();
  Address address(d, Window::Shared);
  Slot parity = d.takeSource(kU32);
  // It never gives up, so a wait with no end is seen as a deadlock.
  d.instruction.isReady = [=](Warp &warp, Mask lanes) {
    bool isReady = true;
    warp.forEach(lanes, [&](int lane) {
      MemoryBarrier &barrier = find(warp, address);
      if (barrier.copies.empty() || barrier.parity == (warp[parity][lane] & 1))
        settle(warp.block, barrier);
      isReady &= barrier.parity != (warp[parity][lane] & 1);
    });
    return isReady;
  };
  d.instruction.run = [=](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](int lane) {
      MemoryBarrier &barrier = find(warp, address);
      barrier.isAwaited = true;
      warp.block.shared.witness(barrier.signal, barrier.released,
                                warp.getMoment());
      warp[target][lane] = 1;
    });
  };
}

static void decodeMemoryBarrier(Decoder &d) {
  enum : uint8_t { Initialise, Invalidate, Arrive, Wait };
  int kind = d.requireOneOf({"init", "inval", "arrive", "try_wait"});
  d.requireOneOf({"shared", "shared::cta"});
  d.requireOneOf({"b64"});
  d.instruction.kind = TileEmulatorSynchronisation;
  if (kind == Wait)
    return decodeWait(d);
  bool hasNumber =
      kind == Initialise || (kind == Arrive && d.take("expect_tx"));
  if (kind == Arrive && d.takeOperand().name != "_")
    d.reject();
  Address address(d, Window::Shared);
  Slot number = hasNumber ? d.takeSource(kU32) : d.linker.getConstant(0);
  d.instruction.run = [=](Warp &warp, Mask lanes) {
    auto &all = warp.block.memoryBarriers;
    warp.forEach(lanes, [&](int lane) {
      auto offset = static_cast<uint32_t>(address.get(warp));
      auto value = static_cast<uint32_t>(warp[number][lane]);
      if (kind == Initialise) {
        Request(warp, 8).write(address.get(warp),
                               MemoryBarrier::kContents.data());
        if (!all.try_emplace(offset, value).second)
          fail("this mbarrier is initialised twice");
        return;
      }
      MemoryBarrier &barrier = find(warp, address);
      if (kind == Arrive) {
        // A phase with no copies ends by itself; any other, when it is waited
        // for.
        if (barrier.copies.empty())
          settle(warp.block, barrier);
        if (barrier.arrivals++ == barrier.count || value >> 20 != 0)
          fail("this mbarrier gets too many arrivals or bytes for one phase");
        if (!barrier.isAwaited)
          fail("no thread has waited for this mbarrier's last phase");
        barrier.missingBytes += value;
        barrier.arrived[warp.firstThread / kWarpSize] = ++warp.arrivals;
        return;
      }
      if (!barrier.copies.empty())
        fail("this mbarrier ends while a copy is in flight");
      Request(warp, 8).write(address.get(warp),
                             std::array<std::byte, 8>().data());
      all.erase(offset);
    });
  };
}

static TensorMap readMap(Warp &warp, uint64_t address) {
  std::array<std::byte, TensorMap::kBytes> bytes;
  for (size_t i = 0; i < bytes.size(); i += TensorMap::kAlignment)
    Request(warp, TensorMap::kAlignment).read(address + i, &bytes[i]);
  TensorMap map;
  std::memcpy(&map, bytes.data(), sizeof map);
  if (map.seal != TensorMap::kSeal)
    fail("there is no tensor map at this address");
  return map;
}

void decodeBulkCopy(Decoder &d) {
  d.requireOneOf({"tensor"});
  size_t rank = d.requireOneOf({"1d", "2d", "3d", "4d", "5d"}) + 1;
  d.requireOneOf({"shared::cta", "shared::cluster"});
  d.requireOneOf({"global"});
  d.take("tile");
  d.requireOneOf({"mbarrier::complete_tx::bytes"});
  d.instruction.kind = TileEmulatorBulkCopy;
  Address target(d, Window::Shared);
  std::vector<Slot> corner;
  for (const Operand &coordinate : d.peekOperand().items)
    corner.push_back(d.getSource(coordinate, kU32));
  Address source(d, std::nullopt);
  Address done(d, Window::Shared);
  if (corner.size() != rank)
    d.reject();
  d.instruction.run = [=](Warp &warp, Mask lanes) {
    Launch &launch = warp.block.launch;
    warp.forEach(lanes, [&](int lane) {
      BulkCopy copy{readMap(warp, source.get(warp)),
                    static_cast<uint32_t>(target.get(warp)), warp.line};
      if (copy.map.rank != rank ||
          copy.target % (8 * copy.map.swizzleBytes) != 0)
        fail("the map has another rank, or the target is not aligned to ",
             8 * copy.map.swizzleBytes, " bytes");
      for (Slot slot : corner)
        copy.corner.push_back(static_cast<int32_t>(warp[slot][lane]));
      copy.data = copy.map.readBox(launch.global, copy.corner,
                                   launch.counters.globalSectors);
      warp.block.shared.startCopy(copy.target, copy.data.size(),
                                  warp.getMoment());
      MemoryBarrier &barrier = find(warp, done);
      barrier.missingBytes -= std::ssize(copy.data);
      barrier.copies.push_back(std::move(copy));
    });
  };
}

const Opcodes &getBulkCopyOpcodes() {
  static const Opcodes opcodes{{"mbarrier", decodeMemoryBarrier}};
  return opcodes;
}

} // namespace tileemu

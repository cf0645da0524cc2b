#include "Machine.h"

#include "Fault.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

namespace tileemu {

/// A warp gives way after this many instructions, in case it is waiting for
/// another.
static constexpr int kTimeSlice = 4096;

static Warp startWarp(Block &block, int firstThread, int lanes) {
  const Kernel &kernel = block.launch.kernel;
  Warp warp{block, firstThread, static_cast<Mask>((uint64_t{1} << lanes) - 1)};
  Register poison;
  poison.fill(~uint64_t{0});
  warp.registers.assign(kernel.registers, poison);
  warp.hasRun.resize(kernel.instructions.size());
  warp.local.assign(kernel.localBytes * kWarpSize, kPoison);
  for (const Kernel::Preset &preset : kernel.presets)
    for (int lane = 0; lane < kWarpSize; ++lane)
      warp[preset.slot][lane] = preset.get(warp, lane);
  return warp;
}

/// The lanes that run next; none if all are waiting.
static Mask chooseLanes(Warp &warp) {
  uint32_t least = UINT32_MAX;
  Mask free = warp.alive & ~warp.atBarrier;
  warp.forEach(free & ~warp.stalled,
               [&](int lane) { least = std::min(least, warp.counters[lane]); });
  Mask lanes = 0;
  warp.forEach(free, [&](int lane) {
    lanes |= Mask{warp.counters[lane] == least} << lane;
  });
  return lanes;
}

/// Returns whether any instruction ran.
static bool advance(Warp &warp) {
  Launch &launch = warp.block.launch;
  bool hasRun = false;
  Mask lanes = 0;
  warp.stalled &= ~std::exchange(warp.polling, 0);
  for (int step = 0; step < kTimeSlice; ++step) {
    if (std::exchange(warp.hasJumped, false) || lanes == 0 ||
        lanes != (warp.alive & ~warp.atBarrier & ~warp.stalled))
      lanes = chooseLanes(warp);
    if (lanes == 0)
      break;
    uint32_t counter = warp.counters[std::countr_zero(lanes)];
    const Instruction &instruction = launch.kernel.instructions[counter];
    warp.line = instruction.line;
    Mask active = lanes;
    if (instruction.guard)
      warp.forEach(lanes, [&](int lane) {
        active ^= Mask{(warp[*instruction.guard][lane] & 1) ==
                       instruction.guardIsNegated}
                  << lane;
      });
    Mask members = 0;
    if (instruction.members)
      warp.forEach(active, [&](int lane) {
        if ((warp[*instruction.members][lane] >> lane & 1) == 0)
          fail("a lane is not in its own mask");
        members |= warp[*instruction.members][lane];
      });
    if (members & warp.alive & ~lanes) {
      warp.stalled |= lanes;
      continue;
    }
    if (members & warp.alive & ~active)
      fail("only some of the lanes that must run this instruction together do");
    if (instruction.isReady && !instruction.isReady(warp, active)) {
      warp.stalled |= lanes;
      warp.polling |= lanes;
      continue;
    }

    warp.stalled &= ~lanes;
    warp.forEach(lanes, [&](int lane) { warp.counters[lane] = counter + 1; });
    ++launch.counters.instructions[instruction.kind];
    hasRun = true;
    uint64_t conflicts = launch.counters.bankConflicts;
    if (active != 0)
      instruction.run(warp, active);
    if (warp.hasRun[counter])
      launch.counters.loopConflicts +=
          launch.counters.bankConflicts - conflicts;
    warp.hasRun[counter] = true;
    // A stalled lane may have been waiting for one that has now ended.
    if (active & ~warp.alive)
      warp.stalled = 0;
    warp.hasJumped |= warp.stalled != 0;
  }
  return hasRun;
}

/// Once no warp can go on, all threads must be at one barrier. If that is for a
/// part of the block, the others must be waiting for an mbarrier.
static void passBarrier(std::vector<Warp> &warps, Warp *&current) {
  const Kernel &kernel = warps[0].block.launch.kernel;
  std::optional<uint32_t> next;
  uint64_t party = 0;
  uint64_t waiting = 0;
  for (Warp &warp : warps)
    warp.forEach(warp.atBarrier, [&](int lane) {
      party = kernel.instructions[warp.counters[lane] - 1].party;
      ++waiting;
    });
  for (Warp &warp : warps) {
    current = &warp;
    if (party == waiting && party != 0 && warp.polling == warp.alive)
      continue;
    warp.forEach(warp.alive, [&](int lane) {
      bool isStalled = warp.stalled >> lane & 1;
      warp.line = kernel.instructions[warp.counters[lane] - !isStalled].line;
      if (isStalled)
        fail("deadlock: it waits for ",
             warp.polling ? "bytes or arrivals" : "lanes", " that never come");
      if (next.value_or(warp.counters[lane]) != warp.counters[lane])
        fail("deadlock: other threads wait at the barrier on line ",
             kernel.instructions[*next - 1].line);
      next = warp.counters[lane];
      if (std::optional<Slot> tally = kernel.instructions[*next - 1].tally)
        warp[*tally][lane] = warp.block.votes;
    });
    warp.atBarrier = 0;
  }
  if (party != 0 && party != waiting)
    fail("deadlock: ", waiting, " threads are at a barrier for ", party);
  ++warps[0].block.barriers;
  warps[0].block.votes = 0;
}

static void runBlock(Launch &launch, const Extents &position,
                     std::mt19937 &engine) {
  Block block{
      launch, position,
      SharedMemory(launch.kernel.sharedBytes + launch.dynamicSharedBytes)};
  int threads = static_cast<int>(launch.threads[0] * launch.threads[1] *
                                 launch.threads[2]);
  std::vector<Warp> warps;
  for (int first = 0; first < threads; first += kWarpSize)
    warps.push_back(
        startWarp(block, first, std::min(kWarpSize, threads - first)));
  std::vector<size_t> order(warps.size());
  std::iota(order.begin(), order.end(), 0);

  Warp *current = nullptr;
  try {
    while (std::ranges::any_of(warps, &Warp::alive)) {
      std::ranges::shuffle(order, engine);
      bool hasRun = false;
      for (size_t i : order)
        hasRun |= advance(*(current = &warps[i]));
      if (!hasRun)
        passBarrier(warps, current);
    }
    for (const auto &[offset, barrier] : block.memoryBarriers)
      if (!barrier.copies.empty())
        fail("the block ends while the copy on line ", barrier.copies[0].line,
             " is in flight");
  } catch (const Fault &fault) {
    fail(launch.kernel.name, ", line ", current->line, ", block (", position[0],
         ", ", position[1], ", ", position[2], "), thread ",
         current->getMoment().thread, ": ", fault.what());
  }
}

void run(Launch &launch) {
  std::mt19937 engine(launch.settings.seed);
  auto [x, y, z] = launch.grid;
  uint64_t count = uint64_t{x} * y * z;
  // Steps of any length that is coprime with the count visit each block once.
  uint64_t step = engine() % count + 1;
  while (std::gcd(step, count) != 1)
    ++step;
  for (uint64_t done = 0, i = engine() % count; done < count;
       ++done, i = (i + step) % count)
    runBlock(launch,
             {static_cast<uint32_t>(i % x), static_cast<uint32_t>(i / x % y),
              static_cast<uint32_t>(i / x / y)},
             engine);
  launch.counters.distinctSectors += launch.global.takeTraffic();
}

} // namespace tileemu

// Branches, calls and barriers.

#include "Decoder.h"

#include <algorithm>

namespace tileemu {

static void decodeBranch(Decoder &d) {
  d.take("uni");
  d.instruction.kind = TileEmulatorControl;
  d.instruction.run = [target = d.linker.getLabel(d.takeOperand().name)](
                          Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](int lane) { warp.jump(lane, target); });
  };
}

static void decodeReturn(Decoder &d) {
  d.take("uni");
  d.instruction.kind = TileEmulatorControl;
  const Linker::Callee *callee = d.linker.getCurrentCallee();
  if (!callee || d.getOpcode() == "exit") {
    d.instruction.run = [](Warp &warp, Mask lanes) { warp.alive &= ~lanes; };
    return;
  }
  d.instruction.run = [link = callee->link](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](int lane) { warp.jump(lane, warp[link][lane]); });
  };
}

/// Copies ranges of each lane's local memory.
static auto makeCopier(Decoder &d, const std::vector<Linker::Range> &from,
                       const std::vector<Linker::Range> &to) {
  if (!std::ranges::equal(from, to, {}, &Linker::Range::bytes,
                          &Linker::Range::bytes))
    d.reject();
  return [=](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](int lane) {
      std::byte *local =
          warp.local.data() + lane * warp.block.launch.kernel.localBytes;
      for (size_t i = 0; i < from.size(); ++i)
        std::copy_n(local + from[i].offset, from[i].bytes,
                    local + to[i].offset);
    });
  };
}

static void decodeCall(Decoder &d) {
  d.take("uni");
  auto takeList = [&] {
    std::vector<Linker::Range> ranges;
    if (d.hasOperand() && d.peekOperand().kind == Operand::Kind::List)
      for (const Operand &item : d.takeOperand().items)
        ranges.push_back(d.linker.getCallParameter(item.name));
    return ranges;
  };
  std::vector<Linker::Range> results = takeList();
  const Linker::Callee &callee = d.linker.getCallee(d.takeOperand().name);
  d.instruction.kind = TileEmulatorControl;
  Instruction after = d.instruction;
  after.run = makeCopier(d, callee.results, results);
  d.linker.addAfterCall(after);
  d.instruction.run = [pass = makeCopier(d, takeList(), callee.parameters),
                       link = callee.link,
                       start = callee.start](Warp &warp, Mask lanes) {
    pass(warp, lanes);
    warp.forEach(lanes, [&](int lane) {
      warp[link][lane] = warp.counters[lane];
      warp.jump(lane, start);
    });
  };
}

static void decodeBarrier(Decoder &d) {
  bool counts = d.requireOneOf({"sync", "red"});
  d.instruction.kind = TileEmulatorSynchronisation;
  if (!counts && d.take("warp")) {
    d.instruction.members = d.takeSource(kU32);
    d.instruction.run = [](Warp &warp, Mask) { ++warp.warpBarriers; };
    return;
  }
  // Threads wait at one barrier at a time, so its number is no matter.
  d.take("cta");
  d.take("aligned");
  if (counts) {
    d.requireOneOf({"popc"});
    d.requireOneOf({"u32"});
    d.instruction.tally = d.takeTarget();
  }
  if (d.takeOperand().kind != Operand::Kind::Integer)
    d.reject();
  std::pair<Slot, bool> vote{d.linker.getConstant(0), false};
  if (counts)
    vote = d.takePredicate();
  else if (d.hasOperand())
    d.instruction.party = d.takeOperand().bits;
  d.instruction.run = [vote](Warp &warp, Mask lanes) {
    warp.atBarrier |= lanes;
    warp.forEach(lanes, [&](int lane) {
      warp.block.votes += (warp[vote.first][lane] & 1) != vote.second;
    });
  };
}

static void decodeFence(Decoder &d) {
  d.instruction.kind = TileEmulatorSynchronisation;
  if (d.take("proxy")) {
    d.requireOneOf({"async"});
    d.take("shared::cta");
    d.instruction.run = [](Warp &warp, Mask) { warp.block.shared.fence(); };
    return;
  }
  d.takeOneOf({"sc", "acq_rel"});
  d.requireOneOf({"cta", "gl", "gpu", "sys"});
  d.instruction.run = [](Warp &, Mask) {};
}

static void decodeTrap(Decoder &d) {
  d.instruction.run = [](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [](int) { fail("trap"); });
  };
}

const Opcodes &getControlOpcodes() {
  static const Opcodes opcodes{
      {"bra", decodeBranch},   {"call", decodeCall},
      {"ret", decodeReturn},   {"exit", decodeReturn},
      {"bar", decodeBarrier},  {"barrier", decodeBarrier},
      {"membar", decodeFence}, {"fence", decodeFence},
      {"trap", decodeTrap},    {"vprintf", decodePrint}};
  return opcodes;
}

} // namespace tileemu

// Kernels ready to run, and the state of the warps that run them.
//
// A warp runs an instruction for all its lanes at once. Lanes that branch apart
// keep their own program counters, and those that are furthest behind go first.

#ifndef TILE_LIB_EMULATOR_MACHINE_H
#define TILE_LIB_EMULATOR_MACHINE_H

#include "GlobalMemory.h"
#include "SharedMemory.h"
#include "TensorMap.h"
#include "TileDialect/Emulator/Emulator.h"

#include <array>
#include <bit>
#include <functional>
#include <optional>
#include <string>

namespace tileemu {

constexpr int kWarpSize = 32;
using Extents = std::array<uint32_t, 3>;
/// A bit for each lane.
using Mask = uint32_t;
/// The number of a register. Constants and special registers have one too.
using Slot = uint32_t;
using Register = std::array<uint64_t, kWarpSize>;

struct Warp;

struct Instruction {
  /// Runs it for the given lanes, which already point to the next instruction.
  std::function<void(Warp &, Mask)> run;
  /// If set, the lanes wait until it holds.
  std::function<bool(Warp &, Mask)> isReady;
  /// Set if the lanes of the mask in this register must run it together.
  std::optional<Slot> members;
  /// Where a barrier that counts votes puts their number.
  std::optional<Slot> tally;
  /// The threads of a barrier that is not for the whole block.
  uint64_t party = 0;
  std::optional<Slot> guard;
  bool guardIsNegated = false;
  TileEmulatorClass kind = TileEmulatorArithmetic;
  int line = 0;
};

struct Kernel {
  struct Parameter {
    size_t offset;
    size_t bytes;
  };
  /// A register that each thread sets before it starts.
  struct Preset {
    Slot slot;
    std::function<uint64_t(const Warp &, int lane)> get;
  };

  std::string name;
  std::vector<Instruction> instructions;
  Slot registers = 0;
  std::vector<Preset> presets;
  std::vector<Parameter> parameters;
  size_t parameterBytes = 0;
  size_t localBytes = 0;
  /// Dynamic shared memory starts here.
  size_t sharedBytes = 0;
  Extents requiredThreads{};
  uint32_t mostThreads = 0;
};

struct Launch {
  const Kernel &kernel;
  Extents grid;
  Extents threads;
  size_t dynamicSharedBytes;
  std::vector<std::byte> parameters;
  GlobalMemory &global;
  const TileEmulatorSettings &settings;
  TileEmulatorCounters &counters;
};

/// One copy by TMA that has not been waited for.
struct BulkCopy {
  TensorMap map;
  uint32_t target;
  int line;
  std::vector<int32_t> corner{};
  std::vector<std::byte> data{};
};

/// An `mbarrier`.
struct MemoryBarrier {
  /// What stands for it in shared memory.
  static constexpr std::array<std::byte, 8> kContents{std::byte{0xBA}};

  explicit MemoryBarrier(uint32_t count) : count(count) {}

  uint32_t count;
  /// These four are of the current phase.
  uint32_t parity = 0;
  uint32_t arrivals = 0;
  int64_t missingBytes = 0;
  std::vector<BulkCopy> copies;
  /// That of the last phase to end.
  uint32_t signal = 0;
  /// Whether a wait has seen that phase end, as one must before the next.
  bool isAwaited = true;
  /// What the warps that have arrived had done, in this phase and in the last.
  Clock arrived{};
  Clock released{};
};

struct Block {
  Launch &launch;
  Extents position;
  SharedMemory shared;
  uint32_t barriers = 1;
  uint32_t votes = 0;
  /// By their offsets.
  std::map<uint32_t, MemoryBarrier> memoryBarriers{};
};

/// One `cp.async` that has not been waited for.
struct AsyncCopy {
  uint64_t source;
  uint32_t target;
  /// The rest of the bytes become zero.
  uint32_t sourceBytes;
  uint32_t bytes;
  /// Read at the start, unless the settings ask for late copies.
  std::array<std::byte, 16> data;
};

/// What a `wgmma` has read from shared memory, and may read again.
struct OperandPiece {
  uint32_t offset;
  std::array<uint16_t, 8> numbers;
};

struct Warp {
  Register &operator[](Slot slot) { return registers[slot]; }
  /// Notes the lane, for the message of any fault.
  void forEach(Mask lanes, auto body) {
    for (; lanes != 0; lanes &= lanes - 1)
      body(lane = std::countr_zero(lanes));
  }
  void jump(int which, uint32_t target) {
    counters[which] = target;
    hasJumped = true;
  }
  Moment getMoment() const {
    return {block.barriers, warpBarriers, firstThread + lane, line, 0,
            arrivals};
  }

  Block &block;
  int firstThread;
  /// The lanes that have not ended, those of them that wait at a barrier, and
  /// those that wait for other lanes.
  Mask alive;
  Mask atBarrier = 0;
  Mask stalled = 0;
  /// The stalled lanes whose instruction was not ready.
  Mask polling = 0;
  std::array<uint32_t, kWarpSize> counters{};
  bool hasJumped = false;
  uint32_t warpBarriers = 0;
  uint32_t arrivals = 0;
  std::vector<Register> registers{};
  std::vector<std::byte> local{};
  /// For each lane, its groups of copies; the last is still open.
  std::array<std::vector<std::vector<AsyncCopy>>, kWarpSize> copies{};
  /// For each group of `wgmma`; the last is still open.
  std::vector<std::vector<OperandPiece>> operands{1};
  bool hasFencedRegisters = false;
  /// For each instruction.
  std::vector<bool> hasRun{};
  int lane = 0;
  int line = 0;
};

/// Runs all blocks, in an order that the settings choose.
void run(Launch &launch);

} // namespace tileemu

#endif

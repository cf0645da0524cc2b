// Turns one statement into an instruction.
//
// Each opcode has a function that takes the modifiers that it knows, and then
// the operands in order. Whatever it leaves makes the statement an error.

#ifndef TILE_LIB_EMULATOR_DECODER_H
#define TILE_LIB_EMULATOR_DECODER_H

#include "Fault.h"
#include "Linker.h"

namespace tileemu {

class Decoder {
public:
  Decoder(const Statement &statement, Linker &linker);

  const std::string &getOpcode() const { return statement.words[0]; }
  /// Removes a modifier, if it is there.
  bool take(std::string_view modifier);
  /// Removes the first of `choices` that is there, and returns its number or
  /// -1.
  int takeOneOf(std::initializer_list<std::string_view> choices);
  int requireOneOf(std::initializer_list<std::string_view> choices);
  /// The first type that is left.
  Type takeType();
  /// `rn`, `rz`, `rm` or `rp`.
  Rounding takeRounding();

  bool hasOperand() const { return next < statement.operands.size(); }
  const Operand &peekOperand() const;
  const Operand &takeOperand();
  Slot takeTarget() { return getTarget(takeOperand()); }
  Slot takeSource(Type type) { return getSource(takeOperand(), type); }
  Slot getSource(const Operand &operand, Type type);
  /// A list, or one operand as a list of one.
  std::vector<Slot> takeTargets();
  std::vector<Slot> takeSources(Type type);
  /// A predicate, and whether it is negated.
  std::pair<Slot, bool> takePredicate();

  /// Makes the instruction `target = compute(sources...)` in each lane.
  template <typename... Slots>
  void map(Slot target, auto compute, Slots... sources) {
    instruction.run = [=](Warp &warp, Mask lanes) {
      warp.forEach(lanes, [&](int lane) {
        warp[target][lane] = compute(warp[sources][lane]...);
      });
    };
  }
  /// The same, with the remaining operands: a target, and a source of each
  /// type. `compute` gets them extended to 64 bits.
  template <size_t N>
  void define(const Type (&types)[N], auto compute) {
    Slot target = takeTarget();
    std::array<Slot, N> sources;
    for (size_t i = 0; i < N; ++i)
      sources[i] = takeSource(types[i]);
    [&]<size_t... I>(std::index_sequence<I...>) {
      map(
          target,
          [compute, all = std::to_array(types)](auto... values) {
            return compute(all[I].extend(values)...);
          },
          sources[I]...);
    }(std::make_index_sequence<N>());
  }

  /// Fails if a modifier or an operand is left.
  void finish() const;
  [[noreturn]] void reject() const;

  Linker &linker;
  Instruction instruction;

private:
  Slot getTarget(const Operand &operand);

  const Statement &statement;
  std::vector<std::string> modifiers;
  size_t next = 0;
};

Instruction decode(const Statement &statement, Linker &linker);

/// Each family's opcodes. Where two share one, the statement's last type
/// chooses.
using Opcodes = std::map<std::string_view, void (*)(Decoder &)>;
/// The one instruction in the body that the parser gives to vprintf.
void decodePrint(Decoder &d);
const Opcodes &getIntegerOpcodes();
const Opcodes &getFloatOpcodes();
const Opcodes &getMoveOpcodes();
const Opcodes &getMemoryOpcodes();
const Opcodes &getWarpOpcodes();
const Opcodes &getControlOpcodes();
const Opcodes &getBulkCopyOpcodes();
const Opcodes &getWarpGroupOpcodes();

/// The rest of a `cp.async.bulk`.
void decodeBulkCopy(Decoder &d);
/// Takes `.sync.aligned`, and checks it when the instruction runs.
void requireWholeWarp(Decoder &d);
void checkWholeWarp(Mask lanes);

} // namespace tileemu

#endif

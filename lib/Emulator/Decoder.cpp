#include "Decoder.h"

#include <algorithm>
#include <utility>

namespace tileemu {

Decoder::Decoder(const Statement &statement, Linker &linker)
    : linker(linker), statement(statement),
      modifiers(statement.words.begin() + 1, statement.words.end()) {
  instruction.line = statement.line;
  if (!statement.guard.name.empty())
    instruction.guard = linker.getRegister(statement.guard.name);
  instruction.guardIsNegated = statement.guard.isNegated;
}

void Decoder::reject() const {
  std::string name;
  for (const std::string &word : statement.words)
    name += (name.empty() ? "" : ".") + word;
  fail("unknown instruction ", name, " with ", statement.operands.size(),
       " operands");
}

void Decoder::finish() const {
  if (!modifiers.empty() || hasOperand())
    reject();
}

bool Decoder::take(std::string_view modifier) {
  auto found = std::ranges::find(modifiers, modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

int Decoder::takeOneOf(std::initializer_list<std::string_view> choices) {
  for (const std::string_view &choice : choices)
    if (take(choice))
      return static_cast<int>(&choice - choices.begin());
  return -1;
}

int Decoder::requireOneOf(std::initializer_list<std::string_view> choices) {
  int choice = takeOneOf(choices);
  if (choice < 0)
    reject();
  return choice;
}

Type Decoder::takeType() {
  for (const std::string &modifier : modifiers)
    if (std::optional<Type> type = Type::parse(modifier)) {
      take(modifier);
      return *type;
    }
  reject();
}

Rounding Decoder::takeRounding() {
  return static_cast<Rounding>(
      std::max(takeOneOf({"rn", "rz", "rm", "rp", "rna"}), 0));
}

const Operand &Decoder::peekOperand() const {
  if (!hasOperand())
    reject();
  return statement.operands[next];
}

const Operand &Decoder::takeOperand() {
  const Operand &operand = peekOperand();
  ++next;
  return operand;
}

Slot Decoder::getTarget(const Operand &operand) {
  if (operand.kind != Operand::Kind::Name)
    reject();
  return linker.getRegister(operand.name);
}

Slot Decoder::getSource(const Operand &operand, Type type) {
  using enum Operand::Kind;
  if (operand.kind == Name && !operand.isNegated)
    return linker.getValue(operand.name, operand.bits);
  if (operand.kind != Integer && operand.kind != Single &&
      operand.kind != Double)
    reject();
  if (operand.kind == Integer && type.kind == Type::Kind::Predicate)
    return linker.getConstant(operand.bits != 0);
  Type written = operand.kind == Single ? kF32 : kF64;
  bool converts =
      operand.kind != Integer && type.isFloat() && type.bits != written.bits;
  return linker.getConstant(converts ? type.encode(written.decode(operand.bits))
                                     : operand.bits);
}

static std::span<const Operand> getItems(const Operand &operand) {
  return operand.kind == Operand::Kind::List ? std::span(operand.items)
                                             : std::span(&operand, 1);
}

std::vector<Slot> Decoder::takeTargets() {
  std::vector<Slot> slots;
  for (const Operand &item : getItems(takeOperand()))
    slots.push_back(getTarget(item));
  return slots;
}

std::vector<Slot> Decoder::takeSources(Type type) {
  std::vector<Slot> slots;
  for (const Operand &item : getItems(takeOperand()))
    slots.push_back(getSource(item, type));
  return slots;
}

std::pair<Slot, bool> Decoder::takePredicate() {
  Operand operand = takeOperand();
  bool isNegated = std::exchange(operand.isNegated, false);
  return {getSource(operand, kPredicate), isNegated};
}

Instruction decode(const Statement &statement, Linker &linker) {
  Decoder decoder(statement, linker);
  std::optional<Type> last;
  for (const std::string &word : statement.words)
    last = Type::parse(word) ? Type::parse(word) : last;
  for (const Opcodes *family :
       {last && last->isFloat() ? &getFloatOpcodes() : &getIntegerOpcodes(),
        &getMoveOpcodes(), &getMemoryOpcodes(), &getWarpOpcodes(),
        &getControlOpcodes(), &getBulkCopyOpcodes(), &getWarpGroupOpcodes()})
    if (auto found = family->find(decoder.getOpcode());
        found != family->end()) {
      found->second(decoder);
      decoder.finish();
      return std::move(decoder.instruction);
    }
  decoder.reject();
}

} // namespace tileemu

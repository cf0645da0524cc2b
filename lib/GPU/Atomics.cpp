// Atomic updates of single elements.

#include "Generators.h"

namespace mlir::tile::device {

using Kind = arith::AtomicRMWKind;

static constexpr auto kRelaxed = LLVM::AtomicOrdering::monotonic;
static constexpr StringLiteral kScope = "device";

/// The instruction for an update, if there is one or LLVM can build it.
static std::optional<LLVM::AtomicBinOp> findInstruction(Kind kind, Type type) {
  using Op = LLVM::AtomicBinOp;
  static const std::map<Kind, Op> kInstructions{
      {Kind::addf, Op::fadd}, {Kind::addi, Op::add},  {Kind::andi, Op::_and},
      {Kind::ori, Op::_or},   {Kind::xori, Op::_xor}, {Kind::maxs, Op::max},
      {Kind::mins, Op::min},  {Kind::maxu, Op::umax}, {Kind::minu, Op::umin}};
  if (type.isInteger(1) || type.isBF16() || !kInstructions.contains(kind))
    return std::nullopt;
  return kInstructions.at(kind);
}

Value emitAtomic(ThreadEmitter &e, Kind kind, Value address, Value operand) {
  Type type = operand.getType();
  if (std::optional<LLVM::AtomicBinOp> op = findInstruction(kind, type))
    return LLVM::AtomicRMWOp::create(e, *op, address, operand, kRelaxed,
                                     kScope);
  Value bits = e.pack(operand)[0];
  if (kind == Kind::assign)
    return e.unpack(
        {LLVM::AtomicRMWOp::create(e, LLVM::AtomicBinOp::xchg, address, bits,
                                   kRelaxed, kScope)},
        type)[0];

  Value guess = LLVM::LoadOp::create(e, bits.getType(), address,
                                     getByteSize(type), /*isVolatile=*/true);
  Values last = e.loopWhile(
      {guess, e.get(0, e.getI1Type())},
      [&](ValueRange now) { return !e(now[1]); },
      [&](ValueRange now) {
        Value next = arith::getReductionOp(kind, e, e.getLoc(),
                                           e.unpack(now[0], type)[0], operand);
        Value outcome = LLVM::AtomicCmpXchgOp::create(
            e, address, now[0], e.pack(next)[0], kRelaxed, kRelaxed, kScope);
        return Values{LLVM::ExtractValueOp::create(e, outcome, 0),
                      LLVM::ExtractValueOp::create(e, outcome, 1)};
      });
  return e.unpack(last[0], type)[0];
}

void emitAtomicAdd(ThreadEmitter &e, Value address, Value operand) {
  Type type = operand.getType();
  if (!isa<ComplexType>(type)) {
    emitAtomic(e, type.isFloat() ? Kind::addf : Kind::addi, address, operand);
    return;
  }
  emitAtomicAdd(e, address, complex::ReOp::create(e, operand));
  emitAtomicAdd(e, e.advance(address, getByteSize(type) / 2),
                complex::ImOp::create(e, operand));
}

} // namespace mlir::tile::device

// Atomic updates of single elements, and additions of vectors.

#include "Generators.h"
#include "llvm/Support/FormatVariadic.h"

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
  if (type.isIndex())
    return e.toIndex(e(emitAtomic(e, kind, address, *e.toI64(operand))));
  if (std::optional<LLVM::AtomicBinOp> op = findInstruction(kind, type))
    return LLVM::AtomicRMWOp::create(e, *op, address, operand, kRelaxed,
                                     kScope);
  Value bits = e.pack(operand)[0];
  if (kind == Kind::assign)
    return e.unpack(
        {LLVM::AtomicRMWOp::create(e, LLVM::AtomicBinOp::xchg, address, bits,
                                   kRelaxed, kScope)},
        type)[0];

  // In shared memory a wrong guess costs no more than a load.
  bool isShared =
      cast<LLVM::LLVMPointerType>(address.getType()).getAddressSpace() == 3;
  Value guess =
      isShared ? e.get(0, bits.getType())
               : LLVM::LoadOp::create(e, bits.getType(), address,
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

void emitVectorAtomicAdd(ThreadEmitter &e, Value address, const Expr &wanted,
                         ArrayRef<Value> operands) {
  Type type = operands[0].getType();
  Values words = e.pack(operands);
  int64_t count = std::ssize(words);
  std::string list = listOperands(0, count);
  words.append({e.get(wanted, e.getI1Type()), address});
  e.run(llvm::formatv("@${0} red.global.add{5}{1}.{2} [${3}], {4};", count,
                      count > 1 ? ".v" + std::to_string(count) : "",
                      type.isF32()   ? "f32"
                      : type.isF16() ? "f16x2"
                                     : "bf16x2",
                      count + 1, count > 1 ? "{" + list + "}" : list,
                      type.isF32() ? "" : ".noftz")
            .str(),
        words);
}

} // namespace mlir::tile::device

#include "Outline.h"

#include "TileDialect/Codegen/ABI.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::tile::cpu {

/// In ops. A call costs nothing beside the work of a part, but it does keep
/// LLVM from hoisting out of the loops around it.
static constexpr int64_t kLongFunction = 16000;
static constexpr int64_t kPart = 2000;

static bool isConstant(Operation *op) {
  return op && op->hasTrait<OpTrait::ConstantLike>();
}

static int64_t measure(Operation *root) {
  int64_t size = 0;
  root->walk([&](Operation *op) {
    size += isa<math::MathDialect>(op->getDialect()) ? 20 : !isConstant(op);
  });
  return size;
}

/// LLVM's calling convention for x86 fails on some vectors of i1.
static Value pack(OpBuilder &b, Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  if (!type || !type.getElementType().isInteger(1))
    return value;
  return arith::ExtSIOp::create(b, value.getLoc(), type.clone(b.getI32Type()),
                                value);
}

static Value unpack(OpBuilder &b, Value packed, Value original) {
  if (packed.getType() == original.getType())
    return packed;
  return arith::TruncIOp::create(b, packed.getLoc(), original.getType(),
                                 packed);
}

namespace {
class Outliner {
public:
  explicit Outliner(func::FuncOp function) : function(function) {}

  void cut(Block &block) {
    SmallVector<Operation *> part;
    int64_t size = 0;
    for (Operation &op :
         llvm::make_early_inc_range(block.without_terminator())) {
      if (isConstant(&op))
        continue;
      if (measure(&op) > 2 * kPart)
        for (Region &region : op.getRegions())
          for (Block &inner : region)
            cut(inner);
      // Memory on the stack must outlive its users.
      bool stays = isa<LLVM::AllocaOp>(op);
      part.push_back(&op);
      size += measure(&op);
      if (size >= kPart && !stays)
        outline(part);
      if (size >= kPart || stays) {
        part.clear();
        size = 0;
      }
    }
  }

private:
  void outline(ArrayRef<Operation *> ops) {
    Emitter caller(ops.back()->getNextNode());
    OpBuilder builder(function);
    auto part = func::FuncOp::create(
        builder, ops[0]->getLoc(),
        (function.getName() + ".part" + Twine(count++)).str(),
        builder.getFunctionType({}, {}));
    part.setPrivate();
    part->setAttr("llvm.linkage", function->getAttr("llvm.linkage"));
    Region &body = part.getBody();
    Block *block = part.addEntryBlock();
    for (Operation *op : ops)
      op->moveBefore(block, block->end());

    SetVector<Value> captured;
    bool canFail = false;
    body.walk([&](Operation *op) {
      canFail |= isa<cf::AssertOp>(op);
      for (Value operand : op->getOperands())
        if (!body.isAncestor(operand.getParentRegion()))
          captured.insert(operand);
    });
    IRMapping inside;
    SmallVector<Value> arguments;
    builder.setInsertionPointToStart(block);
    for (Value value : captured) {
      if (isConstant(value.getDefiningOp())) {
        builder.clone(*value.getDefiningOp(), inside);
        continue;
      }
      arguments.push_back(pack(caller, value));
      Value passed =
          block->addArgument(arguments.back().getType(), value.getLoc());
      inside.map(value, unpack(builder, passed, value));
    }
    body.walk([&](Operation *op) {
      for (OpOperand &use : op->getOpOperands())
        use.set(inside.lookupOrDefault(use.get()));
    });

    auto isOutside = [&](OpOperand &use) {
      return !part->isAncestor(use.getOwner());
    };
    SmallVector<Value> results;
    for (Operation *op : ops)
      for (Value result : op->getResults())
        if (llvm::any_of(result.getUses(), isOutside))
          results.push_back(result);
    builder.setInsertionPointToEnd(block);
    auto packed =
        llvm::map_to_vector(results, [&](Value v) { return pack(builder, v); });
    func::ReturnOp::create(builder, part.getLoc(), packed);
    part.setType(
        builder.getFunctionType(ValueRange(arguments), ValueRange(packed)));
    auto call = func::CallOp::create(caller, part, arguments);
    for (auto [result, returned] : llvm::zip(results, call.getResults()))
      result.replaceUsesWithIf(unpack(caller, returned, result), isOutside);
    if (canFail)
      propagateFailure(caller);
  }

  func::FuncOp function;
  int64_t count = 0;
};
} // namespace

void outlineIfLong(func::FuncOp function) {
  if (measure(function) > kLongFunction)
    Outliner(function).cut(function.front());
}

} // namespace mlir::tile::cpu

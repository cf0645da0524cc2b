// The ops that compute each element on its own.

#include "Verifiers.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::tile;

SmallVector<Type> tile::getElementTypes(TypeRange tiles) {
  return llvm::map_to_vector(tiles,
                             [](Type t) { return getElementTypeOrSelf(t); });
}

/// Why `op` is not scalar code; empty if it is. Calls are checked when they are
/// inlined, and the ops within a region one by one.
static StringRef findScalarCodeFault(Operation *op, bool inLanes) {
  if (touchesTiles(op))
    return "uses a tile";
  if (isa<SimtOp>(op))
    return "starts lanes";
  if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<BaseMemRefType>))
    return "makes an array";
  if (inLanes)
    return isa<PushOp>(op) && isArray(op->getOperand(0)) ? "saves an array"
                                                         : "";
  if (!isa<CallOpInterface>(op) && op->getNumRegions() == 0 &&
      !isMemoryEffectFree(op))
    return "has side effects";
  return "";
}

LogicalResult tile::verifyScalarRegion(Operation *op, Block &body,
                                       TypeRange arguments, TypeRange results) {
  if (body.getArgumentTypes() != arguments)
    return op->emitOpError("expected the region to take (")
           << arguments << "), but it takes (" << body.getArgumentTypes()
           << ")";
  if (body.empty() || !isa<YieldOp>(body.back()))
    return op->emitOpError("expected the region to end in 'tile.yield'");
  if (body.back().getOperandTypes() != results)
    return op->emitOpError("expected the region to yield (")
           << results << "), but it yields (" << body.back().getOperandTypes()
           << ")";
  WalkResult walk = body.walk([&](Operation *inner) {
    StringRef fault = findScalarCodeFault(inner, isa<SimtOp>(op));
    if (fault.empty())
      return WalkResult::advance();
    InFlightDiagnostic error = inner->emitOpError(fault);
    error << ", which the region of '" << op->getName() << "' does not allow";
    error.attachNote(op->getLoc()) << "the region belongs to this op";
    return WalkResult::interrupt();
  });
  return failure(walk.wasInterrupted());
}

void MapOp::build(OpBuilder &builder, OperationState &state,
                  TypeRange resultTypes, ValueRange inputs,
                  ScalarBodyBuilder body) {
  state.addOperands(inputs);
  state.addTypes(resultTypes);
  OpBuilder::InsertionGuard guard(builder);
  Block *block = builder.createBlock(
      state.addRegion(), {}, getElementTypes(inputs.getTypes()),
      SmallVector<Location>(inputs.size(), state.location));
  YieldOp::create(builder, state.location,
                  body(builder, state.location, block->getArguments()));
}

ParseResult MapOp::parse(OpAsmParser &parser, OperationState &result) {
  SmallVector<OpAsmParser::Argument> arguments;
  SmallVector<OpAsmParser::UnresolvedOperand> inputs;
  SmallVector<Type> types;
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseAssignmentList(arguments, inputs) ||
      parser.parseOptionalAttrDict(result.attributes) ||
      parser.parseOptionalColonTypeList(types) ||
      parser.resolveOperands(inputs, types, loc, result.operands) ||
      parser.parseArrow() || parser.parseTypeList(result.types))
    return failure();
  for (auto [argument, type] : llvm::zip(arguments, types))
    argument.type = getElementTypeOrSelf(type);
  return parser.parseRegion(*result.addRegion(), arguments);
}

void MapOp::print(OpAsmPrinter &printer) {
  printer << " (";
  llvm::interleaveComma(
      getBody()->getArguments(), printer, [&](BlockArgument argument) {
        printer << argument << " = " << getInputs()[argument.getArgNumber()];
      });
  printer << ")";
  printer.printOptionalAttrDict((*this)->getAttrs());
  if (!getInputs().empty())
    printer << " : " << getInputs().getTypes();
  printer << " -> " << getResultTypes() << " ";
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

LogicalResult MapOp::verify() {
  if (getNumResults() == 0)
    return emitOpError("expected at least one result");
  auto check = [&](StringRef what, ValueRange tiles) -> LogicalResult {
    for (auto [i, tile] : llvm::enumerate(tiles))
      if (getShapeOf(tile) != getShape())
        return emitOpError("expected ")
               << what << " " << i << " to have the shape of "
               << getResult(0).getType() << ", but got " << tile.getType();
    return success();
  };
  return success(succeeded(check("operand", getInputs())) &&
                 succeeded(check("result", getResults())));
}

LogicalResult MapOp::verifyRegions() {
  return verifyScalarRegion(*this, *getBody(),
                            getElementTypes(getOperandTypes()),
                            getElementTypes(getResultTypes()));
}

/// Drops operands that are unused, repeated or splats.
static bool simplifyInputs(MapOp op, PatternRewriter &rewriter) {
  llvm::BitVector dead(op.getNumOperands());
  DenseMap<Value, Value> firstArgument;
  for (const auto &[i, input, argument] :
       llvm::enumerate(op.getInputs(), op.getBody()->getArguments())) {
    if (!argument.use_empty()) {
      Value replacement = getSplatValue(rewriter, input);
      if (!replacement)
        replacement = firstArgument.try_emplace(input, argument).first->second;
      if (replacement == argument)
        continue;
      rewriter.replaceAllUsesWith(argument, replacement);
    }
    dead.set(i);
  }
  if (dead.none())
    return false;
  rewriter.modifyOpInPlace(op, [&] {
    op->eraseOperands(dead);
    op.getBody()->eraseArguments(dead);
  });
  return true;
}

/// Drops results that are unused or repeated, or that the region does not
/// compute.
static bool simplifyResults(MapOp op, PatternRewriter &rewriter) {
  llvm::BitVector dead(op.getNumResults());
  DenseMap<Value, Value> firstResult;
  for (auto [i, result, yielded] :
       llvm::enumerate(op.getResults(), op.getYielded())) {
    if (result.use_empty()) {
      dead.set(i);
    } else if (!firstResult.try_emplace(yielded, result).second &&
               yielded.getDefiningOp() &&
               yielded.getParentBlock() == op.getBody()) {
      rewriter.replaceAllUsesWith(result, firstResult[yielded]);
      dead.set(i);
    } else if (yielded.getParentBlock() != op.getBody()) {
      rewriter.replaceAllUsesWith(
          result, BroadcastOp::create(rewriter, op.getLoc(), result.getType(),
                                      yielded));
      dead.set(i);
    } else if (auto argument = dyn_cast<BlockArgument>(yielded)) {
      rewriter.replaceAllUsesWith(result,
                                  op.getInputs()[argument.getArgNumber()]);
      dead.set(i);
    }
  }
  if (dead.none())
    return false;
  if (dead.all()) {
    rewriter.eraseOp(op);
    return true;
  }
  Operation *yield = op.getBody()->getTerminator();
  rewriter.modifyOpInPlace(yield, [&] { yield->eraseOperands(dead); });
  rewriter.eraseOpResults(op, dead);
  return true;
}

LogicalResult MapOp::canonicalize(MapOp op, PatternRewriter &rewriter) {
  return success(simplifyInputs(op, rewriter) || simplifyResults(op, rewriter));
}

LogicalResult RandomOp::verify() {
  Type element = getElementTypeOrSelf(getType());
  if (isa<ComplexType>(element))
    return emitOpError("expected real numbers, but got ") << element;
  if (getDistribution() == Distribution::Normal && !element.isFloat())
    return emitOpError("expected floats for 'normal', but got ") << element;
  if (!isTile(getCounters()))
    return success();
  if (!isTile(getResult()))
    return emitOpError("expected a scalar counter for a scalar result");
  return verifyResultShape(*this, getShapeOf(getCounters()));
}

Type SimtOp::getLaneType(Type tile) {
  if (!isTileType(tile) || cast<ShapedType>(tile).getRank() == 0)
    return {};
  ArrayRef<int64_t> shape = cast<ShapedType>(tile).getShape().drop_back();
  Type element = getElementTypeOrSelf(tile);
  if (shape.empty())
    return element;
  return isa<ComplexType>(element) ? Type() : VectorType::get(shape, element);
}

static InFlightDiagnostic explainLaneTile(InFlightDiagnostic error, Type type,
                                          int64_t lanes) {
  return std::move(error) << "expected a tile whose last axis has the " << lanes
                          << " lanes, and is its only one if it is complex, "
                             "but got "
                          << type;
}

ParseResult SimtOp::parse(OpAsmParser &parser, OperationState &result) {
  SmallVector<OpAsmParser::Argument> arguments;
  SmallVector<OpAsmParser::UnresolvedOperand> inputs;
  OpAsmParser::Argument lane;
  int64_t lanes = 0;
  FunctionType type;
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseInteger(lanes) || parser.parseArgument(lane) ||
      parser.parseAssignmentList(arguments, inputs) ||
      parser.parseOptionalAttrDict(result.attributes) ||
      parser.parseColonType(type) ||
      parser.resolveOperands(inputs, type.getInputs(), loc, result.operands))
    return failure();
  result.getOrAddProperties<Properties>().lanes =
      parser.getBuilder().getI64IntegerAttr(lanes);
  result.addTypes(type.getResults());
  for (auto [argument, input] : llvm::zip(arguments, type.getInputs())) {
    argument.type = getLaneType(input);
    if (!argument.type)
      return explainLaneTile(parser.emitError(loc), input, lanes);
  }
  lane.type = parser.getBuilder().getIndexType();
  arguments.insert(arguments.begin(), lane);
  return parser.parseRegion(*result.addRegion(), arguments);
}

void SimtOp::print(OpAsmPrinter &printer) {
  printer << " " << getLanes() << " " << getLane() << " (";
  llvm::interleaveComma(
      llvm::zip(getBody()->getArguments().drop_front(), getInputs()), printer,
      [&](auto pair) {
        printer << std::get<0>(pair) << " = " << std::get<1>(pair);
      });
  printer << ")";
  printer.printOptionalAttrDict((*this)->getAttrs(),
                                getLanesAttrName().strref());
  printer << " : ";
  printer.printFunctionalType(*this);
  printer << " ";
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

LogicalResult SimtOp::verify() {
  int64_t lanes = getLanes();
  for (TypeRange types : {TypeRange(getInputs()), TypeRange(getResults())})
    for (Type type : types)
      if (!getLaneType(type) ||
          cast<ShapedType>(type).getShape().back() != lanes)
        return explainLaneTile(emitOpError(), type, lanes);
  return success();
}

LogicalResult SimtOp::verifyRegions() {
  SmallVector<Type> arguments{IndexType::get(getContext())};
  llvm::append_range(arguments,
                     llvm::map_range(getOperandTypes(), getLaneType));
  return verifyScalarRegion(*this, *getBody(), arguments,
                            llvm::map_to_vector(getResultTypes(), getLaneType));
}

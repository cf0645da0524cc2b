// tile.vjp.

#include "Verifiers.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace mlir::tile;

ParseResult VjpOp::parse(OpAsmParser &parser, OperationState &result) {
  using Operands = SmallVector<OpAsmParser::UnresolvedOperand>;
  using Delimiter = OpAsmParser::Delimiter;
  Builder &builder = parser.getBuilder();
  Properties &properties = result.getOrAddProperties<Properties>();
  if (succeeded(parser.parseOptionalKeyword("accumulate")))
    properties.accumulate = builder.getUnitAttr();
  if (succeeded(parser.parseOptionalKeyword("backward")))
    properties.backward = builder.getUnitAttr();

  Operands grid, arguments, cotangents, resultCotangents, gradients;
  SmallVector<int64_t> seeded, wanted;
  SmallVector<Type> types;
  auto parsePair = [&](StringRef keyword, Operands &arrays,
                       SmallVector<int64_t> &numbers) -> ParseResult {
    if (parser.parseOptionalKeyword(keyword))
      return success();
    numbers.push_back(std::ssize(arguments) - 1);
    return parser.parseOperand(arrays.emplace_back());
  };
  auto parseArgument = [&]() -> ParseResult {
    return failure(parser.parseOperand(arguments.emplace_back()) ||
                   parsePair("cotangent", cotangents, seeded) ||
                   parsePair("grad", gradients, wanted));
  };
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseAttribute(properties.callee) ||
      parser.parseOperandList(grid, Delimiter::OptionalSquare) ||
      parser.parseCommaSeparatedList(Delimiter::Paren, parseArgument) ||
      (succeeded(parser.parseOptionalKeyword("cotangents")) &&
       parser.parseOperandList(resultCotangents, Delimiter::Paren)) ||
      parser.parseOptionalAttrDict(result.attributes) ||
      parser.parseOptionalColonTypeList(types) ||
      parser.parseOptionalArrowTypeList(result.types) ||
      parser.resolveOperands(grid, builder.getIndexType(), result.operands) ||
      parser.resolveOperands(arguments, types, loc, result.operands))
    return failure();

  properties.seeded = builder.getDenseI64ArrayAttr(seeded);
  properties.wanted = builder.getDenseI64ArrayAttr(wanted);
  for (auto [size, operands] :
       llvm::zip(properties.operandSegmentSizes,
                 std::array{&grid, &arguments, &cotangents, &resultCotangents,
                            &gradients}))
    size = operands->size();
  auto resolve = [&](const Operands &arrays, ArrayRef<int64_t> numbers) {
    return parser.resolveOperands(
        arrays,
        llvm::map_to_vector(
            numbers, [&](int64_t i) { return getGradientType(types[i]); }),
        loc, result.operands);
  };
  // With `backward` there are no results to take these types from.
  SmallVector<Type> seedTypes(
      llvm::make_filter_range(result.types, isDifferentiable));
  if (properties.backward)
    result.types.clear();
  return failure(resolve(cotangents, seeded) ||
                 (!resultCotangents.empty() &&
                  parser.resolveOperands(resultCotangents, seedTypes, loc,
                                         result.operands)) ||
                 resolve(gradients, wanted));
}

void VjpOp::print(OpAsmPrinter &printer) {
  printer << (getAccumulate() ? " accumulate" : "")
          << (getBackward() ? " backward " : " ") << getCalleeAttr();
  if (!getGrid().empty())
    printer << "[" << getGrid() << "]";
  printer << "(";
  for (auto [i, argument] : llvm::enumerate(getArguments())) {
    printer << (i == 0 ? "" : ", ") << argument;
    for (auto [number, array] : llvm::zip(getSeeded(), getCotangents()))
      if (std::cmp_equal(number, i))
        printer << " cotangent " << array;
    for (auto [number, array] : llvm::zip(getWanted(), getGradients()))
      if (std::cmp_equal(number, i))
        printer << " grad " << array;
  }
  printer << ")";
  if (!getResultCotangents().empty())
    printer << " cotangents(" << getResultCotangents() << ")";
  printer.printOptionalAttrDict(
      (*this)->getDiscardableAttrDictionary().getValue());
  if (!getArguments().empty())
    printer << " : " << getArguments().getTypes();
  printer.printOptionalArrowTypeList(getBackward()
                                         ? TypeRange(getResultCotangents())
                                         : TypeRange(getResults()));
}

static LogicalResult verifyPairs(VjpOp op, StringRef what,
                                 ArrayRef<int64_t> numbers, ValueRange arrays) {
  if (numbers.size() != arrays.size() ||
      !llvm::is_sorted(numbers, std::less_equal()) ||
      llvm::any_of(numbers, [&](uint64_t number) {
        return number >= op.getArguments().size();
      }))
    return op.emitOpError("expected each ")
           << what << " to follow its own argument";
  for (auto [number, array] : llvm::zip(numbers, arrays)) {
    Type type = op.getArguments()[number].getType();
    if (!isDifferentiable(type))
      return op.emitOpError("cannot take a ")
             << what << " for argument " << number << ", since " << type
             << " holds no floats";
    if (array.getType() != getGradientType(type))
      return op.emitOpError("expected the ")
             << what << " of argument " << number << " to be "
             << getGradientType(type) << ", but got " << array.getType();
  }
  return success();
}

LogicalResult VjpOp::verify() {
  if ((*this)->getParentOfType<KernelOp>())
    return emitOpError("belongs in a host function, not in a kernel");
  if (failed(verifyPairs(*this, "cotangent", getSeeded(), getCotangents())) ||
      failed(verifyPairs(*this, "gradient", getWanted(), getGradients())))
    return failure();
  if (getAccumulate() && !getSeeded().empty())
    return emitOpError("takes only 'grad' arrays when it accumulates; put the "
                       "cotangents in them");
  for (int64_t number : getSeeded())
    if (!isa<MemRefType>(getArguments()[number].getType()))
      return emitOpError("cannot take a cotangent for argument ")
             << number << ", since a scalar is not an output";
  return success();
}

LogicalResult VjpOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto callee = symbols.lookupNearestSymbolFrom<FunctionOpInterface>(
      *this, getCalleeAttr());
  if (!callee || !isa<KernelOp, func::FuncOp>(*callee) ||
      !hasEntrySignature(callee))
    return emitOpError() << getCalleeAttr()
                         << " is not a kernel or a host function that takes "
                            "arrays and scalars and returns scalars";
  if (isa<KernelOp>(*callee) == getGrid().empty() || getGrid().size() > 3)
    return emitOpError("expected a grid of 1 to 3 axes for a kernel, and none "
                       "for a host function");
  auto expect = [&](StringRef what, TypeRange expected, TypeRange actual) {
    if (llvm::equal(expected, actual))
      return success();
    return LogicalResult(emitOpError("expected the ")
                         << what << " (" << expected << "), but got (" << actual
                         << ")");
  };
  TypeRange results = callee.getResultTypes();
  return success(
      succeeded(verifyArguments(*this, callee, getArguments())) &&
      succeeded(expect("results", getBackward() ? TypeRange() : results,
                       getResultTypes())) &&
      (getResultCotangents().empty() ||
       succeeded(expect("result cotangents",
                        llvm::filter_to_vector(results, isDifferentiable),
                        getResultCotangents().getTypes()))));
}

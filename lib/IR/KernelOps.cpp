// tile.kernel, and the ops of host functions.

#include "Verifiers.h"
#include "mlir/Interfaces/FunctionImplementation.h"

using namespace mlir;
using namespace mlir::tile;

ParseResult KernelOp::parse(OpAsmParser &parser, OperationState &result) {
  auto buildType = [](Builder &builder, ArrayRef<Type> inputs,
                      ArrayRef<Type> results,
                      function_interface_impl::VariadicFlag, std::string &) {
    return builder.getFunctionType(inputs, results);
  };
  return function_interface_impl::parseFunctionOp(
      parser, result, /*allowVariadic=*/false,
      getFunctionTypeAttrName(result.name), buildType,
      getArgAttrsAttrName(result.name), getResAttrsAttrName(result.name));
}

void KernelOp::print(OpAsmPrinter &printer) {
  function_interface_impl::printFunctionOp(
      printer, *this, /*isVariadic=*/false, getFunctionTypeAttrName(),
      getArgAttrsAttrName(), getResAttrsAttrName());
}

LogicalResult KernelOp::verify() {
  if (!getResultTypes().empty())
    return emitOpError("cannot have results; write them to an array");
  for (auto [i, type] : llvm::enumerate(getArgumentTypes()))
    if (!isArrayType(type) && !isScalarType(type))
      return emitOpError("expected argument ")
             << i << " to be an array or a scalar, but got " << type;
  if (front().empty() || !isa<ReturnOp>(front().back()))
    return emitOpError("must end in 'tile.return'");
  return success();
}

LogicalResult PrintOp::verify() {
  if (getText().contains('\0'))
    return emitOpError("cannot print a null character");
  if (size_t places = getText().count("{}"); places > getValues().size())
    return emitOpError("expected a value for each of the ")
           << places << " '{}', but got " << getValues().size();
  auto tiles = llvm::filter_to_vector(getValues(), isTile);
  return tiles.empty() ? success() : verifySameShape(*this, tiles);
}

LogicalResult LaunchOp::verify() {
  if (getGrid().empty() || getGrid().size() > 3)
    return emitOpError("expected a grid of 1 to 3 axes, but got ")
           << getGrid().size();
  if ((*this)->getParentOfType<KernelOp>())
    return emitOpError("belongs in a host function, not in a kernel");
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel =
      symbols.lookupNearestSymbolFrom<KernelOp>(*this, getKernelAttr());
  if (!kernel)
    return emitOpError() << getKernelAttr() << " is not a 'tile.kernel'";
  return verifyArguments(*this, kernel, getArguments());
}

LogicalResult tile::verifyArguments(Operation *op, FunctionOpInterface callee,
                                    ValueRange arguments) {
  auto mismatch = [&] {
    InFlightDiagnostic error = op->emitOpError("expected ");
    error.attachNote(callee.getLoc())
        << (isa<KernelOp>(*callee) ? "the kernel" : "the function")
        << " is here";
    return error;
  };
  if (callee.getNumArguments() != arguments.size())
    return mismatch() << callee.getNumArguments() << " arguments, but got "
                      << arguments.size();
  for (const auto &[i, expected, actual] :
       llvm::enumerate(callee.getArgumentTypes(), arguments.getTypes()))
    if (expected != actual)
      return mismatch() << "argument " << i << " to be " << expected
                        << ", but got " << actual;
  return success();
}

LogicalResult EmptyLikeOp::verify() {
  Type expected = getModel().getType().clone(getType().getElementType());
  if (expected != getType())
    return emitOpError("expected result type ")
           << expected << ", but got " << getType();
  return success();
}

LogicalResult AssertDisjointOp::verify() {
  if (getNames().size() != getArrays().size() ||
      getWritten() > getArrays().size())
    return emitOpError("expected at least ")
           << getWritten() << " arrays, and a name for each";
  return success();
}

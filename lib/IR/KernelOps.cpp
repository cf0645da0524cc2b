// tile.kernel and tile.launch.

#include "TileDialect/IR/TileOps.h"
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
  auto mismatch = [&] {
    InFlightDiagnostic error = emitOpError("expected ");
    error.attachNote(kernel.getLoc()) << "the kernel is here";
    return error;
  };
  if (kernel.getNumArguments() != getArguments().size())
    return mismatch() << kernel.getNumArguments() << " arguments, but got "
                      << getArguments().size();
  for (auto [i, expected, actual] :
       llvm::enumerate(kernel.getArgumentTypes(), getArguments().getTypes()))
    if (expected != actual)
      return mismatch() << "argument " << i << " to be " << expected
                        << ", but got " << actual;
  return success();
}

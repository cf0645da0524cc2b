#include "TileDialect/Codegen/Print.h"

#include "TileDialect/Codegen/ABI.h"

namespace mlir::tile {

/// Adds a scalar to the line.
static void append(Emitter &e, Value scalar, std::string &format,
                   Emitter::Values &numbers) {
  Type type = scalar.getType();
  if (isa<ComplexType>(type)) {
    format += "(";
    append(e, complex::ReOp::create(e, scalar), format, numbers);
    format += ", ";
    append(e, complex::ImOp::create(e, scalar), format, numbers);
    format += ")";
    return;
  }
  format += type.isF64()     ? "%.17g"
            : type.isF32()   ? "%.9g"
            : type.isFloat() ? "%.5g"
                             : "%lld";
  numbers.push_back(
      createConversion(e, e.getLoc(), scalar,
                       type.isFloat() ? Type(e.getF64Type()) : e.getI64Type(),
                       /*isUnsigned=*/type.isInteger(1)));
}

Emitter::Values formatLine(Emitter &e, PrintOp op, ValueRange scalars) {
  std::string format;
  Emitter::Values arguments(1);
  for (StringRef text = op.getText(); !text.empty();) {
    if (text.consume_front("{}")) {
      append(e, scalars.front(), format, arguments);
      scalars = scalars.drop_front();
    } else {
      format.append(text.front() == '%' ? 2 : 1, text.front());
      text = text.drop_front();
    }
  }
  for (Value scalar : scalars) {
    format += format.empty() ? "" : " ";
    append(e, scalar, format, arguments);
  }
  arguments[0] = getConstantAddress(e, e.getStringAttr(format + "\n" + '\0'));
  return arguments;
}

void printOnHost(Emitter &e, PrintOp op, ValueRange scalars) {
  // With no buffer, lines stay whole and come before any crash or error.
  constexpr int kStandardOutput = 1;
  Emitter::Values arguments = formatLine(e, op, scalars);
  arguments.insert(arguments.begin(), e.get(kStandardOutput, e.getI32Type()));
  callExternal(e, "dprintf", e.getI32Type(), arguments, /*fixedArguments=*/2);
}

} // namespace mlir::tile

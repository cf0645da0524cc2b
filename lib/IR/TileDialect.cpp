// Registers the dialect, and holds the code that TableGen writes.

#include "TileDialect/IR/TileOps.h"
#include "mlir/Transforms/InliningUtils.h"

using namespace mlir;
using namespace mlir::tile;

namespace {
struct TileInliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
  bool isLegalToInline(Region *, Region *, bool, IRMapping &) const final {
    return true;
  }
};
} // namespace

void TileDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "TileDialect/IR/TileOps.cpp.inc"
      >();
  addInterfaces<TileInliner>();
}

Operation *TileDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                            Type type, Location loc) {
  if (complex::ConstantOp::isBuildableWith(value, type))
    return complex::ConstantOp::create(builder, loc, type,
                                       cast<ArrayAttr>(value));
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

/// The optional `(%a, %b) { ... }` of a reduction or a scan.
static ParseResult parseCombiner(OpAsmParser &parser, Region &region,
                                 ArrayRef<Type> tiles) {
  SmallVector<OpAsmParser::Argument> arguments;
  if (parser.parseArgumentList(arguments,
                               OpAsmParser::Delimiter::OptionalParen))
    return failure();
  if (arguments.empty())
    return success();
  if (tiles.empty())
    return parser.emitError(parser.getNameLoc(), "expected at least one tile");
  for (auto [i, argument] : llvm::enumerate(arguments))
    argument.type = getElementTypeOrSelf(tiles[i % tiles.size()]);
  return parser.parseRegion(region, arguments);
}

static void printCombiner(OpAsmPrinter &printer, Operation *, Region &region,
                          TypeRange) {
  if (region.empty())
    return;
  printer << " (" << ValueRange(region.getArguments()) << ") ";
  printer.printRegion(region, /*printEntryBlockArgs=*/false);
}

// These two have no text: the types follow from those of the tiles.
static ParseResult parseSameTypes(OpAsmParser &, ArrayRef<Type> tiles,
                                  SmallVectorImpl<Type> &results) {
  results.assign(tiles);
  return success();
}

static void printSameTypes(OpAsmPrinter &, Operation *, TypeRange, TypeRange) {}

static ParseResult
parseElementTypes(OpAsmParser &, ArrayRef<Type> tiles,
                  ArrayRef<OpAsmParser::UnresolvedOperand> scalars,
                  SmallVectorImpl<Type> &types) {
  for (Type tile : tiles.take_front(scalars.size()))
    types.push_back(getElementTypeOrSelf(tile));
  return success();
}

static void printElementTypes(OpAsmPrinter &, Operation *, TypeRange,
                              ValueRange, TypeRange) {}

/// An array type that differs from `model` only in the element type given.
static ParseResult parseElementType(OpAsmParser &parser, Type model,
                                    Type &result) {
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseType(result))
    return failure();
  if (!isArrayType(model) || !isScalarType(result))
    return parser.emitError(loc, "expected an array type and a scalar type");
  result = cast<MemRefType>(model).clone(result);
  return success();
}

static void printElementType(OpAsmPrinter &printer, Operation *, Type,
                             Type result) {
  printer << getElementTypeOrSelf(result);
}

#include "TileDialect/IR/TileDialect.cpp.inc"
#include "TileDialect/IR/TileEnums.cpp.inc"

static ParseResult parseTF32(OpAsmParser &parser, Attribute &tf32) {
  if (succeeded(parser.parseOptionalKeyword("tf32")))
    tf32 = parser.getBuilder().getUnitAttr();
  else if (succeeded(parser.parseOptionalKeyword("tf32x3")))
    tf32 = parser.getBuilder().getI64IntegerAttr(3);
  return success();
}

static void printTF32(OpAsmPrinter &printer, MatmulOp op, Attribute tf32) {
  if (tf32)
    printer << (op.countTF32Passes() == 1 ? " tf32" : " tf32x3");
}

#define GET_OP_CLASSES
#include "TileDialect/IR/TileOps.cpp.inc"

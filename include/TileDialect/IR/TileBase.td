// The dialect, its type constraints and the base classes of its ops.

#ifndef TILE_BASE_TD
#define TILE_BASE_TD

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::mlir::tile";
  let summary = "Block-level kernels over statically shaped tiles";
  let dependentDialects = ["arith::ArithDialect", "complex::ComplexDialect"];
  let hasConstantMaterializer = 1;
}

def Tile_Scalar
    : Type<CPred<"::mlir::tile::isScalarType($_self)">, "scalar">;
def Tile_Tile
    : Type<CPred<"::mlir::tile::isTileType($_self)">,
           "tile (a tensor of scalars with static, positive extents)",
           "::mlir::RankedTensorType">;
def Tile_IntegerTile
    : Type<And<[Tile_Tile.predicate,
                CPred<"::mlir::getElementTypeOrSelf($_self).isIntOrIndex()">]>,
           "tile of integers", "::mlir::RankedTensorType">;

def Tile_Array
    : Type<CPred<"::mlir::tile::isArrayType($_self)">,
           "array (a ranked, strided memref of scalars other than index)",
           "::mlir::MemRefType">;

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}

// An op from tiles to one tile, with no effects.
class Tile_ValueOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, traits # [Pure]> {
  let results = (outs Tile_Tile:$result);
  let hasFolder = 1;
}

// An optional `pad` operand has the element type of `source`.
class Tile_PadMatches<string source>
    : OptionalTypesMatchWith<"pad has the element type", source, "pad",
                             "::mlir::getElementTypeOrSelf($_self)">;

#endif

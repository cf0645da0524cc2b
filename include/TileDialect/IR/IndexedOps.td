// Ops that reach elements of an array or a tile by tiles of indices.

#ifndef TILE_INDEXED_OPS_TD
#define TILE_INDEXED_OPS_TD

include "TileDialect/IR/TileBase.td"

def Tile_Indexable : AnyTypeOf<[Tile_Array, Tile_Tile], "array or tile", "::mlir::ShapedType">;

def Tile_Index : AnyTypeOf<[Index, Tile_IntegerTile]>;

class Tile_MaskMatches<string tile>
    : OptionalTypesMatchWith<"the mask is an i1 tile of the same shape", tile, "mask",
                             "::mlir::tile::getMaskType($_self)">;

def Tile_UpdateKind : I32EnumAttr<"UpdateKind", "how an element changes", [
    I32EnumAttrCase<"Exchange", 0, "exchange">, I32EnumAttrCase<"Add", 1, "add">,
    I32EnumAttrCase<"Max", 2, "max">, I32EnumAttrCase<"Min", 3, "min">,
    I32EnumAttrCase<"And", 4, "and">, I32EnumAttrCase<"Or", 5, "or">,
    I32EnumAttrCase<"Xor", 6, "xor">]> {
  let cppNamespace = "::mlir::tile";
}

def Tile_GatherOp : Tile_Op<"gather", [
    AttrSizedOperandSegments, Tile_PadMatches<"source">, Tile_MaskMatches<"result">,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Reads elements by tiles of indices, or under a mask";
  let description = [{
    The source is an array or a tile, and each of its axes has one index. A tile
    of integers, broadcast to the result's shape, gives each element its
    coordinate on that axis. A scalar is an offset, as in `tile.load`: the
    element's own position on the matching trailing axis is added to it. An
    element that is outside the source, on either side, or whose `mask` is false,
    reads as `pad`, or as zero without it.

    With only offsets and a mask, this is a masked load.

    ```mlir
    %rows = tile.gather %table[%ids, %c0] : memref<?x?xf32>[tensor<8x1xi32>, index]
        -> tensor<8x64xf32>
    %picked = tile.gather %t[%c0, %columns] : tensor<8x64xf32>[index, tensor<8x3xi32>]
        -> tensor<8x3xf32>
    %some = tile.gather %x[%first] mask %m pad %low : memref<?xf32>[index] -> tensor<64xf32>
    ```
  }];
  let arguments = (ins Tile_Indexable:$source, Variadic<Tile_Index>:$indices,
                       Optional<Tile_Tile>:$mask, Optional<Tile_Scalar>:$pad);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $source `[` $indices `]` (`mask` $mask^)? (`pad` $pad^)? attr-dict
    `:` type($source) `` `[` type($indices) `]` `->` type($result)
  }];
}

def Tile_ScatterOp : Tile_Op<"scatter", [
    AttrSizedOperandSegments, Tile_MaskMatches<"value">,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Writes elements by tiles of indices, or under a mask";
  let description = [{
    It is addressed like `tile.gather`. Elements that fall outside, or whose
    `mask` is false, are dropped. An array is changed; for a tile, the op returns
    a new one. With only offsets and a mask, this is a masked store.

    Without a kind it stores. Of the elements that go to one place, the last in
    row-major order wins, and only it gets a gradient. `unique` promises that no
    two do, which saves a GPU the search; if two do, they race.

    With the kind `add`, `max`, `min`, `and`, `or` or `xor`, all elements are
    combined into their places, atomically in an array. `add` follows the rules
    of `tile.atomic_add`, and `max` and `min` those of `tile.reduce`.

    ```mlir
    tile.scatter %v, %x[%where] : tensor<64xf32>, memref<?xf32>[tensor<64xi32>]
    tile.scatter %v, %x[%first] mask %m : tensor<64xf32>, memref<?xf32>[index]
    %counts = tile.scatter add %ones, %zeros[%bins]
        : tensor<64xi32>, tensor<10xi32>[tensor<64xi32>] -> tensor<10xi32>
    ```
  }];
  let arguments = (ins OptionalAttr<Tile_UpdateKind>:$kind, UnitAttr:$isUnsigned,
                       UnitAttr:$unique, Tile_Tile:$value, Tile_Indexable:$dest,
                       Variadic<Tile_Index>:$indices, Optional<Tile_Tile>:$mask);
  let results = (outs Optional<Tile_Tile>:$result);
  let assemblyFormat = [{
    ($kind^)? (`unsigned` $isUnsigned^)? (`unique` $unique^)?
    $value `,` $dest `[` $indices `]` (`mask` $mask^)? attr-dict
    `:` type($value) `,` type($dest) `` `[` type($indices) `]` (`->` type($result)^)?
  }];
}

def Tile_AtomicOp : Tile_Op<"atomic", [
    AttrSizedOperandSegments, Tile_MaskMatches<"value">, AllTypesMatch<["value", "result"]>]> {
  let summary = "Updates elements of an array atomically, and returns their old values";
  let description = [{
    It is addressed like `tile.gather`, so by offsets or by tiles of indices. The
    kind is `exchange`, `add`, `max`, `min`, `and`, `or` or `xor`, and the elements
    are not complex. Each element is updated as one step, in any order. One that
    falls outside, or whose `mask` is false, changes nothing and gives zero.

    ```mlir
    %slots = tile.atomic add %ones, %counts[%bins]
        : tensor<64xi32>, memref<?xi32>[tensor<64xi32>]
    %before = tile.atomic max %t, %peaks[%first] : tensor<64xf32>, memref<?xf32>[index]
    ```
  }];
  let arguments = (ins Tile_UpdateKind:$kind, UnitAttr:$isUnsigned, Tile_Tile:$value,
                       Arg<Tile_Array, "", [MemRead, MemWrite]>:$dest,
                       Variadic<Tile_Index>:$indices, Optional<Tile_Tile>:$mask);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $kind (`unsigned` $isUnsigned^)? $value `,` $dest `[` $indices `]` (`mask` $mask^)?
    attr-dict `:` type($value) `,` type($dest) `` `[` type($indices) `]`
  }];
}

#endif

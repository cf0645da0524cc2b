// Ops that place a tile at run-time offsets in an array or in another tile.

#ifndef TILE_WINDOW_OPS_TD
#define TILE_WINDOW_OPS_TD

include "TileDialect/IR/TileBase.td"

def Tile_LoadOp
    : Tile_Op<"load", [AttrSizedOperandSegments, Tile_PadMatches<"array">]> {
  let summary = "Reads a tile from an array";
  let description = [{
    `result[i...] = array[offsets + i...]`, with one offset, counted in
    elements, for each axis of the array. A tile of lower rank covers the
    trailing axes. Positions outside the array, on either side, read as `pad`,
    or as zero without it. The element types are the same.

    ```mlir
    %t = tile.load %x[%row, %col] pad %low : memref<?x?xf32> -> tensor<8x32xf32>
    ```
  }];
  let arguments = (ins Arg<Tile_Array, "", [MemRead]>:$array,
                       Variadic<Index>:$offsets, Optional<Tile_Scalar>:$pad);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $array `[` $offsets `]` (`pad` $pad^)? attr-dict
    `:` type($array) `->` type($result)
  }];
  let hasFolder = 1;
}

class Tile_WriteOp<string mnemonic, Type written, list<SideEffect> effects>
    : Tile_Op<mnemonic> {
  let arguments = (ins written:$value, Arg<Tile_Array, "", effects>:$array,
                       Variadic<Index>:$offsets);
  let assemblyFormat = [{
    $value `,` $array `[` $offsets `]` attr-dict
    `:` type($value) `,` type($array)
  }];
}

def Tile_StoreOp : Tile_WriteOp<"store", Tile_Tile, [MemWrite]> {
  let summary = "Writes a tile to an array";
  let description = [{
    `array[offsets + i...] = value[i...]`, addressed like `tile.load`. Positions
    outside the array are dropped.

    ```mlir
    tile.store %t, %y[%row, %col] : tensor<8x32xf32>, memref<?x?xf32>
    ```
  }];
}

def Tile_AtomicAddOp : Tile_WriteOp<"atomic_add",
    AnyTypeOf<[Tile_Scalar, Tile_Tile]>, [MemRead, MemWrite]> {
  let summary = "Adds a tile to an array, atomically for each element";
  let description = [{
    `array[offsets + i...] += value[i...]`, addressed like `tile.load`. Positions
    outside the array are dropped. Any number of blocks may add to one element,
    in any order; on the CPU, that order is the same on each run with the same
    thread count. Integers wrap. The value may also be a scalar, which lets the
    lanes of `tile.simt` add numbers of any type.

    ```mlir
    tile.atomic_add %partial, %total[%c0] : tensor<1xf32>, memref<1xf32>
    ```
  }];
}

def Tile_SliceOp : Tile_ValueOp<"slice", [
    AttrSizedOperandSegments, Tile_PadMatches<"source">]> {
  let summary = "Reads a tile from another tile";
  let description = [{
    `tile.load` with a tile in place of the array.

    ```mlir
    %row = tile.slice %t[%i, %c0] : tensor<16x128xf32> -> tensor<128xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, Variadic<Index>:$offsets,
                       Optional<Tile_Scalar>:$pad);
  let assemblyFormat = [{
    $source `[` $offsets `]` (`pad` $pad^)? attr-dict
    `:` type($source) `->` type($result)
  }];
}

def Tile_UpdateOp : Tile_ValueOp<"update", [AllTypesMatch<["dest", "result"]>]> {
  let summary = "A copy of a tile with one part replaced";
  let description = [{
    `tile.store` with a tile in place of the array. It returns the new tile and
    leaves `dest` as it was.

    ```mlir
    %new = tile.update %row, %t[%i, %c0] : tensor<128xf32>, tensor<16x128xf32>
    ```
  }];
  let arguments =
      (ins Tile_Tile:$value, Tile_Tile:$dest, Variadic<Index>:$offsets);
  let assemblyFormat = [{
    $value `,` $dest `[` $offsets `]` attr-dict `:` type($value) `,` type($dest)
  }];
}

def Tile_ExtractOp : Tile_Op<"extract", [
    Pure, AttrSizedOperandSegments, Tile_PadMatches<"source">]> {
  let summary = "Reads one element of a tile";
  let description = [{
    `source[offsets]`. A position outside the tile reads as `pad`, or as zero
    without it.

    ```mlir
    %v = tile.extract %t[%i, %j] : tensor<4x4xf32> -> f32
    ```
  }];
  let arguments = (ins Tile_Tile:$source, Variadic<Index>:$offsets,
                       Optional<Tile_Scalar>:$pad);
  let results = (outs Tile_Scalar:$result);
  let assemblyFormat = [{
    $source `[` $offsets `]` (`pad` $pad^)? attr-dict
    `:` type($source) `->` type($result)
  }];
  let hasFolder = 1;
}

#endif

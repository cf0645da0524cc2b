// Ops that rearrange elements, or make them from positions.

#ifndef TILE_SHAPE_OPS_TD
#define TILE_SHAPE_OPS_TD

include "TileDialect/IR/TileBase.td"

def Tile_BroadcastOp : Tile_ValueOp<"broadcast"> {
  let summary = "Repeats a scalar or a tile to fill a larger tile";
  let description = [{
    Follows NumPy: shapes are aligned at the last axis, and each extent of the
    source is 1 or the result's. The element types are the same.

    ```mlir
    %rows = tile.broadcast %bias : tensor<32xf32> -> tensor<8x32xf32>
    %ones = tile.broadcast %one : f32 -> tensor<8x32xf32>
    ```
  }];
  let arguments = (ins AnyTypeOf<[Tile_Scalar, Tile_Tile]>:$source);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def Tile_TransposeOp : Tile_ValueOp<"transpose"> {
  let summary = "Permutes the axes of a tile";
  let description = [{
    Axis `i` of the result is axis `permutation[i]` of the source.

    ```mlir
    %t = tile.transpose %a [1, 0] : tensor<3x8xf32> -> tensor<8x3xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, DenseI64ArrayAttr:$permutation);
  let assemblyFormat = [{
    $source $permutation attr-dict `:` type($source) `->` type($result)
  }];
}

def Tile_ReshapeOp : Tile_ValueOp<"reshape"> {
  let summary = "Gives a tile another shape";
  let description = [{
    The elements keep their type, their number and their row-major order.

    ```mlir
    %flat = tile.reshape %a : tensor<4x8xf32> -> tensor<32xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def Tile_FlipOp : Tile_ValueOp<"flip", [AllTypesMatch<["source", "result"]>]> {
  let summary = "Reverses the order of the elements along an axis";
  let description = [{
    ```mlir
    %mirrored = tile.flip %a axis 1 : tensor<4x8xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, I64Attr:$axis);
  let assemblyFormat = "$source `axis` $axis attr-dict `:` type($source)";
}

def Tile_ConcatOp : Tile_ValueOp<"concat"> {
  let summary = "Joins tiles along an axis";
  let description = [{
    The tiles have one element type, and the same extents on all other axes.

    ```mlir
    %wide = tile.concat %a, %b axis 1 : tensor<4x8xf32>, tensor<4x3xf32> -> tensor<4x11xf32>
    ```
  }];
  let arguments = (ins Variadic<Tile_Tile>:$inputs, I64Attr:$axis);
  let assemblyFormat = "$inputs `axis` $axis attr-dict `:` type($inputs) `->` type($result)";
}

def Tile_IotaOp : Tile_ValueOp<"iota"> {
  let summary = "Each element's position on an axis";
  let description = [{
    `result[i0, i1, ...] = i<axis>`. A narrow integer type wraps, a float type
    rounds to nearest, and a complex type has a zero imaginary part.

    ```mlir
    %columns = tile.iota 1 : tensor<8x32xindex>
    ```
  }];
  let arguments = (ins I64Attr:$axis);
  let assemblyFormat = "$axis attr-dict `:` type($result)";
}

#endif

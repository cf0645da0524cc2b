// Ops that ask for gradients, and those that reverse passes are written in.

#ifndef TILE_GRADIENT_OPS_TD
#define TILE_GRADIENT_OPS_TD

include "TileDialect/IR/TileBase.td"
include "mlir/IR/SymbolInterfaces.td"

def Tile_VjpOp : Tile_Op<"vjp", [
    AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a function and its reverse pass";
  let description = [{
    In a host function: calls a host function, or launches a kernel on a grid,
    and then pulls cotangents back through it. `cotangent` gives the weights of
    an array's final values, and `grad` the array that gets the gradient with
    respect to an argument's value on entry. Both have the type of their array;
    the gradient of a scalar is an array of rank 0. `cotangents(...)` has one
    weight for each float result.

    By default the op overwrites the gradients and leaves the cotangents as they
    are. With `accumulate`, only `grad` is allowed, and each such array is both:
    it holds the cotangent before the op and the gradient after it. With
    `backward`, the op has no results and changes nothing but the gradients.

    ```mlir
    tile.vjp @scale[%blocks](%x grad %dx, %factor, %y cotangent %dy)
        : memref<?xf32>, f32, memref<?xf32>
    %loss = tile.vjp @norm(%x grad %dx) cotangents(%one) : memref<?xf32> -> f32
    ```
  }];
  let arguments = (ins UnitAttr:$accumulate, UnitAttr:$backward,
                       FlatSymbolRefAttr:$callee, Variadic<Index>:$grid,
                       Variadic<AnyType>:$arguments,
                       DenseI64ArrayAttr:$seeded, Variadic<AnyType>:$cotangents,
                       Variadic<AnyType>:$resultCotangents,
                       DenseI64ArrayAttr:$wanted, Variadic<AnyType>:$gradients);
  let results = (outs Variadic<Tile_Scalar>:$results);
  let hasCustomAssemblyFormat = 1;
}

def Tile_StopGradientOp
    : Tile_Op<"stop_gradient", [Pure, SameOperandsAndResultType]> {
  let summary = "Identity, with no derivative";
  let description = [{
    Gives its operand, a scalar, a tile or a lane's vector. Gradients treat the
    result as a constant.

    ```mlir
    %frozen = tile.stop_gradient %max : tensor<8x1xf32>
    ```
  }];
  let arguments = (ins AnyTypeOf<[Tile_Scalar, Tile_Tile,
                                  AnyFixedVectorOfAnyRank]>:$source);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
  let hasVerifier = 0;
}

def Tile_StraightThroughOp
    : Tile_Op<"straight_through", [Pure, SameOperandsAndResultType]> {
  let summary = "One value, with the derivative of another";
  let description = [{
    Gives `value`, a scalar or a tile. Gradients treat the result as `proxy`.

    ```mlir
    %quantised = tile.straight_through %rounded, %x : tensor<32xf32>
    ```
  }];
  let arguments = (ins AnyTypeOf<[Tile_Scalar, Tile_Tile]>:$value, AnyType:$proxy);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$value `,` $proxy attr-dict `:` type($value)";
  let hasVerifier = 0;
}

def Tile_PushOp : Tile_Op<"push", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Saves a value on the tape";
  let description = [{
    A host function, a block and each lane number of a block have a tape each: a
    stack that grows as needed. Reverse passes use it for what they cannot
    compute again. Of an array it saves the view, not the elements. Whatever a
    block or a function pushes, it must pop before it ends.

    ```mlir
    tile.push %state : tensor<32xf32>
    ```
  }];
  let arguments = (ins AnyType:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
  let hasVerifier = 0;
}

def Tile_PopOp : Tile_Op<"pop", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Takes the last value off the tape";
  let description = [{
    Undoes the last `tile.push`, which must have the same type. An empty tape
    ends the run with an error, and so does a wrong type, except in a lane, where
    the value is then unspecified.

    ```mlir
    %state = tile.pop : tensor<32xf32>
    ```
  }];
  let results = (outs AnyType:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
  let hasVerifier = 0;
}

#endif

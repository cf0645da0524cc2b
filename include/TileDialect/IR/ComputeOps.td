// Ops that compute new values from tiles.

#ifndef TILE_COMPUTE_OPS_TD
#define TILE_COMPUTE_OPS_TD

include "TileDialect/IR/TileBase.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"

def Tile_MapOp : Tile_Op<"map", [Pure, SingleBlock]> {
  let summary = "Applies scalar code to each element of some tiles";
  let description = [{
    All operands and results have one shape. At each position the region
    receives one element of each operand and yields one element of each result.
    It may use scalars from outside, `scf` ops and calls to pure functions. It
    holds no tiles and does not touch memory.

    ```mlir
    %y = tile.map (%x = %a, %b = %bias) : tensor<32xf32>, tensor<32xf32>
        -> tensor<32xf32> {
      %s = math.sin %x : f32
      %r = arith.addf %s, %b : f32
      tile.yield %r : f32
    }
    ```
  }];
  let arguments = (ins Variadic<Tile_Tile>:$inputs);
  let results = (outs Variadic<Tile_Tile>:$results);
  let regions = (region SizedRegion<1>:$region);
  let builders = [
    OpBuilder<(ins "TypeRange":$resultTypes, "ValueRange":$inputs,
                   "ScalarBodyBuilder":$body)>
  ];
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let hasCanonicalizeMethod = 1;
  let extraClassDeclaration = [{
    ArrayRef<int64_t> getShape() { return getShapeOf(getResult(0)); }
    OperandRange getYielded() { return getBody()->back().getOperands(); }
  }];
}

def Tile_SimtOp : Tile_Op<"simt", [RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Runs scalar code once for each of some lanes";
  let description = [{
    The lanes run in no order, and their number has nothing to do with the
    hardware. The region takes the lane's number and its part of each operand: of
    a tile `[..., N]`, a scalar or a `vector` with the leading axes. The scalars
    and vectors that it yields become tiles with the lane axis last.

    The region may load, store, use atomics, assert, branch, loop and call. It
    holds no tiles and makes no arrays or views. Besides `arith` and `math`, its
    vectors take `vector.from_elements`, `extract`, `insert`, `broadcast` and
    `reduction`.

    ```mlir
    %norms = tile.simt 32 %lane (%column = %z) : (tensor<3x32xf32>) -> tensor<32xf32> {
      %squares = arith.mulf %column, %column : vector<3xf32>
      %norm = vector.reduction <add>, %squares : vector<3xf32> into f32
      tile.yield %norm : f32
    }
    ```
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$lanes,
                       Variadic<Tile_Tile>:$inputs);
  let results = (outs Variadic<Tile_Tile>:$results);
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// What one lane holds of a tile; null if no type can say.
    static Type getLaneType(Type tile);
    Value getLane() { return getBody()->getArgument(0); }
  }];
}

def Tile_YieldOp : Tile_Op<"yield", [
    Pure, ReturnLike, Terminator,
    ParentOneOf<["MapOp", "ReduceOp", "SimtOp"]>]> {
  let summary = "Gives the results of a scalar region";
  let description = [{
    The last op in the region of a `tile.map`, `tile.reduce` or `tile.simt`.
  }];
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
  let hasVerifier = 0;
}

def Tile_ReduceKind : I32EnumAttr<"ReduceKind", "a built-in reduction", [
    I32EnumAttrCase<"Add", 0, "add">, I32EnumAttrCase<"Mul", 1, "mul">,
    I32EnumAttrCase<"Max", 2, "max">, I32EnumAttrCase<"Min", 3, "min">]> {
  let cppNamespace = "::mlir::tile";
}

def Tile_ReduceOp : Tile_ValueOp<"reduce"> {
  let summary = "Combines the elements of a tile along some axes";
  let description = [{
    The listed axes stay in the result with extent 1, and the element type does
    not change. The kind is `add`, `mul`, `max` or `min`; without one, a region
    combines two scalars, under the rules for the region of `tile.map`. Elements
    combine in any order, so the region must be associative and commutative.

    `max` and `min` propagate NaN, compare integers as signed unless marked
    `unsigned`, and do not take complex numbers. The built-in kinds accumulate
    f16 and bf16 in f32.

    ```mlir
    %sums = tile.reduce add %t axes [1] : tensor<8x32xf32> -> tensor<8x1xf32>
    %top = tile.reduce max unsigned %n axes [0] : tensor<9xi8> -> tensor<1xi8>
    %any = tile.reduce %bits axes [0] : tensor<9xi8> -> tensor<1xi8> (%a, %b) {
      %or = arith.ori %a, %b : i8
      tile.yield %or : i8
    }
    ```
  }];
  let arguments = (ins Tile_Tile:$source, OptionalAttr<Tile_ReduceKind>:$kind,
                       UnitAttr:$isUnsigned, DenseI64ArrayAttr:$axes);
  let regions = (region MaxSizedRegion<1>:$combiner);
  let assemblyFormat = [{
    ($kind^)? (`unsigned` $isUnsigned^)? $source `axes` $axes attr-dict
    `:` type($source) `->` type($result)
    `` custom<Combiner>($combiner, ref(type($source)))
  }];
  let hasRegionVerifier = 1;
}

def Tile_MatmulOp : Tile_ValueOp<"matmul", [
    OptionalTypesMatchWith<"the accumulator has the result's type", "result",
                           "acc", "$_self">]> {
  let summary = "Matrix product, plus an optional accumulator";
  let description = [{
    `result[..., m, n] = acc[..., m, n] + sum over k of a[..., m, k] * b[..., k, n]`.
    Leading axes are a batch, the same in all operands. The accumulator has the
    result's type.

    The three element types may differ, but the result must be a float if an
    operand is, and complex if an operand is. The sum is kept in the widest of
    them, at least f32 for floats, and is rounded once. Integers wrap, and are
    widened as signed unless the op is marked `unsigned`. f32 means f32: `tf32`
    allows, but does not oblige, a target to round f32 operands to TF32. `tf32x3`
    allows it to split each into two TF32 numbers and add three products, which is
    nearly as exact as f32 but gives NaN for an infinite operand.

    ```mlir
    %c = tile.matmul %a, %b, %acc : tensor<8x4xf32>, tensor<4x8xf16>
        -> tensor<8x8xf64>
    ```
  }];
  let arguments = (ins Tile_Tile:$a, Tile_Tile:$b, Optional<Tile_Tile>:$acc,
                       UnitAttr:$isUnsigned, OptionalAttr<AnyAttrOf<[UnitAttr, ConfinedAttr<I64Attr, [IntMinValue<3>, IntMaxValue<3>]>]>>:$tf32);
  let assemblyFormat = [{
    (`unsigned` $isUnsigned^)? `` custom<TF32>($tf32) $a `,` $b (`,` $acc^)? attr-dict
    `:` type($a) `,` type($b) `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// The element type in which the sum is kept.
    Type getAccumulationType();
    /// 0 for plain f32, 1 for `tf32` and 3 for `tf32x3`.
    int64_t countTF32Passes() {
      return !getTf32() ? 0 : ::llvm::isa<UnitAttr>(*getTf32()) ? 1 : 3;
    }
  }];
}

def Tile_FFTOp : Tile_ValueOp<"fft", [AllTypesMatch<["source", "result"]>]> {
  let summary = "Discrete Fourier transform along one axis";
  let description = [{
    `result[k] = sum over j of source[j] * exp(-2 pi i j k / n)`, with a plus sign
    for `inverse`. Neither direction normalises, so a round trip multiplies by
    `n`. The elements are complex, and any length takes O(n log n) time. The
    transform runs along `axis`, by default the last; other axes are a batch.

    ```mlir
    %spectrum = tile.fft %x : tensor<4x1000xcomplex<f32>>
    %columns = tile.fft inverse %x axis 0 : tensor<4x1000xcomplex<f32>>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, UnitAttr:$inverse,
                       OptionalAttr<I64Attr>:$axis);
  let assemblyFormat = [{
    (`inverse` $inverse^)? $source (`axis` $axis^)? attr-dict `:` type($source)
  }];
  let extraClassDeclaration = [{
    int64_t getTransformAxis() {
      return getAxis().value_or(getType().getRank() - 1);
    }
    int64_t getLength() { return getType().getDimSize(getTransformAxis()); }
  }];
}

#endif

// Ops that compute each element on its own.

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
    ParentOneOf<["MapOp", "ReduceOp", "ScanOp", "SimtOp"]>]> {
  let summary = "Gives the results of a scalar region";
  let description = [{
    The last op in the region of a `tile.map`, `tile.reduce`, `tile.scan` or
    `tile.simt`.
  }];
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
  let hasVerifier = 0;
}

def Tile_Distribution : I32EnumAttr<"Distribution", "a distribution", [
    I32EnumAttrCase<"Uniform", 0, "uniform">, I32EnumAttrCase<"Normal", 1, "normal">]> {
  let cppNamespace = "::mlir::tile";
}

def Tile_RandomOp : Tile_Op<"random", [Pure]> {
  let summary = "Random numbers that depend only on a seed and on counters";
  let description = [{
    Each element is a function of the i64 `seed` and of its own counter. So it is
    the same on every target, for every tiling and in the reverse pass. The
    counters are integers: a tile of the result's shape, or a scalar that counts
    up through the result in row-major order. The result may be a scalar too.

    `uniform` gives floats in [0, 1), or integers of which all bits are random.
    Its bits are the same on every target. `normal` gives floats with mean 0 and
    variance 1, which may differ by rounding.

    The counter numbers the outputs of SplitMix64 from that seed, and a result
    takes the highest bits. It is not for cryptography.

    ```mlir
    %u = tile.random uniform %seed, %first : index -> tensor<256xf32>
    %noise = tile.random normal %seed, %positions : tensor<8x32xi64> -> tensor<8x32xf16>
    ```
  }];
  let arguments = (ins Tile_Distribution:$distribution, I64:$seed,
                       AnyTypeOf<[AnySignlessIntegerOrIndex, Tile_IntegerTile]>:$counters);
  let results = (outs AnyTypeOf<[Tile_Scalar, Tile_Tile]>:$result);
  let assemblyFormat = [{
    $distribution $seed `,` $counters attr-dict `:` type($counters) `->` type($result)
  }];
}

#endif

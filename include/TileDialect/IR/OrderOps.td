// Ops that combine, search or order the elements along an axis.

#ifndef TILE_ORDER_OPS_TD
#define TILE_ORDER_OPS_TD

include "TileDialect/IR/TileBase.td"

def Tile_ReduceKind : I32EnumAttr<"ReduceKind", "a built-in reduction", [
    I32EnumAttrCase<"Add", 0, "add">, I32EnumAttrCase<"Mul", 1, "mul">,
    I32EnumAttrCase<"Max", 2, "max">, I32EnumAttrCase<"Min", 3, "min">]> {
  let cppNamespace = "::mlir::tile";
}

def Tile_ReduceOp : Tile_Op<"reduce", [Pure]> {
  let summary = "Combines the elements of tiles along some axes";
  let description = [{
    The listed axes stay in the result with extent 1, and the element type does
    not change. The kind is `add`, `mul`, `max` or `min`; without one, a region
    combines two scalars, under the rules for the region of `tile.map`. Elements
    combine in any order, so the region must be associative and commutative.

    `max` and `min` propagate NaN, compare integers as signed unless marked
    `unsigned`, and do not take complex numbers. The built-in kinds accumulate
    f16 and bf16 in f32.

    A region can reduce several tiles of one shape together. It then takes one
    element of each, and then another of each, and yields one for each.

    ```mlir
    %sums = tile.reduce add %t axes [1] : tensor<8x32xf32> -> tensor<8x1xf32>
    %top = tile.reduce max unsigned %n axes [0] : tensor<9xi8> -> tensor<1xi8>
    %any, %sum = tile.reduce %bits, %x axes [0] : tensor<9xi8>, tensor<9xf32>
        -> tensor<1xi8>, tensor<1xf32> (%a, %p, %b, %q) {
      %or = arith.ori %a, %b : i8
      %both = arith.addf %p, %q : f32
      tile.yield %or, %both : i8, f32
    }
    ```
  }];
  let arguments = (ins Variadic<Tile_Tile>:$inputs, OptionalAttr<Tile_ReduceKind>:$kind,
                       UnitAttr:$isUnsigned, DenseI64ArrayAttr:$axes);
  let results = (outs Variadic<Tile_Tile>:$outputs);
  let regions = (region MaxSizedRegion<1>:$combiner);
  let assemblyFormat = [{
    ($kind^)? (`unsigned` $isUnsigned^)? $inputs `axes` $axes attr-dict
    `:` type($inputs) `->` type($outputs)
    `` custom<Combiner>($combiner, ref(type($inputs)))
  }];
  let hasRegionVerifier = 1;
  let hasFolder = 1;
  let extraClassDeclaration = [{
    /// These are for a reduction of one tile, which is all that back ends see.
    TypedValue<RankedTensorType> getSource() {
      return ::llvm::cast<TypedValue<RankedTensorType>>(getInputs().front());
    }
    Value getResult() { return getOutputs().front(); }
    RankedTensorType getType() { return ::llvm::cast<RankedTensorType>(getResult().getType()); }
    operator Value() { return getResult(); }
  }];
}

def Tile_ScanOp : Tile_Op<"scan", [Pure, AttrSizedOperandSegments]> {
  let summary = "Running sums, or other combinations, along an axis";
  let description = [{
    `result[i]` combines `input[0]` to `input[i]`; with `reverse`, it combines the
    last element down to `input[i]`. The kinds and the region are those of
    `tile.reduce`, but the region need only be associative: its first arguments
    stand for the elements that the scan meets first.

    `exclusive` leaves `input[i]` out. The first position then gets the
    `identity`, one scalar for each tile, which a built-in kind need not give.

    ```mlir
    %sums = tile.scan add %t axis 1 : tensor<8x32xf32>
    %after = tile.scan max exclusive reverse %t axis 0 : tensor<8x32xf32>
    // h[i] = a[i] * h[i - 1] + b[i]
    %decay, %h = tile.scan %a, %b axis 0 : tensor<64xf32>, tensor<64xf32>
        (%a0, %b0, %a1, %b1) {
      %p = arith.mulf %a0, %a1 : f32
      %s = math.fma %a1, %b0, %b1 : f32
      tile.yield %p, %s : f32, f32
    }
    ```
  }];
  let arguments = (ins Variadic<Tile_Tile>:$inputs, Variadic<Tile_Scalar>:$identities,
                       OptionalAttr<Tile_ReduceKind>:$kind, UnitAttr:$isUnsigned,
                       UnitAttr:$exclusive, UnitAttr:$reverse, I64Attr:$axis);
  let results = (outs Variadic<Tile_Tile>:$outputs);
  let regions = (region MaxSizedRegion<1>:$combiner);
  let assemblyFormat = [{
    ($kind^)? oilist(`unsigned` $isUnsigned | `exclusive` $exclusive | `reverse` $reverse)
    $inputs `axis` $axis (`identity` $identities^)? attr-dict `:` type($inputs)
    `` custom<SameTypes>(ref(type($inputs)), type($outputs))
    `` custom<ElementTypes>(ref(type($inputs)), ref($identities), type($identities))
    `` custom<Combiner>($combiner, ref(type($inputs)))
  }];
  let hasRegionVerifier = 1;
}

class Tile_ArgOp<string mnemonic> : Tile_Op<mnemonic, [Pure]> {
  let arguments = (ins Tile_Tile:$source, UnitAttr:$isUnsigned, OptionalAttr<I64Attr>:$axis);
  let results = (outs Tile_IntegerTile:$result);
  let assemblyFormat = [{
    (`unsigned` $isUnsigned^)? $source (`axis` $axis^)? attr-dict
    `:` type($source) `->` type($result)
  }];
}

def Tile_ArgMaxOp : Tile_ArgOp<"argmax"> {
  let summary = "The position of the greatest element";
  let description = [{
    The axis stays in the result with extent 1. Without an axis, all do, and the
    position counts elements in row-major order. The first of equal elements
    wins, and NaN beats any number. The result's type must hold every position.

    ```mlir
    %best = tile.argmax %scores axis 1 : tensor<8x32xf32> -> tensor<8x1xi32>
    ```
  }];
}

def Tile_ArgMinOp : Tile_ArgOp<"argmin"> {
  let summary = "The position of the least element";
  let description = [{
    As `tile.argmax`. Here too the first of equal elements wins, and NaN beats
    any number.

    ```mlir
    %nearest = tile.argmin %distances : tensor<8x32xf32> -> tensor<1x1xindex>
    ```
  }];
}

def Tile_SortOp : Tile_Op<"sort", [Pure]> {
  let summary = "Sorts tiles along an axis, by the first of them";
  let description = [{
    The first tile holds the keys, which are not complex. Any others, of the same
    shape, move with them; pass a `tile.iota` to get the permutation. The sort is
    stable in both directions. NaN is greater than any number, and the two zeros
    are equal. `axis` is by default the last.

    ```mlir
    %ranked, %order = tile.sort descending %scores, %positions axis 1
        : tensor<8x100xf32>, tensor<8x100xi32>
    ```
  }];
  let arguments = (ins Variadic<Tile_Tile>:$inputs, UnitAttr:$isUnsigned,
                       UnitAttr:$descending, OptionalAttr<I64Attr>:$axis);
  let results = (outs Variadic<Tile_Tile>:$outputs);
  let assemblyFormat = [{
    oilist(`unsigned` $isUnsigned | `descending` $descending)
    $inputs (`axis` $axis^)? attr-dict `:` type($inputs)
    `` custom<SameTypes>(ref(type($inputs)), type($outputs))
  }];
  let extraClassDeclaration = [{
    int64_t getSortedAxis() {
      return getAxis().value_or(getShapeOf(getInputs()[0]).size() - 1);
    }
  }];
}

#endif

// Kernels, their grid, and the ops of host functions.

#ifndef TILE_KERNEL_OPS_TD
#define TILE_KERNEL_OPS_TD

include "TileDialect/IR/TileBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/FunctionInterfaces.td"

def Tile_KernelOp : Tile_Op<"kernel", [
    AutomaticAllocationScope, FunctionOpInterface, IsolatedFromAbove]> {
  let summary = "A function that runs once for each block of a grid";
  let description = [{
    The arguments are arrays and scalars, and there are no results. Blocks run
    in no order. Within a block, memory ops take effect in program order, even
    when arguments overlap. `threads` is a hint for GPUs, and changes
    results only by rounding.

    ```mlir
    tile.kernel @clear(%x: memref<?xf32>) attributes {threads = 64} {
      %c0 = arith.constant 0 : index
      %zeros = arith.constant dense<0.0> : tensor<64xf32>
      tile.store %zeros, %x[%c0] : tensor<64xf32>, memref<?xf32>
      tile.return
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name,
                       TypeAttrOf<FunctionType>:$function_type,
                       OptionalAttr<StrAttr>:$sym_visibility,
                       OptionalAttr<DictArrayAttr>:$arg_attrs,
                       OptionalAttr<DictArrayAttr>:$res_attrs,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$threads);
  let regions = (region SizedRegion<1>:$body);
  let builders = [
    OpBuilder<(ins "StringRef":$name, "FunctionType":$type), [{
      build($_builder, $_state, name, type, nullptr, nullptr, nullptr, nullptr);
    }]>
  ];
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    Region *getCallableRegion() { return &getBody(); }
    ArrayRef<Type> getArgumentTypes() { return getFunctionType().getInputs(); }
    ArrayRef<Type> getResultTypes() { return getFunctionType().getResults(); }
  }];
}

def Tile_ReturnOp
    : Tile_Op<"return", [Pure, ReturnLike, Terminator, HasParent<"KernelOp">]> {
  let summary = "Ends a kernel";
  let description = [{ The last op of every `tile.kernel`. }];
  let assemblyFormat = "attr-dict";
  let hasVerifier = 0;
}

class Tile_GridOp<string mnemonic> : Tile_Op<mnemonic, [Pure]> {
  let arguments =
      (ins ConfinedAttr<I64Attr, [IntMinValue<0>, IntMaxValue<2>]>:$axis);
  let results = (outs Index:$result);
  let assemblyFormat = "$axis attr-dict";
  let hasVerifier = 0;
}

def Tile_BlockIdOp : Tile_GridOp<"block_id"> {
  let summary = "The block's position on an axis of the grid";
  let description = [{
    The axis is 0, 1 or 2. On an axis that the launch left out, it gives 0.

    ```mlir
    %i = tile.block_id 0
    ```
  }];
}

def Tile_GridDimOp : Tile_GridOp<"grid_dim"> {
  let summary = "The grid's extent on an axis";
  let description = [{
    The axis is 0, 1 or 2. On an axis that the launch left out, it gives 1.

    ```mlir
    %n = tile.grid_dim 0
    ```
  }];
}

def Tile_PrintOp : Tile_Op<"print", [MemoryEffects<[MemWrite]>]> {
  let summary = "Writes a line to standard output, for debugging";
  let description = [{
    Each `{}` in the text stands for the next value, and any values that are left
    follow it. There may be 12. Floats get enough digits to be told apart. Tiles
    must have one shape; each element gets a line, which starts with its position.

    A host function, a block or a lane may print. The lines of different blocks
    and lanes come in any order, and a GPU's only when it is waited for. A reverse
    pass prints nothing.

    ```mlir
    tile.print "block {}: sums" %block, %sums : index, tensor<4xf32>
    ```
  }];
  let arguments = (ins StrAttr:$text, Variadic<AnyTypeOf<[Tile_Scalar, Tile_Tile]>>:$values);
  let assemblyFormat = "$text attr-dict ($values^ `:` type($values))?";
}

def Tile_LaunchOp : Tile_Op<"launch", [
    AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel on a grid";
  let description = [{
    In a host function: runs the kernel once for each block of a grid of one to
    three axes. The operands have exactly the kernel's argument types. An extent
    of zero runs nothing, and a negative one is an error. Later ops see all that
    the kernel wrote.

    ```mlir
    tile.launch @scale[%rows, %cols](%x, %factor) : memref<?x?xf32>, f32
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Index>:$grid,
                       Variadic<AnyType>:$arguments);
  let assemblyFormat = [{
    $kernel `[` $grid `]` `` `(` $arguments `)` attr-dict
    (`:` type($arguments)^)?
  }];
}

def Tile_FillOp : Tile_Op<"fill", [
    TypesMatchWith<"value has the array's element type", "array", "value",
                   "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "Sets every element of an array";
  let description = [{
    In a host function: writes the scalar to each element of the array or view.

    ```mlir
    tile.fill %zero, %x : memref<?x?xf32>
    ```
  }];
  let arguments =
      (ins Tile_Scalar:$value, Arg<Tile_Array, "", [MemWrite]>:$array);
  let assemblyFormat = "$value `,` $array attr-dict `:` type($array)";
  let hasVerifier = 0;
}

def Tile_EmptyLikeOp : Tile_Op<"empty_like"> {
  let summary = "Allocates an array with the shape and layout of another";
  let description = [{
    In a host function: like `memref.alloc`, but for any layout, so the result can
    stand wherever the model can. Only the element type may differ. Strides that
    the type leaves open are chosen to keep the array compact.

    ```mlir
    %dx = tile.empty_like %x : memref<?xf16, strided<[?], offset: ?>> -> f32
    ```
  }];
  let arguments = (ins Tile_Array:$model);
  let results = (outs Res<Tile_Array, "", [MemAlloc]>:$result);
  let assemblyFormat = [{
    $model attr-dict `:` type($model) `->`
    custom<ElementType>(ref(type($model)), type($result))
  }];
}

def Tile_AssertDisjointOp
    : Tile_Op<"assert_disjoint", [MemoryEffects<[MemWrite]>]> {
  let summary = "Fails if written arrays overlap others";
  let description = [{
    In a host function: ends the run if one of the first `written` arrays may
    share memory with another of the arrays, or if two of its own elements do. The
    error has the names of both. Views that interleave by rows or columns are
    told apart; more intricate ones count as overlapping.

    ```mlir
    tile.assert_disjoint 1 %y, %x ["y", "x"] : memref<?xf32>, memref<?xf32>
    ```
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$written,
                       Variadic<Tile_Array>:$arrays, StrArrayAttr:$names);
  let assemblyFormat = "$written $arrays $names attr-dict `:` type($arrays)";
}

#endif

// What the GPU back end adds to a program between its passes.

include "mlir/IR/EnumAttr.td"
include "mlir/IR/TensorEncoding.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def TileGPU_Dialect : Dialect {
  let name = "tile_gpu";
  let cppNamespace = "::mlir::tile::device";
  let summary = "Layouts and shared memory; no source program may use it";
  let dependentDialects = ["LLVM::LLVMDialect"];
  let useDefaultAttributePrinterParser = 1;
}

class TileGPU_Encoding<string name, string keyword>
    : AttrDef<TileGPU_Dialect, name,
              [DeclareAttrInterfaceMethods<VerifiableTensorEncoding>]> {
  let mnemonic = keyword;
}

def TileGPU_LayoutAttr : TileGPU_Encoding<"Layout", "layout"> {
  let summary = "A tile in registers; lib/GPU/Layout.h explains the numbers";
  let parameters = (ins ArrayRefParameter<"int64_t">:$lanes,
                        OptionalArrayRefParameter<"int64_t">:$warps);
  let assemblyFormat = [{
    `<` `lanes` `=` `[` $lanes `]` (`,` `warps` `=` `[` $warps^ `]`)? `>`
  }];
}

def TileGPU_SharedAttr : TileGPU_Encoding<"Shared", "shared"> {
  let summary = "A tile in shared memory, in padded or swizzled rows";
  let parameters = (ins OptionalArrayRefParameter<"int64_t">:$order,
                        DefaultValuedParameter<"bool", "false">:$swizzled);
  let assemblyFormat = [{
    `<` (`order` `=` `[` $order^ `]`)? (`,` `swizzled` `=` $swizzled^)? `>`
  }];
}

def TileGPU_ConvertOp : Op<TileGPU_Dialect, "convert", [
    Pure, SameOperandsAndResultShape, SameOperandsAndResultElementType]> {
  let summary = "The same tile in another layout";
  let arguments = (ins AnyStaticShapeTensor:$source);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def TileGPU_Buffer : Type<
    CPred<"$_self == ::mlir::LLVM::LLVMPointerType::get($_self.getContext(), 3)">,
    "pointer to shared memory">,
  BuildableType<"::mlir::LLVM::LLVMPointerType::get($_builder.getContext(), 3)">;

def TileGPU_BufferOp : Op<TileGPU_Dialect, "buffer"> {
  let summary = "Shared memory that lasts until its last `tile_gpu.access`";
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$bytes,
                       DefaultValuedAttr<ConfinedAttr<I64Attr, [IntPowerOf2]>, "128">:$alignment,
                       OptionalAttr<I64Attr>:$offset);
  let results = (outs Res<TileGPU_Buffer, "", [MemAlloc]>:$result);
  let assemblyFormat = "$bytes (`align` $alignment^)? (`at` $offset^)? attr-dict";
}

def TileGPU_AccessKind : I32EnumAttr<"AccessKind", "what threads do to memory", [
    I32EnumAttrCase<"Reads", 0, "reads">, I32EnumAttrCase<"Writes", 1, "writes">,
    I32EnumAttrCase<"Adds", 2, "adds">, I32EnumAttrCase<"Copies", 3, "copies">]> {
  let cppNamespace = "::mlir::tile::device";
}

def TileGPU_AccessOp : Op<TileGPU_Dialect, "access"> {
  let summary = "Says what the code up to the next such op does to memory";
  let description = [{
    Any thread may touch any byte of the buffers or, with none, of any array.
    `copies` fills the buffers from arrays, asynchronously. All threads of the
    block reach the op together.
  }];
  let arguments = (ins TileGPU_AccessKind:$kind,
                       Variadic<TileGPU_Buffer>:$buffers);
  let assemblyFormat = "$kind `(` $buffers `)` attr-dict";
}

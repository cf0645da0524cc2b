// Matrix products, factors and solves, and Fourier transforms.

#ifndef TILE_ALGEBRA_OPS_TD
#define TILE_ALGEBRA_OPS_TD

include "TileDialect/IR/TileBase.td"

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

def Tile_FFT2Op : Tile_Op<"fft2", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "Discrete Fourier transform along two axes";
  let description = [{
    `tile.fft` along each of two `axes`, by default the last two.

    ```mlir
    %spectrum = tile.fft2 %image : tensor<64x48xcomplex<f32>>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, UnitAttr:$inverse,
                       OptionalAttr<ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>>:$axes);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    (`inverse` $inverse^)? $source (`axes` $axes^)? attr-dict `:` type($source)
  }];
  let extraClassDeclaration = [{
    SmallVector<int64_t> getTransformAxes() {
      int64_t rank = getType().getRank();
      return getAxes() ? SmallVector<int64_t>(*getAxes()) : SmallVector{rank - 2, rank - 1};
    }
  }];
}

class Tile_RealFFTOp<string mnemonic> : Tile_Op<mnemonic, [Pure]> {
  let arguments = (ins Tile_Tile:$source, OptionalAttr<I64Attr>:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source (`axis` $axis^)? attr-dict `:` type($source) `->` type($result)";
  let extraClassDeclaration = [{
    int64_t getTransformAxis() { return getAxis().value_or(getType().getRank() - 1); }
  }];
}

def Tile_RFFTOp : Tile_RealFFTOp<"rfft"> {
  let summary = "Discrete Fourier transform of real numbers";
  let description = [{
    The first `n / 2 + 1` elements of `tile.fft` of `n` real numbers, f32 or f64.
    The others would be their conjugates.

    ```mlir
    %spectrum = tile.rfft %x : tensor<4x512xf32> -> tensor<4x257xcomplex<f32>>
    ```
  }];
}

def Tile_IRFFTOp : Tile_RealFFTOp<"irfft"> {
  let summary = "The inverse of `tile.rfft`";
  let description = [{
    The result's type gives `n`. It does not normalise, so a round trip multiplies
    by `n`. It ignores the imaginary part of the first element and, if `n` is
    even, of the last.

    ```mlir
    %x = tile.irfft %spectrum : tensor<4x257xcomplex<f32>> -> tensor<4x512xf32>
    ```
  }];
}

def Tile_CholeskyOp : Tile_Op<"cholesky", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "The Cholesky factor of a positive definite matrix";
  let description = [{
    The lower triangular `L` for which `L` times its conjugate transpose is the
    source; with `upper`, that conjugate transpose. Only the same triangle of the
    source is read, so only it gets a gradient. The other triangle of the result
    is zero. Leading axes are a batch, and f16 and bf16 are computed in f32.

    If a matrix is not positive definite, or not finite, all of its result is NaN.
    The other matrices of the batch are unaffected. So pad a matrix that is
    smaller than its tile with ones on the diagonal.

    ```mlir
    %l = tile.cholesky %a : tensor<16x8x8xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, UnitAttr:$upper);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "(`upper` $upper^)? $source attr-dict `:` type($source)";
}

def Tile_Triangle : I32EnumAttr<"Triangle", "a triangle of a matrix", [
    I32EnumAttrCase<"Lower", 0, "lower">, I32EnumAttrCase<"Upper", 1, "upper">]> {
  let cppNamespace = "::mlir::tile";
}

def Tile_TriangularSolveOp
    : Tile_Op<"triangular_solve", [Pure, AllTypesMatch<["rhs", "result"]>]> {
  let summary = "Solves a triangular system of equations";
  let description = [{
    The `x` for which `T * x = rhs`, where `T` is the `lower` or `upper` triangle
    of the matrix, or with `transposed` that triangle's plain transpose. `unit`
    takes the diagonal as ones. Nothing else of the matrix is read. A zero on the
    diagonal gives infinities or NaN, as division does.

    For a matrix `[..., n, n]`, `rhs` is a vector `[..., n]` or a matrix
    `[..., n, k]`, of the same element type. f16 and bf16 are computed in f32.

    ```mlir
    %y = tile.triangular_solve lower %l, %b : tensor<8x8xf32>, tensor<8xf32>
    %x = tile.triangular_solve lower transposed %l, %y : tensor<8x8xf32>, tensor<8xf32>
    ```
  }];
  let arguments = (ins Tile_Triangle:$triangle, UnitAttr:$transposed, UnitAttr:$unit,
                       Tile_Tile:$matrix, Tile_Tile:$rhs);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $triangle oilist(`transposed` $transposed | `unit` $unit) $matrix `,` $rhs attr-dict
    `:` type($matrix) `,` type($rhs)
  }];
}

#endif

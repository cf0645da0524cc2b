// C = A * B with f32 times f16, summed in f64. A block owns 8x4 of C and steps by 8.
!A = memref<56x48xf32>
!B = memref<48x20xf16>
!C = memref<56x20xf64>

tile.kernel @matmul(%A: !A, %B: !B, %C: !C) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %c48 = arith.constant 48 : index
  %i = tile.block_id 0
  %j = tile.block_id 1
  %row = arith.muli %i, %c8 : index
  %col = arith.muli %j, %c4 : index
  %zero = arith.constant dense<0.0> : tensor<8x4xf64>
  %sum = scf.for %k = %c0 to %c48 step %c8 iter_args(%acc = %zero) -> tensor<8x4xf64> {
    %a = tile.load %A[%row, %k] : !A -> tensor<8x8xf32>
    %b = tile.load %B[%k, %col] : !B -> tensor<8x4xf16>
    %next = tile.matmul %a, %b, %acc : tensor<8x8xf32>, tensor<8x4xf16> -> tensor<8x4xf64>
    scf.yield %next : tensor<8x4xf64>
  }
  tile.store %sum, %C[%row, %col] : tensor<8x4xf64>, !C
  tile.return
}

func.func @main(%A: !A, %B: !B, %C: !C) {
  %c5 = arith.constant 5 : index
  %c7 = arith.constant 7 : index
  tile.launch @matmul[%c7, %c5](%A, %B, %C) : !A, !B, !C
  return
}

// C[g] = A[g] * B[g] for many matrices of up to 16x16. One block does one product.
!a = tensor<16x16xf32>
!b = tensor<16x16xf32>
!c = tensor<16x16xf32>
!matrices = memref<?x?x?xf32>

tile.kernel @product(%A: !matrices, %B: !matrices, %C: !matrices) {
  %c0 = arith.constant 0 : index
  %g = tile.block_id 0
  %a = tile.load %A[%g, %c0, %c0] : !matrices -> !a
  %b = tile.load %B[%g, %c0, %c0] : !matrices -> !b
  %c = tile.matmul %a, %b : !a, !b -> !c
  tile.store %c, %C[%g, %c0, %c0] : !c, !matrices
  tile.return
}

func.func @main(%A: !matrices, %B: !matrices, %C: !matrices) {
  %c0 = arith.constant 0 : index
  %groups = memref.dim %C, %c0 : !matrices
  tile.launch @product[%groups](%A, %B, %C) : !matrices, !matrices, !matrices
  return
}

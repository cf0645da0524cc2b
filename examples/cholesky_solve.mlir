// Solves A x = b for many positive definite matrices of 16x16, 16 to a block. The padding of the
// last block is not positive definite; it gives NaN, which the store drops.
!matrices = tensor<16x16x16xf32>
!vectors = tensor<16x16xf32>
!As = memref<?x16x16xf32>
!Bs = memref<?x16xf32>

tile.kernel @solve(%A: !As, %B: !Bs, %X: !Bs) {
  %c0 = arith.constant 0 : index
  %batch = arith.constant 16 : index
  %block = tile.block_id 0
  %first = arith.muli %block, %batch : index
  %a = tile.load %A[%first, %c0, %c0] : !As -> !matrices
  %b = tile.load %B[%first, %c0] : !Bs -> !vectors
  %l = tile.cholesky %a : !matrices
  %y = tile.triangular_solve lower %l, %b : !matrices, !vectors
  %x = tile.triangular_solve lower transposed %l, %y : !matrices, !vectors
  tile.store %x, %X[%first, %c0] : !vectors, !Bs
  tile.return
}

func.func @main(%A: !As, %B: !Bs, %X: !Bs) {
  %c0 = arith.constant 0 : index
  %batch = arith.constant 16 : index
  %count = memref.dim %A, %c0 : !As
  %blocks = arith.ceildivsi %count, %batch : index
  tile.launch @solve[%blocks](%A, %B, %X) : !As, !Bs, !Bs
  return
}

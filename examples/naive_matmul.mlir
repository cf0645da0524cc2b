// C = A * B with one lane for each element of C. matmul.mlir is many times faster.
!matrix = memref<?x?xf32>

tile.kernel @naive(%A: !matrix, %B: !matrix, %C: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %zero = arith.constant 0.0 : f32
  %row = tile.block_id 0
  %block = tile.block_id 1
  %first = arith.muli %block, %c64 : index
  %N = memref.dim %C, %c1 : !matrix
  %K = memref.dim %A, %c1 : !matrix
  tile.simt 64 %lane () : () -> () {
    %column = arith.addi %first, %lane : index
    %inside = arith.cmpi ult, %column, %N : index
    scf.if %inside {
      %sum = scf.for %k = %c0 to %K step %c1 iter_args(%acc = %zero) -> f32 {
        %a = memref.load %A[%row, %k] : !matrix
        %b = memref.load %B[%k, %column] : !matrix
        %product = arith.mulf %a, %b : f32
        %next = arith.addf %acc, %product : f32
        scf.yield %next : f32
      }
      memref.store %sum, %C[%row, %column] : !matrix
    }
    tile.yield
  }
  tile.return
}

func.func @main(%A: !matrix, %B: !matrix, %C: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %M = memref.dim %C, %c0 : !matrix
  %N = memref.dim %C, %c1 : !matrix
  %blocks = arith.ceildivsi %N, %c64 : index
  tile.launch @naive[%M, %blocks](%A, %B, %C) : !matrix, !matrix, !matrix
  return
}

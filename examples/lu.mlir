// LU factors with partial pivoting, one 16x16 matrix to a block. Row i of L U is row order[i] of A.
// Both factors share a matrix; tile.triangular_solve with `lower unit` and with `upper` reads them.
!matrix = tensor<16x16xf32>
!column = tensor<16x1xf32>
!order = tensor<16x1xindex>
!As = memref<?x16x16xf32>

tile.kernel @factor(%A: !As, %LU: !As, %P: memref<?x16xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %last = arith.constant 15 : index
  %never = arith.constant -1.0 : f32
  %block = tile.block_id 0
  %rows = tile.iota 0 : !order
  %is = tile.iota 0 : tensor<16x16xindex>
  %js = tile.iota 1 : tensor<16x16xindex>
  %a = tile.load %A[%block, %c0, %c0] : !As -> !matrix
  %lu, %order = scf.for %k = %c0 to %last step %c1 iter_args(%m = %a, %from = %rows) -> (!matrix, !order) {
    %candidates = tile.slice %m[%c0, %k] : !matrix -> !column
    %sizes = tile.map (%x = %candidates, %i = %rows) : !column, !order -> !column {
      %open = arith.cmpi sge, %i, %k : index
      %size = math.absf %x : f32
      %result = arith.select %open, %size, %never : f32
      tile.yield %result : f32
    }
    %found = tile.argmax %sizes : !column -> tensor<1x1xindex>
    %best = tile.extract %found[%c0, %c0] : tensor<1x1xindex> -> index
    %swap = tile.map (%i = %rows) : !order -> !order {
      %is_k = arith.cmpi eq, %i, %k : index
      %is_best = arith.cmpi eq, %i, %best : index
      %other = arith.select %is_best, %k, %i : index
      %source = arith.select %is_k, %best, %other : index
      tile.yield %source : index
    }
    %swapped = tile.gather %m[%swap, %c0] : !matrix[!order, index] -> !matrix
    %moved = tile.gather %from[%swap, %c0] : !order[!order, index] -> !order
    %pivot = tile.extract %swapped[%k, %k] : !matrix -> f32
    %column = tile.slice %swapped[%c0, %k] : !matrix -> !column
    %row = tile.slice %swapped[%k, %c0] : !matrix -> tensor<16xf32>
    %lefts = tile.broadcast %column : !column -> !matrix
    %tops = tile.broadcast %row : tensor<16xf32> -> !matrix
    %next = tile.map (%x = %swapped, %left = %lefts, %top = %tops, %i = %is, %j = %js)
        : !matrix, !matrix, !matrix, tensor<16x16xindex>, tensor<16x16xindex> -> !matrix {
      %factor = arith.divf %left, %pivot : f32
      %product = arith.mulf %factor, %top : f32
      %rest = arith.subf %x, %product : f32
      %is_below = arith.cmpi sgt, %i, %k : index
      %is_right = arith.cmpi sgt, %j, %k : index
      %is_under = arith.cmpi eq, %j, %k : index
      %done = arith.select %is_under, %factor, %x : f32
      %changed = arith.select %is_right, %rest, %done : f32
      %result = arith.select %is_below, %changed, %x : f32
      tile.yield %result : f32
    }
    scf.yield %next, %moved : !matrix, !order
  }
  %flat = tile.reshape %order : !order -> tensor<16xindex>
  %narrow = arith.index_cast %flat : tensor<16xindex> to tensor<16xi32>
  tile.store %lu, %LU[%block, %c0, %c0] : !matrix, !As
  tile.store %narrow, %P[%block, %c0] : tensor<16xi32>, memref<?x16xi32>
  tile.return
}

func.func @main(%A: !As, %LU: !As, %P: memref<?x16xi32>) {
  %c0 = arith.constant 0 : index
  %count = memref.dim %A, %c0 : !As
  tile.launch @factor[%count](%A, %LU, %P) : !As, !As, memref<?x16xi32>
  return
}

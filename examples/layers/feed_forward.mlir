// Y = (silu(X G) * (X U)) D, a gated feed-forward layer, for any sizes.
!matrix = memref<?x?xf32>
!left = tensor<64x32xf32>
!right = tensor<32x64xf32>
!sum = tensor<64x64xf32>

func.func private @place() -> (index, index) {
  %c64 = arith.constant 64 : index
  %i = tile.block_id 0
  %j = tile.block_id 1
  %row = arith.muli %i, %c64 : index
  %column = arith.muli %j, %c64 : index
  return %row, %column : index, index
}

// H = silu(X G) * (X U). Both products share their loads of X.
tile.kernel @gate(%X: !matrix, %G: !matrix, %U: !matrix, %H: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %one = arith.constant 1.0 : f32
  %zeros = arith.constant dense<0.0> : !sum
  %row, %column = func.call @place() : () -> (index, index)
  %depth = memref.dim %X, %c1 : !matrix
  %gates, %ups = scf.for %k = %c0 to %depth step %c32
      iter_args(%gate = %zeros, %up = %zeros) -> (!sum, !sum) {
    %x = tile.load %X[%row, %k] : !matrix -> !left
    %g = tile.load %G[%k, %column] : !matrix -> !right
    %u = tile.load %U[%k, %column] : !matrix -> !right
    %next_gate = tile.matmul %x, %g, %gate : !left, !right -> !sum
    %next_up = tile.matmul %x, %u, %up : !left, !right -> !sum
    scf.yield %next_gate, %next_up : !sum, !sum
  }
  %h = tile.map (%gate = %gates, %up = %ups) : !sum, !sum -> !sum {
    %negated = arith.negf %gate : f32
    %power = math.exp %negated : f32
    %divisor = arith.addf %one, %power : f32
    %silu = arith.divf %gate, %divisor : f32
    %product = arith.mulf %silu, %up : f32
    tile.yield %product : f32
  }
  tile.store %h, %H[%row, %column] : !sum, !matrix
  tile.return
}

tile.kernel @down(%H: !matrix, %D: !matrix, %Y: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %zeros = arith.constant dense<0.0> : !sum
  %row, %column = func.call @place() : () -> (index, index)
  %depth = memref.dim %H, %c1 : !matrix
  %y = scf.for %k = %c0 to %depth step %c32 iter_args(%sum = %zeros) -> !sum {
    %h = tile.load %H[%row, %k] : !matrix -> !left
    %d = tile.load %D[%k, %column] : !matrix -> !right
    %next = tile.matmul %h, %d, %sum : !left, !right -> !sum
    scf.yield %next : !sum
  }
  tile.store %y, %Y[%row, %column] : !sum, !matrix
  tile.return
}

func.func @main(%X: !matrix, %G: !matrix, %U: !matrix, %D: !matrix, %Y: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %tokens = memref.dim %X, %c0 : !matrix
  %hidden = memref.dim %G, %c1 : !matrix
  %width = memref.dim %Y, %c1 : !matrix
  %rows = arith.ceildivsi %tokens, %c64 : index
  %inner = arith.ceildivsi %hidden, %c64 : index
  %outer = arith.ceildivsi %width, %c64 : index
  %H = memref.alloc(%tokens, %hidden) : !matrix
  tile.launch @gate[%rows, %inner](%X, %G, %U, %H) : !matrix, !matrix, !matrix, !matrix
  tile.launch @down[%rows, %outer](%H, %D, %Y) : !matrix, !matrix, !matrix
  memref.dealloc %H : !matrix
  return
}

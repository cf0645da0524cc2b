// Attention in which each query sees only the keys up to its own position, with 64 channels. As in
// attention.mlir a block keeps a running softmax, but its loop stops at the diagonal.
!array = memref<?x?x64xf32>
!square = tensor<64x64xf32>
!positions = tensor<64x64xindex>
!column = tensor<64x1xf32>

func.func private @spread(%column: !column) -> !square {
  %all = tile.broadcast %column : !column -> !square
  return %all : !square
}

tile.kernel @attend(%Q: !array, %K: !array, %V: !array, %O: !array) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %minus_inf = arith.constant 0xFF800000 : f32
  %factor = arith.constant dense<0.125> : !square
  %no_sums = arith.constant dense<0.0> : !square
  %no_total = arith.constant dense<0.0> : !column
  %no_top = tile.broadcast %minus_inf : f32 -> !column
  %head = tile.block_id 0
  %block = tile.block_id 1
  %row = arith.muli %block, %c64 : index
  %end = arith.addi %row, %c64 : index
  %raw = tile.load %Q[%head, %row, %c0] : !array -> !square
  %q = arith.mulf %raw, %factor : !square
  %is = tile.iota 0 : !positions
  %js = tile.iota 1 : !positions
  %last:3 = scf.for %first = %c0 to %end step %c64
      iter_args(%top = %no_top, %total = %no_total, %sums = %no_sums) -> (!column, !column, !square) {
    %k = tile.load %K[%head, %first, %c0] : !array -> !square
    %v = tile.load %V[%head, %first, %c0] : !array -> !square
    %k_t = tile.transpose %k [1, 0] : !square -> !square
    %products = tile.matmul %q, %k_t : !square, !square -> !square
    %lead = arith.subi %row, %first : index
    %scores = tile.map (%s = %products, %i = %is, %j = %js) : !square, !positions, !positions -> !square {
      %reach = arith.addi %i, %lead : index
      %sees = arith.cmpi sle, %j, %reach : index
      %masked = arith.select %sees, %s, %minus_inf : f32
      tile.yield %masked : f32
    }
    %largest = tile.reduce max %scores axes [1] : !square -> !column
    %frozen = tile.stop_gradient %largest : !column
    %next_top = arith.maximumf %top, %frozen : !column
    %tops = func.call @spread(%next_top) : (!column) -> !square
    %shifted = arith.subf %scores, %tops : !square
    %weights = math.exp %shifted : !square
    %drop = arith.subf %top, %next_top : !column
    %fade = math.exp %drop : !column
    %fades = func.call @spread(%fade) : (!column) -> !square
    %more = tile.reduce add %weights axes [1] : !square -> !column
    %next_total = math.fma %total, %fade, %more : !column
    %faded = arith.mulf %sums, %fades : !square
    %next_sums = tile.matmul %weights, %v, %faded : !square, !square -> !square
    scf.yield %next_top, %next_total, %next_sums : !column, !column, !square
  }
  %totals = func.call @spread(%last#1) : (!column) -> !square
  %o = arith.divf %last#2, %totals : !square
  tile.store %o, %O[%head, %row, %c0] : !square, !array
  tile.return
}

func.func @main(%Q: !array, %K: !array, %V: !array, %O: !array) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %heads = memref.dim %Q, %c0 : !array
  %length = memref.dim %Q, %c1 : !array
  %blocks = arith.ceildivsi %length, %c64 : index
  tile.launch @attend[%heads, %blocks](%Q, %K, %V, %O) : !array, !array, !array, !array
  return
}

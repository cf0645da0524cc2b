// y = sin(a) + b, for arrays of any length. One block does 1024 elements.
!tile = tensor<1024xf32>
!array = memref<?xf32>

tile.kernel @sin_add(%a: !array, %b: !array, %y: !array) {
  %c1024 = arith.constant 1024 : index
  %block = tile.block_id 0
  %first = arith.muli %block, %c1024 : index
  %x = tile.load %a[%first] : !array -> !tile
  %offset = tile.load %b[%first] : !array -> !tile
  %sin = math.sin %x : !tile
  %sum = arith.addf %sin, %offset : !tile
  tile.store %sum, %y[%first] : !tile, !array
  tile.return
}

func.func @main(%a: !array, %b: !array, %y: !array) {
  %c0 = arith.constant 0 : index
  %c1024 = arith.constant 1024 : index
  %length = memref.dim %y, %c0 : !array
  %blocks = arith.ceildivsi %length, %c1024 : index
  tile.launch @sin_add[%blocks](%a, %b, %y) : !array, !array, !array
  return
}

// One step of the heat equation on a grid whose surroundings are at zero. A block loads its tile
// with a halo of one element, which the edge rule of tile.load fills outside the array.
!grid = memref<?x?xf32>
!tile = tensor<14x126xf32>
!halo = tensor<16x128xf32>

tile.kernel @diffuse(%U: !grid, %V: !grid) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %height = arith.constant 14 : index
  %width = arith.constant 126 : index
  %rate = arith.constant dense<0.2> : !tile
  %i = tile.block_id 0
  %j = tile.block_id 1
  %row = arith.muli %i, %height : index
  %column = arith.muli %j, %width : index
  %top = arith.subi %row, %c1 : index
  %left = arith.subi %column, %c1 : index
  %all = tile.load %U[%top, %left] : !grid -> !halo
  %centre = tile.slice %all[%c1, %c1] : !halo -> !tile
  %north = tile.slice %all[%c0, %c1] : !halo -> !tile
  %south = tile.slice %all[%c2, %c1] : !halo -> !tile
  %west = tile.slice %all[%c1, %c0] : !halo -> !tile
  %east = tile.slice %all[%c1, %c2] : !halo -> !tile
  %vertical = arith.addf %north, %south : !tile
  %horizontal = arith.addf %west, %east : !tile
  %around = arith.addf %vertical, %horizontal : !tile
  %five = arith.addf %around, %centre : !tile
  %next = arith.mulf %five, %rate : !tile
  tile.store %next, %V[%row, %column] : !tile, !grid
  tile.return
}

func.func @main(%U: !grid, %V: !grid) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %height = arith.constant 14 : index
  %width = arith.constant 126 : index
  %rows = memref.dim %U, %c0 : !grid
  %columns = memref.dim %U, %c1 : !grid
  %down = arith.ceildivsi %rows, %height : index
  %across = arith.ceildivsi %columns, %width : index
  tile.launch @diffuse[%down, %across](%U, %V) : !grid, !grid
  return
}

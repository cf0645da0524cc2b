// c = a + b, written for one thread at a time. Each block has 256 lanes.
!array = memref<?xf32>

tile.kernel @add(%a: !array, %b: !array, %c: !array) {
  %c0 = arith.constant 0 : index
  %c256 = arith.constant 256 : index
  %block = tile.block_id 0
  %first = arith.muli %block, %c256 : index
  %length = memref.dim %c, %c0 : !array
  tile.simt 256 %lane () : () -> () {
    %i = arith.addi %first, %lane : index
    %inside = arith.cmpi ult, %i, %length : index
    scf.if %inside {
      %x = memref.load %a[%i] : !array
      %y = memref.load %b[%i] : !array
      %sum = arith.addf %x, %y : f32
      memref.store %sum, %c[%i] : !array
    }
    tile.yield
  }
  tile.return
}

func.func @main(%a: !array, %b: !array, %c: !array) {
  %c0 = arith.constant 0 : index
  %c256 = arith.constant 256 : index
  %length = memref.dim %c, %c0 : !array
  %blocks = arith.ceildivsi %length, %c256 : index
  tile.launch @add[%blocks](%a, %b, %c) : !array, !array, !array
  return
}

// y = x / sqrt(mean of x^2 + 1e-6) * gain, for each row of up to 2048 values.
!row = tensor<2048xf32>
!one = tensor<1xf32>
!matrix = memref<?x?xf32>
!vector = memref<?xf32>

tile.kernel @rms_norm(%x: !matrix, %gain: !vector, %y: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %epsilon = arith.constant dense<1.0e-6> : !one
  %i = tile.block_id 0
  %columns = memref.dim %x, %c1 : !matrix
  %width = arith.index_cast %columns : index to i32
  %count = arith.sitofp %width : i32 to f32
  %counts = tile.broadcast %count : f32 -> !one

  %row = tile.load %x[%i, %c0] : !matrix -> !row
  %squares = arith.mulf %row, %row : !row
  %sum = tile.reduce add %squares axes [0] : !row -> !one
  %mean = arith.divf %sum, %counts : !one
  %padded = arith.addf %mean, %epsilon : !one
  %scale = math.rsqrt %padded : !one
  %scales = tile.broadcast %scale : !one -> !row
  %g = tile.load %gain[%c0] : !vector -> !row
  %normal = arith.mulf %row, %scales : !row
  %result = arith.mulf %normal, %g : !row
  tile.store %result, %y[%i, %c0] : !row, !matrix
  tile.return
}

func.func @main(%x: !matrix, %gain: !vector, %y: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2048 = arith.constant 2048 : index
  %rows = memref.dim %x, %c0 : !matrix
  %columns = memref.dim %x, %c1 : !matrix
  %fits = arith.cmpi sle, %columns, %c2048 : index
  cf.assert %fits, "a row is longer than the tile"
  tile.launch @rms_norm[%rows](%x, %gain, %y) : !matrix, !vector, !matrix
  return
}

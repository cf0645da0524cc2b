// y = (x - mean) / sqrt(variance + 1e-5) * gain + bias, for each row of up to 1024 values.
!row = tensor<1024xf32>
!one = tensor<1xf32>
!matrix = memref<?x?xf32>
!vector = memref<?xf32>

func.func private @mean(%values: !row, %count: f32) -> !one {
  %sum = tile.reduce add %values axes [0] : !row -> !one
  %counts = tile.broadcast %count : f32 -> !one
  %mean = arith.divf %sum, %counts : !one
  return %mean : !one
}

tile.kernel @layer_norm(%x: !matrix, %gain: !vector, %bias: !vector, %y: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %epsilon = arith.constant dense<1.0e-5> : !one
  %i = tile.block_id 0
  %columns = memref.dim %x, %c1 : !matrix
  %width = arith.index_cast %columns : index to i32
  %count = arith.sitofp %width : i32 to f32

  %row = tile.load %x[%i, %c0] : !matrix -> !row
  %mean = func.call @mean(%row, %count) : (!row, f32) -> !one
  %means = tile.broadcast %mean : !one -> !row
  %centred = arith.subf %row, %means : !row
  // Padding is zero, which is not the mean, so it must be kept out of the variance.
  %positions = tile.iota 0 : tensor<1024xi32>
  %squares = tile.map (%d = %centred, %j = %positions) : !row, tensor<1024xi32> -> !row {
    %inside = arith.cmpi slt, %j, %width : i32
    %kept = arith.select %inside, %d, %zero : f32
    %square = arith.mulf %kept, %kept : f32
    tile.yield %square : f32
  }
  %variance = func.call @mean(%squares, %count) : (!row, f32) -> !one
  %padded = arith.addf %variance, %epsilon : !one
  %scale = math.rsqrt %padded : !one
  %scales = tile.broadcast %scale : !one -> !row

  %g = tile.load %gain[%c0] : !vector -> !row
  %b = tile.load %bias[%c0] : !vector -> !row
  %normal = arith.mulf %centred, %scales : !row
  %scaled = arith.mulf %normal, %g : !row
  %result = arith.addf %scaled, %b : !row
  tile.store %result, %y[%i, %c0] : !row, !matrix
  tile.return
}

func.func @main(%x: !matrix, %gain: !vector, %bias: !vector, %y: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c1024 = arith.constant 1024 : index
  %rows = memref.dim %x, %c0 : !matrix
  %columns = memref.dim %x, %c1 : !matrix
  %fits = arith.cmpi sle, %columns, %c1024 : index
  cf.assert %fits, "a row is longer than the tile"
  tile.launch @layer_norm[%rows](%x, %gain, %bias, %y) : !matrix, !vector, !vector, !matrix
  return
}

// Convolves rows of 128 points with a unit impulse, so the input comes back. The
// impulse's spectrum is all ones, which leaves only the factor 1/N between the transforms.
!c = complex<f64>
!row = tensor<128x!c>
!rows = memref<?x128x!c>

func.func private @normalise(%z: !c) -> !c {
  %scale = complex.constant [0.0078125, 0.0] : !c
  %scaled = complex.mul %z, %scale : !c
  return %scaled : !c
}

tile.kernel @convolve(%x: !rows, %y: !rows) {
  %c0 = arith.constant 0 : index
  %i = tile.block_id 0
  %signal = tile.load %x[%i, %c0] : !rows -> !row
  %spectrum = tile.fft %signal : !row
  %product = tile.map (%s = %spectrum) : !row -> !row {
    %p = func.call @normalise(%s) : (!c) -> !c
    tile.yield %p : !c
  }
  %result = tile.fft inverse %product : !row
  tile.store %result, %y[%i, %c0] : !row, !rows
  tile.return
}

func.func @main(%x: !rows, %y: !rows) {
  %c0 = arith.constant 0 : index
  %count = memref.dim %x, %c0 : !rows
  tile.launch @convolve[%count](%x, %y) : !rows, !rows
  return
}

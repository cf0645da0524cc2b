// The Fourier transform of each row of 512 samples. One block transforms one row.
!row = tensor<512xcomplex<f64>>
!rows = memref<?x512xcomplex<f64>>

tile.kernel @transform(%x: !rows, %y: !rows) {
  %c0 = arith.constant 0 : index
  %i = tile.block_id 0
  %signal = tile.load %x[%i, %c0] : !rows -> !row
  %spectrum = tile.fft %signal : !row
  tile.store %spectrum, %y[%i, %c0] : !row, !rows
  tile.return
}

func.func @main(%x: !rows, %y: !rows) {
  %c0 = arith.constant 0 : index
  %count = memref.dim %x, %c0 : !rows
  tile.launch @transform[%count](%x, %y) : !rows, !rows
  return
}

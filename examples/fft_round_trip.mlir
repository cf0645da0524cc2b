// A transform of 32 points and its inverse. Neither normalises, so ones come back as 32s.
!tile = tensor<32xcomplex<f64>>
!signal = memref<32xcomplex<f64>>

tile.kernel @round_trip(%x: !signal, %y: !signal) {
  %c0 = arith.constant 0 : index
  %signal = tile.load %x[%c0] : !signal -> !tile
  %spectrum = tile.fft %signal : !tile
  %back = tile.fft inverse %spectrum : !tile
  tile.store %back, %y[%c0] : !tile, !signal
  tile.return
}

func.func @main(%x: !signal, %y: !signal) {
  %c1 = arith.constant 1 : index
  tile.launch @round_trip[%c1](%x, %y) : !signal, !signal
  return
}

// Keeps the frequencies of a real signal up to `cutoff` cycles in its 512 samples.
!c = complex<f64>
!real = tensor<512xf64>
!spectrum = tensor<512x!c>

tile.kernel @low_pass(%x: memref<512xf64>, %cutoff: index, %y: memref<512xf64>) {
  %c0 = arith.constant 0 : index
  %c512 = arith.constant 512 : index
  %zero = arith.constant 0.0 : f64
  %signal = tile.load %x[%c0] : memref<512xf64> -> !real
  %widened = tile.map (%v = %signal) : !real -> !spectrum {
    %z = complex.create %v, %zero : !c
    tile.yield %z : !c
  }
  %spectrum = tile.fft %widened : !spectrum
  %bins = tile.iota 0 : tensor<512xindex>
  %kept = tile.map (%s = %spectrum, %k = %bins) : !spectrum, tensor<512xindex> -> !spectrum {
    // Bins k and 512 - k hold the same frequency.
    %mirror = arith.subi %c512, %k : index
    %frequency = arith.minsi %k, %mirror : index
    %passes = arith.cmpi sle, %frequency, %cutoff : index
    %nothing = complex.create %zero, %zero : !c
    %r = arith.select %passes, %s, %nothing : !c
    tile.yield %r : !c
  }
  %back = tile.fft inverse %kept : !spectrum
  %scale = arith.constant 0.001953125 : f64
  %result = tile.map (%z = %back) : !spectrum -> !real {
    %re = complex.re %z : !c
    %v = arith.mulf %re, %scale : f64
    tile.yield %v : f64
  }
  tile.store %result, %y[%c0] : !real, memref<512xf64>
  tile.return
}

func.func @main(%x: memref<512xf64>, %cutoff: index, %y: memref<512xf64>) {
  %c1 = arith.constant 1 : index
  tile.launch @low_pass[%c1](%x, %cutoff, %y) : memref<512xf64>, index, memref<512xf64>
  return
}

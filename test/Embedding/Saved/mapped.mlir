// The source of the module for sm_90a, which covers launches with tensor maps.
// RUN: tile-run %s --emit module --arch sm_90a --no-gradients -o %t

!x = memref<?x?xf32>
!t = tensor<16x16xf32>

tile.kernel @main(%x: !x, %y: !x, %length: index) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  scf.for %k = %c0 to %length step %c16 {
    %a = tile.load %x[%c0, %k] : !x -> !t
    %square = tile.matmul %a, %a : !t, !t -> !t
    tile.store %square, %y[%c0, %k] : !t, !x
  }
  tile.return
}

// RUN: tile-opt %s --tile-inline | FileCheck %s

// Host code still needs @both, and nothing is folded on the way.
// CHECK-NOT: @helper
// CHECK: func.func private @both
// CHECK: tile.kernel @k
// CHECK-NEXT: complex.exp
// CHECK-NEXT: complex.log
// CHECK-NEXT: tile.broadcast
// CHECK-NEXT: tile.return
// CHECK: call @both

func.func @helper(%z: complex<f32>) -> tensor<4xcomplex<f32>> {
  %w = call @both(%z) : (complex<f32>) -> complex<f32>
  %t = tile.broadcast %w : complex<f32> -> tensor<4xcomplex<f32>>
  return %t : tensor<4xcomplex<f32>>
}
func.func private @both(%z: complex<f32>) -> complex<f32> {
  %e = complex.exp %z : complex<f32>
  %l = complex.log %e : complex<f32>
  return %l : complex<f32>
}
tile.kernel @k(%z: complex<f32>) {
  %t = func.call @helper(%z) : (complex<f32>) -> tensor<4xcomplex<f32>>
  tile.return
}
func.func @main(%z: complex<f32>) {
  %w = call @both(%z) : (complex<f32>) -> complex<f32>
  return
}

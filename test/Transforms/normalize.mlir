// RUN: tile-opt %s --tile-normalize | FileCheck %s

// CHECK-LABEL: @elementwise
// CHECK-NEXT: tile.map (%[[X:.*]] = %arg0) : tensor<4xf32> -> tensor<4xf32>
// CHECK-NEXT: math.exp %[[X]] : f32
func.func @elementwise(%t: tensor<4xf32>) -> tensor<4xf32> {
  %r = math.exp %t : tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @large_prime
// CHECK: tile.fft %{{.*}} : tensor<2048xcomplex<f32>>
// CHECK: tile.fft inverse %{{.*}} : tensor<2048xcomplex<f32>>
// CHECK-NOT: complex.mul
func.func @large_prime(%t: tensor<1009xcomplex<f32>>) -> tensor<1009xcomplex<f32>> {
  %r = tile.fft %t : tensor<1009xcomplex<f32>>
  return %r : tensor<1009xcomplex<f32>>
}

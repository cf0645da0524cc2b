// RUN: tile-opt %s --canonicalize | FileCheck %s

!t = tensor<1x4xcomplex<f32>>

// CHECK-LABEL: @identities(
// CHECK-NEXT: return %arg0
func.func @identities(%t: !t, %other: !t) -> !t {
  %c0 = arith.constant 0 : index
  %a = tile.broadcast %t : !t -> !t
  %b = tile.reshape %a : !t -> !t
  %c = tile.transpose %b [0, 1] : !t -> !t
  %d = tile.slice %c[%c0, %c0] : !t -> !t
  %e = tile.update %d, %other[%c0, %c0] : !t, !t
  %f = tile.reduce add %e axes [0] : !t -> !t
  %g = tile.fft %f axis 0 : !t
  return %g : !t
}

// CHECK-LABEL: @chains(
// CHECK-NEXT: tile.transpose %arg0 [2, 1, 0]
// CHECK-NEXT: tile.reshape %{{.*}} : tensor<4x3x2xf32> -> tensor<24xf32>
// CHECK-NEXT: tile.broadcast %{{.*}} : tensor<24xf32> -> tensor<5x2x24xf32>
// CHECK-NEXT: return
func.func @chains(%t: tensor<2x3x4xf32>) -> tensor<5x2x24xf32> {
  %a = tile.transpose %t [1, 2, 0] : tensor<2x3x4xf32> -> tensor<3x4x2xf32>
  %b = tile.transpose %a [1, 0, 2] : tensor<3x4x2xf32> -> tensor<4x3x2xf32>
  %c = tile.reshape %b : tensor<4x3x2xf32> -> tensor<2x12xf32>
  %d = tile.reshape %c : tensor<2x12xf32> -> tensor<24xf32>
  %e = tile.broadcast %d : tensor<24xf32> -> tensor<2x24xf32>
  %f = tile.broadcast %e : tensor<2x24xf32> -> tensor<5x2x24xf32>
  return %f : tensor<5x2x24xf32>
}

// CHECK-LABEL: @constants(
// CHECK-DAG: %[[SPLAT:.*]] = arith.constant dense<7> : tensor<3x2xi32>
// CHECK-DAG: %[[ZEROS:.*]] = arith.constant dense<0> : tensor<1x3xi32>
// CHECK-DAG: %[[ELEMENT:.*]] = arith.constant 20 : i32
// CHECK: return %[[SPLAT]], %[[ZEROS]], %[[ELEMENT]], %arg0
func.func @constants(%pad: i32) -> (tensor<3x2xi32>, tensor<1x3xi32>, i32, i32) {
  %c1 = arith.constant 1 : index
  %before = arith.constant -1 : index
  %seven = arith.constant 7 : i32
  %a = tile.broadcast %seven : i32 -> tensor<2x3xi32>
  %b = tile.transpose %a [1, 0] : tensor<2x3xi32> -> tensor<3x2xi32>
  %zeros = tile.iota 0 : tensor<1x3xi32>
  %table = arith.constant dense<[10, 20]> : tensor<2xi32>
  %inside = tile.extract %table[%c1] : tensor<2xi32> -> i32
  %outside = tile.extract %table[%before] pad %pad : tensor<2xi32> -> i32
  return %b, %zeros, %inside, %outside : tensor<3x2xi32>, tensor<1x3xi32>, i32, i32
}

// CHECK-LABEL: @cast_and_zero_accumulator(
// CHECK: %[[T:.*]] = tile.load %arg0[{{.*}}] : memref<4x4xf32>
// CHECK-NEXT: tile.matmul %[[T]], %[[T]] :
func.func @cast_and_zero_accumulator(%x: memref<4x4xf32>, %i: index) -> tensor<4x4xf32> {
  %any = memref.cast %x : memref<4x4xf32> to memref<?x?xf32>
  %t = tile.load %any[%i, %i] : memref<?x?xf32> -> tensor<4x4xf32>
  %zero = arith.constant dense<0.0> : tensor<4x4xf32>
  %p = tile.matmul %t, %t, %zero : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x4xf32>
  return %p : tensor<4x4xf32>
}

!v = tensor<4xf32>

// CHECK-LABEL: @map(
// CHECK: %[[R:.*]] = tile.map (%[[X:.*]] = %arg0) : tensor<4xf32> -> tensor<4xf32> {
// CHECK-NEXT: math.fma %[[X]], %[[X]], %arg2
// CHECK: return %[[R]], %arg1
func.func @map(%a: !v, %b: !v, %s: f32) -> (!v, !v) {
  %splat = tile.broadcast %s : f32 -> !v
  %r:3 = tile.map (%x = %a, %same = %a, %y = %b, %z = %splat) : !v, !v, !v, !v -> !v, !v, !v {
    %used = math.fma %x, %same, %z : f32
    %unused = math.exp %y : f32
    tile.yield %used, %unused, %y : f32, f32, f32
  }
  return %r#0, %r#2 : !v, !v
}

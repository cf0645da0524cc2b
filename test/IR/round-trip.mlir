// RUN: tile-opt %s | tile-opt --mlir-print-op-generic | tile-opt --emit-bytecode | tile-opt | FileCheck %s

!t = tensor<4x4xi8>
!z = tensor<4x4xcomplex<f32>>

// CHECK: tile.kernel @k(%[[X:.*]]: memref<?x?xi8>, %[[P:.*]]: i8) attributes {threads = 64 : i64}
tile.kernel @k(%x: memref<?x?xi8>, %p: i8) attributes {threads = 64} {
  // CHECK: %[[I:.*]] = tile.block_id 0
  %i = tile.block_id 0
  // CHECK: %[[N:.*]] = tile.grid_dim 2
  %n = tile.grid_dim 2
  // CHECK: %[[T:.*]] = tile.load %[[X]][%[[I]], %[[N]]] pad %[[P]] : memref<?x?xi8> -> tensor<4x4xi8>
  %t = tile.load %x[%i, %n] pad %p : memref<?x?xi8> -> !t
  // CHECK: tile.store %[[T]], %[[X]][%[[I]], %[[N]]] : tensor<4x4xi8>, memref<?x?xi8>
  tile.store %t, %x[%i, %n] : !t, memref<?x?xi8>
  // CHECK: tile.atomic_add %[[T]], %[[X]][%[[I]], %[[N]]] :
  tile.atomic_add %t, %x[%i, %n] : !t, memref<?x?xi8>
  // CHECK: %[[S:.*]] = tile.slice %[[T]][%[[I]], %[[N]]] : tensor<4x4xi8> -> tensor<2xi8>
  %s = tile.slice %t[%i, %n] : !t -> tensor<2xi8>
  // CHECK: tile.update %[[S]], %[[T]][%[[I]], %[[N]]] : tensor<2xi8>, tensor<4x4xi8>
  %u = tile.update %s, %t[%i, %n] : tensor<2xi8>, !t
  // CHECK: tile.extract %[[S]][%[[I]]] pad %[[P]] : tensor<2xi8> -> i8
  %v = tile.extract %s[%i] pad %p : tensor<2xi8> -> i8
  // CHECK: tile.broadcast %[[P]] : i8 -> tensor<4x4xi8>
  %b = tile.broadcast %p : i8 -> !t
  // CHECK: tile.transpose %[[T]] [1, 0] : tensor<4x4xi8> -> tensor<4x4xi8>
  %w = tile.transpose %t [1, 0] : !t -> !t
  // CHECK: tile.reshape %[[T]] : tensor<4x4xi8> -> tensor<16xi8>
  %r = tile.reshape %t : !t -> tensor<16xi8>
  // CHECK: %[[Z:.*]] = tile.iota 1 : tensor<4x4xcomplex<f32>>
  %z = tile.iota 1 : !z
  // CHECK: tile.fft inverse %[[Z]] axis 0 : tensor<4x4xcomplex<f32>>
  %f = tile.fft inverse %z axis 0 : !z
  // CHECK: tile.matmul unsigned tf32 %[[T]], %[[Z]], %[[Z]] : tensor<4x4xi8>, {{.*}} -> tensor<4x4xcomplex<f32>>
  %m = tile.matmul unsigned tf32 %t, %z, %z : !t, !z -> !z
  // CHECK: = tile.matmul tf32x3 %[[Z]], %[[Z]] :
  %m3 = tile.matmul tf32x3 %z, %z : !z, !z -> !z
  // CHECK: tile.map (%[[E:.*]] = %[[S]]) : tensor<2xi8> -> tensor<2xi8>, tensor<2xindex> {
  // CHECK-NEXT: tile.yield %[[E]], %[[I]] : i8, index
  %e:2 = tile.map (%a = %s) : tensor<2xi8> -> tensor<2xi8>, tensor<2xindex> {
    tile.yield %a, %i : i8, index
  }
  // CHECK: tile.reduce max unsigned %[[T]] axes [1, 0] : tensor<4x4xi8> -> tensor<1x1xi8>
  %top = tile.reduce max unsigned %t axes [1, 0] : !t -> tensor<1x1xi8>
  // CHECK: tile.reduce %[[S]] axes [0] : tensor<2xi8> -> tensor<1xi8> (%[[A:.*]], %[[B:.*]]) {
  // CHECK-NEXT: arith.ori %[[A]], %[[B]]
  %any = tile.reduce %s axes [0] : tensor<2xi8> -> tensor<1xi8> (%a, %c) {
    %or = arith.ori %a, %c : i8
    tile.yield %or : i8
  }
  tile.return
}

// CHECK: func.func @main(%[[X:.*]]: memref<?x?xi8>, %[[P:.*]]: i8, %[[N:.*]]: index)
func.func @main(%x: memref<?x?xi8>, %p: i8, %n: index) {
  // CHECK: tile.fill %[[P]], %[[X]] : memref<?x?xi8>
  tile.fill %p, %x : memref<?x?xi8>
  // CHECK: tile.launch @k[%[[N]], %[[N]]](%[[X]], %[[P]]) : memref<?x?xi8>, i8
  tile.launch @k[%n, %n](%x, %p) : memref<?x?xi8>, i8
  return
}

// CHECK-LABEL: @lanes
tile.kernel @lanes(%x: memref<4xf32>, %k: f32) {
  %t = tile.iota 0 : tensor<2x4xf32>
  // CHECK: tile.simt 4 %{{.*}} (%{{.*}} = %{{.*}}) : (tensor<2x4xf32>) -> tensor<4xf32> {
  %u = tile.simt 4 %lane (%v = %t) : (tensor<2x4xf32>) -> tensor<4xf32> {
    // CHECK: tile.stop_gradient %{{.*}} : vector<2xf32>
    %w = tile.stop_gradient %v : vector<2xf32>
    // CHECK: tile.push %{{.*}} : f32
    tile.push %k : f32
    // CHECK: tile.pop : f32
    %s = tile.pop : f32
    // CHECK: tile.atomic_add %{{.*}} : f32, memref<4xf32>
    tile.atomic_add %s, %x[%lane] : f32, memref<4xf32>
    tile.yield %s : f32
  }
  tile.return
}

// CHECK: @gradients(%[[X:.*]]: memref<4xf32>, %[[K:.*]]: f32, %[[D:.*]]: memref<f32>, %[[N:.*]]: index)
func.func @gradients(%x: memref<4xf32>, %k: f32, %d: memref<f32>, %n: index) -> f32 {
  // CHECK: %[[E:.*]] = tile.empty_like %[[X]] : memref<4xf32> -> f32
  %e = tile.empty_like %x : memref<4xf32> -> f32
  // CHECK: tile.assert_disjoint 1 %[[X]], %[[E]] ["x", "e"]
  tile.assert_disjoint 1 %x, %e ["x", "e"] : memref<4xf32>, memref<4xf32>
  // CHECK: tile.vjp @lanes[%[[N]]](%[[X]] cotangent %[[E]] grad %[[X]], %[[K]] grad %[[D]])
  tile.vjp @lanes[%n](%x cotangent %e grad %x, %k grad %d) : memref<4xf32>, f32
  // CHECK: tile.vjp accumulate backward @gradients({{.*}}) cotangents(%[[K]]) : {{.*}} -> f32
  tile.vjp accumulate backward @gradients(%x grad %e, %k, %d, %n) cotangents(%k)
      : memref<4xf32>, f32, memref<f32>, index -> f32
  return %k : f32
}

!i = tensor<4x1xi32>
!f = tensor<4x4xf32>
// CHECK-LABEL: @composites
func.func @composites(%x: memref<?x?xf32>, %f: !f, %t: !t, %z: !z, %i: !i, %m: tensor<4x4xi1>,
                      %n: index, %s: f32, %seed: i64) {
  // CHECK: tile.gather %{{.*}}[%{{.*}}, %{{.*}}] mask %{{.*}} pad %{{.*}} : memref<?x?xf32>[tensor<4x1xi32>, index]
  tile.gather %x[%i, %n] mask %m pad %s : memref<?x?xf32>[!i, index] -> !f
  // CHECK: tile.scatter unique {{.*}} mask
  tile.scatter unique %f, %x[%i, %n] mask %m : !f, memref<?x?xf32>[!i, index]
  // CHECK: tile.scatter max unsigned {{.*}} -> tensor<4x4xi8>
  tile.scatter max unsigned %t, %t[%i, %n] : !t, !t[!i, index] -> !t
  // CHECK: tile.atomic exchange
  tile.atomic exchange %f, %x[%n, %n] : !f, memref<?x?xf32>[index, index]
  // CHECK: tile.scan exclusive reverse %{{.*}} axis 1 identity %{{.*}} : tensor<4x4xf32> (
  tile.scan reverse exclusive %f axis 1 identity %s : !f (%a, %b) { tile.yield %b : f32 }
  // CHECK: :2 = tile.reduce {{.*}} -> tensor<1x4xf32>, tensor<1x4xi8> (
  tile.reduce %f, %t axes [0] : !f, !t -> tensor<1x4xf32>, tensor<1x4xi8> (%a, %b, %c, %d) {
    tile.yield %a, %d : f32, i8
  }
  // CHECK: tile.argmin unsigned %{{.*}} axis 1
  tile.argmin unsigned %t axis 1 : !t -> !i
  // CHECK: :2 = tile.sort unsigned descending {{.*}} axis 0
  tile.sort descending unsigned %t, %z axis 0 : !t, !z
  // CHECK: tile.fft2 inverse %{{.*}} axes [1, 0]
  tile.fft2 inverse %z axes [1, 0] : !z
  // CHECK: tile.cholesky upper
  tile.cholesky upper %z : !z
  // CHECK: tile.triangular_solve upper transposed unit
  tile.triangular_solve upper unit transposed %f, %f : !f, !f
  // CHECK: tile.random normal
  tile.random normal %seed, %n : index -> !f
  // CHECK: tile.print "a\22{}" %{{.*}} : f32
  tile.print "a\"{}" %s : f32
  return
}

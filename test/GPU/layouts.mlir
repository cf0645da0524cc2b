// RUN: tile-opt %s --tile-gpu-assign-layouts --tile-gpu-stage-operands --split-input-file \
// RUN:   | FileCheck %s --implicit-check-not=tile_gpu.convert

// A thread has 16 bytes of a row. The sums stay where the broadcast needs them.
// CHECK-LABEL: @rows
// CHECK-SAME: threads = 64
// CHECK: tile.load {{.*}} -> tensor<8x64xf32, #tile_gpu.layout<lanes = [4, 8, 16, 32, 64], warps = [128]>>
// CHECK: tile.reduce {{.*}} -> tensor<8x1xf32, #tile_gpu.layout<lanes = [0, 0, 0, 0, 1], warps = [2]>>
tile.kernel @rows(%x: memref<?x?xf32>, %i: index) {
  %t = tile.load %x[%i, %i] : memref<?x?xf32> -> tensor<8x64xf32>
  %sums = tile.reduce add %t axes [1] : tensor<8x64xf32> -> tensor<8x1xf32>
  %all = tile.broadcast %sums : tensor<8x1xf32> -> tensor<8x64xf32>
  tile.store %all, %x[%i, %i] : tensor<8x64xf32>, memref<?x?xf32>
  tile.return
}

// -----

// The transpose only renames, but its store would not coalesce.
// CHECK-LABEL: @turn
// CHECK-SAME: threads = 128
// CHECK: tile.transpose
// CHECK-NEXT: tile_gpu.convert
// CHECK-NEXT: tile.store
tile.kernel @turn(%x: memref<?x?xf32>, %i: index) attributes {threads = 100} {
  %t = tile.load %x[%i, %i] : memref<?x?xf32> -> tensor<64x64xf32>
  %u = tile.transpose %t [1, 0] : tensor<64x64xf32> -> tensor<64x64xf32>
  tile.store %u, %x[%i, %i] : tensor<64x64xf32>, memref<?x?xf32>
  tile.return
}

// -----

// An operand is loaded straight into shared memory, unless registers need it too.
// CHECK-LABEL: @operands
// CHECK: tile.load {{.*}} #tile_gpu.shared<order = [1, 0]>>
// CHECK-NEXT: tile.load {{.*}} #tile_gpu.layout
// CHECK-NEXT: tile_gpu.convert {{.*}} #tile_gpu.shared<order = [1, 0]>>
// CHECK-NEXT: tile.transpose {{.*}} -> tensor<32x32xf32, #tile_gpu.shared<order = [0, 1]>>
// CHECK-NEXT: tile.matmul
tile.kernel @operands(%x: memref<?x?xf32>, %y: memref<?x?xf32>, %i: index) {
  %a = tile.load %x[%i, %i] : memref<?x?xf32> -> tensor<32x32xf32>
  %b = tile.load %y[%i, %i] : memref<?x?xf32> -> tensor<32x32xf32>
  %t = tile.transpose %a [1, 0] : tensor<32x32xf32> -> tensor<32x32xf32>
  %c = tile.matmul %t, %b, %b : tensor<32x32xf32>, tensor<32x32xf32> -> tensor<32x32xf32>
  tile.store %c, %x[%i, %i] : tensor<32x32xf32>, memref<?x?xf32>
  tile.return
}

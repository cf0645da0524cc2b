// RUN: tile-run %s --emit vector --arch x86-64-v4 | FileCheck %s

// A load, two maps and a store that are known to be inside their arrays are one loop over native
// vectors, with no masks and no copies.

// CHECK-LABEL: func.func private @tile.body.tile.user.k
// CHECK-NOT: masked
// CHECK: llvm.load {{.*}} -> vector<16xf32>
// CHECK-NEXT: math.absf {{.*}} : vector<16xf32>
// CHECK-NEXT: arith.mulf {{.*}} : vector<16xf32>
// CHECK-NEXT: llvm.store
// CHECK-NOT: masked
// CHECK: return
tile.kernel @k(%x: memref<32x32xf32>) {
  %c0 = arith.constant 0 : index
  %t = tile.load %x[%c0, %c0] : memref<32x32xf32> -> tensor<32x32xf32>
  %a = math.absf %t : tensor<32x32xf32>
  %r = arith.mulf %a, %t : tensor<32x32xf32>
  tile.store %r, %x[%c0, %c0] : tensor<32x32xf32>, memref<32x32xf32>
  tile.return
}

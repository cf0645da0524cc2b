// RUN: tile-opt %s --tile-guard --canonicalize | FileCheck %s

// CHECK-LABEL: @unused_load
// CHECK: cf.assert %{{.*}}, "memref.load is outside its array on axis 0"
// CHECK-NOT: memref.load
func.func @unused_load(%x: memref<?xf32>, %i: index) {
  %v = memref.load %x[%i] : memref<?xf32>
  return
}

// CHECK-LABEL: @safe_by_construction
// CHECK-NOT: {{cf.assert|arith.select|overflow}}
// CHECK: return
func.func @safe_by_construction(%x: memref<4xi32>) -> i32 {
  %c3 = arith.constant 3 : index
  %five = arith.constant 5 : i32
  %v = memref.load %x[%c3] : memref<4xi32>
  %q = arith.divsi %v, %five : i32
  %s = arith.shli %q, %five overflow<nsw> : i32
  return %s : i32
}

// RUN: tile-opt %s --tile-lower-host | FileCheck %s
// RUN: tile-opt %s --tile-lower-asserts | FileCheck %s --check-prefix=ASSERT

// CHECK: func.func @tile_entry_main(%{{.*}}: !llvm.ptr)
// CHECK: call @tile.user.main
// CHECK: func.func private @tile.user.main
// CHECK: llvm.call @tileRtAlloc
// CHECK: llvm.call @tileRtFill
// CHECK: llvm.call @tileRtFree

// ASSERT: host.mlir:[[#@LINE+5]]:3: no\00"
// ASSERT: cf.cond_br %arg1
// ASSERT: llvm.call @tileRtFail
// ASSERT-NEXT: return
func.func @main(%v: f32, %ok: i1) {
  cf.assert %ok, "no"
  %x = memref.alloca() : memref<4xf32>
  tile.fill %v, %x : memref<4xf32>
  return
}

// RUN: tile-opt %s --tile-normalize --tile-fuse | FileCheck %s

!t = tensor<64xf32>

// CHECK-LABEL: @diamond
// CHECK-NEXT: tile.map (%{{[^ ]*}} = %arg0) :
// CHECK-NEXT: math.exp
// CHECK-NOT: {{tile.map|math.exp}}
func.func @diamond(%x: !t) -> !t {
  %e = math.exp %x : !t
  %s = math.sin %e : !t
  %c = math.cos %e : !t
  %r = arith.mulf %s, %c : !t
  return %r : !t
}

// CHECK-LABEL: @only_cheap_maps_are_repeated
// CHECK-COUNT-2: arith.negf
// CHECK-NOT: arith.negf
// CHECK: math.exp
// CHECK-NOT: math.exp
func.func @only_cheap_maps_are_repeated(%x: !t) -> (!t, !t, !t, !t) {
  %n = arith.negf %x : !t
  %a = math.sin %n : !t
  %b = math.cos %n : !t
  %e = math.exp %x : !t
  %c = math.sin %e : !t
  %d = math.cos %e : !t
  return %a, %b, %c, %d : !t, !t, !t, !t
}

// CHECK-LABEL: @not_into_loops
// CHECK: math.exp
// CHECK: scf.for
func.func @not_into_loops(%x: !t, %n: index) -> !t {
  %e = math.exp %x : !t
  %r = scf.for %i = %n to %n step %n iter_args(%sum = %x) -> !t {
    %next = arith.addf %sum, %e : !t
    scf.yield %next : !t
  }
  return %r : !t
}

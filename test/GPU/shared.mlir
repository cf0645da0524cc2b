// RUN: tile-opt %s --tile-gpu-allocate-shared --verify-diagnostics --split-input-file \
// RUN:   | FileCheck %s --check-prefix=PLACE
// RUN: tile-opt %s --tile-gpu-allocate-shared=arch=sm_90 --tile-gpu-insert-barriers --split-input-file \
// RUN:   | FileCheck %s --implicit-check-not=gpu.barrier --implicit-check-not=wait

// The constants mark places, since the accesses go.
gpu.module @device {
  // PLACE-LABEL: @reuse
  // PLACE-SAME: tile_gpu.shared_bytes = 8096
  // PLACE: buffer 4000 at 0
  // PLACE: buffer 4000 at 4096
  // PLACE: buffer 4000 at 4096
  // CHECK-LABEL: @reuse
  // CHECK: constant 1 : i8
  // CHECK: gpu.barrier
  // CHECK-NEXT: constant 2 : i8
  // CHECK: gpu.barrier
  // CHECK-NEXT: constant 3 : i8
  gpu.func @reuse() kernel {
    %a = tile_gpu.buffer 4000
    tile_gpu.access writes(%a)
    %b = tile_gpu.buffer 4000
    tile_gpu.access writes(%b)
    %1 = arith.constant 1 : i8
    tile_gpu.access reads(%a, %b)
    %2 = arith.constant 2 : i8
    %c = tile_gpu.buffer 4000
    tile_gpu.access writes(%c)
    %3 = arith.constant 3 : i8
    tile_gpu.access reads(%a)
    gpu.return
  }

  // A buffer from outside lasts through the loop, and one trip meets the next.
  // PLACE-LABEL: @loop
  // PLACE: buffer 4096 at 0
  // PLACE: buffer 4096 at 4096
  // CHECK-LABEL: @loop
  // CHECK: scf.for
  // CHECK: gpu.barrier
  // CHECK-NEXT: constant 1 : i8
  // CHECK: nvvm.cp.async.wait.group 0
  // CHECK-NEXT: gpu.barrier
  // CHECK-NEXT: constant 2 : i8
  gpu.func @loop(%n: index) kernel {
    %a = tile_gpu.buffer 4096
    scf.for %i = %n to %n step %n {
      tile_gpu.access reads(%a)
      %b = tile_gpu.buffer 4096
      tile_gpu.access copies(%b)
      %1 = arith.constant 1 : i8
      tile_gpu.access reads(%b)
      %2 = arith.constant 2 : i8
    }
    gpu.return
  }

  // CHECK-LABEL: @arrays
  // CHECK: constant 1 : i8
  // CHECK: scf.if
  // CHECK-NEXT: gpu.barrier
  // CHECK-NEXT: constant 2 : i8
  // CHECK: gpu.barrier
  // CHECK-NEXT: constant 3 : i8
  // CHECK-NEXT: gpu.return
  gpu.func @arrays(%maybe: i1) kernel {
    tile_gpu.access reads()
    tile_gpu.access reads()
    %1 = arith.constant 1 : i8
    scf.if %maybe {
      tile_gpu.access adds()
      %2 = arith.constant 2 : i8
    }
    tile_gpu.access adds()
    %3 = arith.constant 3 : i8
    tile_gpu.access adds()
    gpu.return
  }
}

// -----

gpu.module @device {
  // expected-error @below {{needs 170096 bytes of shared memory on sm_80, but the limit is 166912}}
  gpu.func @large() kernel {
    // expected-note @below {{100000 bytes are for this}}
    %a = tile_gpu.buffer 100000
    // expected-note @below {{70000 bytes are for this}}
    %b = tile_gpu.buffer 70000
    tile_gpu.access reads(%a, %b)
    gpu.return
  }
}

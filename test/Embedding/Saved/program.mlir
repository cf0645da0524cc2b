// The source of the modules beside it. It uses a tape, a global, an allocation, a copy, a read and an
// assertion, so that they cover the runtime's functions.
// RUN: tile-run %s --emit module -o %t

memref.global "private" constant @one : memref<f32> = dense<1.0>

tile.kernel private @sines(%x: memref<?xf32>, %n: index, %y: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %few = arith.cmpi slt, %n, %c8 : index
  cf.assert %few, "too many"
  %block = tile.block_id 0
  %first = arith.muli %block, %c8 : index
  %t = tile.load %x[%first] : memref<?xf32> -> tensor<8xf32>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%v = %t) -> tensor<8xf32> {
    %s = math.sin %v : tensor<8xf32>
    scf.yield %s : tensor<8xf32>
  }
  tile.store %r, %y[%first] : tensor<8xf32>, memref<?xf32>
  tile.return
}

func.func @main(%x: memref<?xf32>, %n: index, %y: memref<?xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %size = memref.dim %x, %c0 : memref<?xf32>
  %blocks = arith.ceildivsi %size, %c8 : index
  %new = memref.alloc(%size) : memref<?xf32>
  tile.launch @sines[%blocks](%x, %n, %new) : memref<?xf32>, index, memref<?xf32>
  memref.copy %new, %y : memref<?xf32> to memref<?xf32>
  memref.dealloc %new : memref<?xf32>
  %global = memref.get_global @one : memref<f32>
  %one = memref.load %global[] : memref<f32>
  %y0 = memref.load %y[%c0] : memref<?xf32>
  %sum = arith.addf %one, %y0 : f32
  return %sum : f32
}

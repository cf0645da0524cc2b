// The gravitational acceleration of each body. A body is a column of x, y, z and mass, so that each
// coordinate is one run of memory. A block takes 32 bodies, and passes over all others 64 at a time.
!bodies = memref<4x?xf32>
!vectors = memref<3x?xf32>
!pairs = tensor<32x64xf32>

// One coordinate of the 64 bodies from %first, for each of the block's own.
func.func private @others(%B: !bodies, %axis: index, %first: index) -> !pairs {
  %line = tile.load %B[%axis, %first] : !bodies -> tensor<64xf32>
  %all = tile.broadcast %line : tensor<64xf32> -> !pairs
  return %all : !pairs
}

func.func private @separation(%B: !bodies, %axis: index, %own: index, %other: index) -> !pairs {
  %line = tile.load %B[%axis, %own] : !bodies -> tensor<32xf32>
  %column = tile.reshape %line : tensor<32xf32> -> tensor<32x1xf32>
  %from = tile.broadcast %column : tensor<32x1xf32> -> !pairs
  %to = func.call @others(%B, %axis, %other) : (!bodies, index, index) -> !pairs
  %difference = arith.subf %to, %from : !pairs
  return %difference : !pairs
}

func.func private @store_sums(%parts: !pairs, %A: !vectors, %axis: index, %first: index) {
  %column = tile.reduce add %parts axes [1] : !pairs -> tensor<32x1xf32>
  %line = tile.reshape %column : tensor<32x1xf32> -> tensor<32xf32>
  tile.store %line, %A[%axis, %first] : tensor<32xf32>, !vectors
  return
}

tile.kernel @accelerate(%B: !bodies, %A: !vectors) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c32 = arith.constant 32 : index
  %c64 = arith.constant 64 : index
  %zeros = arith.constant dense<0.0> : !pairs
  // It keeps a body from pulling on itself. Padding has no mass.
  %softening = arith.constant dense<0.01> : !pairs
  %block = tile.block_id 0
  %own = arith.muli %block, %c32 : index
  %count = memref.dim %B, %c1 : !bodies
  %sums:3 = scf.for %other = %c0 to %count step %c64
      iter_args(%ax = %zeros, %ay = %zeros, %az = %zeros) -> (!pairs, !pairs, !pairs) {
    %x = func.call @separation(%B, %c0, %own, %other) : (!bodies, index, index, index) -> !pairs
    %y = func.call @separation(%B, %c1, %own, %other) : (!bodies, index, index, index) -> !pairs
    %z = func.call @separation(%B, %c2, %own, %other) : (!bodies, index, index, index) -> !pairs
    %mass = func.call @others(%B, %c3, %other) : (!bodies, index, index) -> !pairs
    %with_x = math.fma %x, %x, %softening : !pairs
    %with_y = math.fma %y, %y, %with_x : !pairs
    %square = math.fma %z, %z, %with_y : !pairs
    %distance = math.sqrt %square : !pairs
    %cube = arith.mulf %square, %distance : !pairs
    %pull = arith.divf %mass, %cube : !pairs
    %next_x = math.fma %pull, %x, %ax : !pairs
    %next_y = math.fma %pull, %y, %ay : !pairs
    %next_z = math.fma %pull, %z, %az : !pairs
    scf.yield %next_x, %next_y, %next_z : !pairs, !pairs, !pairs
  }
  func.call @store_sums(%sums#0, %A, %c0, %own) : (!pairs, !vectors, index, index) -> ()
  func.call @store_sums(%sums#1, %A, %c1, %own) : (!pairs, !vectors, index, index) -> ()
  func.call @store_sums(%sums#2, %A, %c2, %own) : (!pairs, !vectors, index, index) -> ()
  tile.return
}

func.func @main(%B: !bodies, %A: !vectors) {
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %count = memref.dim %B, %c1 : !bodies
  %blocks = arith.ceildivsi %count, %c32 : index
  tile.launch @accelerate[%blocks](%B, %A) : !bodies, !vectors
  return
}

// A 3x3 convolution from 64 channels to 64, of images with their channels last. Loads past an
// edge give zeros, which pad the image. One block does 56 pixels of one row.
!images = memref<?x?x?x64xf32>
!filters = memref<3x3x64x64xf32>
!pixels = tensor<56x64xf32>
!filter = tensor<64x64xf32>

tile.kernel @convolve(%X: !images, %W: !filters, %Y: !images) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c56 = arith.constant 56 : index
  %zeros = arith.constant dense<0.0> : !pixels
  %image = tile.block_id 0
  %row = tile.block_id 1
  %part = tile.block_id 2
  %column = arith.muli %part, %c56 : index
  %top = arith.subi %row, %c1 : index
  %left = arith.subi %column, %c1 : index
  %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%outer = %zeros) -> !pixels {
    %line = scf.for %j = %c0 to %c3 step %c1 iter_args(%sum = %outer) -> !pixels {
      %down = arith.addi %top, %i : index
      %across = arith.addi %left, %j : index
      %x = tile.load %X[%image, %down, %across, %c0] : !images -> !pixels
      %w = tile.load %W[%i, %j, %c0, %c0] : !filters -> !filter
      %next = tile.matmul %x, %w, %sum : !pixels, !filter -> !pixels
      scf.yield %next : !pixels
    }
    scf.yield %line : !pixels
  }
  tile.store %y, %Y[%image, %row, %column, %c0] : !pixels, !images
  tile.return
}

func.func @main(%X: !images, %W: !filters, %Y: !images) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c56 = arith.constant 56 : index
  %images = memref.dim %Y, %c0 : !images
  %rows = memref.dim %Y, %c1 : !images
  %columns = memref.dim %Y, %c2 : !images
  %parts = arith.ceildivsi %columns, %c56 : index
  tile.launch @convolve[%images, %rows, %parts](%X, %W, %Y) : !images, !filters, !images
  return
}

// The sum of each row of up to 1024 values. One block sums 16 rows.
!rows = tensor<16x1024xf32>

tile.kernel @row_sums(%x: memref<?x?xf32>, %sums: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %block = tile.block_id 0
  %first = arith.muli %block, %c16 : index
  %rows = tile.load %x[%first, %c0] : memref<?x?xf32> -> !rows
  %column = tile.reduce add %rows axes [1] : !rows -> tensor<16x1xf32>
  %flat = tile.reshape %column : tensor<16x1xf32> -> tensor<16xf32>
  tile.store %flat, %sums[%first] : tensor<16xf32>, memref<?xf32>
  tile.return
}

func.func @main(%x: memref<?x?xf32>, %sums: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %count = memref.dim %x, %c0 : memref<?x?xf32>
  %blocks = arith.ceildivsi %count, %c16 : index
  tile.launch @row_sums[%blocks](%x, %sums) : memref<?x?xf32>, memref<?xf32>
  return
}

// The power of a short-time Fourier transform, with frames of 512 samples that start 128 apart.
// One block does one frame of one clip.
!frame = tensor<512xf32>
!spectrum = tensor<257xcomplex<f32>>
!bins = tensor<257xf32>
!clips = memref<?x?xf32>
!window = memref<512xf32>
!power = memref<?x?x257xf32>

tile.kernel @spectrogram(%clips: !clips, %window: !window, %power: !power) {
  %c0 = arith.constant 0 : index
  %hop = arith.constant 128 : index
  %clip = tile.block_id 0
  %frame = tile.block_id 1
  %first = arith.muli %frame, %hop : index
  %samples = tile.load %clips[%clip, %first] : !clips -> !frame
  %weights = tile.load %window[%c0] : !window -> !frame
  %weighted = arith.mulf %samples, %weights : !frame
  %spectrum = tile.rfft %weighted axis 0 : !frame -> !spectrum
  %bins = tile.map (%z = %spectrum) : !spectrum -> !bins {
    %re = complex.re %z : complex<f32>
    %im = complex.im %z : complex<f32>
    %square = arith.mulf %re, %re : f32
    %sum = math.fma %im, %im, %square : f32
    tile.yield %sum : f32
  }
  tile.store %bins, %power[%clip, %frame, %c0] : !bins, !power
  tile.return
}

func.func @main(%clips: !clips, %window: !window, %power: !power) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %count = memref.dim %power, %c0 : !power
  %frames = memref.dim %power, %c1 : !power
  tile.launch @spectrogram[%count, %frames](%clips, %window, %power) : !clips, !window, !power
  return
}

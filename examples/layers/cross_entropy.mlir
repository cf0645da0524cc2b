// loss = log(sum of exp(logits)) - logits[label], for each row, with any number of classes.
//
// A block passes over its row 2048 classes at a time. It keeps the largest logit so far, and
// rescales its sum whenever that grows.
!part = tensor<2048xf32>
!one = tensor<1xf32>
!logits = memref<?x?xf32>
!labels = memref<?xi64>
!losses = memref<?xf32>

tile.kernel @cross_entropy(%logits: !logits, %labels: !labels, %losses: !losses) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2048 = arith.constant 2048 : index
  %minus_inf = arith.constant 0xFF800000 : f32
  // It is finite, so that a part may be all -inf.
  %lowest = arith.constant dense<-3.0e38> : !one
  %none = arith.constant dense<0.0> : !one
  %i = tile.block_id 0
  %classes = memref.dim %logits, %c1 : !logits
  %top, %total = scf.for %first = %c0 to %classes step %c2048
      iter_args(%max = %lowest, %sum = %none) -> (!one, !one) {
    %x = tile.load %logits[%i, %first] pad %minus_inf : !logits -> !part
    %best = tile.reduce max %x axes [0] : !part -> !one
    %grown = arith.maximumf %max, %best : !one
    // The shift cancels in the result, so its gradient would only add up to zero.
    %new_max = tile.stop_gradient %grown : !one
    %maxes = tile.broadcast %new_max : !one -> !part
    %shifted = arith.subf %x, %maxes : !part
    %powers = math.exp %shifted : !part
    %more = tile.reduce add %powers axes [0] : !part -> !one
    %drop = arith.subf %max, %new_max : !one
    %decay = math.exp %drop : !one
    %new_sum = math.fma %sum, %decay, %more : !one
    scf.yield %new_max, %new_sum : !one, !one
  }
  %number = memref.load %labels[%i] : !labels
  %label = arith.index_cast %number : i64 to index
  %chosen = memref.load %logits[%i, %label] : !logits
  %right = tile.broadcast %chosen : f32 -> !one
  %lead = arith.subf %top, %right : !one
  %log = math.log %total : !one
  %loss = arith.addf %lead, %log : !one
  tile.store %loss, %losses[%i] : !one, !losses
  tile.return
}

func.func @main(%logits: !logits, %labels: !labels, %losses: !losses) {
  %c0 = arith.constant 0 : index
  %rows = memref.dim %logits, %c0 : !logits
  tile.launch @cross_entropy[%rows](%logits, %labels, %losses) : !logits, !labels, !losses
  return
}

// O = softmax(Q K^T / 8) V for each head, with 64 channels and sequences of any length.
//
// A block takes 128 queries and passes over the keys 64 at a time. It keeps the largest score so
// far, and rescales its sums whenever that grows, so the matrix of all scores never exists.
//
// @main gets its gradient from autodiff. @main_custom computes the same, but saves each query's
// log-sum-exp and names an adjoint that works from it.
//
// For f16 arrays, change the next line. Matmuls then take f16, and all sums stay in f32.
!real = f32
!array = memref<?x?x64x!real>
!gradient = memref<?x?x64xf32>
!sums = memref<?x?xf32>
!queries = tensor<128x64x!real>
!keys = tensor<64x64x!real>
!keys_t = tensor<64x64x!real>
!weights = tensor<128x64x!real>
!weights_t = tensor<64x128x!real>
!scores = tensor<128x64xf32>
!positions = tensor<128x64xi32>
!outputs = tensor<128x64xf32>
!key_sums = tensor<64x64xf32>
!column = tensor<128x1xf32>

// Going through f64 makes these valid for any !real, and costs nothing.
func.func private @narrow(%x: f32) -> !real {
  %wide = arith.extf %x : f32 to f64
  %y = arith.truncf %wide : f64 to !real
  return %y : !real
}

func.func private @to_weights(%scores: !scores) -> !weights {
  %weights = tile.map (%x = %scores) : !scores -> !weights {
    %y = func.call @narrow(%x) : (f32) -> !real
    tile.yield %y : !real
  }
  return %weights : !weights
}

func.func private @to_queries(%outputs: !outputs) -> !queries {
  %queries = tile.map (%x = %outputs) : !outputs -> !queries {
    %y = func.call @narrow(%x) : (f32) -> !real
    tile.yield %y : !real
  }
  return %queries : !queries
}

func.func private @scale(%q: !queries) -> !queries {
  %factor = arith.constant dense<0.125> : !queries
  %scaled = arith.mulf %q, %factor : !queries
  return %scaled : !queries
}

// The scores of the keys from number %first. Those past the last key are -inf.
func.func private @score(%q: !queries, %k: !keys, %first: index, %length: index) -> !scores {
  %minus_inf = arith.constant 0xFF800000 : f32
  %rest = arith.subi %length, %first : index
  %count = arith.index_cast %rest : index to i32
  %k_t = tile.transpose %k [1, 0] : !keys -> !keys_t
  %products = tile.matmul %q, %k_t : !queries, !keys_t -> !scores
  %positions = tile.iota 1 : !positions
  %scores = tile.map (%s = %products, %j = %positions) : !scores, !positions -> !scores {
    %inside = arith.cmpi slt, %j, %count : i32
    %masked = arith.select %inside, %s, %minus_inf : f32
    tile.yield %masked : f32
  }
  return %scores : !scores
}

func.func private @exp_from(%scores: !scores, %base: !column) -> !scores {
  %bases = tile.broadcast %base : !column -> !scores
  %shifted = arith.subf %scores, %bases : !scores
  %powers = math.exp %shifted : !scores
  return %powers : !scores
}

// Writes this block's part of O, and returns its log-sum-exp.
func.func private @attend(%Q: !array, %K: !array, %V: !array, %O: !array, %head: index, %row: index)
    -> !column {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %keys = arith.constant 64 : index
  %length = memref.dim %K, %c1 : !array
  %raw = tile.load %Q[%head, %row, %c0] : !array -> !queries
  %q = func.call @scale(%raw) : (!queries) -> !queries
  %lowest = arith.constant dense<0xFF800000> : !column
  %none = arith.constant dense<0.0> : !column
  %zeros = arith.constant dense<0.0> : !outputs
  %top, %total, %weighted = scf.for %first = %c0 to %length step %keys
      iter_args(%max = %lowest, %sum = %none, %acc = %zeros) -> (!column, !column, !outputs) {
    %k = tile.load %K[%head, %first, %c0] : !array -> !keys
    %v = tile.load %V[%head, %first, %c0] : !array -> !keys
    %scores = func.call @score(%q, %k, %first, %length) : (!queries, !keys, index, index) -> !scores
    %best = tile.reduce max %scores axes [1] : !scores -> !column
    %grown = arith.maximumf %max, %best : !column
    // The shift cancels in the result, so its gradient would only add up to zero.
    %new_max = tile.stop_gradient %grown : !column
    %p = func.call @exp_from(%scores, %new_max) : (!scores, !column) -> !scores
    %part = tile.reduce add %p axes [1] : !scores -> !column
    %drop = arith.subf %max, %new_max : !column
    %decay = math.exp %drop : !column
    %new_sum = math.fma %sum, %decay, %part : !column
    %decays = tile.broadcast %decay : !column -> !outputs
    %old = arith.mulf %acc, %decays : !outputs
    %weights = func.call @to_weights(%p) : (!scores) -> !weights
    %new_acc = tile.matmul %weights, %v, %old : !weights, !keys -> !outputs
    scf.yield %new_max, %new_sum, %new_acc : !column, !column, !outputs
  }
  %totals = tile.broadcast %total : !column -> !outputs
  %means = arith.divf %weighted, %totals : !outputs
  %o = func.call @to_queries(%means) : (!outputs) -> !queries
  tile.store %o, %O[%head, %row, %c0] : !queries, !array
  %log = math.log %total : !column
  %lse = arith.addf %top, %log : !column
  return %lse : !column
}

func.func private @place() -> (index, index) {
  %queries = arith.constant 128 : index
  %head = tile.block_id 0
  %block = tile.block_id 1
  %row = arith.muli %block, %queries : index
  return %head, %row : index, index
}

func.func private @grid(%Q: !array) -> (index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %queries = arith.constant 128 : index
  %heads = memref.dim %Q, %c0 : !array
  %length = memref.dim %Q, %c1 : !array
  %blocks = arith.ceildivsi %length, %queries : index
  return %heads, %blocks : index, index
}

tile.kernel @attention(%Q: !array, %K: !array, %V: !array, %O: !array) {
  %head, %row = func.call @place() : () -> (index, index)
  %lse = func.call @attend(%Q, %K, %V, %O, %head, %row)
      : (!array, !array, !array, !array, index, index) -> !column
  tile.return
}

func.func @main(%Q: !array, %K: !array, %V: !array, %O: !array) {
  %heads, %blocks = func.call @grid(%Q) : (!array) -> (index, index)
  tile.launch @attention[%heads, %blocks](%Q, %K, %V, %O) : !array, !array, !array, !array
  return
}

tile.kernel @saving(%Q: !array, %K: !array, %V: !array, %O: !array, %L: !sums)
    attributes {tile.adjoint = @from_saved} {
  %head, %row = func.call @place() : () -> (index, index)
  %lse = func.call @attend(%Q, %K, %V, %O, %head, %row)
      : (!array, !array, !array, !array, index, index) -> !column
  %flat = tile.reshape %lse : !column -> tensor<128xf32>
  tile.store %flat, %L[%head, %row] : tensor<128xf32>, !sums
  tile.return
}

// With P the softmax, the cotangent of the scores is P * (dO V^T - sum of dO * O + dL).
tile.kernel @from_saved(%Q: !array, %K: !array, %V: !array, %O: !array, %L: !sums,
                        %dQ: !gradient, %dK: !gradient, %dV: !gradient, %dO: !gradient,
                        %dL: !sums) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %keys = arith.constant 64 : index
  %head, %row = func.call @place() : () -> (index, index)
  %length = memref.dim %K, %c1 : !array
  %raw = tile.load %Q[%head, %row, %c0] : !array -> !queries
  %q = func.call @scale(%raw) : (!queries) -> !queries
  %o = tile.load %O[%head, %row, %c0] : !array -> !queries
  %wide_do = tile.load %dO[%head, %row, %c0] : !gradient -> !outputs
  %do = func.call @to_queries(%wide_do) : (!outputs) -> !queries
  %flat = tile.load %L[%head, %row] : !sums -> tensor<128xf32>
  %lse = tile.reshape %flat : tensor<128xf32> -> !column
  %dflat = tile.load %dL[%head, %row] : !sums -> tensor<128xf32>
  %dlse = tile.reshape %dflat : tensor<128xf32> -> !column
  %products = tile.map (%x = %o, %dx = %wide_do) : !queries, !outputs -> !outputs {
    %widest = arith.extf %x : !real to f64
    %wide = arith.truncf %widest : f64 to f32
    %product = arith.mulf %wide, %dx : f32
    tile.yield %product : f32
  }
  %dot = tile.reduce add %products axes [1] : !outputs -> !column
  %mean = arith.subf %dot, %dlse : !column
  %means = tile.broadcast %mean : !column -> !scores

  %zeros = arith.constant dense<0.0> : !outputs
  %sum = scf.for %first = %c0 to %length step %keys iter_args(%acc = %zeros) -> !outputs {
    %k = tile.load %K[%head, %first, %c0] : !array -> !keys
    %v = tile.load %V[%head, %first, %c0] : !array -> !keys
    %scores = func.call @score(%q, %k, %first, %length) : (!queries, !keys, index, index) -> !scores
    %p = func.call @exp_from(%scores, %lse) : (!scores, !column) -> !scores
    %weights = func.call @to_weights(%p) : (!scores) -> !weights
    %p_t = tile.transpose %weights [1, 0] : !weights -> !weights_t
    %dv = tile.matmul %p_t, %do : !weights_t, !queries -> !key_sums
    tile.atomic_add %dv, %dV[%head, %first, %c0] : !key_sums, !gradient
    %v_t = tile.transpose %v [1, 0] : !keys -> !keys_t
    %dp = tile.matmul %do, %v_t : !queries, !keys_t -> !scores
    %centred = arith.subf %dp, %means : !scores
    %wide_ds = arith.mulf %p, %centred : !scores
    %ds = func.call @to_weights(%wide_ds) : (!scores) -> !weights
    %ds_t = tile.transpose %ds [1, 0] : !weights -> !weights_t
    %dk = tile.matmul %ds_t, %q : !weights_t, !queries -> !key_sums
    tile.atomic_add %dk, %dK[%head, %first, %c0] : !key_sums, !gradient
    %next = tile.matmul %ds, %k, %acc : !weights, !keys -> !outputs
    scf.yield %next : !outputs
  }
  %factor = arith.constant dense<0.125> : !outputs
  %dq = arith.mulf %sum, %factor : !outputs
  tile.atomic_add %dq, %dQ[%head, %row, %c0] : !outputs, !gradient

  // The primal overwrote O and L, so their earlier values get no gradient.
  %none = arith.constant dense<0.0> : tensor<128xf32>
  tile.store %zeros, %dO[%head, %row, %c0] : !outputs, !gradient
  tile.store %none, %dL[%head, %row] : tensor<128xf32>, !sums
  tile.return
}

func.func @main_custom(%Q: !array, %K: !array, %V: !array, %O: !array) {
  %c1 = arith.constant 1 : index
  %heads, %blocks = func.call @grid(%Q) : (!array) -> (index, index)
  %length = memref.dim %Q, %c1 : !array
  %L = memref.alloc(%heads, %length) : !sums
  tile.launch @saving[%heads, %blocks](%Q, %K, %V, %O, %L) : !array, !array, !array, !array, !sums
  memref.dealloc %L : !sums
  return
}

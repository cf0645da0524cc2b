// O = softmax(Q K^T / 8) V for each head, with 64 channels and sequences of any length.
//
// A block takes 128 queries and passes over the keys 64 at a time. It keeps the largest score so
// far, and rescales its sums whenever that grows, so the matrix of all scores never exists.
//
// @main gets its gradient from autodiff. @main_custom computes the same, but saves each query's
// log-sum-exp and names an adjoint that works from it.
!array = memref<?x?x64xf32>
!sums = memref<?x?xf32>
!queries = tensor<128x64xf32>
!keys = tensor<64x64xf32>
!keys_t = tensor<64x64xf32>
!scores = tensor<128x64xf32>
!scores_t = tensor<64x128xf32>
!positions = tensor<128x64xi32>
!column = tensor<128x1xf32>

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
  %zeros = arith.constant dense<0.0> : !queries
  %top, %total, %weighted = scf.for %first = %c0 to %length step %keys
      iter_args(%max = %lowest, %sum = %none, %acc = %zeros) -> (!column, !column, !queries) {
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
    %decays = tile.broadcast %decay : !column -> !queries
    %old = arith.mulf %acc, %decays : !queries
    %new_acc = tile.matmul %p, %v, %old : !scores, !keys -> !queries
    scf.yield %new_max, %new_sum, %new_acc : !column, !column, !queries
  }
  %totals = tile.broadcast %total : !column -> !queries
  %o = arith.divf %weighted, %totals : !queries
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
                        %dQ: !array, %dK: !array, %dV: !array, %dO: !array, %dL: !sums) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %keys = arith.constant 64 : index
  %head, %row = func.call @place() : () -> (index, index)
  %length = memref.dim %K, %c1 : !array
  %raw = tile.load %Q[%head, %row, %c0] : !array -> !queries
  %q = func.call @scale(%raw) : (!queries) -> !queries
  %o = tile.load %O[%head, %row, %c0] : !array -> !queries
  %do = tile.load %dO[%head, %row, %c0] : !array -> !queries
  %flat = tile.load %L[%head, %row] : !sums -> tensor<128xf32>
  %lse = tile.reshape %flat : tensor<128xf32> -> !column
  %dflat = tile.load %dL[%head, %row] : !sums -> tensor<128xf32>
  %dlse = tile.reshape %dflat : tensor<128xf32> -> !column
  %products = arith.mulf %o, %do : !queries
  %dot = tile.reduce add %products axes [1] : !queries -> !column
  %mean = arith.subf %dot, %dlse : !column
  %means = tile.broadcast %mean : !column -> !scores

  %zeros = arith.constant dense<0.0> : !queries
  %sum = scf.for %first = %c0 to %length step %keys iter_args(%acc = %zeros) -> !queries {
    %k = tile.load %K[%head, %first, %c0] : !array -> !keys
    %v = tile.load %V[%head, %first, %c0] : !array -> !keys
    %scores = func.call @score(%q, %k, %first, %length) : (!queries, !keys, index, index) -> !scores
    %p = func.call @exp_from(%scores, %lse) : (!scores, !column) -> !scores
    %p_t = tile.transpose %p [1, 0] : !scores -> !scores_t
    %dv = tile.matmul %p_t, %do : !scores_t, !queries -> !keys
    tile.atomic_add %dv, %dV[%head, %first, %c0] : !keys, !array
    %v_t = tile.transpose %v [1, 0] : !keys -> !keys_t
    %dp = tile.matmul %do, %v_t : !queries, !keys_t -> !scores
    %centred = arith.subf %dp, %means : !scores
    %ds = arith.mulf %p, %centred : !scores
    %ds_t = tile.transpose %ds [1, 0] : !scores -> !scores_t
    %dk = tile.matmul %ds_t, %q : !scores_t, !queries -> !keys
    tile.atomic_add %dk, %dK[%head, %first, %c0] : !keys, !array
    %next = tile.matmul %ds, %k, %acc : !scores, !keys -> !queries
    scf.yield %next : !queries
  }
  %dq = func.call @scale(%sum) : (!queries) -> !queries
  tile.atomic_add %dq, %dQ[%head, %row, %c0] : !queries, !array

  // The primal overwrote O and L, so their earlier values get no gradient.
  %none = arith.constant dense<0.0> : tensor<128xf32>
  tile.store %zeros, %dO[%head, %row, %c0] : !queries, !array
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

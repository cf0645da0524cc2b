// Iterative solvers for A x = b: conjugate gradients, BiCGSTAB and restarted GMRES, each for a
// dense and for a CSR matrix.
//
// x holds the first guess, and gets the solution. A solver stops when the residual, |b - A x| / |b|,
// is at most `tolerance`, or after `limit` iterations. It returns their number and that residual,
// computed afresh. A tolerance of 0 stands for 2.4e-5 in f32 and 3.7e-11 in f64, the type's epsilon
// to the power 2/3, and a limit of 0 for ten times the number of rows. `jacobi` preconditions with
// the diagonal, taking 1 where that is 0.
//
// For f64, change the next line.
!real = f32
!vector = memref<?x!real>
!matrix = memref<?x?x!real>
!indices = memref<?xi32>
!part = tensor<1024x!real>
!rows = tensor<32x32x!real>
!column = tensor<32x1x!real>
!bounds = tensor<32x1xi32>
!narrow = tensor<32x8x!real>
!slots = tensor<32x8xi32>

// ---- Kernels. Those for vectors take 1,024 elements a block, and those for matrices 32 rows.

func.func private @get_first(%size: index) -> index {
  %block = tile.block_id 0
  %first = arith.muli %block, %size : index
  return %first : index
}

// y = a x + b y, or a x if b is 0.
tile.kernel private @combine_kernel(%a: !real, %x: !vector, %b: !real, %y: !vector) {
  %size = arith.constant 1024 : index
  %zero = arith.constant 0.0 : !real
  %first = func.call @get_first(%size) : (index) -> index
  %xs = tile.load %x[%first] : !vector -> !part
  %ys = tile.load %y[%first] : !vector -> !part
  %overwrites = arith.cmpf oeq, %b, %zero : !real
  %sums = tile.map (%p = %xs, %q = %ys) : !part, !part -> !part {
    %product = arith.mulf %a, %p : !real
    %sum = math.fma %b, %q, %product : !real
    %result = arith.select %overwrites, %product, %sum : !real
    tile.yield %result : !real
  }
  tile.store %sums, %y[%first] : !part, !vector
  tile.return
}

// y = x / d, element by element, or x where d is 0.
tile.kernel private @divide_kernel(%x: !vector, %d: !vector, %y: !vector) {
  %size = arith.constant 1024 : index
  %zeros = arith.constant dense<0.0> : !part
  %first = func.call @get_first(%size) : (index) -> index
  %xs = tile.load %x[%first] : !vector -> !part
  %ds = tile.load %d[%first] : !vector -> !part
  %quotients = arith.divf %xs, %ds : !part
  %missing = arith.cmpf oeq, %ds, %zeros : !part
  %results = arith.select %missing, %xs, %quotients : tensor<1024xi1>, !part
  tile.store %results, %y[%first] : !part, !vector
  tile.return
}

tile.kernel private @dot_kernel(%x: !vector, %y: !vector, %total: memref<1x!real>) {
  %c0 = arith.constant 0 : index
  %size = arith.constant 1024 : index
  %first = func.call @get_first(%size) : (index) -> index
  %xs = tile.load %x[%first] : !vector -> !part
  %ys = tile.load %y[%first] : !vector -> !part
  %products = arith.mulf %xs, %ys : !part
  %sum = tile.reduce add %products axes [0] : !part -> tensor<1x!real>
  tile.atomic_add %sum, %total[%c0] : tensor<1x!real>, memref<1x!real>
  tile.return
}

tile.kernel private @largest_kernel(%x: !vector, %largest: memref<1x!real>) {
  %c0 = arith.constant 0 : index
  %size = arith.constant 1024 : index
  %first = func.call @get_first(%size) : (index) -> index
  %xs = tile.load %x[%first] : !vector -> !part
  %sizes = math.absf %xs : !part
  %top = tile.reduce max %sizes axes [0] : !part -> tensor<1x!real>
  tile.scatter max %top, %largest[%c0] : tensor<1x!real>, memref<1x!real>[index]
  tile.return
}

func.func private @store_column(%column: !column, %y: !vector, %first: index) {
  %flat = tile.reshape %column : !column -> tensor<32x!real>
  tile.store %flat, %y[%first] : tensor<32x!real>, !vector
  return
}

tile.kernel private @dense_kernel(%A: !matrix, %x: !vector, %y: !vector) {
  %c0 = arith.constant 0 : index
  %c32 = arith.constant 32 : index
  %zeros = arith.constant dense<0.0> : !rows
  %first = func.call @get_first(%c32) : (index) -> index
  %n = memref.dim %x, %c0 : !vector
  %parts = scf.for %j = %c0 to %n step %c32 iter_args(%sums = %zeros) -> !rows {
    %entries = tile.load %A[%first, %j] : !matrix -> !rows
    %line = tile.load %x[%j] : !vector -> tensor<32x!real>
    %factors = tile.broadcast %line : tensor<32x!real> -> !rows
    %next = math.fma %entries, %factors, %sums : !rows
    scf.yield %next : !rows
  }
  %sums = tile.reduce add %parts axes [1] : !rows -> !column
  func.call @store_column(%sums, %y, %first) : (!column, !vector, index) -> ()
  tile.return
}

tile.kernel private @dense_diagonal_kernel(%A: !matrix, %d: !vector) {
  %c32 = arith.constant 32 : index
  %first = func.call @get_first(%c32) : (index) -> index
  %steps = tile.iota 0 : tensor<32xindex>
  %base = tile.broadcast %first : index -> tensor<32xindex>
  %rows = arith.addi %base, %steps : tensor<32xindex>
  %diagonal = tile.gather %A[%rows, %first] : !matrix[tensor<32xindex>, index] -> tensor<32x!real>
  tile.store %diagonal, %d[%first] : tensor<32x!real>, !vector
  tile.return
}

// y = A x or, for `diagonal`, the diagonal of A. Each trip takes 8 entries of each row.
tile.kernel private @csr_kernel(%starts: !indices, %columns: !indices, %values: !vector,
                                %diagonal: i1, %x: !vector, %y: !vector) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %none = arith.constant 0 : i32
  %eight = arith.constant 8 : i32
  %zeros = arith.constant dense<0.0> : !narrow
  %first = func.call @get_first(%c32) : (index) -> index
  %second = arith.addi %first, %c1 : index
  %begin = tile.load %starts[%first] : !indices -> tensor<32xi32>
  %end = tile.load %starts[%second] : !indices -> tensor<32xi32>
  %length = arith.subi %end, %begin : tensor<32xi32>
  %longest = tile.reduce max %length axes [0] : tensor<32xi32> -> tensor<1xi32>
  %most = tile.extract %longest[%c0] : tensor<1xi32> -> i32
  %begin_column = tile.reshape %begin : tensor<32xi32> -> !bounds
  %end_column = tile.reshape %end : tensor<32xi32> -> !bounds
  %begins = tile.broadcast %begin_column : !bounds -> !slots
  %ends = tile.broadcast %end_column : !bounds -> !slots
  %steps = tile.iota 1 : !slots
  %rows = tile.iota 0 : !slots
  %top = arith.index_cast %first : index to i32
  %parts = scf.for %done = %none to %most step %eight iter_args(%sums = %zeros) -> !narrow : i32 {
    %slots, %inside = tile.map (%b = %begins, %e = %ends, %k = %steps)
        : !slots, !slots, !slots -> !slots, tensor<32x8xi1> {
      %offset = arith.addi %done, %k : i32
      %slot = arith.addi %b, %offset : i32
      %exists = arith.cmpi slt, %slot, %e : i32
      tile.yield %slot, %exists : i32, i1
    }
    %entries = tile.gather %values[%slots] mask %inside : !vector[!slots] -> !narrow
    %at = tile.gather %columns[%slots] : !indices[!slots] -> !slots
    %factors = scf.if %diagonal -> !narrow {
      %matches = tile.map (%i = %rows, %j = %at) : !slots, !slots -> !narrow {
        %row = arith.addi %top, %i : i32
        %same = arith.cmpi eq, %row, %j : i32
        %weight = arith.uitofp %same : i1 to !real
        tile.yield %weight : !real
      }
      scf.yield %matches : !narrow
    } else {
      %picked = tile.gather %x[%at] mask %inside : !vector[!slots] -> !narrow
      scf.yield %picked : !narrow
    }
    %next = math.fma %entries, %factors, %sums : !narrow
    scf.yield %next : !narrow
  }
  %sums = tile.reduce add %parts axes [1] : !narrow -> !column
  func.call @store_column(%sums, %y, %first) : (!column, !vector, index) -> ()
  tile.return
}

// ---- Operations on whole vectors.

func.func private @count_blocks(%x: !vector, %size: index) -> index {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : !vector
  %blocks = arith.ceildivsi %n, %size : index
  return %blocks : index
}

func.func private @combine(%a: !real, %x: !vector, %b: !real, %y: !vector) {
  %size = arith.constant 1024 : index
  %blocks = func.call @count_blocks(%x, %size) : (!vector, index) -> index
  tile.launch @combine_kernel[%blocks](%a, %x, %b, %y) : !real, !vector, !real, !vector
  return
}

// y += a x, and y -= a x.
func.func private @add(%a: !real, %x: !vector, %y: !vector) {
  %one = arith.constant 1.0 : !real
  func.call @combine(%a, %x, %one, %y) : (!real, !vector, !real, !vector) -> ()
  return
}

func.func private @subtract(%a: !real, %x: !vector, %y: !vector) {
  %minus = arith.negf %a : !real
  func.call @add(%minus, %x, %y) : (!real, !vector, !vector) -> ()
  return
}

func.func private @scale(%a: !real, %x: !vector) {
  %zero = arith.constant 0.0 : !real
  func.call @combine(%a, %x, %zero, %x) : (!real, !vector, !real, !vector) -> ()
  return
}

func.func private @precondition(%x: !vector, %d: !vector, %y: !vector) {
  %size = arith.constant 1024 : index
  %blocks = func.call @count_blocks(%x, %size) : (!vector, index) -> index
  tile.launch @divide_kernel[%blocks](%x, %d, %y) : !vector, !vector, !vector
  return
}

func.func private @dot(%x: !vector, %y: !vector) -> !real {
  %c0 = arith.constant 0 : index
  %size = arith.constant 1024 : index
  %zero = arith.constant 0.0 : !real
  %blocks = func.call @count_blocks(%x, %size) : (!vector, index) -> index
  %total = memref.alloca() : memref<1x!real>
  tile.fill %zero, %total : memref<1x!real>
  tile.launch @dot_kernel[%blocks](%x, %y, %total) : !vector, !vector, memref<1x!real>
  %sum = memref.load %total[%c0] : memref<1x!real>
  return %sum : !real
}

func.func private @norm(%x: !vector) -> !real {
  %square = func.call @dot(%x, %x) : (!vector, !vector) -> !real
  %root = math.sqrt %square : !real
  return %root : !real
}

func.func private @new_zeros(%like: !vector) -> !vector {
  %zero = arith.constant 0.0 : !real
  %x = tile.empty_like %like : !vector -> !real
  tile.fill %zero, %x : !vector
  return %x : !vector
}

// a / b, or 0 if b is 0: a step that cannot be taken changes nothing.
func.func private @ratio(%a: !real, %b: !real) -> !real {
  %zero = arith.constant 0.0 : !real
  %quotient = arith.divf %a, %b : !real
  %impossible = arith.cmpf oeq, %b, %zero : !real
  %result = arith.select %impossible, %zero, %quotient : !real
  return %result : !real
}

// y = A x. The matrix is `dense` unless that is empty, and then the next three.
func.func private @apply(%dense: !matrix, %starts: !indices, %columns: !indices, %values: !vector,
                         %diagonal: i1, %x: !vector, %y: !vector) {
  %c0 = arith.constant 0 : index
  %c32 = arith.constant 32 : index
  %blocks = func.call @count_blocks(%x, %c32) : (!vector, index) -> index
  %rows = memref.dim %dense, %c0 : !matrix
  %is_csr = arith.cmpi eq, %rows, %c0 : index
  scf.if %is_csr {
    tile.launch @csr_kernel[%blocks](%starts, %columns, %values, %diagonal, %x, %y)
        : !indices, !indices, !vector, i1, !vector, !vector
  } else {
    scf.if %diagonal {
      tile.launch @dense_diagonal_kernel[%blocks](%dense, %y) : !matrix, !vector
    } else {
      tile.launch @dense_kernel[%blocks](%dense, %x, %y) : !matrix, !vector, !vector
    }
  }
  return
}

// ---- The methods. Each adds to x a solution of A x = r, and may change r. It runs until its own
// estimate of the residual is at most `goal`, it breaks down, or it has run `limit` iterations, and
// returns their number. d is the diagonal to precondition with.

!apply = (!matrix, !indices, !indices, !vector, i1, !vector, !vector) -> ()
!update = (!real, !vector, !vector) -> ()

func.func private @goes_on(%residual: !real, %goal: !real, %count: index, %limit: index) -> i1 {
  %far = arith.cmpf ogt, %residual, %goal : !real
  %early = arith.cmpi slt, %count, %limit : index
  %both = arith.andi %far, %early : i1
  return %both : i1
}

func.func private @cg(%A: !matrix, %S: !indices, %C: !indices, %V: !vector, %d: !vector,
                      %r: !vector, %x: !vector, %goal: !real, %limit: index) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %no = arith.constant false
  %zero = arith.constant 0.0 : !real
  %one = arith.constant 1.0 : !real
  %p = func.call @new_zeros(%r) : (!vector) -> !vector
  %z = func.call @new_zeros(%r) : (!vector) -> !vector
  %end:2 = scf.while (%count = %c0, %last = %zero) : (index, !real) -> (index, !real) {
    func.call @precondition(%r, %d, %z) : (!vector, !vector, !vector) -> ()
    %rho = func.call @dot(%r, %z) : (!vector, !vector) -> !real
    %beta = func.call @ratio(%rho, %last) : (!real, !real) -> !real
    func.call @combine(%one, %z, %beta, %p) : (!real, !vector, !real, !vector) -> ()
    func.call @apply(%A, %S, %C, %V, %no, %p, %z) : !apply
    %curvature = func.call @dot(%p, %z) : (!vector, !vector) -> !real
    %alpha = func.call @ratio(%rho, %curvature) : (!real, !real) -> !real
    func.call @add(%alpha, %p, %x) : !update
    func.call @subtract(%alpha, %z, %r) : !update
    %residual = func.call @norm(%r) : (!vector) -> !real
    %next = arith.addi %count, %c1 : index
    %more = func.call @goes_on(%residual, %goal, %next, %limit) : (!real, !real, index, index) -> i1
    %moved = arith.cmpf one, %alpha, %zero : !real
    %again = arith.andi %more, %moved : i1
    scf.condition(%again) %next, %rho : index, !real
  } do {
  ^bb0(%count: index, %rho: !real):
    scf.yield %count, %rho : index, !real
  }
  memref.dealloc %p : !vector
  memref.dealloc %z : !vector
  return %end#0 : index
}

func.func private @bicgstab(%A: !matrix, %S: !indices, %C: !indices, %V: !vector, %d: !vector,
                            %r: !vector, %x: !vector, %goal: !real, %limit: index) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %no = arith.constant false
  %zero = arith.constant 0.0 : !real
  %one = arith.constant 1.0 : !real
  %shadow = func.call @new_zeros(%r) : (!vector) -> !vector
  %p = func.call @new_zeros(%r) : (!vector) -> !vector
  %v = func.call @new_zeros(%r) : (!vector) -> !vector
  %t = func.call @new_zeros(%r) : (!vector) -> !vector
  %z = func.call @new_zeros(%r) : (!vector) -> !vector
  memref.copy %r, %shadow : !vector to !vector
  // %weight is alpha / (rho * omega) of the iteration before.
  %end:2 = scf.while (%count = %c0, %weight = %zero) : (index, !real) -> (index, !real) {
    %rho = func.call @dot(%shadow, %r) : (!vector, !vector) -> !real
    %beta = arith.mulf %rho, %weight : !real
    func.call @combine(%one, %r, %beta, %p) : (!real, !vector, !real, !vector) -> ()
    func.call @precondition(%p, %d, %z) : (!vector, !vector, !vector) -> ()
    func.call @apply(%A, %S, %C, %V, %no, %z, %v) : !apply
    %slope = func.call @dot(%shadow, %v) : (!vector, !vector) -> !real
    %alpha = func.call @ratio(%rho, %slope) : (!real, !real) -> !real
    func.call @add(%alpha, %z, %x) : !update
    func.call @subtract(%alpha, %v, %r) : !update
    // Both halves test the residual that they have just made.
    %halfway = func.call @norm(%r) : (!vector) -> !real
    %far = arith.cmpf ogt, %halfway, %goal : !real
    %residual, %omega = scf.if %far -> (!real, !real) {
      func.call @precondition(%r, %d, %z) : (!vector, !vector, !vector) -> ()
      func.call @apply(%A, %S, %C, %V, %no, %z, %t) : !apply
      %along = func.call @dot(%t, %r) : (!vector, !vector) -> !real
      %square = func.call @dot(%t, %t) : (!vector, !vector) -> !real
      %omega = func.call @ratio(%along, %square) : (!real, !real) -> !real
      func.call @add(%omega, %z, %x) : !update
      func.call @subtract(%omega, %t, %r) : !update
      func.call @subtract(%omega, %v, %p) : !update
      %residual = func.call @norm(%r) : (!vector) -> !real
      scf.yield %residual, %omega : !real, !real
    } else {
      scf.yield %halfway, %zero : !real, !real
    }
    %per_rho = func.call @ratio(%alpha, %rho) : (!real, !real) -> !real
    %next_weight = func.call @ratio(%per_rho, %omega) : (!real, !real) -> !real
    %next = arith.addi %count, %c1 : index
    %more = func.call @goes_on(%residual, %goal, %next, %limit) : (!real, !real, index, index) -> i1
    %moved = arith.cmpf one, %next_weight, %zero : !real
    %again = arith.andi %more, %moved : i1
    scf.condition(%again) %next, %next_weight : index, !real
  } do {
  ^bb0(%count: index, %weight: !real):
    scf.yield %count, %weight : index, !real
  }
  memref.dealloc %shadow : !vector
  memref.dealloc %p : !vector
  memref.dealloc %v : !vector
  memref.dealloc %t : !vector
  memref.dealloc %z : !vector
  return %end#0 : index
}

// Rotates the elements i and i + 1 of row `row`.
func.func private @rotate(%M: !matrix, %row: index, %i: index, %cos: !real, %sin: !real) {
  %c1 = arith.constant 1 : index
  %below = arith.addi %i, %c1 : index
  %a = memref.load %M[%row, %i] : !matrix
  %b = memref.load %M[%row, %below] : !matrix
  %sin_a = arith.mulf %sin, %a : !real
  %sin_b = arith.mulf %sin, %b : !real
  %minus = arith.negf %sin_a : !real
  %upper = math.fma %cos, %a, %sin_b : !real
  %lower = math.fma %cos, %b, %minus : !real
  memref.store %upper, %M[%row, %i] : !matrix
  memref.store %lower, %M[%row, %below] : !matrix
  return
}

// Copies vector number i of a basis to v.
func.func private @fetch(%basis: !matrix, %i: index, %v: !vector) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %v, %c0 : !vector
  %row = memref.subview %basis[%i, 0] [1, %n] [1, 1] : !matrix to memref<?x!real, strided<[1], offset: ?>>
  memref.copy %row, %v : memref<?x!real, strided<[1], offset: ?>> to !vector
  return
}

// One cycle, preconditioned from the right so that it estimates the true residual. Row k of H is
// column k of the Hessenberg matrix, made triangular by the rotations in `turns`. Its last row is
// the right-hand side, and then the solution, of the small problem.
func.func private @gmres(%A: !matrix, %S: !indices, %C: !indices, %V: !vector, %d: !vector,
                         %r: !vector, %x: !vector, %goal: !real, %limit: index) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %no = arith.constant false
  %zero = arith.constant 0.0 : !real
  %one = arith.constant 1.0 : !real
  %n = memref.dim %r, %c0 : !vector
  %size = arith.addi %limit, %c1 : index
  %basis = memref.alloca(%limit, %n) : !matrix
  %H = memref.alloca(%size, %size) : !matrix
  %turns = memref.alloca(%limit, %c2) : !matrix
  %z = memref.alloca(%n) : !vector
  tile.fill %zero, %H : !matrix
  %start = func.call @norm(%r) : (!vector) -> !real
  memref.store %start, %H[%limit, %c0] : !matrix
  %end:2 = scf.while (%k = %c0, %length = %start) : (index, !real) -> (index, !real) {
    %inverse = arith.divf %one, %length : !real
    func.call @scale(%inverse, %r) : (!real, !vector) -> ()
    %row = memref.subview %basis[%k, 0] [1, %n] [1, 1] : !matrix to memref<?x!real, strided<[1], offset: ?>>
    memref.copy %r, %row : !vector to memref<?x!real, strided<[1], offset: ?>>
    func.call @precondition(%r, %d, %z) : (!vector, !vector, !vector) -> ()
    func.call @apply(%A, %S, %C, %V, %no, %z, %r) : !apply
    %next = arith.addi %k, %c1 : index
    scf.for %i = %c0 to %next step %c1 {
      func.call @fetch(%basis, %i, %z) : (!matrix, index, !vector) -> ()
      %h = func.call @dot(%z, %r) : (!vector, !vector) -> !real
      memref.store %h, %H[%k, %i] : !matrix
      func.call @subtract(%h, %z, %r) : !update
    }
    %rest = func.call @norm(%r) : (!vector) -> !real
    memref.store %rest, %H[%k, %next] : !matrix
    scf.for %i = %c0 to %k step %c1 {
      %cos = memref.load %turns[%i, %c0] : !matrix
      %sin = memref.load %turns[%i, %c1] : !matrix
      func.call @rotate(%H, %k, %i, %cos, %sin) : (!matrix, index, index, !real, !real) -> ()
    }
    // If the Arnoldi process has ended, %rest is 0, and so are the sine and the estimate.
    %pivot = memref.load %H[%k, %k] : !matrix
    %pair = complex.create %pivot, %rest : complex<!real>
    %radius = complex.abs %pair : complex<!real>
    %cos = func.call @ratio(%pivot, %radius) : (!real, !real) -> !real
    %sin = func.call @ratio(%rest, %radius) : (!real, !real) -> !real
    memref.store %cos, %turns[%k, %c0] : !matrix
    memref.store %sin, %turns[%k, %c1] : !matrix
    func.call @rotate(%H, %k, %k, %cos, %sin) : (!matrix, index, index, !real, !real) -> ()
    func.call @rotate(%H, %limit, %k, %cos, %sin) : (!matrix, index, index, !real, !real) -> ()
    %signed = memref.load %H[%limit, %next] : !matrix
    %estimate = math.absf %signed : !real
    %more = func.call @goes_on(%estimate, %goal, %next, %limit) : (!real, !real, index, index) -> i1
    scf.condition(%more) %next, %rest : index, !real
  } do {
  ^bb0(%k: index, %length: !real):
    scf.yield %k, %length : index, !real
  }
  tile.fill %zero, %r : !vector
  %last = arith.subi %end#0, %c1 : index
  scf.for %step = %c0 to %end#0 step %c1 {
    %k = arith.subi %last, %step : index
    %pivot = memref.load %H[%k, %k] : !matrix
    %side = memref.load %H[%limit, %k] : !matrix
    %y = func.call @ratio(%side, %pivot) : (!real, !real) -> !real
    scf.for %i = %c0 to %k step %c1 {
      %h = memref.load %H[%k, %i] : !matrix
      %old = memref.load %H[%limit, %i] : !matrix
      %product = arith.mulf %h, %y : !real
      %new = arith.subf %old, %product : !real
      memref.store %new, %H[%limit, %i] : !matrix
    }
    func.call @fetch(%basis, %k, %z) : (!matrix, index, !vector) -> ()
    func.call @add(%y, %z, %r) : !update
  }
  func.call @precondition(%r, %d, %z) : (!vector, !vector, !vector) -> ()
  func.call @add(%one, %z, %x) : !update
  return %end#0 : index
}

// ---- What they share. The method starts again from the true residual until that is small enough,
// which also restarts GMRES, and the others after a breakdown.

func.func private @default_tolerance() -> !real {
  %one = arith.constant 1.0 : !real
  %half = arith.constant 0.5 : !real
  %power = arith.constant 0.6666666666666666 : !real
  %epsilon = scf.while (%step = %one) : (!real) -> !real {
    %smaller = arith.mulf %step, %half : !real
    %sum = arith.addf %one, %smaller : !real
    %counts = arith.cmpf ogt, %sum, %one : !real
    scf.condition(%counts) %step : !real
  } do {
  ^bb0(%step: !real):
    %smaller = arith.mulf %step, %half : !real
    scf.yield %smaller : !real
  }
  %tolerance = math.powf %epsilon, %power : !real
  return %tolerance : !real
}

// `method` is -2 for conjugate gradients, -1 for BiCGSTAB, and else the length of GMRES's cycles.
func.func private @solve(%method: index, %A: !matrix, %S: !indices, %C: !indices, %V: !vector,
                         %b: !vector, %x: !vector, %given: !real, %most: index, %jacobi: i1)
    -> (index, !real) {
  %c0 = arith.constant 0 : index
  %c10 = arith.constant 10 : index
  %size = arith.constant 1024 : index
  %no = arith.constant false
  %zero = arith.constant 0.0 : !real
  %one = arith.constant 1.0 : !real
  %n = memref.dim %b, %c0 : !vector
  %m = memref.dim %x, %c0 : !vector
  %same = arith.cmpi eq, %n, %m : index
  cf.assert %same, "b and x have different lengths"
  %usual_limit = arith.muli %n, %c10 : index
  %has_limit = arith.cmpi sgt, %most, %c0 : index
  %limit = arith.select %has_limit, %most, %usual_limit : index
  %usual = func.call @default_tolerance() : () -> !real
  %has_tolerance = arith.cmpf ogt, %given, %zero : !real
  %tolerance = arith.select %has_tolerance, %given, %usual : !real

  %d = func.call @new_zeros(%b) : (!vector) -> !vector
  %r = func.call @new_zeros(%b) : (!vector) -> !vector
  %step = func.call @new_zeros(%b) : (!vector) -> !vector
  scf.if %jacobi {
    func.call @apply(%A, %S, %C, %V, %jacobi, %x, %d) : !apply
  }
  // Residuals are in units of the largest element of b, so that their squares stay in range.
  %cell = memref.alloca() : memref<1x!real>
  tile.fill %zero, %cell : memref<1x!real>
  %blocks = func.call @count_blocks(%b, %size) : (!vector, index) -> index
  tile.launch @largest_kernel[%blocks](%b, %cell) : !vector, memref<1x!real>
  %unit = memref.load %cell[%c0] : memref<1x!real>
  %is_zero = arith.cmpf oeq, %unit, %zero : !real
  scf.if %is_zero {
    tile.fill %zero, %x : !vector
  }
  %inverse = func.call @ratio(%one, %unit) : (!real, !real) -> !real
  %negated = arith.negf %inverse : !real
  func.call @add(%inverse, %b, %r) : !update
  %length = func.call @norm(%r) : (!vector) -> !real
  %goal = arith.mulf %tolerance, %length : !real

  %end:2 = scf.while (%count = %c0) : (index) -> (index, !real) {
    func.call @apply(%A, %S, %C, %V, %no, %x, %r) : !apply
    func.call @combine(%inverse, %b, %negated, %r) : (!real, !vector, !real, !vector) -> ()
    %residual = func.call @norm(%r) : (!vector) -> !real
    %more = func.call @goes_on(%residual, %goal, %count, %limit) : (!real, !real, index, index) -> i1
    scf.condition(%more) %count, %residual : index, !real
  } do {
  ^bb0(%count: index, %residual: !real):
    %left = arith.subi %limit, %count : index
    tile.fill %zero, %step : !vector
    %taken = scf.index_switch %method -> index
    case -2 {
      %k = func.call @cg(%A, %S, %C, %V, %d, %r, %step, %goal, %left)
          : (!matrix, !indices, !indices, !vector, !vector, !vector, !vector, !real, index) -> index
      scf.yield %k : index
    }
    case -1 {
      %k = func.call @bicgstab(%A, %S, %C, %V, %d, %r, %step, %goal, %left)
          : (!matrix, !indices, !indices, !vector, !vector, !vector, !vector, !real, index) -> index
      scf.yield %k : index
    }
    default {
      %useful = arith.minsi %method, %n : index
      %cycle = arith.minsi %useful, %left : index
      %k = func.call @gmres(%A, %S, %C, %V, %d, %r, %step, %goal, %cycle)
          : (!matrix, !indices, !indices, !vector, !vector, !vector, !vector, !real, index) -> index
      scf.yield %k : index
    }
    func.call @add(%unit, %step, %x) : !update
    %next = arith.addi %count, %taken : index
    scf.yield %next : index
  }
  %relative = func.call @ratio(%end#1, %length) : (!real, !real) -> !real
  return %end#0, %relative : index, !real
}

!solve = (index, !matrix, !indices, !indices, !vector, !vector, !vector, !real, index, i1)
    -> (index, !real)

func.func private @solve_dense(%method: index, %A: !matrix, %b: !vector, %x: !vector,
                               %tolerance: !real, %limit: index, %jacobi: i1) -> (index, !real) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %b, %c0 : !vector
  %rows = memref.dim %A, %c0 : !matrix
  %columns = memref.dim %A, %c1 : !matrix
  %tall = arith.cmpi eq, %rows, %n : index
  %wide = arith.cmpi eq, %columns, %n : index
  %fits = arith.andi %tall, %wide : i1
  cf.assert %fits, "the matrix must have a row and a column for each element of b"
  %none = memref.alloca(%c0) : !indices
  %r:2 = func.call @solve(%method, %A, %none, %none, %b, %b, %x, %tolerance, %limit, %jacobi) : !solve
  return %r#0, %r#1 : index, !real
}

func.func private @solve_csr(%method: index, %starts: !indices, %columns: !indices, %values: !vector,
                             %b: !vector, %x: !vector, %tolerance: !real, %limit: index, %jacobi: i1)
    -> (index, !real) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %b, %c0 : !vector
  %count = memref.dim %starts, %c0 : !indices
  %rows = arith.subi %count, %c1 : index
  %fits = arith.cmpi eq, %rows, %n : index
  cf.assert %fits, "the row starts must have one element more than b"
  %none = memref.alloca(%c0, %c0) : !matrix
  %r:2 = func.call @solve(%method, %none, %starts, %columns, %values, %b, %x, %tolerance, %limit, %jacobi)
      : !solve
  return %r#0, %r#1 : index, !real
}

// ---- The entry points. A CSR matrix is SciPy's indptr, indices and data. GMRES starts again after
// `restart` iterations, or after 30 if that is 0.

!dense = (index, !matrix, !vector, !vector, !real, index, i1) -> (index, !real)
!csr = (index, !indices, !indices, !vector, !vector, !vector, !real, index, i1) -> (index, !real)

func.func private @get_cycle(%restart: index) -> index {
  %c0 = arith.constant 0 : index
  %usual = arith.constant 30 : index
  %given = arith.cmpi sgt, %restart, %c0 : index
  %cycle = arith.select %given, %restart, %usual : index
  return %cycle : index
}

func.func @cg_dense(%A: !matrix,
                    %b: !vector, %x: !vector, %tolerance: !real, %limit: index, %jacobi: i1)
    -> (index, !real) {
  %method = arith.constant -2 : index
  %r:2 = func.call @solve_dense(%method, %A, %b, %x, %tolerance, %limit, %jacobi) : !dense
  return %r#0, %r#1 : index, !real
}

func.func @cg_csr(%starts: !indices, %columns: !indices, %values: !vector,
                  %b: !vector, %x: !vector, %tolerance: !real, %limit: index, %jacobi: i1)
    -> (index, !real) {
  %method = arith.constant -2 : index
  %r:2 = func.call @solve_csr(%method, %starts, %columns, %values, %b, %x, %tolerance, %limit, %jacobi)
      : !csr
  return %r#0, %r#1 : index, !real
}

func.func @bicgstab_dense(%A: !matrix,
                          %b: !vector, %x: !vector, %tolerance: !real, %limit: index, %jacobi: i1)
    -> (index, !real) {
  %method = arith.constant -1 : index
  %r:2 = func.call @solve_dense(%method, %A, %b, %x, %tolerance, %limit, %jacobi) : !dense
  return %r#0, %r#1 : index, !real
}

func.func @bicgstab_csr(%starts: !indices, %columns: !indices, %values: !vector,
                        %b: !vector, %x: !vector, %tolerance: !real, %limit: index, %jacobi: i1)
    -> (index, !real) {
  %method = arith.constant -1 : index
  %r:2 = func.call @solve_csr(%method, %starts, %columns, %values, %b, %x, %tolerance, %limit, %jacobi)
      : !csr
  return %r#0, %r#1 : index, !real
}

func.func @gmres_dense(%A: !matrix,
                       %b: !vector, %x: !vector, %tolerance: !real, %limit: index, %jacobi: i1,
                       %restart: index)
    -> (index, !real) {
  %method = func.call @get_cycle(%restart) : (index) -> index
  %r:2 = func.call @solve_dense(%method, %A, %b, %x, %tolerance, %limit, %jacobi) : !dense
  return %r#0, %r#1 : index, !real
}

func.func @gmres_csr(%starts: !indices, %columns: !indices, %values: !vector,
                     %b: !vector, %x: !vector, %tolerance: !real, %limit: index, %jacobi: i1,
                     %restart: index)
    -> (index, !real) {
  %method = func.call @get_cycle(%restart) : (index) -> index
  %r:2 = func.call @solve_csr(%method, %starts, %columns, %values, %b, %x, %tolerance, %limit, %jacobi)
      : !csr
  return %r#0, %r#1 : index, !real
}

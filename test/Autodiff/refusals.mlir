// RUN: tile-opt %s --tile-autodiff --split-input-file --verify-diagnostics

tile.kernel @k(%x: memref<?xf32>, %y: memref<?xf32>, %n: memref<i64>) {
  %i = tile.block_id 0
  %v = memref.load %x[%i] : memref<?xf32>
  // expected-error @+1 {{cannot differentiate 'arith.bitcast': it has no derivative}}
  %bits = arith.bitcast %v : f32 to i32
  %w = arith.sitofp %bits : i32 to f32
  memref.store %w, %y[%i] : memref<?xf32>
  tile.return
}

// -----
tile.kernel @k(%x: memref<?xf32>, %y: memref<?xf32>, %n: memref<i64>) {
  %i = tile.block_id 0
  %v = memref.load %x[%i] : memref<?xf32>
  // expected-error @+1 {{only 'addf' has a derivative}}
  %old = memref.atomic_rmw maximumf %v, %y[%i] : (f32, memref<?xf32>) -> f32
  tile.return
}

// -----
tile.kernel @k(%x: memref<?xf32>, %y: memref<?xf32>, %n: memref<i64>) {
  %i = tile.block_id 0
  %v = memref.load %x[%i] : memref<?xf32>
  // expected-error @+1 {{its old value depends on the order of the blocks}}
  %old = memref.atomic_rmw addf %v, %y[%i] : (f32, memref<?xf32>) -> f32
  memref.store %old, %y[%i] : memref<?xf32>
  tile.return
}

// -----
tile.kernel @k(%x: memref<?xf32>, %y: memref<?xf32>, %n: memref<i64>) {
  %i = tile.block_id 0
  %v = memref.load %x[%i] : memref<?xf32>
  %one = arith.constant 1 : i64
  // expected-error @+1 {{the reverse pass needs its old value}}
  %old = memref.atomic_rmw addi %one, %n[] : (i64, memref<i64>) -> i64
  %j = arith.index_cast %old : i64 to index
  memref.store %v, %y[%j] : memref<?xf32>
  tile.return
}

// -----
tile.kernel @k(%x: memref<?xf32>, %y: memref<?xf32>, %n: memref<i64>) {
  %i = tile.block_id 0
  %v = memref.load %x[%i] : memref<?xf32>
  // expected-error @+1 {{cannot differentiate code that uses the tape}}
  tile.push %v : f32
  memref.store %v, %y[%i] : memref<?xf32>
  tile.return
}

// -----
func.func @f(%x: memref<?xf32>, %y: memref<?xf32>) {
  memref.copy %x, %y : memref<?xf32> to memref<?xf32>
  // expected-error @+1 {{is recursive}}
  call @f(%x, %y) : (memref<?xf32>, memref<?xf32>) -> ()
  return
}

// -----
func.func @f(%x: memref<?xf32>, %y: memref<?xf32>) {
  // expected-error @+1 {{is recursive}}
  tile.vjp @f(%x, %y) : memref<?xf32>, memref<?xf32>
  return
}

// -----
// expected-error @+1 {{needs a callee whose body is one block}}
func.func @f(%x: f32) -> f32 {
  cf.br ^next
^next:
  return %x : f32
}

// -----
// expected-error @+1 {{expected 'tile.adjoint' to name a 'tile.kernel' with a body, but got @g}}
tile.kernel @k() attributes {tile.adjoint = @g} { tile.return }
func.func @g() { return }

// -----
tile.kernel @k(%x: memref<4xf16>, %s: f64) attributes {tile.adjoint = @g} { tile.return }
// expected-error @+1 {{so expected the type '(memref<4xf16>, f64, memref<4xf32>, memref<f64>) -> ()'}}
tile.kernel @g() { tile.return }

// -----
// expected-error @+1 {{returns an array, so it cannot name an adjoint}}
func.func @f(%x: memref<f32>) -> memref<f32> attributes {tile.adjoint = @f} {
  return %x : memref<f32>
}

// -----
memref.global @state : memref<f32> = dense<0.0>
func.func @f() attributes {tile.adjoint = @f} {
  // expected-error @+1 {{hides an array from the adjoint of @f}}
  %g = memref.get_global @state : memref<f32>
  return
}

// -----
func.func private @put(%v: f32, %y: memref<?xf32>, %i: index) attributes {tile.adjoint = @back} {
  memref.store %v, %y[%i] : memref<?xf32>
  return
}
func.func private @back(%v: f32, %y: memref<?xf32>, %i: index, %dy: memref<?xf32>) -> f32 {
  return %v : f32
}
tile.kernel @k(%x: memref<?xf32>, %y: memref<?xf32>, %n: memref<i64>) {
  %i = tile.block_id 0
  %v = memref.load %x[%i] : memref<?xf32>
  // expected-error @+1 {{can take only arrays that neither it nor later ops change}}
  func.call @put(%v, %y, %i) : (f32, memref<?xf32>, index) -> ()
  tile.return
}

// -----
// expected-error @+1 {{cannot add @f_backward, since the module has that name already}}
func.func @f(%x: f32) -> f32 { return %x : f32 }
func.func private @f_backward() { return }

// RUN: tile-opt %s --tile-to-llvm --split-input-file --verify-diagnostics

func.func @f(%x: memref<4xf32>) {
  // expected-error @+1 {{cannot lower 'memref.reinterpret_cast': it could reach outside its array}}
  %y = memref.reinterpret_cast %x to offset: [0], sizes: [9], strides: [1] : memref<4xf32> to memref<9xf32>
  return
}

// -----
tile.kernel @k() {
  // expected-error @+1 {{cannot lower 'tensor.empty': tile programs do not support this op}}
  %t = tensor.empty() : tensor<4xf32>
  tile.return
}

// -----
// expected-error @+1 {{'i7' is not a scalar, a tile or an array}}
func.func @f(%x: i7) { return }

// -----
tile.kernel @k() {
  // expected-error @+1 {{past the limit of 16777216 elements in a tile}}
  %t = tile.iota 0 : tensor<4097x4096xi8>
  tile.return
}

// -----
// expected-error @+1 {{past the limit of 8 axes}}
tile.kernel @k(%x: memref<1x1x1x1x1x1x1x1x1xf32>) { tile.return }

// -----
// expected-error @+1 {{it is outside any function}}
%c = arith.constant 0 : index

// -----
func.func private @elsewhere()
func.func @f() {
  // expected-error @+1 {{the callee has no body}}
  call @elsewhere() : () -> ()
  return
}

// -----
func.func @f() {
  // expected-error @+1 {{a new array must have the identity layout}}
  %x = memref.alloc() : memref<4xf32, strided<[2]>>
  return
}

// -----
func.func @f(%x: memref<?xf32>, %axis: index) {
  // expected-error @+1 {{the axis must be a constant below the array's rank}}
  %n = memref.dim %x, %axis : memref<?xf32>
  return
}

// -----
// expected-error @+1 {{a global must be an array that this module defines}}
memref.global "private" @g : memref<4xf32>

// -----
tile.kernel @k() {
  // expected-error @+1 {{a constant tile must be written as dense<...>}}
  %t = arith.constant sparse<[[0]], [1.0]> : tensor<4xf32>
  tile.return
}

// -----
func.func @f(%x: f64) {
  // expected-error @+1 {{rounding is always to nearest}}
  %y = arith.truncf %x upward : f64 to f32
  return
}

// -----
func.func @f(%x: memref<4xf32>) {
  // expected-error @+1 {{an array cannot change its element type}}
  %y = arith.bitcast %x : memref<4xf32> to memref<4xi32>
  return
}

// -----
func.func @f() {
  // expected-error @+1 {{its region must have one block}}
  scf.execute_region {
    cf.br ^next
  ^next:
    scf.yield
  }
  return
}

// -----
tile.kernel @k(%t: f32) {
  %all = tile.broadcast %t : f32 -> tensor<4xf32>
  // expected-error @+1 {{shared outputs are not supported}}
  %r = scf.forall (%i) in (4) shared_outs(%o = %all) -> tensor<4xf32> { scf.forall.in_parallel {} }
  tile.return
}

// -----
func.func private @again() {
  // expected-error @+1 {{is recursive, which kernels and differentiated functions do not allow}}
  call @again() : () -> ()
  return
}
tile.kernel @k() {
  func.call @again() : () -> ()
  tile.return
}

// -----
func.func private @blocks() {
  cf.br ^next
^next:
  return
}
tile.kernel @k() {
  // expected-error @+1 {{needs a callee whose body is one block}}
  func.call @blocks() : () -> ()
  tile.return
}

// -----
tile.kernel @k() {
  // expected-error @+1 {{'memref.alloca' op belongs in a host function, not in a kernel}}
  %x = memref.alloca() : memref<4xf32>
  tile.return
}

// -----
func.func @f() {
  // expected-error @+1 {{'tile.block_id' op belongs in a kernel, not in a host function}}
  %i = tile.block_id 0
  return
}

// -----
func.func private @peek(%x: memref<f32>) -> f32 {
  // expected-error @+1 {{has side effects, which the region of 'tile.map' does not allow}}
  %v = memref.load %x[] : memref<f32>
  return %v : f32
}
tile.kernel @k(%x: memref<f32>) {
  // expected-note @+1 {{the region belongs to this op}}
  %t = tile.map () -> tensor<4xf32> {
    %v = func.call @peek(%x) : (memref<f32>) -> f32
    tile.yield %v : f32
  }
  tile.return
}

// -----
tile.kernel @k(%x: f32) {
  // expected-error @+1 {{uses a vector, which only 'tile.simt' allows}}
  %v = vector.broadcast %x : f32 to vector<2xf32>
  tile.return
}

// -----
tile.kernel @k() {
  // expected-error @+1 {{is past the limit of 1024 elements in a lane's vector}}
  %v = arith.constant dense<0.0> : vector<33x32xf32>
  tile.return
}

// -----
tile.kernel @k() {
  %v = arith.constant dense<0.0> : vector<2xf32>
  // expected-error @+1 {{a position must not be negative}}
  %x = vector.extract %v[-1] : f32 from vector<2xf32>
  tile.return
}

// -----
tile.kernel @k() {
  // expected-error @+1 {{it has more lanes than a tile can have elements}}
  tile.simt 99999999 %lane () : () -> () { tile.yield }
  tile.return
}

// -----
func.func @f() {
  // expected-error @+1 {{belongs in a kernel, not in a host function}}
  tile.simt 2 %lane () : () -> () { tile.yield }
  return
}

// -----
tile.kernel @k() {
  // expected-error @+1 {{only the GPU back end may set 'tile_gpu.stages'}}
  %i = tile.block_id 0 {tile_gpu.stages = 3}
  tile.return
}

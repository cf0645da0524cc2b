// RUN: tile-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{cannot have results; write them to an array}}
tile.kernel @k() -> f32 { tile.return }

// -----
// expected-error @+1 {{expected argument 1 to be an array or a scalar, but got 'tensor<4xf32>'}}
tile.kernel @k(%s: f32, %t: tensor<4xf32>) { tile.return }

// -----
// expected-error @+1 {{must end in 'tile.return'}}
tile.kernel @k() { scf.yield }

// -----
// expected-error @+1 {{attribute 'threads' failed to satisfy constraint}}
tile.kernel @k() attributes {threads = 0} { tile.return }

// -----
// expected-error @+1 {{region with 1 blocks}}
tile.kernel private @k()

// -----
// expected-error @+1 {{expects parent op 'tile.kernel'}}
func.func @f() { tile.return }

// -----
tile.kernel @k() {
  // expected-error @+1 {{whose maximum value is 2}}
  %i = tile.block_id 3
  tile.return
}

// -----
tile.kernel @k() { tile.return }
func.func @f(%n: index) {
  // expected-error @+1 {{expected a grid of 1 to 3 axes, but got 4}}
  tile.launch @k[%n, %n, %n, %n]()
  return
}

// -----
tile.kernel @k(%n: index) {
  // expected-error @+1 {{belongs in a host function, not in a kernel}}
  tile.launch @k[%n](%n) : index
  tile.return
}

// -----
func.func @f(%n: index) {
  // expected-error @+1 {{@f is not a 'tile.kernel'}}
  tile.launch @f[%n](%n) : index
  return
}

// -----
// expected-note @+1 {{the kernel is here}}
tile.kernel @k(%x: f32) { tile.return }
func.func @f(%n: index) {
  // expected-error @+1 {{expected 1 arguments, but got 0}}
  tile.launch @k[%n]()
  return
}

// -----
// expected-note @+1 {{the kernel is here}}
tile.kernel @k(%x: f32) { tile.return }
func.func @f(%n: index) {
  // expected-error @+1 {{expected argument 0 to be 'f32', but got 'index'}}
  tile.launch @k[%n](%n) : index
  return
}

// -----
func.func @f(%v: f64, %x: memref<4xf32>) {
  // expected-error @+1 {{value has the array's element type}}
  "tile.fill"(%v, %x) : (f64, memref<4xf32>) -> ()
  return
}

// -----
func.func @f(%x: memref<?x?xf32>, %i: index) {
  // expected-error @+1 {{expected 2 offsets, one for each axis of 'memref<?x?xf32>', but got 1}}
  %t = tile.load %x[%i] : memref<?x?xf32> -> tensor<4xf32>
  return
}

// -----
func.func @f(%x: memref<?xf32>, %i: index) {
  // expected-error @+1 {{static, positive extents}}
  %t = tile.load %x[%i] : memref<?xf32> -> tensor<0xf32>
  return
}

// -----
func.func @f(%x: memref<?xindex>, %i: index) {
  // expected-error @+1 {{memref of scalars other than index}}
  %t = tile.load %x[%i] : memref<?xindex> -> tensor<4xindex>
  return
}

// -----
func.func @f(%x: memref<f32>, %pad: f64) {
  // expected-error @+1 {{pad has the element type}}
  %t = "tile.load"(%x, %pad) <{operandSegmentSizes = array<i32: 1, 0, 1>}> : (memref<f32>, f64) -> tensor<f32>
  return
}

// -----
func.func @f(%x: memref<?xf32>, %t: tensor<4x4xf32>, %i: index) {
  // expected-error @+1 {{expected a tile of rank at most 1, but got 'tensor<4x4xf32>'}}
  tile.store %t, %x[%i] : tensor<4x4xf32>, memref<?xf32>
  return
}

// -----
func.func @f(%x: memref<?xf32>, %t: tensor<4xf16>, %i: index) {
  // expected-error @+1 {{expected element type 'f32', but got 'f16'}}
  tile.atomic_add %t, %x[%i] : tensor<4xf16>, memref<?xf32>
  return
}

// -----
func.func @f(%t: tensor<4xf32>) {
  // expected-error @+1 {{expected 1 offsets}}
  %s = tile.slice %t[] : tensor<4xf32> -> tensor<2xf32>
  return
}

// -----
func.func @f(%t: tensor<4xf32>, %u: tensor<2xi32>, %i: index) {
  // expected-error @+1 {{expected element type 'f32', but got 'i32'}}
  %s = tile.update %u, %t[%i] : tensor<2xi32>, tensor<4xf32>
  return
}

// -----
func.func @f(%t: tensor<4xf32>, %i: index) {
  // expected-error @+1 {{expected element type 'f32', but got 'f64'}}
  %s = tile.extract %t[%i] : tensor<4xf32> -> f64
  return
}

// -----
func.func @f(%t: tensor<1x4xf32>) {
  // expected-error @+1 {{cannot lower the rank from 2 to 1}}
  %s = tile.broadcast %t : tensor<1x4xf32> -> tensor<4xf32>
  return
}

// -----
func.func @f(%t: tensor<3xf32>) {
  // expected-error @+1 {{expected axis 0 of the source to have extent 1 or 4, but got 3}}
  %s = tile.broadcast %t : tensor<3xf32> -> tensor<3x4xf32>
  return
}

// -----
func.func @f(%v: f16) {
  // expected-error @+1 {{expected element type 'f16', but got 'f32'}}
  %s = tile.broadcast %v : f16 -> tensor<4xf32>
  return
}

// -----
func.func @f(%t: tensor<3x4xf32>) {
  // expected-error @+1 {{expected a permutation of 2 axes, but got 1}}
  %s = tile.transpose %t [0] : tensor<3x4xf32> -> tensor<4x3xf32>
  return
}

// -----
func.func @f(%t: tensor<3x4xf32>) {
  // expected-error @+1 {{axis 1 is listed twice}}
  %s = tile.transpose %t [1, 1] : tensor<3x4xf32> -> tensor<4x4xf32>
  return
}

// -----
func.func @f(%t: tensor<3x4xf32>) {
  // expected-error @+1 {{expected result type 'tensor<4x3xf32>', but got 'tensor<3x4xf32>'}}
  %s = tile.transpose %t [1, 0] : tensor<3x4xf32> -> tensor<3x4xf32>
  return
}

// -----
func.func @f(%t: tensor<3x4xf32>) {
  // expected-error @+1 {{expected a result of 12 elements, but got 13}}
  %s = tile.reshape %t : tensor<3x4xf32> -> tensor<13xf32>
  return
}

// -----
func.func @f(%t: tensor<4294967296x4294967296xf32>) {
  // expected-error @+1 {{has more elements than 64 bits can count}}
  %s = tile.reshape %t : tensor<4294967296x4294967296xf32> -> tensor<1xf32>
  return
}

// -----
func.func @f() {
  // expected-error @+1 {{axis 1 is out of range for a tile of rank 1}}
  %s = tile.iota 1 : tensor<4xi32>
  return
}

// -----
func.func @f(%t: tensor<4xf32>) {
  // expected-error @+1 {{expected operands of one rank, at least 2, but got 1 and 1}}
  %s = tile.matmul %t, %t : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
  return
}

// -----
func.func @f(%a: tensor<2x4x4xf32>, %b: tensor<3x4x4xf32>) {
  // expected-error @+1 {{batch axis 0 has extents 2 and 3}}
  %s = tile.matmul %a, %b : tensor<2x4x4xf32>, tensor<3x4x4xf32> -> tensor<2x4x4xf32>
  return
}

// -----
func.func @f(%t: tensor<3x4xf32>) {
  // expected-error @+1 {{expected the second operand to have 4 rows, but got 3}}
  %s = tile.matmul %t, %t : tensor<3x4xf32>, tensor<3x4xf32> -> tensor<3x4xf32>
  return
}

// -----
func.func @f(%t: tensor<4x4xf32>) {
  // expected-error @+1 {{a result of 'i32' cannot hold products of 'f32'}}
  %s = tile.matmul %t, %t : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x4xi32>
  return
}

// -----
func.func @f(%t: tensor<4x4xf32>) {
  // expected-error @+1 {{expected result type 'tensor<4x4xf64>', but got 'tensor<4x5xf64>'}}
  %s = tile.matmul %t, %t : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x5xf64>
  return
}

// -----
!t = tensor<4x4xf32>
func.func @f(%t: !t) {
  // expected-error @+1 {{the accumulator has the result's type}}
  %s = "tile.matmul"(%t, %t, %t) : (!t, !t, !t) -> tensor<4x4xf64>
  return
}

// -----
func.func @f(%t: tensor<4xf32>) {
  // expected-error @+1 {{expected complex elements, but got 'f32'}}
  %s = tile.fft %t : tensor<4xf32>
  return
}

// -----
func.func @f(%t: tensor<complex<f32>>) {
  // expected-error @+1 {{expected a tile of rank at least 1}}
  %s = tile.fft %t : tensor<complex<f32>>
  return
}

// -----
func.func @f(%t: tensor<4xcomplex<f32>>) {
  // expected-error @+1 {{axis -1 is out of range for a tile of rank 1}}
  %s = tile.fft %t axis -1 : tensor<4xcomplex<f32>>
  return
}

// -----
func.func @f() {
  // expected-error @+1 {{expected at least one result}}
  "tile.map"() ({ tile.yield }) : () -> ()
  return
}

// -----
func.func @f(%t: tensor<4xf32>) {
  // expected-error @+1 {{expected operand 0 to have the shape of 'tensor<5xf32>', but got 'tensor<4xf32>'}}
  %s = tile.map (%x = %t) : tensor<4xf32> -> tensor<5xf32> { tile.yield %x : f32 }
  return
}

// -----
func.func @f(%v: f32) {
  // expected-error @+1 {{expected result 1 to have the shape of 'tensor<4xf32>'}}
  %s:2 = tile.map () -> tensor<4xf32>, tensor<5xf32> { tile.yield %v, %v : f32, f32 }
  return
}

// -----
func.func @f(%t: tensor<4xf32>, %v: f32) {
  // expected-error @+1 {{expected the region to take ('f32'), but it takes ()}}
  %s = "tile.map"(%t) ({ tile.yield %v : f32 }) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----
func.func @f(%t: tensor<4xf32>) {
  // expected-error @+1 {{expected the region to end in 'tile.yield'}}
  %s = tile.map (%x = %t) : tensor<4xf32> -> tensor<4xf32> { llvm.unreachable }
  return
}

// -----
func.func @f(%t: tensor<4xf32>) {
  // expected-error @+1 {{expected the region to yield ('f64'), but it yields ('f32')}}
  %s = tile.map (%x = %t) : tensor<4xf32> -> tensor<4xf64> { tile.yield %x : f32 }
  return
}

// -----
func.func @f(%t: tensor<4xindex>, %table: memref<?xf32>) {
  // expected-note @+1 {{the region belongs to this op}}
  %s = tile.map (%i = %t) : tensor<4xindex> -> tensor<4xf32> {
    // expected-error @+1 {{has side effects, which the region of 'tile.map' does not allow}}
    %v = memref.load %table[%i] : memref<?xf32>
    tile.yield %v : f32
  }
  return
}

// -----
func.func @f(%t: tensor<4xindex>) {
  // expected-note @+1 {{the region belongs to this op}}
  %s = tile.map (%i = %t) : tensor<4xindex> -> tensor<4xindex> {
    // expected-error @+1 {{uses a tile, which the region of 'tile.map' does not allow}}
    %v = tile.extract %t[%i] : tensor<4xindex> -> index
    tile.yield %v : index
  }
  return
}

// -----
func.func @f(%t: tensor<4xf32>, %x: memref<?xf32>) {
  // expected-note @+1 {{the region belongs to this op}}
  %s = tile.map (%v = %t) : tensor<4xf32> -> tensor<4xf32> {
    // expected-error @+1 {{makes an array, which the region of 'tile.map' does not allow}}
    %y = memref.cast %x : memref<?xf32> to memref<4xf32>
    tile.yield %v : f32
  }
  return
}

// -----
func.func @f(%t: tensor<4xf32>) {
  // expected-error @+1 {{expected either a kind or a region}}
  %s = tile.reduce %t axes [0] : tensor<4xf32> -> tensor<1xf32>
  return
}

// -----
func.func @f(%t: tensor<4xcomplex<f32>>) {
  // expected-error @+1 {{cannot order complex numbers}}
  %s = tile.reduce max %t axes [0] : tensor<4xcomplex<f32>> -> tensor<1xcomplex<f32>>
  return
}

// -----
func.func @f(%t: tensor<4xi8>) {
  // expected-error @+1 {{allows 'unsigned' only on the max or min of integers}}
  %s = tile.reduce add unsigned %t axes [0] : tensor<4xi8> -> tensor<1xi8>
  return
}

// -----
func.func @f(%t: tensor<3x4xf32>) {
  // expected-error @+1 {{expected result type 'tensor<3x1xf32>', but got 'tensor<3xf32>'}}
  %s = tile.reduce add %t axes [1] : tensor<3x4xf32> -> tensor<3xf32>
  return
}

// -----
func.func @f(%t: tensor<4xf32>) {
  // expected-error @+1 {{expected the region to take ('f32', 'f32'), but it takes ('f32')}}
  %s = tile.reduce %t axes [0] : tensor<4xf32> -> tensor<1xf32> (%a) { tile.yield %a : f32 }
  return
}

// -----
// expected-error @+1 {{expects parent op to be one of 'tile.map, tile.reduce, tile.scan, tile.simt'}}
func.func @f() { tile.yield }

// -----
tile.kernel @k(%x: memref<4xf32>, %i: index) {
  %t = tile.load %x[%i] : memref<4xf32> -> tensor<4xf32>
  // expected-error @+1 {{expected a tile whose last axis has the 5 lanes}}
  tile.simt 5 %lane (%v = %t) : (tensor<4xf32>) -> () { tile.yield }
  tile.return
}

// -----
tile.kernel @k() {
  %z = tile.iota 0 : tensor<2x4xcomplex<f32>>
  // expected-error @+1 {{and is its only one if it is complex}}
  tile.simt 4 %lane (%v = %z) : (tensor<2x4xcomplex<f32>>) -> () { tile.yield }
  tile.return
}

// -----
tile.kernel @k(%x: memref<4xf32>, %i: index) {
  %t = tile.load %x[%i] : memref<4xf32> -> tensor<4xf32>
  // expected-error @+1 {{expected the region to yield ('vector<2xf32>'), but it yields ('f32')}}
  %r = tile.simt 4 %lane (%v = %t) : (tensor<4xf32>) -> tensor<2x4xf32> { tile.yield %v : f32 }
  tile.return
}

// -----
tile.kernel @k(%x: memref<4xf32>, %i: index) {
  %t = tile.load %x[%i] : memref<4xf32> -> tensor<4xf32>
  // expected-note @+1 {{the region belongs to this op}}
  tile.simt 4 %lane () : () -> () {
  // expected-error @+1 {{uses a tile, which the region of 'tile.simt' does not allow}}
    %v = tile.extract %t[%lane] : tensor<4xf32> -> f32
    tile.yield
  }
  tile.return
}

// -----
tile.kernel @k(%x: memref<4xf32>, %i: index) {
  %t = tile.load %x[%i] : memref<4xf32> -> tensor<4xf32>
  // expected-note @+1 {{the region belongs to this op}}
  tile.simt 4 %lane () : () -> () {
  // expected-error @+1 {{starts lanes}}
    tile.simt 2 %inner () : () -> () { tile.yield }
    tile.yield
  }
  tile.return
}

// -----
tile.kernel @k(%x: memref<4xf32>, %i: index) {
  %t = tile.load %x[%i] : memref<4xf32> -> tensor<4xf32>
  // expected-note @+1 {{the region belongs to this op}}
  tile.simt 4 %lane () : () -> () {
  // expected-error @+1 {{makes an array}}
    %v = memref.cast %x : memref<4xf32> to memref<?xf32>
    tile.yield
  }
  tile.return
}

// -----
tile.kernel @k(%x: memref<4xf32>, %i: index) {
  %t = tile.load %x[%i] : memref<4xf32> -> tensor<4xf32>
  // expected-note @+1 {{the region belongs to this op}}
  tile.simt 4 %lane () : () -> () {
  // expected-error @+1 {{saves an array}}
    tile.push %x : memref<4xf32>
    tile.yield
  }
  tile.return
}

// -----
tile.kernel @k(%i: index) {
  // expected-error @+1 {{belongs in a host function, not in a kernel}}
  tile.vjp @k[%i](%i) : index
  tile.return
}

// -----
func.func private @g(%x: memref<?xf32>, %n: i32, %k: f32) -> f32 { return %k : f32 }
func.func @f(%x: memref<?xf32>, %n: i32, %k: f32, %d: memref<?xf32>, %s: memref<f32>,
             %m: memref<i32>, %i: index) {
  // expected-error @+1 {{@h is not a kernel or a host function}}
  tile.vjp @h()
  return
}

// -----
func.func private @g(%x: memref<?xf32>, %n: i32, %k: f32) -> f32 { return %k : f32 }
func.func @f(%x: memref<?xf32>, %n: i32, %k: f32, %d: memref<?xf32>, %s: memref<f32>,
             %m: memref<i32>, %i: index) {
  // expected-error @+1 {{expected a grid of 1 to 3 axes for a kernel, and none for a host function}}
  %r = tile.vjp @g[%i](%x, %n, %k) : memref<?xf32>, i32, f32 -> f32
  return
}

// -----
func.func private @g(%x: memref<?xf32>, %n: i32, %k: f32) -> f32 { return %k : f32 }
func.func @f(%x: memref<?xf32>, %n: i32, %k: f32, %d: memref<?xf32>, %s: memref<f32>,
             %m: memref<i32>, %i: index) {
  // expected-error @+1 {{expected the results ('f32'), but got ()}}
  tile.vjp @g(%x, %n, %k) : memref<?xf32>, i32, f32
  return
}

// -----
func.func private @g(%x: memref<?xf32>, %n: i32, %k: f32) -> f32 { return %k : f32 }
func.func @f(%x: memref<?xf32>, %n: i32, %k: f32, %d: memref<?xf32>, %s: memref<f32>,
             %m: memref<i32>, %i: index) {
  // expected-error @+1 {{expected the result cotangents ('f32'), but got ('f32', 'f32')}}
  tile.vjp backward @g(%x, %n, %k) cotangents(%k, %k) : memref<?xf32>, i32, f32 -> (f32, f32)
  return
}

// -----
func.func private @g(%x: memref<?xf32>, %n: i32, %k: f32) -> f32 { return %k : f32 }
func.func @f(%x: memref<?xf32>, %n: i32, %k: f32, %d: memref<?xf32>, %s: memref<f32>,
             %m: memref<i32>, %i: index) {
  // expected-error @+1 {{cannot take a gradient for argument 1, since 'i32' holds no floats}}
  %r = tile.vjp @g(%x, %n grad %m, %k) : memref<?xf32>, i32, f32 -> f32
  return
}

// -----
func.func private @g(%x: memref<?xf32>, %n: i32, %k: f32) -> f32 { return %k : f32 }
func.func @f(%x: memref<?xf32>, %n: i32, %k: f32, %d: memref<?xf32>, %s: memref<f32>,
             %m: memref<i32>, %i: index) {
  // expected-error @+1 {{cannot take a cotangent for argument 2, since a scalar is not an output}}
  %r = tile.vjp @g(%x, %n, %k cotangent %s) : memref<?xf32>, i32, f32 -> f32
  return
}

// -----
func.func private @g(%x: memref<?xf32>, %n: i32, %k: f32) -> f32 { return %k : f32 }
func.func @f(%x: memref<?xf32>, %n: i32, %k: f32, %d: memref<?xf32>, %s: memref<f32>,
             %m: memref<i32>, %i: index) {
  // expected-error @+1 {{takes only 'grad' arrays when it accumulates}}
  %r = tile.vjp accumulate @g(%x cotangent %d, %n, %k) : memref<?xf32>, i32, f32 -> f32
  return
}

// -----
func.func private @g(%x: memref<?xf32>, %n: i32, %k: f32) -> f32 { return %k : f32 }
func.func @f(%x: memref<?xf32>, %n: i32, %k: f32, %d: memref<?xf32>, %s: memref<f32>,
             %m: memref<i32>, %i: index) {
  // expected-error @+1 {{expected each gradient to follow its own argument}}
  %r = "tile.vjp"(%x, %n, %k, %d) <{callee = @g, seeded = array<i64>, wanted = array<i64: 3>, operandSegmentSizes = array<i32: 0, 3, 0, 0, 1>}> : (memref<?xf32>, i32, f32, memref<?xf32>) -> f32
  return
}

// -----
func.func private @g(%x: memref<?xf32>, %n: i32, %k: f32) -> f32 { return %k : f32 }
func.func @f(%x: memref<?xf32>, %n: i32, %k: f32, %d: memref<?xf32>, %s: memref<f32>,
             %m: memref<i32>, %i: index) {
  // expected-error @+1 {{expected the gradient of argument 0 to be 'memref<?xf32>', but got 'memref<f32>'}}
  %r = "tile.vjp"(%x, %n, %k, %s) <{callee = @g, seeded = array<i64>, wanted = array<i64: 0>, operandSegmentSizes = array<i32: 0, 3, 0, 0, 1>}> : (memref<?xf32>, i32, f32, memref<f32>) -> f32
  return
}

// -----
// expected-note @+1 {{the function is here}}
func.func private @g(%x: memref<?xf32>, %n: i32, %k: f32) -> f32 { return %k : f32 }
func.func @f(%x: memref<?xf32>, %n: i32, %k: f32, %d: memref<?xf32>, %s: memref<f32>,
             %m: memref<i32>, %i: index) {
  // expected-error @+1 {{expected 3 arguments, but got 1}}
  %r = tile.vjp @g(%x) : memref<?xf32> -> f32
  return
}

// -----
func.func private @g(%x: memref<?xf32>, %n: i32, %k: f32) -> f32 { return %k : f32 }
func.func @f(%x: memref<?xf32>, %n: i32, %k: f32, %d: memref<?xf32>, %s: memref<f32>,
             %m: memref<i32>, %i: index) {
  // expected-error @+1 {{expected result type 'memref<?xf16>', but got 'memref<4xf16>'}}
  %r = "tile.empty_like"(%x) : (memref<?xf32>) -> memref<4xf16>
  return
}

// -----
func.func private @g(%x: memref<?xf32>, %n: i32, %k: f32) -> f32 { return %k : f32 }
func.func @f(%x: memref<?xf32>, %n: i32, %k: f32, %d: memref<?xf32>, %s: memref<f32>,
             %m: memref<i32>, %i: index) {
  // expected-error @+1 {{expected an array type and a scalar type}}
  %r = tile.empty_like %x : memref<?xf32> -> memref<?xf32>
  return
}

// -----
func.func private @g(%x: memref<?xf32>, %n: i32, %k: f32) -> f32 { return %k : f32 }
func.func @f(%x: memref<?xf32>, %n: i32, %k: f32, %d: memref<?xf32>, %s: memref<f32>,
             %m: memref<i32>, %i: index) {
  // expected-error @+1 {{expected at least 1 arrays, and a name for each}}
  tile.assert_disjoint 1 %x, %d ["x"] : memref<?xf32>, memref<?xf32>
  return
}

// RUN: tile-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: memref<?x?xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{expected 2 indices, one for each axis}}
  tile.gather %x[%i] : memref<?x?xf32>[tensor<4xi32>] -> tensor<4xf32>
  return
}

// -----
func.func @f(%x: memref<?xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{expected axis 0 of index 0 to have extent 1 or 5, but got 4}}
  tile.gather %x[%i] : memref<?xf32>[tensor<4xi32>] -> tensor<5xf32>
  return
}

// -----
func.func @f(%x: memref<?xf32>, %i: index) {
  // expected-error @+1 {{expected a tile of rank at most 1}}
  tile.gather %x[%i] : memref<?xf32>[index] -> tensor<2x2xf32>
  return
}

// -----
func.func @f(%x: tensor<3xf32>, %i: index) {
  // expected-error @+1 {{expected element type 'f32', but got 'f64'}}
  tile.gather %x[%i] : tensor<3xf32>[index] -> tensor<2xf64>
  return
}

// -----
func.func @f(%x: memref<?xf32>, %v: tensor<4xf32>, %i: index) {
  // expected-error @+1 {{expected integers for 'xor'}}
  tile.scatter xor %v, %x[%i] : tensor<4xf32>, memref<?xf32>[index]
  return
}

// -----
func.func @f(%x: memref<?xf32>, %v: tensor<4xf32>, %i: index) {
  // expected-error @+1 {{has no old values to exchange}}
  tile.scatter exchange %v, %x[%i] : tensor<4xf32>, memref<?xf32>[index]
  return
}

// -----
func.func @f(%x: memref<?xf32>, %v: tensor<4xf32>, %i: index) {
  // expected-error @+1 {{changes its array, and so has no result}}
  tile.scatter %v, %x[%i] : tensor<4xf32>, memref<?xf32>[index] -> tensor<4xf32>
  return
}

// -----
func.func @f(%v: tensor<4xf32>, %i: index) {
  // expected-error @+1 {{expected a result of type 'tensor<4xf32>'}}
  tile.scatter %v, %v[%i] : tensor<4xf32>, tensor<4xf32>[index]
  return
}

// -----
func.func @f(%x: memref<?xcomplex<f32>>, %v: tensor<4xcomplex<f32>>, %i: index) {
  // expected-error @+1 {{cannot update a complex number in one step}}
  tile.atomic add %v, %x[%i] : tensor<4xcomplex<f32>>, memref<?xcomplex<f32>>[index]
  return
}

// -----
func.func @f(%v: tensor<4xf32>) {
  // expected-error @+1 {{needs a region to combine several tiles}}
  tile.scan add %v, %v axis 0 : tensor<4xf32>, tensor<4xf32>
  return
}

// -----
func.func @f(%v: tensor<4xf32>) {
  // expected-error @+1 {{expected either a kind or a region}}
  tile.scan %v axis 0 : tensor<4xf32>
  return
}

// -----
func.func @f(%v: tensor<4xf32>) {
  // expected-error @+1 {{axis 1 is out of range}}
  tile.scan add %v axis 1 : tensor<4xf32>
  return
}

// -----
func.func @f(%v: tensor<4xf32>, %s: f32) {
  // expected-error @+1 {{takes an identity only if it is 'exclusive'}}
  tile.scan add %v axis 0 identity %s : tensor<4xf32>
  return
}

// -----
func.func @f(%v: tensor<4xf32>) {
  // expected-error @+1 {{expected the identity ('f32'), but got ()}}
  tile.scan exclusive %v axis 0 : tensor<4xf32> (%a, %b) { tile.yield %a : f32 }
  return
}

// -----
func.func @f(%v: tensor<4xf32>) {
  // expected-error @+1 {{expected 2 results, but got 1}}
  tile.reduce %v, %v axes [0] : tensor<4xf32>, tensor<4xf32> -> tensor<1xf32> (%a, %b, %c, %d) { tile.yield %a, %b : f32, f32 }
  return
}

// -----
func.func @f(%v: tensor<200xf32>) {
  // expected-error @+1 {{'i8' cannot hold the position 199}}
  tile.argmax %v : tensor<200xf32> -> tensor<1xi8>
  return
}

// -----
func.func @f(%v: tensor<4xcomplex<f32>>) {
  // expected-error @+1 {{cannot order complex numbers}}
  tile.sort %v : tensor<4xcomplex<f32>>
  return
}

// -----
func.func @f(%v: tensor<4xf32>, %w: tensor<5xf32>) {
  // expected-error @+1 {{expected tiles of one shape}}
  tile.sort %v, %w : tensor<4xf32>, tensor<5xf32>
  return
}

// -----
func.func @f() {
  // expected-error @+1 {{expected at least one tile}}
  "tile.concat"() {axis = 0 : i64} : () -> tensor<4xf32>
  return
}

// -----
func.func @f(%v: tensor<4x2xf32>, %w: tensor<5x3xf32>) {
  // expected-error @+1 {{expected operand 1 to be 'tensor<4x3xf32>'}}
  tile.concat %v, %w axis 1 : tensor<4x2xf32>, tensor<5x3xf32> -> tensor<4x5xf32>
  return
}

// -----
func.func @f(%v: tensor<4xf32>) {
  // expected-error @+1 {{axis -1 is out of range}}
  tile.flip %v axis -1 : tensor<4xf32>
  return
}

// -----
func.func @f(%v: tensor<4xcomplex<f32>>) {
  // expected-error @+1 {{expected a tile of rank at least 2}}
  tile.fft2 %v : tensor<4xcomplex<f32>>
  return
}

// -----
func.func @f(%v: tensor<4xf16>) {
  // expected-error @+1 {{expected a signal of f32 or f64}}
  tile.rfft %v : tensor<4xf16> -> tensor<3xcomplex<f32>>
  return
}

// -----
func.func @f(%v: tensor<3xcomplex<f32>>) {
  // expected-error @+1 {{expected the spectrum to be 'tensor<4xcomplex<f32>>'}}
  tile.irfft %v : tensor<3xcomplex<f32>> -> tensor<6xf32>
  return
}

// -----
func.func @f(%v: tensor<3x4xf32>) {
  // expected-error @+1 {{expected square matrices of floats}}
  tile.cholesky %v : tensor<3x4xf32>
  return
}

// -----
func.func @f(%m: tensor<3x3xf32>, %v: tensor<4xf32>) {
  // expected-error @+1 {{expected the right-hand side to be 'tensor<3xf32>'}}
  tile.triangular_solve lower %m, %v : tensor<3x3xf32>, tensor<4xf32>
  return
}

// -----
func.func @f(%s: i64) {
  // expected-error @+1 {{expected floats for 'normal'}}
  tile.random normal %s, %s : i64 -> i32
  return
}

// -----
func.func @f(%s: i64) {
  // expected-error @+1 {{expected real numbers}}
  tile.random uniform %s, %s : i64 -> complex<f32>
  return
}

// -----
func.func @f(%s: i64, %c: tensor<4xi32>) {
  // expected-error @+1 {{expected a scalar counter for a scalar result}}
  tile.random uniform %s, %c : tensor<4xi32> -> f32
  return
}

// -----
func.func @f(%s: i64) {
  // expected-error @+1 {{expected a value for each of the 2 }}
  tile.print "{} {}" %s : i64
  return
}

// -----
func.func @f() {
  // expected-error @+1 {{cannot print a null character}}
  tile.print "\00"
  return
}

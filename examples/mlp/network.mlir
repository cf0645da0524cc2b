// A network that learns a picture: from a pixel's place, through four layers, to its colour.
//
// One array holds all parameters. Rows 0 to 98 are the weights of the layers (32, 32, 32 and 3
// rows), and rows 99 to 102 their biases. For f32 weights, change the next line.
!real = f16
!parameters = memref<103x32x!real>
!moments = memref<2x103x32xf32>
!image = memref<?x?x3xf32>
!pixels = memref<?xi32, strided<[1], offset: ?>>
!scalar = memref<f32, strided<[], offset: ?>>
// One column for each of a block's 32 pixels.
!layer = tensor<32x32xf32>
!colours = tensor<3x32xf32>
!all = tensor<103x32xf32>

// Going through f64 makes these two valid for any !real, and costs nothing.
func.func private @widen(%x: !real) -> f32 {
  %wide = arith.extf %x : !real to f64
  %y = arith.truncf %wide : f64 to f32
  return %y : f32
}

func.func private @narrow(%x: f32) -> !real {
  %wide = arith.extf %x : f32 to f64
  %y = arith.truncf %wide : f64 to !real
  return %y : !real
}

func.func private @activate(%sum: f32, %bias: !real) -> f32 {
  %zero = arith.constant 0.0 : f32
  %b = func.call @widen(%bias) : (!real) -> f32
  %z = arith.addf %sum, %b : f32
  %y = arith.maximumf %z, %zero : f32
  return %y : f32
}

func.func private @hidden(%P: !parameters, %layer: index, %x: !layer) -> !layer {
  %c0 = arith.constant 0 : index
  %c32 = arith.constant 32 : index
  %c99 = arith.constant 99 : index
  %row = arith.muli %layer, %c32 : index
  %bias_row = arith.addi %c99, %layer : index
  %w = tile.load %P[%row, %c0] : !parameters -> tensor<32x32x!real>
  %b = tile.load %P[%bias_row, %c0] : !parameters -> tensor<32x!real>
  %column = tile.reshape %b : tensor<32x!real> -> tensor<32x1x!real>
  %biases = tile.broadcast %column : tensor<32x1x!real> -> tensor<32x32x!real>
  %sums = tile.matmul %w, %x : tensor<32x32x!real>, !layer -> !layer
  %y = tile.map (%sum = %sums, %bias = %biases) : !layer, tensor<32x32x!real> -> !layer {
    %a = func.call @activate(%sum, %bias) : (f32, !real) -> f32
    tile.yield %a : f32
  }
  return %y : !layer
}

func.func private @output(%P: !parameters, %x: !layer) -> !colours {
  %c0 = arith.constant 0 : index
  %c96 = arith.constant 96 : index
  %c102 = arith.constant 102 : index
  %w = tile.load %P[%c96, %c0] : !parameters -> tensor<3x32x!real>
  %b = tile.load %P[%c102, %c0] : !parameters -> tensor<3x!real>
  %column = tile.reshape %b : tensor<3x!real> -> tensor<3x1x!real>
  %biases = tile.broadcast %column : tensor<3x1x!real> -> tensor<3x32x!real>
  %sums = tile.matmul %w, %x : tensor<3x32x!real>, !layer -> !colours
  %y = tile.map (%sum = %sums, %bias = %biases) : !colours, tensor<3x32x!real> -> !colours {
    %a = func.call @activate(%sum, %bias) : (f32, !real) -> f32
    tile.yield %a : f32
  }
  return %y : !colours
}

// Maps 0 to -1, and the last of %count to 1.
func.func private @centre(%i: i32, %count: i32) -> f32 {
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %position = arith.sitofp %i : i32 to f32
  %size = arith.sitofp %count : i32 to f32
  %last = arith.subf %size, %one : f32
  %share = arith.divf %position, %last : f32
  %twice = arith.mulf %share, %two : f32
  %centred = arith.subf %twice, %one : f32
  return %centred : f32
}

// Features 4s to 4s + 3 are sin and cos of 2^s pi x, and then of 2^s pi y.
func.func private @encode(%x: f32, %y: f32) -> vector<32xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %c32 = arith.constant 32 : index
  %pi = arith.constant 3.14159265 : f32
  %zeros = arith.constant dense<0.0> : vector<32xf32>
  %features, %last = scf.for %i = %c0 to %c32 step %c4
      iter_args(%f = %zeros, %scale = %pi) -> (vector<32xf32>, f32) {
    %u = arith.mulf %scale, %x : f32
    %v = arith.mulf %scale, %y : f32
    %sin_u, %cos_u = math.sincos %u : f32
    %sin_v, %cos_v = math.sincos %v : f32
    %i1 = arith.addi %i, %c1 : index
    %i2 = arith.addi %i, %c2 : index
    %i3 = arith.addi %i, %c3 : index
    %f0 = vector.insert %sin_u, %f[%i] : f32 into vector<32xf32>
    %f1 = vector.insert %cos_u, %f0[%i1] : f32 into vector<32xf32>
    %f2 = vector.insert %sin_v, %f1[%i2] : f32 into vector<32xf32>
    %f3 = vector.insert %cos_v, %f2[%i3] : f32 into vector<32xf32>
    %next = arith.addf %scale, %scale : f32
    scf.yield %f3, %next : vector<32xf32>, f32
  }
  return %features : vector<32xf32>
}

// Adds the mean squared error over %pixels to %loss. Writes the colours to %prediction, unless
// that is empty.
tile.kernel @network(%P: !parameters, %image: !image, %pixels: !pixels, %loss: !scalar,
                     %prediction: !image) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c32 = arith.constant 32 : index
  %block = tile.block_id 0
  %first = arith.muli %block, %c32 : index
  %count = memref.dim %pixels, %c0 : !pixels
  %rows = memref.dim %image, %c0 : !image
  %columns = memref.dim %image, %c1 : !image
  %height = arith.index_cast %rows : index to i32
  %width = arith.index_cast %columns : index to i32
  %numbers = tile.load %pixels[%first] : !pixels -> tensor<32xi32>

  %features, %pixel_rows, %pixel_columns = tile.simt 32 %lane (%pixel = %numbers)
      : (tensor<32xi32>) -> (!layer, tensor<32xi32>, tensor<32xi32>) {
    %row = arith.divui %pixel, %width : i32
    %before = arith.muli %row, %width : i32
    %column = arith.subi %pixel, %before : i32
    %x = func.call @centre(%row, %height) : (i32, i32) -> f32
    %y = func.call @centre(%column, %width) : (i32, i32) -> f32
    %encoded = func.call @encode(%x, %y) : (f32, f32) -> vector<32xf32>
    tile.yield %encoded, %row, %column : vector<32xf32>, i32, i32
  }

  %h1 = func.call @hidden(%P, %c0, %features) : (!parameters, index, !layer) -> !layer
  %h2 = func.call @hidden(%P, %c1, %h1) : (!parameters, index, !layer) -> !layer
  %h3 = func.call @hidden(%P, %c2, %h2) : (!parameters, index, !layer) -> !layer
  %colours = func.call @output(%P, %h3) : (!parameters, !layer) -> !colours

  %terms = arith.muli %count, %c3 : index
  %terms_i64 = arith.index_cast %terms : index to i64
  %divisor = arith.sitofp %terms_i64 : i64 to f32
  %wanted = memref.dim %prediction, %c0 : !image
  %writes = arith.cmpi ne, %wanted, %c0 : index
  tile.simt 32 %lane (%colour = %colours, %row = %pixel_rows, %column = %pixel_columns)
      : (!colours, tensor<32xi32>, tensor<32xi32>) -> () {
    %n = arith.addi %first, %lane : index
    %inside = arith.cmpi ult, %n, %count : index
    scf.if %inside {
      %i = arith.index_cast %row : i32 to index
      %j = arith.index_cast %column : i32 to index
      %red = memref.load %image[%i, %j, %c0] : !image
      %green = memref.load %image[%i, %j, %c1] : !image
      %blue = memref.load %image[%i, %j, %c2] : !image
      %truth = vector.from_elements %red, %green, %blue : vector<3xf32>
      %error = arith.subf %colour, %truth : vector<3xf32>
      %squares = arith.mulf %error, %error : vector<3xf32>
      %sum = vector.reduction <add>, %squares : vector<3xf32> into f32
      %share = arith.divf %sum, %divisor : f32
      %old = memref.atomic_rmw addf %share, %loss[] : (f32, !scalar) -> f32
      scf.if %writes {
        scf.for %channel = %c0 to %c3 step %c1 {
          %value = vector.extract %colour[%channel] : f32 from vector<3xf32>
          memref.store %value, %prediction[%i, %j, %channel] : !image
        }
      }
    }
    tile.yield
  }
  tile.return
}

// The moments of a dead unit would decay to subnormals and stay there, and some processors are a
// hundred times slower on those. Moments this small move no weight.
func.func private @settle(%moment: f32) -> f32 {
  %zero = arith.constant 0.0 : f32
  %least = arith.constant 1.0e-33 : f32
  %size = math.absf %moment : f32
  %faded = arith.cmpf olt, %size, %least : f32
  %settled = arith.select %faded, %zero, %moment : f32
  return %settled : f32
}

// Step number %t of Adam, counted from 1, with a rate of 0.01.
tile.kernel @adam(%P: !parameters, %dP: !parameters, %moments: !moments, %t: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1.0 : f32
  %rate = arith.constant 0.01 : f32
  %epsilon = arith.constant 1.0e-8 : f32
  %beta1 = arith.constant 0.9 : f32
  %beta2 = arith.constant 0.999 : f32
  %rest1 = arith.constant 0.1 : f32
  %rest2 = arith.constant 0.001 : f32
  %power1 = math.powf %beta1, %t : f32
  %power2 = math.powf %beta2, %t : f32
  %weight1 = arith.subf %one, %power1 : f32
  %weight2 = arith.subf %one, %power2 : f32
  %pace = arith.divf %rate, %weight1 : f32
  %stretch = math.rsqrt %weight2 : f32
  %ps = tile.load %P[%c0, %c0] : !parameters -> tensor<103x32x!real>
  %gs = tile.load %dP[%c0, %c0] : !parameters -> tensor<103x32x!real>
  %ms = tile.load %moments[%c0, %c0, %c0] : !moments -> !all
  %vs = tile.load %moments[%c1, %c0, %c0] : !moments -> !all
  %new:3 = tile.map (%p = %ps, %dp = %gs, %m = %ms, %v = %vs)
      : tensor<103x32x!real>, tensor<103x32x!real>, !all, !all -> tensor<103x32x!real>, !all, !all {
    %g = func.call @widen(%dp) : (!real) -> f32
    %square = arith.mulf %g, %g : f32
    %old_m = arith.mulf %m, %beta1 : f32
    %old_v = arith.mulf %v, %beta2 : f32
    %new_m = math.fma %g, %rest1, %old_m : f32
    %new_v = math.fma %square, %rest2, %old_v : f32
    %root = math.sqrt %new_v : f32
    %spread = math.fma %root, %stretch, %epsilon : f32
    %direction = arith.divf %new_m, %spread : f32
    %change = arith.mulf %direction, %pace : f32
    %wide = func.call @widen(%p) : (!real) -> f32
    %moved = arith.subf %wide, %change : f32
    %new_p = func.call @narrow(%moved) : (f32) -> !real
    %kept_m = func.call @settle(%new_m) : (f32) -> f32
    %kept_v = func.call @settle(%new_v) : (f32) -> f32
    tile.yield %new_p, %kept_m, %kept_v : !real, f32, f32
  }
  tile.store %new#0, %P[%c0, %c0] : tensor<103x32x!real>, !parameters
  tile.store %new#1, %moments[%c0, %c0, %c0] : !all, !moments
  tile.store %new#2, %moments[%c1, %c0, %c0] : !all, !moments
  tile.return
}

func.func @evaluate(%P: !parameters, %image: !image, %pixels: !pixels, %loss: !scalar,
                    %prediction: !image) {
  %c0 = arith.constant 0 : index
  %c32 = arith.constant 32 : index
  %zero = arith.constant 0.0 : f32
  %count = memref.dim %pixels, %c0 : !pixels
  %blocks = arith.ceildivsi %count, %c32 : index
  tile.fill %zero, %loss : !scalar
  tile.launch @network[%blocks](%P, %image, %pixels, %loss, %prediction)
      : !parameters, !image, !pixels, !scalar, !image
  return
}

// One step for each row of %batches, after %done earlier ones. %losses gets the loss of each.
func.func @train(%P: !parameters, %moments: !moments, %image: !image, %batches: memref<?x?xi32>,
                 %losses: memref<?xf32>, %done: i64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1.0 : f32
  %steps = memref.dim %batches, %c0 : memref<?x?xi32>
  %size = memref.dim %batches, %c1 : memref<?x?xi32>
  %dP = memref.alloca() : !parameters
  %nowhere = memref.alloca(%c0, %c0) : !image
  %cell = memref.alloca() : memref<f32>
  %dloss = memref.cast %cell : memref<f32> to !scalar
  tile.fill %one, %dloss : !scalar
  scf.for %step = %c0 to %steps step %c1 {
    %pixels = memref.subview %batches[%step, 0] [1, %size] [1, 1] : memref<?x?xi32> to !pixels
    %loss = memref.subview %losses[%step] [1] [1] : memref<?xf32> to !scalar
    tile.vjp @evaluate(%P grad %dP, %image, %pixels, %loss cotangent %dloss, %nowhere)
        : !parameters, !image, !pixels, !scalar, !image
    %next = arith.addi %step, %c1 : index
    %number = arith.index_cast %next : index to i64
    %total = arith.addi %done, %number : i64
    %t = arith.sitofp %total : i64 to f32
    tile.launch @adam[%c1](%P, %dP, %moments, %t) : !parameters, !parameters, !moments, f32
  }
  return
}

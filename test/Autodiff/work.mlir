// What the reverse pass leaves out. test/Execution checks its values.

// A matmul loop needs no tape and no forward product, and each gradient is stored by one owner.
// RUN: tile-opt %S/../../examples/matmul.mlir --tile-autodiff=function=main \
// RUN:   | FileCheck %s --check-prefix=MATMUL --implicit-check-not=tile.push \
// RUN:     --implicit-check-not=tile.atomic_add --implicit-check-not=tile.empty_like
// MATMUL-LABEL: func.func private @main.gradients
// MATMUL-COUNT-2: tile.launch @matmul.adjoint
// MATMUL-NOT: tile.launch

// The last launch runs both passes in one kernel, with no copy of the cotangent.
// RUN: tile-opt %S/../../examples/softmax.mlir --tile-autodiff='function=main forward' \
// RUN:   | FileCheck %s --check-prefix=FUSED --implicit-check-not=memref.copy
// FUSED-LABEL: func.func private @main.gradients
// FUSED: tile.launch @softmax.vjp
// FUSED-NOT: tile.launch
// FUSED: math.exp
// FUSED-NOT: math.exp

// Attention saves a column for each tile of keys, but no scores and no outputs.
// RUN: tile-opt %S/../../examples/attention.mlir --tile-autodiff=function=main \
// RUN:   | FileCheck %s --check-prefix=TAPE --implicit-check-not=tile.push
// TAPE: tile.push %{{.*}} : tensor<128x1xf32>

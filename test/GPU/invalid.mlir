// RUN: tile-opt %s --verify-diagnostics --split-input-file

// expected-error @below {{a layout has 5 bits for lanes}}
func.func private @f(tensor<64xf32, #tile_gpu.layout<lanes = [1, 2]>>)

// -----

// expected-error @below {{expected 0 or an unused bit of the tile's index in this layout, but got 2}}
func.func private @f(tensor<64xf32, #tile_gpu.layout<lanes = [1, 2, 4, 8, 16], warps = [2]>>)

// -----

// expected-error @below {{but got 64}}
func.func private @f(tensor<64xf32, #tile_gpu.layout<lanes = [1, 2, 4, 8, 64]>>)

// -----

// expected-error @below {{the order must name each of the 2 axes once}}
func.func private @f(tensor<4x4xf32, #tile_gpu.shared<order = [1, 1]>>)

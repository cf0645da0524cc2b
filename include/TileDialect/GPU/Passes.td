// The GPU back end.

include "mlir/Pass/PassBase.td"

class Tile_GPUPass<string name> : Pass<name, "ModuleOp"> {
  let dependentDialects = ["TileDialect", "device::TileGPUDialect",
                           "cf::ControlFlowDialect", "gpu::GPUDialect",
                           "math::MathDialect", "memref::MemRefDialect",
                           "NVVM::NVVMDialect", "scf::SCFDialect"];
}

def Tile_GPUArchOption : Option<"arch", "arch", "std::string", "\"sm_80\"",
    "The GPU, which sets the instructions and the limit on shared memory">;

def TileGPUWidenSums : Tile_GPUPass<"tile-gpu-widen-sums"> {
  let summary = "Carries sums of matmuls in their accumulation type";
  let description = [{
    A loop that only accumulates matmuls into a narrow tile carries a wide one
    instead, and rounds once at its end.
  }];
}

def TileGPUNarrowOperands : Tile_GPUPass<"tile-gpu-narrow-operands"> {
  let summary = "Multiplies f16 and bf16 tiles without widening them first";
  let description = [{
    Where both operands of a matmul are exact conversions from one such type, it
    takes them as they were, so that tensor cores can do it.
  }];
}

def TileGPUAssignLayouts : Tile_GPUPass<"tile-gpu-assign-layouts"> {
  let summary = "Spreads each tile over the registers of a block";
  let description = [{
    Chooses each kernel's number of threads, and gives each tile a
    `#tile_gpu.layout`. Matmuls, FFTs, lanes, loads and stores ask for theirs, in
    that order, and the rest follow their neighbours. Where two disagree it adds a
    `tile_gpu.convert`. It refuses tiles that are too large for registers.
  }];
  let options = [
    Tile_GPUArchOption,
    Option<"threads", "threads", "int64_t", "0",
           "The hint for all kernels, in place of their own">
  ];
}

def TileGPUStageOperands : Tile_GPUPass<"tile-gpu-stage-operands"> {
  let summary = "Keeps in shared memory the tiles that are read from there";
  let description = [{
    Matmuls, slices, updates and extracts read an operand from shared memory. As
    far as that memory allows, such a tile moves there once, where it is defined,
    and a load goes there directly. Any other is copied at each use. The operands of
    `wgmma` are swizzled.
  }];
  let options = [Tile_GPUArchOption];
}

def TileGPUPipeline : Tile_GPUPass<"tile-gpu-pipeline"> {
  let summary = "Chooses the loads that start some trips ahead of their use";
  let description = [{
    Marks innermost loops that load tiles to shared memory and change no array, and
    gives each as many stages as memory allows, up to four. From sm_90 on, a kernel
    also gets a variant whose loops use TMA. Those loops may change other arrays,
    because its launch checks that they do not overlap. On sm_90a, a loop of
    `wgmma` whose tiles fill most of shared memory also gets a producer.
  }];
  let options = [
    Tile_GPUArchOption,
    Option<"stages", "stages", "int64_t", "0",
           "The most stages, in place of the pass's choice; 1 means no pipelines">
  ];
}

def TileGPULowerHost : Tile_GPUPass<"tile-gpu-lower-host"> {
  let summary = "Makes host functions work on device memory";
  let description = [{
    Turns launches, scalar accesses and the names of globals into calls to the
    runtime. A launch also computes how long its tapes can get, if the trip counts
    of the kernel's loops depend only on its arguments and its grid.
  }];
}

def TileGPUDistribute : Tile_GPUPass<"tile-gpu-distribute"> {
  let summary = "Turns kernels into the code of one thread";
  let description = [{
    Each kernel becomes a `gpu.func` in one `gpu.module`, with a scalar for each
    register of each tile. This is where conversions, reductions, matmuls, FFTs,
    lanes and tapes are generated. Shared memory is left as `tile_gpu.buffer`, and
    each access by the whole block is announced by a `tile_gpu.access`.
  }];
  let options = [Tile_GPUArchOption];
}

def TileGPUAllocateShared : Tile_GPUPass<"tile-gpu-allocate-shared"> {
  let summary = "Places buffers in shared memory, by live range";
  let description = [{
    Buffers that are never live together may share bytes. A kernel that still
    needs more than the GPU has is refused.
  }];
  let options = [Tile_GPUArchOption];
}

def TileGPUInsertBarriers : Tile_GPUPass<"tile-gpu-insert-barriers"> {
  let summary = "Puts a barrier between accesses that conflict";
  let description = [{
    Two accesses conflict if their bytes meet, unless both read or both add. All
    arrays may overlap. A conflict with an asynchronous copy also gets a wait. The
    pass then replaces the buffers with addresses.
  }];
}

def TileGPUMath : Tile_GPUPass<"tile-gpu-math"> {
  let summary = "Lowers the arithmetic of device code";
  let description = [{
    Computes f16 and bf16 in f32, allows fused multiply-add, and turns math
    functions into calls to NVIDIA's libdevice.
  }];
  let options = [
    Option<"fastMath", "fast-math", "bool", "false",
           "Allow reassociation, reciprocals and an approximate exp">
  ];
}

def TileGPUToNVVM : Tile_GPUPass<"tile-gpu-to-nvvm"> {
  let summary = "Lowers the `gpu` ops of device code to `nvvm`";
  let description = [{
    Runs after `convert-to-llvm`. It has the patterns of upstream's
    `convert-gpu-to-nvvm`, but accepts LLVM's own square root, FMA and rounding,
    which are exact and need no libdevice.
  }];
}

// The CPU back end.

include "mlir/Pass/PassBase.td"

class Tile_CPUPass<string name> : Pass<name, "ModuleOp"> {
  let dependentDialects = ["arith::ArithDialect", "cf::ControlFlowDialect",
                           "complex::ComplexDialect", "func::FuncDialect",
                           "LLVM::LLVMDialect", "math::MathDialect",
                           "memref::MemRefDialect", "scf::SCFDialect",
                           "vector::VectorDialect"];
}

def Tile_ArchOption : Option<"arch", "arch", "std::string", "\"native\"",
    "An x86-64 or AArch64 processor by its LLVM name, `aarch64`, or `native`">;

def TileCPUPrepareSums : Tile_CPUPass<"tile-cpu-prepare-sums"> {
  let summary = "Gives each sum of matmuls a loop of its own";
  let description = [{
    A loop that only sums matmuls is blocked as one product if it has one sum.
    This splits those that have more, flattens nests of short ones, and gives
    their matmuls the half-precision operands that wider ones were converted from.
  }];
}

def TileCPUSplitBlocks : Tile_CPUPass<"tile-cpu-split-blocks"> {
  let summary = "Shares a large product of few blocks among threads";
  let description = [{
    If a kernel only stores one sum of matmuls, a launch with fewer blocks than
    threads cuts each block into parts of 32 rows or more. Where parts repeat no
    work, it makes up to 8 for each thread, so that the threads end together.
  }];
}

def TileCPUJoinBlocks : Tile_CPUPass<"tile-cpu-join-blocks"> {
  let summary = "Gives each thread one wide block of a product of few rows";
  let description = [{
    If the blocks of a kernel share out the columns of a sum of matmuls, a launch
    whose first operand has 8 rows or fewer runs neighbouring blocks as a loop.
    The second operand can then be read in the order of its memory.
  }];
}

def TileCPUMergeBlocks : Tile_CPUPass<"tile-cpu-merge-blocks"> {
  let summary = "Runs neighbouring blocks with small tiles as one";
  let description = [{
    Makes a second kernel whose tiles hold those of 16 or more blocks, which fill
    vectors where one block's do not. The first kernel runs the blocks that are
    left over. Blocks that each take one row are merged too, in a launch that
    passes a column-major array. The kernel must have no loop or branch,
    and use its position only to choose adjoining tiles.
  }];
}

def TileCPUFuseLoops : Tile_CPUPass<"tile-cpu-fuse-loops"> {
  let summary = "Makes one map of those that can share a pass over a tile";
  let description = [{
    Merges maps of one shape that no reduction separates, and puts their writes
    and at most one reduction straight after them. All these become one loop.
  }];
}

def TileCPUDistribute : Tile_CPUPass<"tile-cpu-distribute"> {
  let summary = "Turns kernels into loops over ranges of blocks";
  let description = [{
    Each kernel becomes a function that runs a range of blocks, and each launch
    a call that has the runtime share the grid among threads. Neighbouring
    blocks differ on the grid axis that reuses most data. A kernel with
    `tile.atomic_add` also tells the runtime which blocks may meet in each array.
    Other atomics become plain updates under the launch's lock.
  }];
}

def TileCPUVectorize : Tile_CPUPass<"tile-cpu-vectorize"> {
  let summary = "Lowers tiles to loops over native vectors";
  let description = [{
    Replaces all tile ops with loops that work on arrays in place or on a
    per-thread arena. This is where loads, maps, reductions and stores fuse, and
    where the code of matmuls, FFTs and lanes is generated.
  }];
  let options = [Tile_ArchOption];
}

def TileCPUMath : Tile_CPUPass<"tile-cpu-math"> {
  let summary = "Lowers arithmetic to what the processor has";
  let description = [{
    Computes f16 and bf16 in f32, allows fused multiply-add, and turns math
    functions into inline polynomials or calls to a vector math library.
    Vectors of integers of up to 32 bits are divided as floats, which is exact.
  }];
  let options = [
    Tile_ArchOption,
    Option<"fastMath", "fast-math", "bool", "false",
           "Allow reassociation and multiplication by reciprocals">
  ];
}

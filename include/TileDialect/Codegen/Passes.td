// Lowering passes that all back ends share.

include "mlir/Pass/PassBase.td"

def TileLowerHost : Pass<"tile-lower-host", "ModuleOp"> {
  let summary = "Adds entry points, and lowers host ops to runtime calls";
  let description = [{
    Gives each public kernel and host function an entry point with the uniform
    signature of `Runtime/ABI.h`, and makes all other symbols private under
    names that cannot clash with the C library's. Allocations, copies and fills
    become calls to the runtime. Launches get a check of their grid, and are
    then left to the back end.
  }];
  let dependentDialects = ["TileDialect", "cf::ControlFlowDialect",
                           "func::FuncDialect", "LLVM::LLVMDialect",
                           "memref::MemRefDialect"];
  let options = [
    Option<"forGPU", "gpu", "bool", "false",
           "Leave the scalars that kernels push to the GPU back end">
  ];
}

def TileFlatten : Pass<"tile-flatten", "ModuleOp"> {
  let summary = "Lowers views of arrays to arithmetic, and regions to branches";
  let description = [{
    Does the work of `expand-strided-metadata`, `lower-affine` and
    `convert-scf-to-cf`, with their patterns. It visits only the ops that they
    change, from last to first, so its time is linear in a function's length.
  }];
  let dependentDialects = ["affine::AffineDialect", "arith::ArithDialect",
                           "cf::ControlFlowDialect"];
}

def TileLowerAsserts : Pass<"tile-lower-asserts", "ModuleOp"> {
  let summary = "Turns failed assertions into error returns";
  let description = [{
    A failed `cf.assert` hands its message and source location to the runtime
    and returns from the function, in place of aborting the process. Callers
    then return too. On a GPU the thread writes the message's address to the
    launch's status, and ends. It runs after `tile-flatten`.
  }];
  let dependentDialects = ["arith::ArithDialect", "cf::ControlFlowDialect",
                           "LLVM::LLVMDialect", "ub::UBDialect"];
}

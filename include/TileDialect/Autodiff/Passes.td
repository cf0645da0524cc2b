// Reverse-mode differentiation.

include "mlir/Pass/PassBase.td"

class Tile_AutodiffPass<string name> : Pass<name, "ModuleOp"> {
  let dependentDialects = ["TileDialect", "cf::ControlFlowDialect",
                           "func::FuncDialect", "math::MathDialect",
                           "memref::MemRefDialect", "scf::SCFDialect",
                           "vector::VectorDialect"];
}

def TileAutodiff : Tile_AutodiffPass<"tile-autodiff"> {
  let summary = "Adds gradient entry points, and expands `tile.vjp`";
  let description = [{
    Gives `@NAME` a host function `@NAME_backward`, or with `forward`
    `@NAME_vjp`; [the page on gradients](gradients.md#entry-points) has their
    parameters. Without `function` it does so for each public kernel and host
    function that reads and writes floats, unless the module has a `tile.vjp`.
    It then does what `tile-expand-vjp` does.
  }];
  let options = [
    Option<"function", "function", "std::string", "\"\"",
           "The kernel or host function to differentiate">,
    ListOption<"wanted", "gradients", "int64_t",
               "The arguments that get gradients (default: the floats it reads)">,
    ListOption<"seeded", "cotangents", "int64_t",
               "The arguments that have cotangents (default: the floats it writes)">,
    Option<"accumulate", "accumulate", "bool", "false",
           "Use the accumulating form in place of the fresh one">,
    Option<"forward", "forward", "bool", "false",
           "Also compute the function's own outputs">
  ];
}

def TileExpandVjp : Tile_AutodiffPass<"tile-expand-vjp"> {
  let summary = "Replaces each `tile.vjp` with a call to generated code";
  let description = [{
    Writes a host function for each `tile.vjp`, and adjoint kernels for its
    launches. They are ordinary tile IR. It folds nothing, so it runs before
    `tile-guard`, which then guards the adjoints like any other code.
  }];
}

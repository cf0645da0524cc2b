// Passes that know nothing about the target.

include "mlir/Pass/PassBase.td"

def TileCheck : Pass<"tile-check", "ModuleOp"> {
  let summary = "Refuses what no back end can lower";
  let description = [{
    Changes nothing. It reports, at its location, each op or type outside the
    supported set, each tile past the size limits, and each function that is
    called but has no body.
  }];
}

def TileInline : Pass<"tile-inline", "ModuleOp"> {
  let summary = "Inlines every call that a kernel makes";
  let description = [{
    Unlike upstream's `inline` it folds nothing. It refuses recursion, deletes
    the helpers that only kernels can run, and then checks that block-level ops
    are left only in kernels and host ops only in host functions. It drops
    the names of custom adjoints, so `tile-expand-vjp` must come first.
  }];
}

def TileGuard : Pass<"tile-guard", "ModuleOp"> {
  let summary = "Makes the dialect's safety rules explicit";
  let description = [{
    Rewrites integer division, shifts and float-to-integer conversion so that
    they are defined for all inputs, drops flags that would make results
    undefined, and puts a located `cf.assert` before each scalar access, view,
    copy, allocation and loop that could go wrong. A loop whose counter
    could wrap counts its trips instead. It has to run before
    any folding, since upstream's folders assume that none of this can happen.
  }];
  let dependentDialects = ["arith::ArithDialect", "cf::ControlFlowDialect",
                           "memref::MemRefDialect", "scf::SCFDialect"];
}

def TileNormalize : Pass<"tile-normalize", "ModuleOp"> {
  let summary = "Reduces a program to the core ops";
  let description = [{
    Expands the composite ops: scans, sorts, searches, reductions of several
    tiles, factors and solves, random numbers, printed tiles, real FFTs, and FFTs
    whose length has a large prime factor (Bluestein's method). `arith` and `math`
    ops on tiles become `tile.map`. Complex arithmetic becomes real arithmetic,
    which keeps upstream's inexact complex folds from ever applying. A scalar
    atomic addition whose old value is unused becomes `tile.atomic_add`, and
    `tile.stop_gradient` goes. It has to run before any folding.
  }];
  let dependentDialects = ["TileDialect", "math::MathDialect", "memref::MemRefDialect",
                           "scf::SCFDialect", "vector::VectorDialect"];
  let options = [
    Option<"forCPU", "for-cpu", "bool", "false",
           "Keep what only a CPU lowers: `tile.concat`, `tile.flip`, built-in scans, complex matmuls and ordered scatters">
  ];
}

def TileFuse : Pass<"tile-fuse"> {
  let summary = "Merges chains of maps";
  let description = [{
    A `tile.map` whose results go to one other map becomes part of it. A map
    that costs less than reading its result back is copied into each map that
    uses it.
  }];
  let dependentDialects = ["TileDialect"];
  let options = [
    Option<"merges", "merge", "bool", "true",
           "If false, only turns elementwise ops into maps">
  ];
}

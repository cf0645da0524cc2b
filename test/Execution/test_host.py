"""Host functions, and the errors that end a run."""

import numpy as np
import pytest
from harness import TYPES, assert_same, attempt, failure, memref, random, run


@pytest.mark.parametrize("name", TYPES)
def test_allocate_fill_copy_and_scalar_arguments(name):
    x, value = random((4, 9), name), random((), name, 1)
    view = f"memref<2x3x{name}, strided<[?, 2], offset: ?>>"
    text = f"""
    tile.kernel @set(%x: {memref(x)}, %v: {name}) {{
      %c0 = arith.constant 0 : index
      %t = tile.broadcast %v : {name} -> tensor<2x{name}>
      tile.store %t, %x[%c0, %c0] : tensor<2x{name}>, {memref(x)}
      tile.return
    }}
    func.func @main(%x: {memref(x)}, %v: {name}) {{
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %new = memref.alloc(%c2) : memref<?x3x{name}>
      tile.fill %v, %new : memref<?x3x{name}>
      %last = memref.load %x[%c1, %c2] : {memref(x)}
      memref.store %last, %new[%c1, %c2] : memref<?x3x{name}>
      %part = memref.subview %x[2, 1] [2, 3] [1, 2] : {memref(x)} to {view}
      memref.copy %new, %part : memref<?x3x{name}> to {view}
      memref.dealloc %new : memref<?x3x{name}>
      tile.launch @set[%c1](%x, %v) : {memref(x)}, {name}
      return
    }}"""
    actual, _ = run(text, x, value)
    x[2:, 1:7:2] = x[0, :2] = value
    x[3, 5] = x[1, 2]
    assert_same(actual, x)


def test_a_loop_of_launches_with_calls_and_results():
    text = """
    memref.global "private" constant @weights : memref<3xf64> = dense<[0.25, 0.5, 0.25]>
    tile.kernel @smooth(%x: memref<?xf64>, %y: memref<?xf64>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %i = tile.block_id 0
      %left = arith.subi %i, %c1 : index
      %table = memref.get_global @weights : memref<3xf64>
      %w = tile.load %table[%c0] : memref<3xf64> -> tensor<3xf64>
      %t = tile.load %x[%left] : memref<?xf64> -> tensor<3xf64>
      %p = arith.mulf %t, %w : tensor<3xf64>
      %s = tile.reduce add %p axes [0] : tensor<3xf64> -> tensor<1xf64>
      tile.store %s, %y[%i] : tensor<1xf64>, memref<?xf64>
      tile.return
    }
    // The names of C functions are free to use.
    func.func @memcpy(%x: memref<?xf64>) -> memref<?xf64> {
      %c0 = arith.constant 0 : index
      %n = memref.dim %x, %c0 : memref<?xf64>
      %y = memref.alloc(%n) : memref<?xf64>
      tile.launch @smooth[%n](%x, %y) : memref<?xf64>, memref<?xf64>
      return %y : memref<?xf64>
    }
    func.func @main(%x: memref<?xf64>, %steps: index) -> (index, f64) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      scf.for %i = %c0 to %steps step %c1 {
        %unused = memref.alloca() : memref<100000xf64>
        %y = func.call @memcpy(%x) : (memref<?xf64>) -> memref<?xf64>
        memref.copy %y, %x : memref<?xf64> to memref<?xf64>
        memref.dealloc %y : memref<?xf64>
      }
      %first = memref.load %x[%c0] : memref<?xf64>
      return %steps, %first : index, f64
    }"""
    x = random((5000,), "f64")
    done, (actual,) = attempt(text, x, 20)
    for _ in range(20):
        x = np.convolve(x, [0.25, 0.5, 0.25], "same")
    np.testing.assert_allclose(actual, x, atol=1e-14)
    assert [float(line) for line in done.stdout.split()] == [20, actual[0]]


def test_copy_between_overlapping_views():
    text = """func.func @main(%x: memref<4x4xi16>) {
        %t = memref.transpose %x (i, j) -> (j, i) : memref<4x4xi16> to memref<4x4xi16, strided<[1, 4]>>
        memref.copy %t, %x : memref<4x4xi16, strided<[1, 4]>> to memref<4x4xi16>
        return
    }"""  # noqa: E501
    x = random((4, 4), "i16")
    assert_same(*run(text, x), x.T)


@pytest.mark.parametrize("shape", [(1, 1, 200_003), (3, 211, 307), (100_003, 2, 1)])
@pytest.mark.parametrize("steps", [(1, 1, 1), (-1, 1, 1), (1, -1, 2)])
def test_fills_and_copies_that_threads_share(shape, steps):
    x = random(tuple(size * abs(step) for size, step in zip(shape, steps, strict=True)), "f32")
    y, z = random(x.shape, "f32", 1), random(shape[::-1], "f32", 2)
    starts = [size - 1 if step < 0 else 0 for size, step in zip(x.shape, steps, strict=True)]
    view = "memref<?x?x?xf32, strided<[?, ?, ?], offset: ?>>"
    numbers = "".join(
        f"%{k}{i} = arith.constant {n} : index\n"
        for k, ns in zip("ons", (starts, shape, steps), strict=True)
        for i, n in enumerate(ns)
    )
    cut = f"[%o0, %o1, %o2] [%n0, %n1, %n2] [%s0, %s1, %s2] : {memref(x)} to {view}"
    turned = "memref<?x?x?xf32, strided<[1, ?, ?]>>"
    text = f"""func.func @main(%x: {memref(x)}, %y: {memref(y)}, %z: {memref(z)}) {{
        {numbers}
        %u = memref.subview %x{cut}
        %v = memref.subview %y{cut}
        %t = memref.transpose %z (i, j, k) -> (k, j, i) : {memref(z)} to {turned}
        memref.copy %v, %t : {view} to {turned}
        memref.copy %u, %v : {view} to {view}
        %seven = arith.constant 7.0 : f32
        tile.fill %seven, %u : {view}
        return
    }}"""
    actual = run(text, x, y, z)
    part = tuple(slice(None, None, step) for step in steps)
    z = y[part].T.copy()
    y[part] = x[part]
    x[part] = 7
    for result, expected in zip(actual, (x, y, z), strict=True):
        assert_same(result, expected)


def test_reshaped_views_parallel_loops_and_branches():
    text = """func.func @main(%x: memref<?xi64>, %rows: index) {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %m = memref.expand_shape %x [[0, 1]] output_shape [%rows, 3] : memref<?xi64> into memref<?x3xi64>
        scf.parallel (%i) = (%c0) to (%rows) step (%c1) {
          %v = arith.index_cast %i : index to i64
          %old = memref.atomic_rmw maxs %v, %m[%i, %c0] : (i64, memref<?x3xi64>) -> i64
          memref.store %old, %m[%i, %c1] : memref<?x3xi64>
        }
        cf.br ^last
      ^last:
        %flat = memref.collapse_shape %m [[0, 1]] : memref<?x3xi64> into memref<?xi64>
        %seven = arith.constant 7 : i64
        scf.forall (%i) in (2) {
          %old = memref.atomic_rmw assign %seven, %flat[%i] : (i64, memref<?xi64>) -> i64
        }
        return
    }"""  # noqa: E501
    (actual,) = run(text, np.ones(9, np.int64), 3)
    assert actual.tolist() == [7, 7, 1, 1, 1, 1, 2, 1, 1]


ANY = "memref<?xf32, strided<[?], offset: ?>>"
FAULTS = {
    "memref.load is outside its array on axis 0": "%v = memref.load %x[%n] : !x",
    "memref.store is outside": "memref.store %zero, %x[%minus] : !x",
    "memref.atomic_rmw is outside": "%v = memref.atomic_rmw addf %zero, %x[%n] : (f32, !x) -> f32",
    "memref.subview is outside": f"%v = memref.subview %x[%c1] [%n] [%c1] : !x to {ANY}",
    "memref.subview is outside its": f"%v = memref.subview %x[%c1] [%c3] [%huge] : !x to {ANY}",
    "memref.subview is": f"%v = memref.subview %x[%c1] [%c3] [%minus] : !x to {ANY}",
    "memref.cast expected the size of axis 0 to be 5": "%v = memref.cast %x : !x to memref<5xf32>",
    "memref.cast to the identity layout needs": f"%v = memref.cast %odd : {ANY} to !x",
    "memref.expand_shape changes": (
        "%v = memref.expand_shape %x [[0, 1]] output_shape [%c3, 2] : !x into memref<?x2xf32>"
    ),
    "the step of this loop is not positive": "scf.for %i = %c1 to %n step %minus { scf.yield }",
    "my message": 'cf.assert %false, "my message"',
}
HOST_FAULTS = {
    "memref.copy has different sizes": f"memref.copy %odd, %x : {ANY} to !x",
    "this array has a negative size": "%v = memref.alloc(%minus) : !x",
    "not enough memory": "%v = memref.alloc(%big) : !x  tile.launch @inner[%c1](%v) : !x",
    "this array was not allocated": "memref.dealloc %x : !x",
    "the grid has a negative extent": "tile.launch @inner[%minus, %minus](%x) : !x",
    "the grid has more blocks": "tile.launch @inner[%big, %big](%x) : !x",
}


@pytest.mark.parametrize(
    ("message", "in_kernel"),
    [*((m, False) for m in FAULTS | HOST_FAULTS), *((m, True) for m in FAULTS)],
)
def test_faults_name_their_line(message, in_kernel):
    """Each faulty op's result is unused, so a folder would like to delete it."""
    text = f"""!x = memref<?xf32>
    {"tile.kernel" if in_kernel else "func.func"} @faulty(%x: !x, %n: index, %minus: index) {{
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c3 = arith.constant 3 : index
      %huge = arith.constant {-(2**63)} : index
      %big = arith.constant {2**60} : index
      %zero = arith.constant 0.0 : f32
      %false = arith.constant false
      %odd = memref.subview %x[%c1] [%c2] [%c2] : !x to {ANY}
      {(FAULTS | HOST_FAULTS)[message]}
      {"tile.return" if in_kernel else "return"}
    }}
    tile.kernel @inner(%x: !x) {{ tile.return }}
    func.func @main(%x: !x, %n: index, %minus: index) {{
      %many = arith.constant 100000 : index
      {"tile.launch @faulty[%many]" if in_kernel else "func.call @faulty"}(%x, %n, %minus)
          : {"!x, index, index" if in_kernel else "(!x, index, index) -> ()"}
      // The error has to end the caller too.
      cf.br ^forever
    ^forever:
      cf.br ^forever
    }}"""
    error = failure(text, np.zeros(4, np.float32), 4, -1)
    assert "program.mlir:11:" in error
    assert message in error

"""A block sees its program as written, even when the arguments overlap."""

import itertools

import numpy as np
import pytest
from harness import assert_same, random, run

VIEW = "memref<?x?xi32, strided<[?, 1], offset: ?>>"

# Each body has %t, loaded from %x. Each reference takes the two views.
BODIES = {
    "copy": ("STORE(%t, %y)", lambda x, y: np.copyto(y, x.copy())),
    "map": (
        "%s = arith.muli %t, %t : !t\nSTORE(%s, %y)",
        lambda x, y: np.copyto(y, x * x),
    ),
    "transpose": (
        "%s = tile.transpose %t [1, 0] : !t -> !t\nSTORE(%s, %y)",
        lambda x, y: np.copyto(y, x.T.copy()),
    ),
    "matmul": (
        "%s = tile.matmul %t, %t : !t, !t -> !t\nSTORE(%s, %y)",
        lambda x, y: np.copyto(y, x @ x),
    ),
    "atomic": (
        "tile.atomic_add %t, %y[%c0, %c0] : !t, !view",
        lambda x, y: np.copyto(y, y + x),
    ),
    "used after a store": (
        """%zero = arith.constant dense<0> : !t
           STORE(%zero, %y)
           STORE(%t, %x)""",
        lambda x, y: (old := x.copy(), y.fill(0), np.copyto(x, old)),
    ),
    "used after a scalar store in a loop": (
        """%zero = arith.constant 0 : i32
           %n = memref.dim %y, %c0 : !view
           %c1 = arith.constant 1 : index
           scf.for %i = %c0 to %n step %c1 {
             memref.store %zero, %y[%i, %i] : !view
           }
           STORE(%t, %x)""",
        lambda x, y: (old := x.copy(), np.fill_diagonal(y, 0), np.copyto(x, old)),
    ),
    "loaded again after a store": (
        """%s = arith.addi %t, %t : !t
           STORE(%s, %y)
           %u = tile.load %x[%c0, %c0] : !view -> !t
           %v = arith.addi %u, %t : !t
           STORE(%v, %x)""",
        lambda x, y: (old := x.copy(), np.copyto(y, old + old), np.copyto(x, x + old)),
    ),
}


@pytest.mark.parametrize("name", BODIES)
@pytest.mark.parametrize("shift", [(0, 0), (0, 1), (1, 0), (-1, -3), (0, 20)])
def test_overlapping_arguments(name, shift):
    body, reference = BODIES[name]
    for value in ("%t", "%s", "%v", "%zero"):
        for array in ("%x", "%y"):
            store = f"tile.store {value}, {array}[%c0, %c0] : !t, !view"
            body = body.replace(f"STORE({value}, {array})", store)
    text = f"""
    !t = tensor<20x20xi32>
    !view = {VIEW}
    tile.kernel @kernel(%x: !view, %y: !view) {{
      %c0 = arith.constant 0 : index
      %t = tile.load %x[%c0, %c0] : !view -> !t
      {body}
      tile.return
    }}
    func.func @main(%all: memref<?x?xi32>, %n: index, %row: index, %col: index) {{
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %x = memref.subview %all[%c4, %c4] [%n, %n] [1, 1] : memref<?x?xi32> to !view
      %y = memref.subview %all[%row, %col] [%n, %n] [1, 1] : memref<?x?xi32> to !view
      tile.launch @kernel[%c1](%x, %y) : !view, !view
      return
    }}"""
    whole, row, col = random((30, 50), "i32"), 4 + shift[0], 4 + shift[1]
    (actual,) = run(text, whole, 20, row, col)
    reference(whole[4:24, 4:24], whole[row : row + 20, col : col + 20])
    assert_same(actual, whole)


@pytest.mark.parametrize("shift", [0, 1, -1])
def test_one_array_updated_in_place(shift):
    x = random((100,), "i32")
    text = f"""tile.kernel @main(%x: memref<?xi32>) {{
        %from = arith.constant 5 : index
        %to = arith.constant {5 + shift} : index
        %t = tile.load %x[%from] : memref<?xi32> -> tensor<90xi32>
        %s = arith.muli %t, %t : tensor<90xi32>
        tile.store %s, %x[%to] : tensor<90xi32>, memref<?xi32>
        tile.return
    }}"""
    (actual,) = run(text, x, grid=1)
    x[5 + shift : 95 + shift] = x[5:95] * x[5:95]
    assert_same(actual, x)


@pytest.mark.parametrize("planes", [(0, *rest) for rest in itertools.product([0, 1], repeat=3)])
@pytest.mark.parametrize("shift", [0, 1])
def test_the_planes_of_one_array(planes, shift):
    x = random((2, 100), "i32")
    p, q, r, s = planes
    text = f"""!x = memref<2x100xi32>
    !t = tensor<90xi32>
    tile.kernel @main(%x: !x) {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %a = tile.load %x[%c{p}, %c0] : !x -> !t
        %b = tile.load %x[%c{q}, %c0] : !x -> !t
        %y:2 = tile.map (%u = %a, %v = %b) : !t, !t -> !t, !t {{
          %sum = arith.addi %u, %v : i32
          %product = arith.muli %u, %v : i32
          tile.yield %sum, %product : i32, i32
        }}
        tile.store %y#0, %x[%c{r}, %c{shift}] : !t, !x
        tile.store %y#1, %x[%c{s}, %c0] : !t, !x
        tile.return
    }}"""
    (actual,) = run(text, x, grid=1)
    x[r, shift : 90 + shift], x[s, :90] = x[p, :90] + x[q, :90], x[p, :90] * x[q, :90]
    assert_same(actual, x)

"""Sums of matmuls of few rows or few columns, which the CPU computes in its own ways."""

import numpy as np
import pytest
from harness import assert_same, example, random, run, wide
from test_matmul import assert_product, looped, run_looped

pytestmark = pytest.mark.cpu_only("the sizes suit the CPU's bands and dot products")


@pytest.mark.parametrize("name", ["f32", "f64"])
@pytest.mark.parametrize("rows", [1, 2, 3, 8, 16])
@pytest.mark.parametrize(
    ("columns", "depth"), [(1100, 133), (9000, 19), (256, 64), (600, 1), (512, 0)]
)
def test_the_second_operand_by_rows(columns, depth, rows, name):
    assert_product(*run_looped((rows, columns, depth), (32, 128, 16), (name,) * 3))


@pytest.mark.parametrize("sizes", [(1, 16, 1), (4, 48, 7), (8, 100, 16), (2, 1024, 8)])
def test_other_tiles(sizes):
    assert_product(*run_looped((2, 2100, 50), sizes))


@pytest.mark.parametrize("name", ["f16", "bf16", "f32", "f64"])
@pytest.mark.parametrize("rows", [1, 3, 16])
@pytest.mark.parametrize(("columns", "depth"), [(131, 1101), (7, 512), (64, 263), (1, 17)])
def test_the_second_operand_by_columns(columns, depth, rows, name):
    assert_product(*run_looped((rows, columns, depth), (32, 60, 16), (name,) * 3, turned="b"))


@pytest.mark.parametrize("names", [("f32", "f16", "f32"), ("bf16", "f32", "f64")])
def test_a_vector_and_a_matrix_of_different_types(names):
    assert_product(*run_looped((100, 1, 77), (32, 16, 16), names))
    assert_product(*run_looped((1, 100, 77), (32, 16, 16), names, turned="b"))


def test_a_dot_product_takes_an_infinity_once():
    """Its last vector reads some elements again."""
    a, b = np.ones((3, 21), np.float32), np.ones((21, 1), np.float32)
    a[1, 14] = np.inf
    actual = run(looped((32, 16, 16)), a, b, np.zeros((3, 1), np.float32), 21, grid=1)[2]
    assert_same(actual, [[21], [np.inf], [21]])


@pytest.mark.parametrize("turned", ["", "a", "b", "ab"])
@pytest.mark.parametrize(
    "problem", [(300, 1, 203), (300, 3, 3), (129, 8, 700), (1, 1, 5000), (3, 3, 999), (4, 640, 80)]
)
def test_either_operand_may_be_the_thin_one(problem, turned):
    assert_product(*run_looped(problem, (64, 32, 16), turned=turned))


@pytest.mark.parametrize("rows", [5, 16, 17, 50, 64, 65, 100, 192, 256])
def test_a_transposed_matrix_that_ends_within_its_tile(rows):
    assert_product(*run_looped((rows, 2, 3001), (128, 32, 16), turned="a"))


@pytest.mark.parametrize("name", ["f16", "f32"])
@pytest.mark.parametrize("depth", [8160, 8161, 8192, 16321])
def test_a_thin_operand_that_fills_the_room_for_its_copy(depth, name):
    assert_product(*run_looped((64, 8, depth), (64, 16, 16), (name, name, "f32")))


@pytest.mark.parametrize("layout", ["[1, ?]", "[?, 2]", "[-700, 1]"])
def test_strided_arrays(layout):
    layout = f", strided<{layout}, offset: ?>"
    assert_product(*run_looped((1, 640, 300), (4, 64, 16), layout=layout))
    assert_product(*run_looped((100, 1, 300), (32, 4, 16), layout=layout))


@pytest.mark.parametrize("rows", [1, 5])
def test_a_product_wider_than_its_second_operand(rows):
    a, b, c = (random(s, "f32", i) for i, s in enumerate([(rows, 99), (99, 70), (rows, 128)]))
    actual = run(looped((32, 128, 16)), a, b, c, 99, grid=1)[2]
    assert_product(actual, a, np.pad(b, ((0, 0), (0, 58))), wide(c))


@pytest.mark.parametrize("turned", ["", "b"])
@pytest.mark.parametrize(("left", "right", "trips"), [(70, 90, 96), (90, 70, 96), (90, 90, 48)])
def test_operands_and_loops_that_end_at_different_depths(left, right, trips, turned):
    a, b = random((2, left), "f32"), random((right, 640), "f32", 1)
    c = np.zeros((2, 640), np.float32)
    stored = b.T if turned else b
    actual = run(looped((32, 128, 16), turned=turned), a, stored, c, trips, grid="1,5")[2]
    depth = min(left, right, trips)
    assert_product(actual, a[:, :depth], b[:depth])


@pytest.mark.parametrize("rows", [1, 5])
def test_threads_do_not_change_the_sums(rows):
    arrays = [random(s, "f32") for s in [(rows, 300), (300, 5000), (rows, 5000)]]
    one, two = (run(example("matmul"), *arrays, options=["--threads", n])[2] for n in (1, 2))
    assert_product(one, *arrays[:2])
    assert_same(one, two)


SWEEP = """!m = memref<?x?xf32>
tile.kernel @main(%A: !m, %B: !m, %C: !m, %shift: index, %drift: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c64 = arith.constant 64 : index
  %c640 = arith.constant 640 : index
  %K = memref.dim %A, %c1 : !m
  %zero = arith.constant dense<0.0> : tensor<4x64xf32>
  scf.for %j = %c0 to %c640 step %c64 {
    %col = arith.addi %j, %shift : index
    %sum = scf.for %k = %c0 to %K step %c8 iter_args(%acc = %zero) -> tensor<4x64xf32> {
      %a = tile.load %A[%c0, %k] : !m -> tensor<4x8xf32>
      %b = tile.load %B[%k, %col] : !m -> tensor<8x64xf32>
      %next = tile.matmul %a, %b, %acc : tensor<4x8xf32>, tensor<8x64xf32> -> tensor<4x64xf32>
      scf.yield %next : tensor<4x64xf32>
    }
    %trip = arith.divui %j, %c64 : index
    %row = arith.muli %trip, %drift : index
    tile.store %sum, %C[%row, %j] : tensor<4x64xf32>, !m
  }
  tile.return
}"""


@pytest.mark.parametrize(("shift", "drift"), [(0, 0), (-70, 0), (70, 0), (0, 1), (5, -1)])
def test_a_loop_over_the_tiles_of_a_row(shift, drift):
    """The tiles may start outside B, and the rows that are stored may differ between trips."""
    a, b = random((2, 21), "f32"), random((21, 640), "f32", 1)
    actual = run(SWEEP, a, b, np.zeros((4, 640), np.float32), shift, drift, grid=1)[2]
    product = np.pad(wide(a) @ wide(b), ((10, 12), (70, 70)))
    tiles = [product[10 - j * drift :][:4, 70 + shift + 64 * j :][:, :64] for j in range(640 // 64)]
    np.testing.assert_allclose(actual, np.hstack(tiles), rtol=0, atol=1e-5)


def test_a_loop_that_overwrites_the_next_tile():
    a, b = random((2, 21), "f32"), random((21, 640), "f32", 1)
    text = SWEEP.replace("%C[%row, %j]", "%C[%row, %ahead]").replace("@main", "@sweep")
    text = text.replace("%trip =", "%ahead = arith.addi %j, %c64 : index\n%trip =")
    text += """func.func @main(%A: !m, %B: !m, %n: index) {
      %c1 = arith.constant 1 : index
      tile.launch @sweep[%c1](%A, %B, %B, %n, %n) : !m, !m, !m, index, index
      return
    }"""
    actual = run(text, a / 4, b, 0)[1]
    b = wide(b)
    for j in range(0, 576, 64):
        b[:4, j + 64 : j + 128] = np.pad(wide(a) / 4, ((0, 2), (0, 0))) @ b[:, j : j + 64]
    np.testing.assert_allclose(actual, b, rtol=0, atol=1e-4)

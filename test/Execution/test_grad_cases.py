"""Small programs whose gradients tile compilers have got wrong, and everyday kernels."""

import numpy as np
import pytest
from gradients import check, check_tiles, sum_gradients, vjp
from harness import assert_close, assert_same, example, failure, random, run, sized, wrap

ONE = [((1,), "f64")]
# A loop bound that the compiler cannot know.
COUNT = "%n = memref.dim %a_array, %c0 : memref<?xf64>"


def f64(*shape, seed=0):
    return random(shape, "f64", seed)


def assert_gradients(body, inputs, outputs, expected):
    for found, wanted in zip(sum_gradients(body, inputs, outputs), expected, strict=True):
        assert_same(found, wanted)


def test_product_in_a_loop_with_a_run_time_bound():
    body = f"""{COUNT}
        %one = arith.constant dense<1.0> : !r0
        %r0 = scf.for %i = %c0 to %n step %c1 iter_args(%p = %one) -> !r0 {{
          %x = tile.load %a_array[%i] : memref<?xf64> -> !r0
          %next = arith.mulf %p, %x : !r0
          scf.yield %next : !r0
        }}"""
    assert_gradients(body, [[2, 2, 2]], ONE, [[4, 4, 4]])


def test_nested_run_time_loops():
    body = f"""{COUNT}
        %one = arith.constant dense<1.0> : !r0
        %x = tile.slice %a[%c0] : !a -> !r0
        %r0 = scf.for %i = %c0 to %n step %c1 iter_args(%p = %one) -> !r0 {{
          %inner = scf.for %j = %c0 to %n step %c1 iter_args(%q = %p) -> !r0 {{
            %next = arith.mulf %q, %x : !r0
            scf.yield %next : !r0
          }}
          scf.yield %inner : !r0
        }}"""
    program, arguments = wrap(body, [np.array([2.0, 0])], ONE)
    (_, y), (dx,) = vjp(program, *arguments, cotangents={1: 1}, wanted=[0], grid="1")
    assert_same(y, [16])
    assert_same(dx, [32, 0])


def test_a_value_made_before_a_loop_and_used_after_it():
    body = f"""{COUNT}
        %x = tile.slice %a[%c0] : !a -> !r0
        %square = arith.mulf %x, %x : !r0
        %zero = arith.constant dense<0.0> : !r0
        %one = arith.constant dense<1.0> : !r0
        %three = scf.for %i = %c0 to %n step %c1 iter_args(%s = %zero) -> !r0 {{
          %next = arith.addf %s, %one : !r0
          scf.yield %next : !r0
        }}
        %r0 = arith.mulf %square, %three : !r0"""
    assert_gradients(body, [[2, 0, 0]], ONE, [[12, 0, 0]])


def test_running_max_over_the_nonzero_factors():
    body = """%zero = arith.constant 0.0 : f64
        %lowest = arith.constant dense<0xFFF0000000000000> : !a
        %n = memref.dim %b_array, %c0 : memref<?xf64>
        %r0 = scf.for %i = %c0 to %n step %c1 iter_args(%top = %lowest) -> !a {
          %c = memref.load %b_array[%i] : memref<?xf64>
          %counts = arith.cmpf one, %c, %zero : f64
          %next = scf.if %counts -> !a {
            %cs = tile.broadcast %c : f64 -> !a
            %p = arith.mulf %a, %cs : !a
            %m = arith.maximumf %top, %p : !a
            scf.yield %m : !a
          } else {
            scf.yield %top : !a
          }
          scf.yield %next : !a
        }"""
    assert_gradients(body, [[1, -1], [1, 0, -2]], [((2,), "f64")], [[1, -2], [1, 0, -1]])


def test_an_accumulator_that_is_also_used_directly():
    body = """%m = tile.matmul %a, %b, %c : !a, !b -> !c
              %m2 = arith.mulf %m, %m : !c
              %r0 = math.fma %c, %c, %m2 : !c"""
    expected = [[112]], [[84]], [[32]]
    assert_gradients(body, [[[3]], [[4]], [[2]]], [((1, 1), "f64")], expected)


def small_matmul(ending=""):
    text = example("matmul").replace("f32", "f64").replace("128", "8").replace("32", "4")
    return text.replace("tile.store %sum,", f"{ending}\ntile.store %last,") if ending else text


def test_a_matmul_loop_whose_result_is_squared():
    program = small_matmul("%last = arith.mulf %sum, %sum : tensor<8x8xf64>")
    a, b, seed = f64(19, 10), f64(10, 13), f64(19, 13)
    _, (da, db) = vjp(program, a, b, seed, cotangents={2: seed}, wanted=[0, 1])
    inner = 2 * (a @ b) * seed
    assert_close(da, inner @ b.T, 64, scale=np.abs(inner) @ np.abs(b.T))
    assert_close(db, a.T @ inner, 64, scale=np.abs(a.T) @ np.abs(inner))


def test_update_then_sum():
    body = """%u = tile.update %b, %a[%c1] : !b, !a
              %r0 = tile.reduce add %u axes [0] : !a -> !r0"""
    assert_gradients(body, [[1, 2, 3, 4], [5, 6]], ONE, [[1, 0, 0, 1], [1, 1]])


def test_a_tile_used_directly_and_through_an_fft():
    body = """%f = tile.fft %a : !a
              %r0 = tile.map (%x = %a, %y = %f) : !a, !a -> !a {
                %p = complex.mul %x, %y : complex<f64>
                tile.yield %p : complex<f64>
              }"""
    check_tiles(body, lambda a: a * np.fft.fft(a), random((6,), "complex<f64>"))


def test_ties_in_a_max_share_the_gradient():
    body = "%r0 = tile.reduce max %a axes [0] : !a -> !r0"
    assert_gradients(body, [[1, 5, 5]], ONE, [[0, 0.5, 0.5]])


def test_product_with_a_zero():
    body = "%r0 = tile.reduce mul %a axes [0] : !a -> !r0"
    assert_gradients(body, [[2, 0, 3]], ONE, [[0, 6, 0]])


def test_the_log_of_padding_poisons_nothing():
    program = """
        tile.kernel @main(%x: memref<?xf64>, %w: f64, %y: memref<?xf64>) {
          %c0 = arith.constant 0 : index
          %t = tile.load %x[%c0] : memref<?xf64> -> tensor<8xf64>
          %log = math.log %t : tensor<8xf64>
          %ws = tile.broadcast %w : f64 -> tensor<8xf64>
          %p = arith.mulf %ws, %log : tensor<8xf64>
          tile.store %p, %y[%c0] : tensor<8xf64>, memref<?xf64>
          tile.return
        }"""
    x = np.array([1.0, 2, 3])
    _, (dw,) = vjp(program, x, 2.0, x, cotangents={2: 1}, wanted=[1], grid="1")
    assert_close(dw, np.log(6))


SQUARE = """
    tile.kernel private @square(%x: memref<1xf64>, %y: memref<1xf64>) {
      %c0 = arith.constant 0 : index
      %t = tile.load %x[%c0] : memref<1xf64> -> tensor<1xf64>
      %s = arith.mulf %t, %t : tensor<1xf64>
      tile.store %s, %y[%c0] : tensor<1xf64>, memref<1xf64>
      tile.return
    }"""


@pytest.mark.parametrize(("launches", "expected"), [(1, 6), (2, 108)])
def test_squaring_with_one_array_passed_twice(launches, expected):
    launch = "tile.launch @square[%c1](%x, %x) : memref<1xf64>, memref<1xf64>\n"
    program = f"""{SQUARE}
        func.func @main(%x: memref<1xf64>) {{
          %c1 = arith.constant 1 : index
          {launch * launches}
          return
        }}"""
    (x,), (dx,) = vjp(program, np.array([3.0]), cotangents={0: 1}, wanted=[0])
    assert_same(x, [9**launches])
    assert_same(dx, [expected])


def test_a_loop_that_carries_the_next_operands():
    body = """%c4 = arith.constant 4 : index
        %K = memref.dim %a_array, %c1 : memref<?x?xf64>
        %zero = arith.constant dense<0.0> : !r0
        %a0 = tile.load %a_array[%c0, %c0] : memref<?x?xf64> -> tensor<8x4xf64>
        %b0 = tile.load %b_array[%c0, %c0] : memref<?x?xf64> -> tensor<4x4xf64>
        %r0, %unused:2 = scf.for %k = %c0 to %K step %c4 iter_args(%acc = %zero, %x = %a0, %y = %b0)
            -> (!r0, tensor<8x4xf64>, tensor<4x4xf64>) {
          %next = arith.addi %k, %c4 : index
          %a1 = tile.load %a_array[%c0, %next] : memref<?x?xf64> -> tensor<8x4xf64>
          %b1 = tile.load %b_array[%next, %c0] : memref<?x?xf64> -> tensor<4x4xf64>
          %sum = tile.matmul %x, %y, %acc : tensor<8x4xf64>, tensor<4x4xf64> -> !r0
          scf.yield %sum, %a1, %b1 : !r0, tensor<8x4xf64>, tensor<4x4xf64>
        }"""
    expected = np.full((8, 24), 4), np.full((24, 4), 8)
    assert_gradients(body, [np.ones((8, 24)), np.ones((24, 4))], [((8, 4), "f64")], expected)


def test_an_op_with_no_rule_is_refused_at_its_line():
    body = """%bits = arith.bitcast %a : !a to tensor<3xi64>
              %r0 = arith.bitcast %bits : tensor<3xi64> to !a"""
    program, arguments = wrap(body, [f64(3)], [((3,), "f64")])
    line = 1 + next(i for i, text in enumerate(program.splitlines()) if "%bits =" in text)
    message = failure(program, *arguments, options=["--grid", "1", "--check-grad"])
    assert f"program.mlir:{line}:" in message
    assert "cannot differentiate 'arith.bitcast'" in message


@pytest.mark.parametrize("sizes", [(2, 0, 3), (0, 4, 3), (2, 4, 0)])
def test_empty_arrays_and_grids(sizes):
    m, k, n = sizes
    arrays = f64(m, k), f64(k, n), f64(m, n)
    (_, _, c), found = vjp(small_matmul(), *arrays, cotangents={2: 1}, wanted=[0, 1, 2])
    for array, before in zip((*found, c), (*arrays, c), strict=True):
        assert_same(array, np.zeros_like(before))


def test_a_very_large_tile():
    x = random(sized((512, 512), (256, 256)), "f32")
    (gradient,) = sum_gradients("%r0 = math.sin %a : !a", [x], [(x.shape, "f32")])
    assert_close(gradient, np.cos(x.astype(np.float64)), 8)


def test_lanes_yield_their_numbers():
    program = """
        tile.kernel @main(%sums: memref<3xi32>) {
          %c4 = arith.constant 4 : index
          %block = tile.block_id 0
          %first = arith.muli %block, %c4 : index
          %numbers = tile.simt 4 %lane () : () -> tensor<4xi32> {
            %i = arith.addi %first, %lane : index
            %n = arith.index_cast %i : index to i32
            tile.yield %n : i32
          }
          %sum = tile.reduce add %numbers axes [0] : tensor<4xi32> -> tensor<1xi32>
          tile.store %sum, %sums[%block] : tensor<1xi32>, memref<3xi32>
          tile.return
        }"""
    assert_same(run(program, np.zeros(3, np.int32), grid="3")[0], [6, 22, 38])


@pytest.mark.parametrize(("shape", "grid"), [((70,), "9"), ((19, 13), "3,4")])
@pytest.mark.parametrize(("op", "function"), [("tile.reshape", np.copy), ("math.sin", np.sin)])
def test_copy_and_sin_over_a_grid(op, function, shape, grid):
    array = f"memref<{'?x' * len(shape)}f64>"
    tile = f"tensor<{'8x4' if len(shape) == 2 else '8'}xf64>"
    offsets = ", ".join(["%row", "%column"][: len(shape)])
    program = f"""
        tile.kernel @main(%x: {array}, %y: {array}) {{
          %c4 = arith.constant 4 : index
          %c8 = arith.constant 8 : index
          %i = tile.block_id 0
          %j = tile.{"block_id 1" if len(shape) == 2 else "block_id 0"}
          %row = arith.muli %i, %c8 : index
          %column = arith.muli %j, %c4 : index
          %t = tile.load %x[{offsets}] : {array} -> {tile}
          %u = {op} %t : {tile} {f"-> {tile}" if op == "tile.reshape" else ""}
          tile.store %u, %y[{offsets}] : {tile}, {array}
          tile.return
        }}"""
    check(
        program, lambda x, y: np.copyto(y, function(x)), f64(*shape), f64(*shape, seed=1), grid=grid
    )


def test_a_chain_of_operators():
    body = """%half = arith.constant dense<0.5> : !a
              %negative = arith.negf %a : !a
              %b = arith.mulf %negative, %half : !a
              %c = arith.mulf %half, %b : !a
              %r0 = arith.addf %a, %c : !a"""
    check_tiles(body, lambda a: 0.75 * a, f64(8, 4))
    assert_gradients(body, [f64(8, 4)], [((8, 4), "f64")], [np.full((8, 4), 0.75)])


def test_half_the_sum_of_a_tile():
    body = """%half = arith.constant dense<0.5> : !r0
              %sum = tile.reduce add %a axes [0, 1] : !a -> !r0
              %r0 = arith.mulf %sum, %half : !r0"""
    check_tiles(body, lambda a: a.sum(keepdims=True) / 2, f64(8, 4))


def test_extracting_element_by_element():
    body = """%rows = memref.dim %a_array, %c0 : memref<?x?xf64>
              %columns = memref.dim %a_array, %c1 : memref<?x?xf64>
              scf.for %i = %c0 to %rows step %c1 {
                scf.for %j = %c0 to %columns step %c1 {
                  %x = tile.extract %a[%i, %j] : !a -> f64
                  memref.store %x, %r0_array[%i, %j] : memref<?x?xf64>
                }
              }
              %r0 = tile.load %r0_array[%c0, %c0] : memref<?x?xf64> -> !r0"""
    check_tiles(body, np.copy, f64(8, 4))


def test_transpose_alone_and_into_a_matmul():
    body = """%r0 = tile.transpose %a [1, 0] : !a -> !r0
              %r1 = tile.matmul %r0, %a : !r0, !a -> !r1"""
    check_tiles(body, lambda a: (a.T, a.T @ a), f64(8, 4))


@pytest.mark.parametrize("n", [5, 10])
def test_a_vector_broadcast_over_a_square(n):
    body = "%r0 = tile.broadcast %a : !a -> !r0"
    check_tiles(body, lambda a: np.tile(a, (n, 1)), f64(n))
    assert_gradients(body, [f64(n)], [((n, n), "f64")], [np.full(n, n)])


def test_slicing_and_updating_row_by_row():
    body = """%rows = memref.dim %a_array, %c0 : memref<?x?xf64>
              %zeros = arith.constant dense<0.0> : !a
              %r1 = scf.for %i = %c0 to %rows step %c1 iter_args(%t = %zeros) -> !a {
                %row = tile.slice %a[%i, %c0] : !a -> tensor<128xf64>
                tile.store %row, %r0_array[%i, %c0] : tensor<128xf64>, memref<?x?xf64>
                %square = arith.mulf %row, %row : tensor<128xf64>
                %next = tile.update %square, %t[%i, %c0] : tensor<128xf64>, !a
                scf.yield %next : !a
              }
              %r0 = tile.load %r0_array[%c0, %c0] : memref<?x?xf64> -> !r0"""
    check_tiles(body, lambda a: (a.copy(), a * a), f64(16, 128))

"""Small inputs of kinds that tile compilers get wrong."""

import numpy as np
import pytest
from harness import assert_close, assert_same, attempt, compute, example, random, run, sized, tile


def floats(*values):
    return np.array(values, np.float32)


def test_load_before_the_start():
    body = """%at = arith.constant -2 : index
              %r0 = tile.load %a_array[%at] : memref<?xf32> -> !r0"""
    assert_same(*compute(body, [floats(1, 2, 3, 4)], [((4,), "f32")]), [0, 0, 1, 2])


SMALL_TILES = (
    example("matmul")
    .replace("128", "4")
    .replace("constant 32", "constant 4")
    .replace("4x32x", "4x4x")
    .replace("32x4x", "4x4x")
)


def test_ragged_matmul_writes_nothing_outside():
    view = "memref<?x?xf32, strided<[?, ?], offset: ?>>"
    text = SMALL_TILES.replace("memref<?x?xf32>", view).replace("@main", "@product")
    text += f"""
    func.func @main(%A: {view}, %B: {view}, %frame: {view}, %m: index, %n: index) {{
      %c1 = arith.constant 1 : index
      %C = memref.subview %frame[%c1, %c1] [%m, %n] [1, 1] : {view} to {view}
      func.call @product(%A, %B, %C) : ({view}, {view}, {view}) -> ()
      return
    }}"""
    frame = np.full((10, 10), -1, np.float32)
    *_, actual = run(text, np.ones((5, 3), np.float32), np.ones((3, 7), np.float32), frame, 5, 7)
    frame[1:6, 1:8] = 3
    assert_same(actual, frame)


def test_empty_arrays_and_grids():
    a, b = np.ones((2, 0), np.float32), np.ones((0, 3), np.float32)
    assert_same(run(example("matmul"), a, b, np.ones((2, 3), np.float32))[2], np.zeros((2, 3)))
    assert run(example("matmul"), b, random((3, 3), "f32"), b)[2].shape == (0, 3)
    ones = np.ones((2, 2), np.float32)
    options = ["--entry", "matmul"]
    assert_same(run(example("matmul"), ones, ones, ones, grid="0,1", options=options)[2], ones)


def test_tiles_of_two_sizes_from_one_corner():
    x = np.arange(25, dtype=np.float32).reshape(5, 5)
    body = """%r0 = tile.load %a_array[%c0, %c0] : memref<?x?xf32> -> !r0
              %r1 = tile.load %a_array[%c0, %c0] : memref<?x?xf32> -> !r1"""
    small, large = compute(body, [x], [((2, 2), "f32"), ((4, 4), "f32")])
    assert_same(small, x[:2, :2])
    assert_same(large, x[:4, :4])


def test_strided_view_times_the_identity():
    view = "memref<2x2xf32, strided<[?, 1]>>"
    body = f"""%half = memref.subview %a_array[0, 0] [2, 2] [1, 1] : memref<?x?xf32> to {view}
               %t = tile.load %half[%c0, %c0] : {view} -> !b
               %r0 = tile.matmul %t, %b : !b, !b -> !r0"""
    inputs = [floats([1, 2, 3, 4], [5, 6, 7, 8]), np.eye(2, dtype=np.float32)]
    assert_same(*compute(body, inputs, [((2, 2), "f32")]), [[1, 2], [5, 6]])


@pytest.mark.parametrize(
    ("kind", "x", "axes", "expected"),
    [
        ("min", np.ones((3, 3), np.float32), [0, 1], [[1]]),
        ("add", np.arange(1, 49, dtype=np.float32), [0], [1176]),
        ("add", np.ones((33, 96), np.float32), [1], [[96]] * 33),
        ("add", np.ones(4096, np.float16), [0], [4096]),
        ("max", floats(np.nan, 6, 8), [0], [np.nan]),
    ],
)
def test_reductions(kind, x, axes, expected):
    body = f"%r0 = tile.reduce {kind} %a axes {axes} : !a -> !r0"
    assert_same(*compute(body, [x], [(np.shape(expected), f"f{8 * x.itemsize}")]), expected)


def test_max_padded_with_minus_infinity():
    body = """%low = arith.constant 0xFF800000 : f32
              %t = tile.load %a_array[%c0] pad %low : memref<?xf32> -> tensor<4xf32>
              %r0 = tile.reduce max %t axes [0] : tensor<4xf32> -> !r0"""
    assert_same(*compute(body, [floats(-3, -1, -2)], [((1,), "f32")]), [-1])


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([1, 2, 3, 4], [10, -2 + 2j, -2, -2 - 2j]),
        ([1, 2, 3], [6, -1.5 + 0.75**0.5 * 1j, -1.5 - 0.75**0.5 * 1j]),
    ],
)
def test_short_transforms(x, expected):
    x = np.array(x, np.complex64)
    assert_close(*compute("%r0 = tile.fft %a : !a", [x], [(x.shape, "complex<f32>")]), expected)


def test_twenty_chained_products_with_the_identity():
    x = random((64, 64), "f32")
    names = ["%a", *(f"%p{i}" for i in range(19)), "%r0"]
    body = "\n".join(
        f"{names[i + 1]} = tile.matmul {names[i]}, %b : !a, !b -> !a" for i in range(20)
    )
    assert_same(*compute(body, [x, np.eye(64, dtype=np.float32)], [(x.shape, "f32")]), x)


@pytest.mark.parametrize("side", sized([512, 2048], [160, 256]))
def test_a_large_tile_does_not_use_the_stack(side):
    x = random((side, side), "f32")
    body = """%s = arith.mulf %a, %a : !a
              %t = tile.transpose %s [1, 0] : !a -> !a
              %r0 = arith.maximumf %s, %t : !a"""
    assert_same(*compute(body, [x], [(x.shape, "f32")]), np.maximum(x * x, (x * x).T))


def test_offsets_past_32_bits():
    """Counts the whole array or, on a GPU, the bytes from which a 32-bit offset would wrap."""
    size, step = sized((2**16, 2**16), (2**10, 2**31))
    text = f"""
    !bytes = memref<?xi8>
    !all = tensor<{size}xi8>
    tile.kernel @write(%x: !bytes, %at: index) {{
      %seven = arith.constant dense<7> : tensor<16xi8>
      tile.store %seven, %x[%at] : tensor<16xi8>, !bytes
      tile.return
    }}
    tile.kernel @count(%x: !bytes, %total: memref<1xi64>) {{
      %c0 = arith.constant 0 : index
      %step = arith.constant {step} : index
      %i = tile.block_id 0
      %first = arith.muli %i, %step : index
      %t = tile.load %x[%first] : !bytes -> !all
      %wide = arith.extui %t : !all to tensor<{size}xi64>
      %sum = tile.reduce add %wide axes [0] : tensor<{size}xi64> -> tensor<1xi64>
      tile.atomic_add %sum, %total[%c0] : tensor<1xi64>, memref<1xi64>
      tile.return
    }}
    func.func @main(%x: !bytes, %total: memref<1xi64>, %last: index) -> i8 {{
      %c1 = arith.constant 1 : index
      %blocks = arith.constant {2**31 // step + 1} : index
      tile.launch @write[%c1](%x, %last) : !bytes, index
      tile.launch @count[%blocks](%x, %total) : !bytes, memref<1xi64>
      %v = memref.load %x[%last] : !bytes
      return %v : i8
    }}"""
    done, (total,) = attempt(text, f"{2**31 + 8}xi8=0", np.zeros(1, np.int64), 2**31 + 7)
    assert (done.stdout, total) == ("7\n", 7)


def test_complex_log_of_exp_is_not_folded():
    own = tile((), "complex<f64>")
    text = f"""tile.kernel @main(%z: complex<f64>, %y: memref<complex<f64>>) {{
        %e = complex.exp %z : complex<f64>
        %l = complex.log %e : complex<f64>
        %t = tile.broadcast %l : complex<f64> -> {own}
        tile.store %t, %y[] : {own}, memref<complex<f64>>
        tile.return
    }}"""
    assert_close(*run(text, "4j", np.array(0j), grid=1), (4 - 2 * np.pi) * 1j)


def test_division_by_zero_and_by_padding():
    body = """%x = tile.load %a_array[%c0] : memref<?xi32> -> !r0
              %y = tile.load %b_array[%c0] : memref<?xi32> -> !r0
              %r0 = arith.divsi %x, %y : !r0"""
    inputs = [np.int32([6, 7, 8]), np.int32([2, 0, 4])]
    assert_same(*compute(body, inputs, [((4,), "i32")]), [3, 0, 2, 0])

"""The derivative of each tile op."""

import numpy as np
import pytest
from gradients import check, check_tiles, sum_gradients, vjp
from harness import assert_close, assert_same, random, tile, wide

COMPLEX = "complex<f64>"
BOTH = pytest.mark.parametrize("name", ["f64", COMPLEX])


def f64(*shape, seed=0):
    return random(shape, "f64", seed)


def window(whole, offsets, shape, pad=0):
    """What a load or a slice reads."""
    margin = 20
    padded = np.pad(whole, margin, constant_values=pad)
    extents = (1,) * (whole.ndim - len(shape)) + shape
    index = tuple(slice(margin + o, margin + o + n) for o, n in zip(offsets, extents, strict=True))
    return padded[index].reshape(shape)


def constants(offsets):
    lines = [f"%o{i} = arith.constant {o} : index" for i, o in enumerate(offsets)]
    return "\n".join(lines), ", ".join(f"%o{i}" for i in range(len(offsets)))


@BOTH
@pytest.mark.parametrize(
    ("source", "result"), [((), (3, 5)), ((5,), (3, 5)), ((3, 1), (2, 3, 5)), ((1, 1), (3, 33))]
)
def test_broadcast(source, result, name):
    body = "%r0 = tile.broadcast %a : !a -> !r0"
    check_tiles(body, lambda a: np.broadcast_to(a, result), random(source, name))


@BOTH
def test_extract_and_broadcast_a_scalar(name):
    body = f"""%s = tile.extract %a[%c1, %c2] : !a -> {name}
               %r0 = tile.broadcast %s : {name} -> !r0"""
    check_tiles(body, lambda a: np.full((3, 5), a[1, 2]), random((2, 3), name))


@pytest.mark.parametrize("order", [(0, 2, 1), (2, 0, 1), (1, 2, 0)])
def test_transpose(order):
    body = f"%r0 = tile.transpose %a {list(order)} : !a -> !r0"
    check_tiles(body, lambda a: a.transpose(order), f64(2, 3, 5))


def test_reshape():
    check_tiles("%r0 = tile.reshape %a : !a -> !r0", lambda a: a.reshape(5, 6), f64(2, 3, 5))


@BOTH
@pytest.mark.parametrize(
    ("offsets", "shape"), [((1, 2), (2, 3)), ((-1, 4), (3, 5)), ((2, -2), (4,)), ((7, 0), (4,))]
)
@pytest.mark.parametrize("op", ["slice %a", "load %a_array"])
def test_reading_with_a_pad(op, offsets, shape, name):
    lines, at = constants(offsets)
    source = "!a" if "slice" in op else f"memref<?x?x{name}>"
    body = f"""{lines}
               %pad = tile.extract %b[] : !b -> {name}
               %r0 = tile.{op}[{at}] pad %pad : {source} -> !r0"""
    inputs = random((4, 7), name), random((), name)
    check_tiles(body, lambda a, pad: window(a, offsets, shape, pad), *inputs)


def test_extract_outside_gives_the_pad_its_gradient():
    body = """%pad = tile.extract %b[] : !b -> f64
              %s = tile.extract %a[%c3] pad %pad : !a -> f64
              %r0 = tile.broadcast %s : f64 -> !r0"""
    da, dpad = sum_gradients(body, [[1, 2, 3], 4], [((2,), "f64")])
    assert_same(da, [0, 0, 0])
    assert_same(dpad, 2)


@pytest.mark.parametrize("offsets", [(1, 2), (-1, 5), (9, 0)])
def test_update(offsets):
    def reference(old, new):
        inside = window(np.ones_like(new), [-o for o in offsets], old.shape)
        return np.where(inside, window(new, [-o for o in offsets], old.shape), old)

    lines, at = constants(offsets)
    check_tiles(
        f"{lines}\n%r0 = tile.update %b, %a[{at}] : !b, !a", reference, f64(4, 7), f64(2, 3)
    )


@pytest.mark.parametrize("axes", [(0,), (2,), (0, 2), (0, 1, 2)])
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("add", "f64"),
        ("mul", "f64"),
        ("max", "f64"),
        ("min", "f64"),
        ("add", COMPLEX),
        ("mul", COMPLEX),
    ],
)
def test_reduce(kind, name, axes):
    function = {"add": np.sum, "mul": np.prod, "max": np.max, "min": np.min}[kind]
    body = f"%r0 = tile.reduce {kind} %a axes {list(axes)} : !a -> !r0"
    x = 1 + random((3, 2, 7), name) / 4
    check_tiles(body, lambda a: function(a, axis=axes, keepdims=True), x)


@pytest.mark.parametrize("extent", [2, 7, 33])
def test_reduce_with_a_region_that_captures_a_scalar(extent):
    body = """%k = tile.extract %b[] : !b -> f64
              %r0 = tile.reduce %a axes [1] : !a -> !r0 (%x, %y) {
                %kx = arith.mulf %k, %x : f64
                %ky = arith.mulf %k, %y : f64
                %ex = math.exp %kx : f64
                %ey = math.exp %ky : f64
                %sum = arith.addf %ex, %ey : f64
                %log = math.log %sum : f64
                %soft = arith.divf %log, %k : f64
                tile.yield %soft : f64
              }"""

    def reference(a, k):
        return np.log(np.exp(k * a).sum(axis=1, keepdims=True)) / k

    check_tiles(body, reference, f64(3, extent), np.array(1.5))


def test_a_nan_takes_the_gradient_of_a_maximum():
    body = "%r0 = tile.reduce max %a axes [0] : !a -> !r0"
    (gradient,) = sum_gradients(body, [[1, np.nan, 5]], [((1,), "f64")])
    assert_same(gradient, [0, 1, 0])


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize(
    "names", [("f64", "f64"), (COMPLEX, COMPLEX), ("f64", COMPLEX), (COMPLEX, "f64"), ("i8", "f64")]
)
def test_matmul(names, batch):
    a, b = random((*batch, 3, 10), names[0]), random((*batch, 10, 7), names[1])
    acc = random((*batch, 3, 7), COMPLEX if COMPLEX in names else "f64")
    body = "%r0 = tile.matmul %a, %b, %c : !a, !b -> !r0"
    check_tiles(body, lambda a, b, c: a @ b + c, a, b, acc)


def test_matmul_of_a_tile_with_its_own_transpose():
    body = f"""%t = tile.transpose %a [1, 0] : !a -> {tile((5, 3), "f64")}
               %r0 = tile.matmul %a, %t : !a, {tile((5, 3), "f64")} -> !r0"""
    check_tiles(body, lambda a: a @ a.T, f64(3, 5))


@pytest.mark.parametrize(
    "names", [("f32", "f16", "f64"), ("f16", "f16", "f16"), ("bf16", "f64", "f32")]
)
def test_mixed_precision_matmul(names):
    a, b = random((5, 33), names[0]), random((33, 10), names[1])
    c, seed = random((5, 10), names[2]), random((5, 10), names[2], 1)
    types = [f"memref<?x?x{name}>" for name in names]
    tiles = [tile(x.shape, name) for x, name in zip((a, b, c), names, strict=True)]
    program = f"""
        tile.kernel @main(%A: {types[0]}, %B: {types[1]}, %C: {types[2]}) {{
          %c0 = arith.constant 0 : index
          %a = tile.load %A[%c0, %c0] : {types[0]} -> {tiles[0]}
          %b = tile.load %B[%c0, %c0] : {types[1]} -> {tiles[1]}
          %c = tile.matmul %a, %b : {tiles[0]}, {tiles[1]} -> {tiles[2]}
          tile.store %c, %C[%c0, %c0] : {tiles[2]}, {types[2]}
          tile.return
        }}"""
    _, (da, db) = vjp(program, a, b, c, cotangents={2: seed}, wanted=[0, 1], grid="1")
    assert (da.dtype, db.dtype) == (a.dtype, b.dtype)
    assert_close(da, wide(seed) @ wide(b).T, scale=np.abs(wide(seed)) @ np.abs(wide(b).T))
    assert_close(db, wide(a).T @ wide(seed), scale=np.abs(wide(a).T) @ np.abs(wide(seed)))


@pytest.mark.parametrize("length", [1, 12, 37])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("inverse", [False, True])
def test_fft(inverse, axis, length):
    def reference(x):
        return np.fft.ifft(x, axis=axis, norm="forward") if inverse else np.fft.fft(x, axis=axis)

    body = f"%r0 = tile.fft {'inverse' if inverse else ''} %a axis {axis} : !a"
    check_tiles(body, reference, random((length, 3) if axis == 0 else (3, length), COMPLEX))


def test_map_with_several_results_and_a_captured_scalar():
    body = """%k = tile.extract %c[] : !c -> f64
              %r0, %r1, %r2 = tile.map (%x = %a, %y = %b) : !a, !b -> !a, !a, !a {
                %kx = arith.mulf %k, %x : f64
                %e = math.exp %kx : f64
                %p = arith.mulf %e, %y : f64
                tile.yield %e, %p, %k : f64, f64, f64
              }"""

    def reference(a, b, k):
        return np.exp(k * a), np.exp(k * a) * b, np.full_like(a, k)

    check_tiles(body, reference, f64(3, 33), f64(3, 33, seed=1), np.array(0.7))


@BOTH
@pytest.mark.parametrize("op", ["store", "atomic_add"])
def test_writes_that_stick_out_of_the_array(op, name):
    program = f"""
        tile.kernel @main(%x: memref<?x?x{name}>, %y: memref<?x?x{name}>) {{
          %c0 = arith.constant 0 : index
          %c2 = arith.constant 2 : index
          %before = arith.constant -1 : index
          %t = tile.load %x[%c0, %c0] : memref<?x?x{name}> -> tensor<3x5x{name}>
          tile.{op} %t, %y[%before, %c2] : tensor<3x5x{name}>, memref<?x?x{name}>
          tile.return
        }}"""

    def reference(x, y):
        y[:2, 2:] = x[1:, :3] + (y[:2, 2:] if op == "atomic_add" else 0)

    check(program, reference, random((3, 5), name), random((4, 5), name), grid="1")


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_half_gradients_are_summed_in_f32(name):
    program = f"""
        tile.kernel @main(%w: memref<?x{name}>, %y: memref<?x?x{name}>) {{
          %c0 = arith.constant 0 : index
          %i = tile.block_id 0
          %t = tile.load %w[%c0] : memref<?x{name}> -> tensor<4x{name}>
          tile.store %t, %y[%i, %c0] : tensor<4x{name}>, memref<?x?x{name}>
          tile.return
        }}"""
    arrays = random((3,), name), random((4096, 3), name)
    _, (dw,) = vjp(program, *arrays, cotangents={1: 1}, wanted=[0], grid="4096")
    assert_same(dw, [4096] * 3)

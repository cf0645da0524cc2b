"""tile.reduce."""

import numpy as np
import pytest
from harness import (
    COMPLEX,
    EXTENTS,
    INTEGERS,
    TYPES,
    assert_close,
    assert_same,
    compute,
    memref,
    random,
    run,
    tile,
    tile_of,
    wide,
)

LAYOUTS = [
    *(((n,), [0]) for n in [*EXTENTS, 1000]),
    *(((m, n), [1]) for m, n in [(33, 10), (3, 128), (128, 3), (10, 33), (40, 70)]),
    *(((m, n), [0]) for m, n in [(33, 10), (3, 128), (128, 3), (10, 133), (10, 1)]),
    ((10, 33), [0, 1]),
    ((10, 33), []),
    ((3, 10, 33), [1]),
    ((3, 10, 33), [2, 0]),
    ((3, 20, 10), [2]),
    ((3, 2, 10, 3), [0, 2]),
    ((3, 2, 10, 3), [1, 3]),
]
MIXED = [((3, 133), [1]), ((33, 10), [1]), ((10, 33), [0])]
REFERENCES = {"add": np.sum, "mul": np.prod, "max": np.max, "min": np.min}


def reduce(x, name, axes, how="", region=""):
    shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
    body = f"%r0 = tile.reduce {how} %a axes {axes} : !a -> !r0 {region}"
    return compute(body, [x], [(shape, name)])[0]


@pytest.mark.parametrize(
    ("shape", "axes", "name", "kind"),
    [
        *((*layout, "f32", kind) for layout in LAYOUTS for kind in ("add", "max")),
        *(
            (*layout, name, kind)
            for layout in MIXED
            for name in TYPES
            for kind in REFERENCES
            if name not in COMPLEX or kind in ("add", "mul")
        ),
    ],
)
def test_kinds(shape, axes, name, kind):
    x = random(shape, name)
    options = {"axis": tuple(axes), "keepdims": True}
    if name in INTEGERS:
        # As a signed integer, true is -1.
        signed = -x.astype(np.int64) if name == "i1" else x.astype(np.int64) | (kind == "mul")
        x = signed.astype(x.dtype)
        expected = REFERENCES[kind](signed, **options)
        expected = expected % 2 if name == "i1" else expected.astype(x.dtype)
        assert_same(reduce(x, name, axes, kind), expected)
        return
    if kind == "mul":
        x = (1 + wide(x) / 20).astype(x.dtype)
    actual, expected = reduce(x, name, axes, kind), REFERENCES[kind](wide(x), **options)
    # Half precision is rounded once, at the end.
    if kind == "add":
        assert_close(actual, expected, 1 if "16" in name else 4, np.abs(wide(x)).sum(**options))
    elif kind == "mul":
        assert_close(actual, expected, 1.1 if "16" in name else 60)
    else:
        assert_same(actual, expected)


@pytest.mark.parametrize("axes", [[0], [1], [0, 1]])
@pytest.mark.parametrize(("width", "columns"), [(10, 7), (33, 32), (301, 1), (301, 200)])
def test_padding_of_short_rows_is_reduced_too(axes, width, columns):
    x = random((20, columns), "i32")
    padded = np.pad(x, ((0, 0), (0, width - columns)), constant_values=7)
    expected = padded.sum(axis=tuple(axes), keepdims=True, dtype=np.int32)
    body = f"""%pad = arith.constant 7 : i32
        %t = tile.load %a_array[%c0, %c0] pad %pad : memref<?x?xi32> -> tensor<20x{width}xi32>
        %r0 = tile.reduce add %t axes {axes} : tensor<20x{width}xi32> -> !r0"""
    assert_same(*compute(body, [x], [(expected.shape, "i32")]), expected)


@pytest.mark.parametrize("name", ["i32", "f64", "complex<f32>"])
@pytest.mark.parametrize("width", [1024, 1101])
@pytest.mark.parametrize(
    "columns", [(1, 1, 1), (600, 64, 300), (64, 961, 300), (0, 300, 700), (960, 960, 960)]
)
def test_long_rows_that_end_in_different_places(name, width, columns):
    """Past the last of their ends, the loop reads no array and writes none."""
    x, y, z = ((random((2, n), "i8", n) // 16).astype(TYPES[name]) for n in columns)
    pad, sums = np.array(3, x.dtype), np.zeros((2, 1), x.dtype)
    rows, array = tile((2, width), name), memref(x)
    add = "complex.add" if name in COMPLEX else "arith.addi" if name in INTEGERS else "arith.addf"
    text = f"""tile.kernel @main(%x: {array}, %y: {array}, %z: {array}, %sums: {array},
                                 %pad: {name}) {{
        %c0 = arith.constant 0 : index
        %t = tile.load %x[%c0, %c0] pad %pad : {array} -> {rows}
        %u = tile.load %y[%c0, %c0] : {array} -> {rows}
        %both = tile.map (%a = %t, %b = %u) : {rows}, {rows} -> {rows} {{
          %c = {add} %a, %b : {name}
          tile.yield %c : {name}
        }}
        tile.store %both, %z[%c0, %c0] : {rows}, {array}
        %sum = tile.reduce add %both axes [1] : {rows} -> {tile_of(sums)}
        tile.store %sum, %sums[%c0, %c0] : {tile_of(sums)}, {array}
        tile.return
    }}"""
    *_, z, sums, _ = run(text, x, y, z, sums, pad, grid=1)
    expected = np.full((2, width), pad)
    expected[:, : columns[0]] = x
    expected[:, : columns[1]] += y
    assert_same(z, expected[:, : columns[2]])
    assert_same(sums, expected.sum(axis=1, keepdims=True, dtype=x.dtype))


@pytest.mark.parametrize("name", INTEGERS)
@pytest.mark.parametrize("kind", ["max", "min"])
def test_unsigned(name, kind):
    x = random((20, 3), name)
    unsigned = x.view(f"u{x.itemsize}")
    expected = REFERENCES[kind](unsigned, axis=1, keepdims=True).view(x.dtype)
    assert_same(reduce(x, name, [1], f"{kind} unsigned"), expected)


@pytest.mark.parametrize("name", ["f16", "bf16", "f32", "f64"])
@pytest.mark.parametrize("kind", ["max", "min"])
@pytest.mark.parametrize("axis", [0, 1])
def test_nan_propagates_from_every_position(name, kind, axis):
    x = random((140, 140), name)
    np.fill_diagonal(x[:-1, :-1], np.nan)
    expected = REFERENCES[kind](wide(x), axis=axis, keepdims=True)
    assert_same(reduce(x, name, [axis], kind), expected)


@pytest.mark.parametrize(("shape", "axes"), LAYOUTS)
def test_region_with_no_identity_of_zero(shape, axes):
    x = random(shape, "i32") | 1
    region = "(%p, %q) { %s = arith.muli %p, %q : i32  tile.yield %s : i32 }"
    expected = x.prod(axis=tuple(axes), keepdims=True, dtype=np.int32)
    assert_same(reduce(x, "i32", axes, region=region), expected)


@pytest.mark.parametrize(("shape", "axes"), MIXED)
def test_region_with_a_loop(shape, axes):
    x = 6 * np.random.default_rng(0).choice([4, 8, 20, 36], shape).astype(np.int64)
    region = """(%p, %q) {
        %zero = arith.constant 0 : i64
        %gcd:2 = scf.while (%u = %p, %v = %q) : (i64, i64) -> (i64, i64) {
          %more = arith.cmpi ne, %v, %zero : i64
          scf.condition(%more) %u, %v : i64, i64
        } do {
        ^bb0(%u: i64, %v: i64):
          %rest = arith.remsi %u, %v : i64
          scf.yield %v, %rest : i64, i64
        }
        tile.yield %gcd#0 : i64
    }"""
    expected = np.gcd.reduce(x, axis=axes[0], keepdims=True)
    assert_same(reduce(x, "i64", axes, region=region), expected)


@pytest.mark.parametrize(("shape", "axes"), MIXED)
def test_region_on_complex_numbers(shape, axes):
    x = random(shape, "complex<f64>")
    region = """(%p, %q) {
        %m = complex.abs %p : complex<f64>
        %n = complex.abs %q : complex<f64>
        %larger = arith.cmpf ogt, %m, %n : f64
        %s = arith.select %larger, %p, %q : complex<f64>
        tile.yield %s : complex<f64>
    }"""
    expected = np.take_along_axis(x, np.abs(x).argmax(axes[0], keepdims=True), axes[0])
    assert_same(reduce(x, "complex<f64>", axes, region=region), expected)


@pytest.mark.parametrize(("shape", "axes"), LAYOUTS)
def test_a_map_that_is_both_reduced_and_stored(shape, axes):
    x = random(shape, "f64")
    expected = np.exp(x).sum(axis=tuple(axes), keepdims=True)
    body = f"""%r1 = math.exp %a : !a
               %r0 = tile.reduce add %r1 axes {axes} : !a -> !r0"""
    sums, powers = compute(body, [x], [(expected.shape, "f64"), (shape, "f64")])
    assert_close(sums, expected, 16)
    assert_close(powers, np.exp(x), 8)


def test_a_map_of_no_tiles():
    a = random((1,), "f32")
    body = """%x = tile.extract %a[%c0] : !a -> f32
        %a40 = arith.constant dense<1.0> : tensor<64x40xf32>
        %all = tile.map (%unused = %a40) : tensor<64x40xf32> -> tensor<64x40xf32> {
          %y = arith.negf %x : f32
          tile.yield %y : f32
        }
        %r0 = tile.reduce max %all axes [1] : tensor<64x40xf32> -> !r0"""
    (tops,) = compute(body, [a], [((64, 1), "f32")])
    assert_same(tops, np.full((64, 1), -a[0]))

"""Scans, searches, sorts and reductions of several tiles, with their gradients."""

import ml_dtypes
import numpy as np
import pytest
from gradients import check_tiles, sum_gradients
from harness import FLOATS, INTEGERS, TYPES, assert_close, assert_same, compute, random, sized, wide

RUNNING = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
ALONG = [
    ((1,), 0),
    ((16,), 0),
    ((37,), 0),
    ((300,), 0),
    ((5, 33), 1),
    ((33, 5), 0),
    ((3, 18, 4), 1),
]


def scan(kind, x, axis, reverse=False, identity=None):
    x = np.flip(x, axis) if reverse else x
    y = RUNNING[kind].accumulate(x, axis, dtype=x.dtype)
    if identity is not None:
        y = np.roll(y, 1, axis)
        np.moveaxis(y, axis, 0)[0] = identity
    return np.flip(y, axis) if reverse else y


@pytest.mark.parametrize(("shape", "axis"), [*ALONG, ((4, 1024), 1)])
def test_sums_in_each_direction(shape, axis):
    x = random(shape, "i32")
    forms = ["", "exclusive", "reverse", "reverse exclusive"]
    body = "\n".join(f"%r{i} = tile.scan add {f} %a axis {axis} : !a" for i, f in enumerate(forms))
    for form, y in zip(forms, compute(body, [x], [(shape, "i32")] * 4), strict=True):
        assert_same(y, scan("add", x, axis, "reverse" in form, 0 if "exclusive" in form else None))


@pytest.mark.parametrize("name", [n for n in TYPES if n != "i1"])
def test_each_kind_of_scan(name):
    x = random((3, 21), name)
    kinds = list(RUNNING)[: 2 if "complex" in name else 4]
    body = "\n".join(f"%r{i} = tile.scan {k} exclusive %a axis 1 : !a" for i, k in enumerate(kinds))
    is_integer = name in INTEGERS
    limits = (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if is_integer else (-np.inf, np.inf)
    results = compute(body, [x], [(x.shape, name)] * len(kinds))
    for kind, identity, y in zip(kinds, (0, 1, *limits), results, strict=False):
        expected = scan(kind, x if is_integer else wide(x), 1, identity=identity)
        if is_integer or kind in ("max", "min"):
            assert_same(y, expected)
        else:
            assert_close(y, expected, 32, np.abs(expected).max())


def test_a_scan_of_f16_sums_in_f32():
    (y,) = compute(
        "%r0 = tile.scan add %a axis 0 : !a", [np.ones(4096, np.float16)], [((4096,), "f16")]
    )
    assert_same(y, np.arange(1, 4097).astype(np.float16))


def test_a_running_maximum_keeps_nan_and_can_be_unsigned():
    x, n = np.float32([1, 3, np.nan, 9]), np.int8([1, -1, 5, 0])
    body = """%r0 = tile.scan max %a axis 0 : !a
              %r1 = tile.scan max unsigned %b axis 0 : !b"""
    y, m = compute(body, [x, n], [((4,), "f32"), ((4,), "i8")])
    assert_same(y, [1, 3, np.nan, np.nan])
    assert_same(m, [1, -1, -1, -1])


@pytest.mark.parametrize("form", ["", "reverse exclusive"])
@pytest.mark.parametrize("kind", RUNNING)
def test_the_gradient_of_a_scan(kind, form):
    x = random((2, 19), "f64")
    x[0, 4] *= kind != "mul"
    identity = "identity %first" if form else ""
    body = f"""%first = tile.extract %a[%c1, %c1] : !a -> f64
               %r0 = tile.scan {kind} {form} %a axis 1 {identity} : !a"""
    check_tiles(body, lambda a: scan(kind, a, 1, bool(form), a[1, 1] if form else None), x)


def test_ties_in_a_running_maximum_share_evenly():
    (g,) = sum_gradients("%r0 = tile.scan max %a axis 0 : !a", [[5, 1, 5, 5]], [((4,), "f64")])
    assert_close(g, [2 + 1 / 2 + 1 / 3, 0, 1 / 2 + 1 / 3, 1 / 3])


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("name", ["f64", "complex<f64>"])
def test_a_linear_recurrence(name, reverse):
    mul, add = ("arith.mulf", "arith.addf") if name == "f64" else ("complex.mul", "complex.add")
    body = f"""%r0, %r1 = tile.scan {"reverse" * reverse} %a, %b axis 0 : !a, !b (%p, %h, %q, %x) {{
                 %decay = {mul} %p, %q : {name}
                 %kept = {mul} %q, %h : {name}
                 %sum = {add} %kept, %x : {name}
                 tile.yield %decay, %sum : {name}, {name}
               }}"""

    def function(a, b):
        h, state = np.empty_like(b), 0
        for i in range(len(a))[:: -1 if reverse else 1]:
            h[i] = state = a[i] * state + b[i]
        return scan("mul", a, 0, reverse), h

    check_tiles(body, function, random((37, 2), name) * 0.7, random((37, 2), name, 1))


def test_a_region_that_would_not_end_on_padding():
    # Euclid's algorithm by subtraction never ends for zero.
    body = """%r0 = tile.scan %a axis 1 : !a (%m, %n) {
                %gcd:2 = scf.while (%x = %m, %y = %n) : (i32, i32) -> (i32, i32) {
                  %differ = arith.cmpi ne, %x, %y : i32
                  scf.condition(%differ) %x, %y : i32, i32
                } do {
                ^bb0(%x: i32, %y: i32):
                  %low = arith.minsi %x, %y : i32
                  %high = arith.maxsi %x, %y : i32
                  %rest = arith.subi %high, %low : i32
                  scf.yield %low, %rest : i32, i32
                }
                tile.yield %gcd#0 : i32
              }"""
    x = np.int32(2 ** np.linspace(6, 0, 3 * 21).astype(int) * 3).reshape(3, 21)
    assert_same(compute(body, [x], [(x.shape, "i32")])[0], np.gcd.accumulate(x, 1))


@pytest.mark.parametrize(("shape", "axes"), [((1,), [0]), ((5, 37), [1]), ((6, 3, 7), [0, 2])])
def test_a_reduction_of_several_tiles(shape, axes):
    body = f"""%r0, %r1, %r2 = tile.reduce %a, %b, %c axes {axes} : !a, !b, !c -> !r0, !r1, !r2
                   (%x0, %y0, %n0, %x1, %y1, %n1) {{
                 %first = arith.cmpf ogt, %x0, %x1 : f64
                 %x = arith.select %first, %x0, %x1 : f64
                 %y = arith.mulf %y0, %y1 : f64
                 %n = arith.xori %n0, %n1 : i32
                 tile.yield %x, %y, %n : f64, f64, i32
               }}"""

    def function(*tiles):
        kinds = np.maximum, np.multiply, np.bitwise_xor
        return tuple(
            k.reduce(t, tuple(axes), keepdims=True) for k, t in zip(kinds, tiles, strict=True)
        )

    check_tiles(body, function, random(shape, "f64"), random(shape, "f64", 1), random(shape, "i32"))


def search(x, axis, options=""):
    shape = [1 if axis in (None, a) else n for a, n in enumerate(x.shape)]
    along = "" if axis is None else f"axis {axis}"
    body = f"""%r0 = tile.argmax {options} %a {along} : !a -> !r0
               %r1 = tile.argmin {options} %a {along} : !a -> !r1"""
    return compute(body, [x], [(shape, "i32"), (shape, "i64")])


def assert_found(results, x, axis):
    for result, find in zip(results, (np.argmax, np.argmin), strict=True):
        assert_same(result, find(x, axis, keepdims=True))


@pytest.mark.parametrize(("shape", "axis"), [*ALONG, ((7, 9), None), ((), None)])
def test_the_first_extreme_wins(shape, axis):
    x = np.asarray(np.round(random(shape, "f32")))
    assert_found(search(x, axis), x, axis)


@pytest.mark.parametrize("name", [*FLOATS, "i8", "i64"])
def test_searches_of_each_type(name):
    x = random((4, 40), name)
    if name in FLOATS:
        x[0, [7, 30]], x[1], x[2, 5] = np.nan, -np.inf, np.inf
        assert_found(search(x, 1), wide(x), 1)
    else:
        assert_found(search(x, 1, "unsigned"), x.view(f"u{x.itemsize}"), 1)


def test_nan_is_the_extreme():
    body = """%r0 = tile.reduce max %a axes [0] : !a -> !r0
              %r1 = tile.argmax %a axis 0 : !a -> !r1"""
    top, at = compute(body, [np.float32([np.nan, 6, 8])], [((1,), "f32"), ((1,), "i32")])
    assert np.isnan(top[0]) and at[0] == 0


def test_a_gradient_through_a_search():
    body = """%best = tile.argmax %a axis 1 : !a -> tensor<4x1xi32>
              %r0 = tile.gather %b[%c0, %best] : !b[index, tensor<4x1xi32>] -> !r0"""
    x, y = random((4, 9), "f64"), random((4, 9), "f64", 1)
    check_tiles(body, lambda a, b: np.take_along_axis(b, a.argmax(1, keepdims=True), 1), x, y)


def get_order(keys, axis, descending):
    if not descending:
        return np.argsort(keys, axis, stable=True)
    return keys.shape[axis] - 1 - np.flip(np.argsort(np.flip(keys, axis), axis, stable=True), axis)


def check_sort(keys, axis, options="", comparable=None):
    body = f"""%at = tile.iota {axis} : !r1
               %r0, %r1 = tile.sort {options} %a, %at axis {axis} : !a, !r1"""
    name = next(n for n, t in TYPES.items() if t == keys.dtype)
    ranked, order = compute(body, [keys], [(keys.shape, name), (keys.shape, "i32")])
    comparable = keys if comparable is None else comparable
    assert_same(order, get_order(comparable, axis, "descending" in options))
    assert ranked.tobytes() == np.take_along_axis(keys, order, axis).tobytes()


@pytest.mark.parametrize(("shape", "axis"), [*ALONG, ((2,), 0), ((32, 8), 1), ((2, 256), 1)])
def test_sorting_is_stable(shape, axis):
    check_sort(np.round(random(shape, "f32") * 3), axis, "descending" * (shape[0] % 2))


def test_a_long_sort():
    check_sort(random((sized(5000, 1024),), "f32"), 0)


@pytest.mark.parametrize("options", ["", "descending"])
@pytest.mark.parametrize("name", [*FLOATS, *INTEGERS])
def test_keys_of_each_type(name, options):
    keys = random((2, 23), name)
    keys[1, 10:] = keys[1, :13]
    if name in FLOATS:
        keys[0, :9] = np.nan, 0.0, -0.0, np.inf, -np.inf, -np.nan, 0.0, np.nan, -0.0
        check_sort(keys, 1, options, wide(keys))
    elif name == "i1" or options:
        check_sort(keys, 1, f"unsigned {options}", keys.view(f"u{keys.itemsize}"))
    else:
        keys[0, :2] = np.iinfo(keys.dtype).max, np.iinfo(keys.dtype).min
        check_sort(keys, 1)


def test_the_gradient_of_a_sort():
    def function(keys, values, numbers):
        return tuple(np.take_along_axis(t, keys.argsort(1), 1) for t in (keys, values, numbers))

    tiles = random((3, 11), "f64"), random((3, 11), "complex<f64>"), random((3, 11), "i32")
    check_tiles("%r0, %r1, %r2 = tile.sort %a, %b, %c : !a, !b, !c", function, *tiles)


@pytest.mark.parametrize("name", ["i1", "f16", "f64", "complex<f32>"])
@pytest.mark.parametrize("axis", [0, 1])
def test_concat_and_flip(axis, name):
    parts = [random((n, 19) if axis == 0 else (3, n), name, n) for n in (1, 18, 2)]
    joined = np.concatenate(parts, axis)
    body = f"""%r0 = tile.concat %a, %b, %c axis {axis} : !a, !b, !c -> !r0
               %r1 = tile.flip %r0 axis {axis} : !r0
               %r2 = tile.concat %c, %b, %a axis {axis} : !c, !b, !a -> !r2"""
    results = compute(body, parts, [(joined.shape, name)] * 3)
    assert_same(results[0], joined)
    assert_same(results[1], np.flip(joined, axis))
    assert_same(results[2], np.concatenate(parts[::-1], axis))


def test_the_gradients_of_concat_flip_and_straight_through():
    body = """%mirrored = tile.flip %a axis 1 : !a
              %r0 = tile.concat %a, %b, %mirrored axis 1 : !a, !b, !a -> !r0"""
    a, b = random((2, 5), "f64"), random((2, 3), "f64")
    check_tiles(body, lambda a, b: np.hstack([a, b, a[:, ::-1]]), a, b)
    body = """%rounded = math.round %a : !a
              %q = tile.straight_through %rounded, %a : !a
              %r0 = arith.mulf %q, %q : !a"""
    assert_same(sum_gradients(body, [[0.2, 2.7]], [((2,), "f64")])[0], [0, 6])


@pytest.mark.parametrize("name", FLOATS)
def test_searches_among_neighbouring_floats(name):
    info = ml_dtypes.finfo(TYPES[name])
    sizes = [0.0, info.smallest_subnormal, info.smallest_normal, 1, 1 + info.eps, info.max, np.inf]
    values = np.array([*sizes, *(-size for size in sizes), np.nan], TYPES[name])
    pairs = np.stack(np.meshgrid(values, values), -1).reshape(-1, 2)
    assert_found(search(pairs, 1), wide(pairs), 1)


def test_a_map_that_is_used_between_its_scan_and_the_store_of_that():
    a = random((40,), "i32")
    body = """%x = arith.muli %a, %a : !a
        %r1 = tile.scan max %x axis 0 : !a
        %r0 = arith.xori %x, %a : !a"""
    mixed, tops = compute(body, [a], [((40,), "i32")] * 2)
    assert_same(mixed, (a * a) ^ a)
    assert_same(tops, np.maximum.accumulate(a * a))

"""Gathers, scatters, atomics and masks, on arrays and on tiles, with their gradients."""

import numpy as np
import pytest
from gradients import check, check_tiles, sum_gradients, vjp
from harness import (
    TYPES,
    assert_close,
    assert_same,
    compute,
    element,
    failure,
    memref,
    random,
    run,
    tile,
    tile_of,
    wide,
)

COMBINE = {
    "add": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
# The extents of what is indexed, of the tile, and each index: an offset, or a tile's shape.
PATTERNS = {
    "flat": ((10,), (33,), [(33,)]),
    "flat to a matrix": ((50,), (5, 7), [(5, 7)]),
    "rows": ((6, 40), (9, 33), [(9, 1), 3]),
    "ragged rows": ((6, 20), (9, 33), [(9, 1), -2]),
    "columns": ((6, 20), (7, 10), [-1, (10,)]),
    "along rows": ((4, 6), (4, 19), [0, (4, 19)]),
    "outer": ((5, 6), (8, 3), [(8, 1), (3,)]),
    "a plane": ((3, 5, 6), (4, 8), [2, (4, 8), 1]),
    "a column": ((9, 4), (20, 1), [(20, 1), 2]),
    "one place": ((4,), (3, 5), [(1,)]),
    "rank 0": ((4,), (), [()]),
    "offsets": ((7, 30), (5, 37), [3, -4]),
}


class Access:
    """A kernel's pieces for one pattern, and the same in NumPy."""

    def __init__(self, pattern, name, masked=False, integer="i32"):
        extents, self.shape, specs = PATTERNS[pattern]
        generator = np.random.default_rng(len(pattern))
        self.whole = random(extents, name)
        self.value = random(self.shape, name, 1)
        self.tiles = {"mask": np.asarray(generator.random(self.shape) < 0.7)} if masked else {}
        self.lines, types, coordinates = [], [], []
        grid = np.indices(self.shape)
        for axis, (spec, extent) in enumerate(zip(specs, extents, strict=True)):
            if isinstance(spec, int):
                self.lines.append(f"%i{axis} = arith.constant {spec} : index")
                types.append("index")
                walked = axis - len(extents) + len(self.shape)
                coordinates.append(spec + (grid[walked] if walked >= 0 else 0))
            else:
                low, high = (-2, extent + 2) if np.prod(spec) > 1 else (0, extent)
                index = np.asarray(generator.integers(low, high, spec)).astype(TYPES[integer])
                self.tiles[f"i{axis}"] = index
                types.append(tile_of(index))
                coordinates.append(index)
        coordinates = [np.broadcast_to(c, self.shape) for c in coordinates]
        self.present = np.all(
            [(c >= 0) & (c < n) for c, n in zip(coordinates, extents, strict=True)], 0
        ) & self.tiles.get("mask", True)
        self.places = tuple(c[self.present] for c in coordinates)
        self.address = f"[{', '.join(f'%i{a}' for a in range(len(specs)))}]"
        self.address += " mask %mask" * masked
        self.types = f"[{', '.join(types)}]"

    def gather(self, whole, pad=0):
        result = np.full(self.shape, pad, whole.dtype)
        result[self.present] = whole[self.places]
        return result

    def scatter(self, kind, whole, value):
        for place, x in zip(zip(*self.places, strict=True), value[self.present], strict=True):
            whole[place] = COMBINE[kind](whole[place], x) if kind else x

    def program(self, body, on_tile):
        """`body` has %whole of type !whole, and %value. A %new or a %got is stored."""
        arrays = {"whole": self.whole, "value": self.value} | self.tiles
        arrays["got"] = np.zeros_like(self.value)

        def place(name):
            return f"%{name}_array[{', '.join(['%c0'] * arrays[name].ndim)}]"

        lines = [f"!whole = {tile_of(self.whole) if on_tile else memref(self.whole)}"]
        lines += [f"!moved = {tile_of(self.value)}"]
        parameters = ", ".join(f"%{n}_array: {memref(a)}" for n, a in arrays.items())
        lines += [f"tile.kernel @main({parameters}) {{", "%c0 = arith.constant 0 : index"]
        lines += self.lines
        for name in ["whole"] * on_tile + ["value", *self.tiles]:
            array = arrays[name]
            lines.append(f"%{name} = tile.load {place(name)} : {memref(array)} -> {tile_of(array)}")
        lines.append(body if on_tile else body.replace("%whole", "%whole_array"))
        for result, name in (("new", "whole"), ("got", "got")):
            if f"%{result} =" in body:
                types = f"{tile_of(arrays[name])}, {memref(arrays[name])}"
                lines.append(f"tile.store %{result}, {place(name)} : {types}")
        return "\n".join([*lines, "tile.return }"]), list(arrays.values())

    def gather_program(self, on_tile, pad=""):
        body = f"%got = tile.gather %whole{self.address} {'pad %pad' if pad else ''}"
        return self.program(f"{pad}\n{body} : !whole{self.types} -> !moved", on_tile)

    def scatter_program(self, kind, on_tile):
        body = f"tile.scatter {kind} %value, %whole{self.address} : !moved, !whole{self.types}"
        return self.program(f"%new = {body} -> !whole" if on_tile else body, on_tile)

    def atomic_program(self, kind):
        body = f"%got = tile.atomic {kind} %value, %whole{self.address}"
        return self.program(f"{body} : !moved, !whole{self.types}", on_tile=False)


on_both = pytest.mark.parametrize("on_tile", [False, True], ids=["array", "tile"])


def is_masked(pattern):
    return pattern in ("offsets", "ragged rows", "flat to a matrix", "outer")


def check_scatter(access, kind, on_tile):
    program, arguments = access.scatter_program(kind, on_tile)
    actual = run(program, *arguments, grid="1")[0]
    if kind == "add" and element(actual)[0] != "i":
        expected = wide(access.whole)
        access.scatter(kind, expected, wide(access.value))
        assert_close(actual, expected, 8, np.abs(expected).max())
    else:
        expected = access.whole.copy()
        with np.errstate(over="ignore"):
            access.scatter(kind, expected, access.value)
        assert_same(actual, expected)


def test_gather_pads_on_both_sides():
    x, at = np.float32([10, 20, 30]), np.int32([-1, 0, 2, 3])
    body = """%r0 = tile.gather %a[%b] : !a[!b] -> !r0
              %r1 = tile.gather %a_array[%b] : memref<?xf32>[!b] -> !r1"""
    for result in compute(body, [x, at], [((4,), "f32")] * 2):
        assert_same(result, [0, 10, 30, 0])


@on_both
@pytest.mark.parametrize("pattern", PATTERNS)
def test_gather_and_its_gradient(pattern, on_tile):
    access = Access(pattern, "f64", is_masked(pattern))
    pad = f"%pad = tile.extract %value[{', '.join(['%c0'] * len(access.shape))}] : !moved -> f64"
    program, arguments = access.gather_program(on_tile, pad)

    def reference(whole, value, *rest):
        rest[-1][...] = access.gather(whole, value.flat[0])

    check(program, reference, *arguments, grid="1")


@on_both
@pytest.mark.parametrize("kind", ["", "add", "max"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_scatter_and_its_gradient(pattern, kind, on_tile):
    access = Access(pattern, "f64", is_masked(pattern))
    access.value += 1
    program, arguments = access.scatter_program(kind, on_tile)
    check(
        program, lambda whole, value, *_: access.scatter(kind, whole, value), *arguments, grid="1"
    )


@pytest.mark.parametrize(("number", "name"), list(enumerate(TYPES)))
def test_each_element_type(number, name):
    integer = ["i8", "i16", "i64"][number % 3]
    for pattern, on_tile in (("flat", number % 2 == 0), ("ragged rows", number % 2 == 1)):
        access = Access(pattern, name, masked=True, integer=integer)
        program, arguments = access.gather_program(on_tile)
        assert_same(run(program, *arguments, grid="1")[-1], access.gather(access.whole))
        check_scatter(access, "", on_tile)
        if name != "i1":
            check_scatter(access, "add", on_tile)


@on_both
@pytest.mark.parametrize(
    ("kind", "name"),
    [("min", "f32"), ("max", "bf16"), ("min", "i8"), ("and", "i16"), ("or", "i64"), ("xor", "i32")],
)
def test_each_kind(kind, name, on_tile):
    for pattern in ("flat", "rows"):
        check_scatter(Access(pattern, name), kind, on_tile)


@on_both
def test_unsigned_maxima_and_nan(on_tile):
    access = Access("flat", "i8")
    program, arguments = access.scatter_program("max unsigned", on_tile)
    expected = access.whole.view(np.uint8).copy()
    access.scatter("max", expected, access.value.view(np.uint8))
    assert_same(run(program, *arguments, grid="1")[0].view(np.uint8), expected)
    access = Access("flat", "f32")
    access.value[::5] = np.nan
    check_scatter(access, "max", on_tile)


def test_the_last_of_many_duplicates_wins():
    values = random((1000,), "f32")
    at = np.random.default_rng(0).integers(0, 300, 1000) * 16
    expected = np.zeros(4800, np.float32)
    for i, value in zip(at, values, strict=True):
        expected[i] = value
    program = """tile.kernel @main(%v: memref<?xf32>, %i: memref<?xi64>, %y: memref<?xf32>) {
      %c0 = arith.constant 0 : index
      %values = tile.load %v[%c0] : memref<?xf32> -> tensor<1000xf32>
      %at = tile.load %i[%c0] : memref<?xi64> -> tensor<1000xi64>
      tile.scatter %values, %y[%at] : tensor<1000xf32>, memref<?xf32>[tensor<1000xi64>]
      tile.return }"""
    assert_same(run(program, values, at, np.zeros_like(expected), grid="1")[2], expected)


def test_indices_far_outside_and_empty_arrays():
    at = np.int64([2**63 - 1, -(2**63), 2**62, 2**32, 1])
    body = """tile.scatter %b, %a_array[%b] : !b, memref<?xi64>[!b]
              %r0 = tile.gather %a_array[%b] : memref<?xi64>[!b] -> !r0
              %none = memref.subview %a_array[0] [0] [1]
                  : memref<?xi64> to memref<0xi64, strided<[1]>>
              %r1 = tile.gather %none[%b] : memref<0xi64, strided<[1]>>[!b] -> !r1"""
    some, none = compute(body, [np.int64([7, 8]), at], [((5,), "i64")] * 2)
    assert_same(some, [0, 0, 0, 0, 1])
    assert_same(none, np.zeros(5))


def test_rows_of_a_transposed_view():
    x, at = random((20, 6), "f32"), np.int32([[5], [0], [3]])
    view = "memref<?x?xf32, strided<[1, ?]>>"
    body = f"""%t = memref.transpose %a_array (i, j) -> (j, i) : memref<?x?xf32> to {view}
               %r0 = tile.gather %t[%b, %c1] : {view}[!b, index] -> !r0"""
    assert_same(compute(body, [x, at], [((3, 19), "f32")])[0], x.T[at[:, 0], 1:])


BY_BLOCKS = """
!v = tensor<64x{name}>
!at = tensor<64xi32>
!array = memref<?x{name}>
tile.kernel @main(%v: !array, %i: memref<?xi32>, %y: !array, %old: !array) {{
  %c64 = arith.constant 64 : index
  %none = arith.constant -1 : i32
  %block = tile.block_id 0
  %first = arith.muli %block, %c64 : index
  %values = tile.load %v[%first] : !array -> !v
  %at = tile.load %i[%first] pad %none : memref<?xi32> -> !at
  {body}
  tile.return
}}"""
KEEP_OLD = """%got = tile.atomic {} %values, %y[%at] : !v, !array[!at]
              tile.store %got, %old[%first] : !v, !array"""


def run_blocks(body, values, at, start):
    program = BY_BLOCKS.format(name=element(values), body=body)
    return run(program, values, at, start, np.zeros_like(values), grid=-(-len(values) // 64))[2:]


def test_old_values_hand_out_each_slot_once():
    at = np.random.default_rng(0).integers(0, 7, 20_000).astype(np.int32)
    counts, slots = run_blocks(KEEP_OLD.format("add"), np.ones_like(at), at, np.zeros(7, np.int32))
    assert_same(counts, np.bincount(at))
    for i in range(7):
        assert_same(np.sort(slots[at == i]), np.arange(counts[i]))


def test_exchanges_lose_nothing():
    values, start = random((20_000,), "f32"), random((5,), "f32")
    at = np.arange(20_000, dtype=np.int32) % 5
    end, old = run_blocks(KEEP_OLD.format("exchange"), values, at, start)
    assert_same(np.sort([*end, *old]), np.sort([*start, *values]))


@pytest.mark.parametrize("kind", ["add", "max", "min"])
def test_many_blocks_meet(kind):
    values = random((20_000,), "i64") >> 20
    at = np.random.default_rng(0).integers(0, 100, 20_000).astype(np.int32)
    expected = np.zeros(100, np.int64)
    COMBINE[kind].at(expected, at, values)
    body = f"tile.scatter {kind} %values, %y[%at] : !v, !array[!at]"
    assert_same(run_blocks(body, values, at, np.zeros(100, np.int64))[0], expected)


@pytest.mark.parametrize("kind", ["exchange", "add", "max", "min"])
def test_old_values_and_their_gradient(kind):
    access = Access("offsets", "f64", masked=True)
    program, arguments = access.atomic_program(kind)

    def reference(whole, value, mask, got):
        got[...] = access.gather(whole)
        access.scatter(kind.replace("exchange", ""), whole, value)

    check(program, reference, *arguments, grid="1")


def test_old_values_that_depend_on_the_order_have_no_gradient():
    program, arguments = Access("flat", "f64").atomic_program("add")
    options = ["--grid=1", "--cotangent=3=1", "--print-grad=1"]
    assert "updates an element twice" in failure(program, *arguments, options=options)


@pytest.mark.parametrize("name", ["f32", "f16"])
def test_ties_across_blocks_share_the_gradient(name):
    values = np.zeros(200, TYPES[name])
    values[[3, 100, 198]], values[[1, 199]] = 5, [np.inf, 2]
    at = np.zeros(200, np.int32)
    at[[1, 199]] = 1, 2
    start = np.array([5, 0, 3, -np.inf], TYPES[name])
    program = BY_BLOCKS.format(
        name=name, body="tile.scatter max %values, %y[%at] : !v, !array[!at]"
    )
    arguments = values, at, start, np.zeros_like(values)
    arrays, (dv, dy) = vjp(program, *arguments, cotangents={2: 1}, wanted=[0, 2], grid=4)
    assert_same(arrays[2], [5, np.inf, 3, -np.inf])
    assert_same(dy, [0.25, 0, 1, 1])
    assert_same(dv, np.select([values == 5, values == np.inf], [0.25, 1]))


def test_a_maximum_beside_an_array_that_is_overwritten():
    body = """%squares = arith.mulf %values, %values : !v
              tile.store %squares, %v[%first] : !v, !array
              %again = tile.load %v[%first] : !array -> !v
              tile.scatter min %again, %y[%at] : !v, !array[!at]
              tile.scatter min %values, %old[%at] : !v, !array[!at]"""
    at = np.arange(150, dtype=np.int32) % 9

    def reference(v, i, y, old):
        np.minimum.at(old, i, v)
        v *= v
        np.minimum.at(y, i, v)

    arguments = random((150,), "f64"), at, np.ones(9), np.ones(9)
    check(BY_BLOCKS.format(name="f64", body=body), reference, *arguments, grid=3)


def test_a_maximum_that_the_kernel_reads_is_refused():
    body = """tile.scatter max %values, %y[%at] : !v, !array[!at]
              %seen = tile.gather %y[%at] : !array[!at] -> !v
              tile.store %seen, %old[%first] : !v, !array"""
    arguments = np.ones(4), np.zeros(4, np.int32), np.ones(4), np.ones(4)
    options = ["--grid=1", "--cotangent=3=1", "--print-grad=0"]
    message = failure(BY_BLOCKS.format(name="f64", body=body), *arguments, options=options)
    assert "cannot differentiate 'tile.scatter'" in message


def test_only_the_winner_of_a_store_gets_the_gradient():
    body = "%r0 = tile.scatter %a, %b[%at] : !a, !b[tensor<4xi32>] -> !b"
    body = f"%at = arith.constant dense<[1, 1, 2, 1]> : tensor<4xi32>\n{body}"
    values, dest = sum_gradients(body, [[1, 2, 3, 4], [5, 6, 7]], [((3,), "f64")])
    assert_same(values, [0, 0, 1, 1])
    assert_same(dest, [1, 0, 0])


def test_gathers_in_a_loop_and_of_complex_numbers():
    body = f"""%r0 = scf.for %k = %c0 to %c3 step %c1 iter_args(%z = %a) -> !a {{
                 %moved = tile.gather %z[%b] : !a[!b] -> !a
                 %next = tile.scatter add %moved, %z[%c1] : !a, !a[index] -> !a
                 scf.yield %next : {tile((9,), "complex<f64>")}
               }}"""

    def function(z, at):
        for _ in range(3):
            z = z + np.concatenate([[0], z[at][:-1]])
        return z

    check_tiles(body, function, random((9,), "complex<f64>"), np.int32([8, 0, 0, 3, 2, 7, 7, 1, 5]))


def test_maxima_of_index_tiles():
    body = """%x = arith.index_cast %a : !a to tensor<5xindex>
              %y = tile.scatter max %x, %x[%b]
                  : tensor<5xindex>, tensor<5xindex>[!b] -> tensor<5xindex>
              %r0 = arith.index_cast %y : tensor<5xindex> to !r0"""
    inputs = [np.int64([3, -1, 2**40, 0, 7]), np.int32([1, 1, 0, 2, 3])]
    assert_same(compute(body, inputs, [((5,), "i64")])[0], [2**40, 3, 2**40, 7, 7])


def test_the_maximum_of_values_that_each_kernel_rounds_in_its_own_way():
    body = """%rows = tile.load %x[%c0, %c0] : memref<?x?xf64> -> tensor<7x5xf64>
              %products = tile.reduce mul %rows axes [1] : tensor<7x5xf64> -> tensor<7x1xf64>
              %wide = tile.broadcast %products : tensor<7x1xf64> -> tensor<7x5xf64>
              tile.scatter max %wide, %y[%c0, %c0]
                  : tensor<7x5xf64>, memref<?x?xf64>[index, index]"""
    program = """tile.kernel @main(%x: memref<?x?xf64>, %y: memref<?x?xf64>) {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        {}
        tile.return }}"""

    def reference(x, y):
        np.maximum(y, x[:, :5].prod(1, keepdims=True), out=y)

    arguments = random((7, 8), "f64"), np.full((7, 5), -9.0)
    check(program.format(body), reference, *arguments, grid=1)
    looped = program.format(f"%n = tile.grid_dim 0\nscf.for %i = %c0 to %n step %c1 {{ {body} }}")
    options = ["--grid=1", "--cotangent=1=1", "--print-grad=0"]
    assert "rounding could hide which value won" in failure(looped, *arguments, options=options)


def test_a_gather_that_is_stored_over_its_source():
    body = """%moved = tile.gather %a_array[%b] : memref<?xf32>[!b] -> !a
              tile.store %moved, %a_array[%c0] : !a, memref<?xf32>
              %r0 = tile.load %a_array[%c0] : memref<?xf32> -> !a"""
    x, at = random((100,), "f32"), np.arange(100, dtype=np.int32)[::-1].copy()
    assert_same(compute(body, [x, at], [((100,), "f32")])[0], x[::-1])

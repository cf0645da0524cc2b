"""load, store, atomic_add, slice, update and extract, at every kind of edge."""

import itertools

import numpy as np
import pytest
from harness import (
    EXTENTS,
    INTEGERS,
    TYPES,
    assert_same,
    element,
    memref,
    random,
    run,
    sized,
    tile,
    tile_of,
)

# The shapes of the whole and of the part.
SHAPES = [
    ((), ()),
    ((40,), (33,)),
    ((200,), (128,)),
    ((5, 12), (3, 10)),
    ((4, 3), (10, 33)),
    ((3, 40), (33,)),
    ((12, 4), (10, 1)),
    ((3, 4), (1, 1)),
    ((2, 3), ()),
    ((3, 4, 5), (2, 3, 3)),
    ((2, 3, 4, 20), (3, 1, 16)),
]
CASES = [
    *((whole, part, "f32") for whole, part in SHAPES),
    *(((5, 150), (3, n), t) for t, n in zip(TYPES, itertools.cycle(EXTENTS[::-1]), strict=False)),
    *(((4, 70), (2, 67), t) for t in TYPES),
]


def pick_offsets(whole, part):
    """Offsets inside, across each edge, just outside and very far outside."""
    covered = (1,) * (len(whole) - len(part)) + part
    generator = np.random.default_rng(1)
    near = [
        [generator.choice([-p, -1, 0, 0, 1, w - p, w - p + 1, w - 1, w]) for _ in range(60)]
        for w, p in zip(whole, covered, strict=True)
    ]
    offsets = np.array(near, np.int64).reshape(len(whole), 60).T.copy()
    offsets[0] = 0
    for row, far in enumerate([-(2**63), 2**63 - 1, 2**32, -(2**32)], 1):
        offsets[row] = 0
        offsets[row, row % max(len(whole), 1) :] = far
    return offsets


def pairs(whole, part, offset):
    """Each position in the part that is inside the whole, with its position there."""
    for inner in np.ndindex(part):
        padded = (0,) * (len(whole) - len(part)) + inner
        outer = tuple(int(o) + i for o, i in zip(offset, padded, strict=True))
        if all(0 <= o < w for o, w in zip(outer, whole, strict=True)):
            yield inner, outer


def program(offsets, parameters, body):
    """Block %g finds its offsets in {at}, and zeros for any rank in {0}, {1}, ...."""
    rank = offsets.shape[1]
    reads = "\n".join(
        f"""%k{i} = arith.constant {i} : index
            %raw{i} = memref.load %offsets[%g, %k{i}] : memref<?x?xi64>
            %o{i} = arith.index_cast %raw{i} : i64 to index"""
        for i in range(rank)
    )
    at = "".join(f", %o{i}" for i in range(rank))
    signature = ", ".join(f"%{name}: {memref(array)}" for name, array in parameters.items())
    return f"""tile.kernel @main(%offsets: memref<?x?xi64>, {signature}) {{
        %c0 = arith.constant 0 : index
        %g = tile.block_id 0
        {reads}
        {body.format(*(", %c0" * n for n in range(6)), at=at).replace("[, ", "[")}
        tile.return
    }}"""


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("op", ["load", "slice"])
@pytest.mark.parametrize(("whole", "part", "name"), CASES)
def test_read(whole, part, name, op, padded):
    x, pad, offsets = random(whole, name), random((), name, 5), pick_offsets(whole, part)
    y = random((len(offsets), *part), name, 1)
    source = f"%x[{{at}}] {'pad %p' * padded} : {memref(x)}"
    if op == "slice":
        source = f"%all[{{at}}] {'pad %p' * padded} : {tile_of(x)}"
    body = f"""
        %p = memref.load %pad[] : {memref(pad)}
        %all = tile.load %x[{{{len(whole)}}}] : {memref(x)} -> {tile_of(x)}
        %t = tile.{op} {source} -> {tile(part, name)}
        tile.store %t, %y[%g{{{len(part)}}}] : {tile(part, name)}, {memref(y)}"""
    text = program(offsets, {"x": x, "pad": pad, "y": y}, body)
    *_, actual = run(text, offsets, x, pad, y, grid=len(offsets))
    expected = np.full_like(y, pad if padded else 0)
    for block, offset in enumerate(offsets):
        for inner, outer in pairs(whole, part, offset):
            expected[block, *inner] = x[outer]
    assert_same(actual, expected)


@pytest.mark.parametrize("op", ["store", "atomic_add", "update"])
@pytest.mark.parametrize(("whole", "part", "name"), CASES)
def test_write(whole, part, name, op):
    value, offsets = random(part, name), pick_offsets(whole, part)
    # Each block has its own array, and a stray write would land in a neighbour's.
    y = random((len(offsets), *whole), name, 1)
    body = f"%t = tile.load %value[{{{len(part)}}}] : {memref(value)} -> {tile_of(value)}\n"
    if op == "update":
        mine, old = f"%y[%g{{{len(whole)}}}]", tile(whole, name)
        body += f"""
            %old = tile.load {mine} : {memref(y)} -> {old}
            %new = tile.update %t, %old[{{at}}] : {tile_of(value)}, {old}
            tile.store %new, {mine} : {old}, {memref(y)}"""
    else:
        body += f"tile.{op} %t, %y[%g{{at}}] : {tile_of(value)}, {memref(y)}"
    text = program(offsets, {"value": value, "y": y}, body)
    *_, actual = run(text, offsets, value, y, grid=len(offsets))
    expected = y.copy()
    add = np.logical_xor if name == "i1" else np.add
    for block, offset in enumerate(offsets):
        for inner, outer in pairs(whole, part, offset):
            new = value[inner]
            expected[block, *outer] = add(y[block, *outer], new) if op == "atomic_add" else new
    assert_same(actual, expected)


@pytest.mark.parametrize("name", ["i8", "f32", "f64"])
@pytest.mark.parametrize("part", [(3, 7), (3, 20), (16, 64)])
def test_every_overlap_of_a_tile_and_its_array(part, name):
    whole = (part[0], part[1] - 2)
    offsets = np.array([(i % 3 - 1, i) for i in range(-part[1], part[1])])
    x, y = random(whole, name), random((len(offsets), *whole), name, 1)
    own = tile(part, name)
    body = f"""%t = tile.load %x[{{at}}] : {memref(x)} -> {own}
        %u = tile.flip %t axis 0 : {own}
        tile.store %u, %y[%g{{at}}] : {own}, {memref(y)}"""
    text = program(offsets, {"x": x, "y": y}, body)
    *_, actual = run(text, offsets, x, y, grid=len(offsets))
    for block, offset in enumerate(offsets):
        loaded = np.zeros(part, x.dtype)
        for inner, outer in pairs(whole, part, offset):
            loaded[inner] = x[outer]
        for inner, outer in pairs(whole, part, offset):
            y[block, *outer] = loaded[::-1][inner]
    assert_same(actual, y)


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("whole", [(), (33,), (3, 10)])
def test_extract(whole, name):
    x, pad, offsets = random(whole, name), random((), name, 5), pick_offsets(whole, ())
    y = random((len(offsets),), name, 1)
    body = f"""
        %p = memref.load %pad[] : {memref(pad)}
        %all = tile.load %x[{{{len(whole)}}}] : {memref(x)} -> {tile_of(x)}
        %v = tile.extract %all[{{at}}] pad %p : {tile_of(x)} -> {name}
        memref.store %v, %y[%g] : {memref(y)}"""
    text = program(offsets, {"x": x, "pad": pad, "y": y}, body)
    *_, actual = run(text, offsets, x, pad, y, grid=len(offsets))
    expected = [next((x[o] for _, o in pairs(whole, (), offset)), pad) for offset in offsets]
    assert_same(actual, np.array(expected, x.dtype))


@pytest.mark.parametrize("name", ["i1", "i8", "f16", "f32", "complex<f64>"])
@pytest.mark.parametrize("steps", [(1, 1), (2, 1), (1, 3), (-1, -2)])
@pytest.mark.parametrize("transposed", [False, True])
def test_strided_views(name, steps, transposed):
    x, y = random((45, 70), name), random((45, 70), name, 1)
    view = memref(x, ", strided<[?, ?], offset: ?>")
    starts = [40 if step < 0 else 2 for step in steps]
    turn = "(j, i)" if transposed else "(i, j)"
    text = f"""
    tile.kernel @copy(%x: {view}, %y: {view}) {{
      %c8 = arith.constant 8 : index
      %i = tile.block_id 0
      %j = tile.block_id 1
      %row = arith.muli %i, %c8 : index
      %col = arith.muli %j, %c8 : index
      %t = tile.load %x[%row, %col] : {view} -> {tile((8, 8), name)}
      tile.store %t, %y[%row, %col] : {tile((8, 8), name)}, {view}
      tile.return
    }}
    func.func @main(%x: {memref(x)}, %y: {memref(y)}, %n: index, %a: index, %b: index,
                    %s: index, %t: index) {{
      %c3 = arith.constant 3 : index
      %from = memref.subview %x[%a, %b] [%n, %n] [%s, %t] : {memref(x)} to {view}
      %to = memref.subview %y[%a, %b] [%n, %n] [%s, %t] : {memref(x)} to {view}
      %turned = memref.transpose %from (i, j) -> {turn} : {view} to {view}
      tile.launch @copy[%c3, %c3](%turned, %to) : {view}, {view}
      return
    }}"""
    _, actual = run(text, x, y, 19, *starts, *steps)
    where = np.ix_(
        *(start + step * np.arange(19) for start, step in zip(starts, steps, strict=True))
    )
    y[where] = x[where].T if transposed else x[where]
    assert_same(actual, y)


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize(("width", "columns"), [(10, 7), (33, 1), (33, 32), (300, 131), (300, 299)])
def test_maps_over_rows_that_stop_short(name, width, columns):
    """Such rows are used in place, under masks; their neighbours in memory must not change."""
    x, y, pad = random((5, columns), name), random((5, 150), name, 1), random((), name, 2)
    own = tile((2, width), name)
    text = f"""tile.kernel @main(%x: {memref(x)}, %y: {memref(y)}, %pad: {name}) {{
        %c0 = arith.constant 0 : index
        %c2 = arith.constant 2 : index
        %i = tile.block_id 0
        %row = arith.muli %i, %c2 : index
        %t = tile.load %x[%row, %c0] pad %pad : {memref(x)} -> {own}
        %u = tile.load %y[%row, %c0] : {memref(y)} -> {own}
        %columns = tile.iota 1 : {tile((2, width), "i1")}
        %r = arith.select %columns, %u, %t : {tile((2, width), "i1")}, {own}
        tile.store %r, %y[%row, %c0] : {own}, {memref(y)}
        tile.return
    }}"""
    _, actual, _ = run(text, x, y, pad, grid=3)
    padded = np.full((5, 300), pad)
    padded[:, :columns] = x
    even = slice(0, min(width, 150), 2)
    y[:, even] = padded[:, even]
    assert_same(actual, y)


@pytest.mark.parametrize("name", [t for t in TYPES if t != "i1"])
def test_many_blocks_add_to_the_same_elements(name):
    """Whole-tile and scalar atomics on one array exclude each other."""
    blocks = 120 if "16" in name and name not in INTEGERS else sized(40000, 3000)
    ones, total = np.ones(20, TYPES[name]), np.zeros(20, TYPES[name])
    kind = "addi" if name in INTEGERS else "addf"
    scalar = f"""%one = memref.load %x[%c0] : {memref(ones)}
        %old = memref.atomic_rmw {kind} %one, %y[%c0] : ({name}, {memref(ones)}) -> {name}"""
    has_scalar = ones.dtype.kind != "c"
    text = f"""tile.kernel @main(%x: {memref(ones)}, %y: {memref(ones)}) {{
        %c0 = arith.constant 0 : index
        %t = tile.load %x[%c0] : {memref(ones)} -> {tile((33,), element(ones))}
        tile.atomic_add %t, %y[%c0] : {tile((33,), element(ones))}, {memref(ones)}
        {scalar * has_scalar}
        tile.return
    }}"""
    _, actual = run(text, ones, total, grid=blocks)
    expected = np.array([blocks * (1 + has_scalar)] + [blocks] * 19)
    assert_same(actual, expected.astype(TYPES[name]))


@pytest.mark.parametrize("columns", [1024, 1000, 999])
def test_outputs_too_large_for_the_caches(columns):
    """These are written with streaming stores, where the rows are aligned."""
    program = """
        tile.kernel @main(%x: memref<?x?xi32>, %y: memref<?x?xi32>) {
          %c0 = arith.constant 0 : index
          %i = tile.block_id 0
          %t = tile.load %x[%i, %c0] : memref<?x?xi32> -> tensor<1024xi32>
          %u = arith.addi %t, %t : tensor<1024xi32>
          tile.store %u, %y[%i, %c0] : tensor<1024xi32>, memref<?x?xi32>
          tile.return
        }"""
    rows = sized(6400, 64)
    x = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)
    assert_same(
        run(program, x, np.ones_like(x), grid=rows - 1)[1], np.vstack([2 * x[:-1], [[1] * columns]])
    )


@pytest.mark.parametrize(
    ("source", "name"), [("i64", "i32"), ("i32", "i16"), ("i32", "i8"), ("f32", "bf16")]
)
@pytest.mark.parametrize("width", [4, 16, 32])
def test_a_narrowed_row_of_which_one_element_is_inside(source, name, width):
    op = "truncf" if name == "bf16" else "trunci"
    program = f"""tile.kernel @main(%x: memref<{width}x{source}>, %y: memref<40x{name}>) {{
        %c0 = arith.constant 0 : index
        %left = arith.constant {1 - width} : index
        %wide = tile.load %x[%c0] : memref<{width}x{source}> -> tensor<{width}x{source}>
        %row = arith.{op} %wide : tensor<{width}x{source}> to tensor<{width}x{name}>
        tile.store %row, %y[%left] : tensor<{width}x{name}>, memref<40x{name}>
        tile.atomic_add %row, %y[%left] : tensor<{width}x{name}>, memref<40x{name}>
        tile.return }}"""
    x, y = random((width,), source), random((40,), name)
    last = x[-1:].astype(y.dtype)
    assert_same(run(program, x, y, grid=1)[1], np.concatenate([last + last, y[1:]]))

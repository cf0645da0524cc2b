"""broadcast, transpose, reshape, iota and constants."""

import numpy as np
import pytest
from harness import EXTENTS, TYPES, assert_same, compute, element, random, sized, tile


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize(
    ("shape", "order"),
    [
        ((33, 128), (1, 0)),
        ((3, 10), (1, 0)),
        ((10, 1), (1, 0)),
        ((3, 33, 10), (2, 0, 1)),
        ((2, 3, 1, 10), (1, 0, 3, 2)),
    ],
)
def test_transpose(shape, order, name):
    x = random(shape, name)
    expected = x.transpose(order)
    body = f"%r0 = tile.transpose %a {list(order)} : !a -> !r0"
    assert_same(*compute(body, [x], [(expected.shape, name)]), expected)


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize(
    ("shape", "to"),
    [((), (3, 10)), ((33,), (10, 33)), ((10, 1), (10, 128)), ((3, 1, 10), (2, 3, 33, 10))],
)
def test_broadcast(shape, to, name):
    x = random(shape, name)
    body = "%r0 = tile.broadcast %a : !a -> !r0"
    assert_same(*compute(body, [x], [(to, name)]), np.broadcast_to(x, to))


@pytest.mark.parametrize("name", TYPES)
def test_broadcast_a_scalar(name):
    x = random((3,), name)
    body = f"""%v = tile.extract %a[%c2] : !a -> {name}
               %r0 = tile.broadcast %v : {name} -> !r0"""
    assert_same(*compute(body, [x], [((3, 33), name)]), np.full((3, 33), x[2]))


@pytest.mark.parametrize("name", TYPES)
def test_reshape(name):
    x = random((10, 33), name)
    shapes = [(330,), (33, 10), (2, 5, 1, 3, 11), (1, 110, 3)]
    body = "\n".join(f"%r{i} = tile.reshape %a : !a -> !r{i}" for i in range(len(shapes)))
    for actual in compute(body, [x], [(shape, name) for shape in shapes]):
        assert_same(actual, x.reshape(actual.shape))


@pytest.mark.parametrize("name", TYPES)
def test_iota(name):
    shapes = [((3, 300), 1), ((10, 33), 0), ((3, 10, 1), 1), ((1, 3), 0)]
    body = "\n".join(f"%r{i} = tile.iota {axis} : !r{i}" for i, (_, axis) in enumerate(shapes))
    results = compute(body, [], [(shape, name) for shape, _ in shapes])
    for actual, (shape, axis) in zip(results, shapes, strict=True):
        positions = np.indices(shape)[axis]
        assert_same(actual, positions % 2 if name == "i1" else positions.astype(TYPES[name]))


@pytest.mark.parametrize("extent", EXTENTS)
def test_tiles_of_index(extent):
    own = tile((3, extent), "index")
    body = f"""%i = tile.iota 1 : {own}
        %squares = arith.muli %i, %i : {own}
        %sums = tile.reduce add %squares axes [1] : {own} -> tensor<3x1xindex>
        %turned = tile.transpose %squares [1, 0] : {own} -> {tile((extent, 3), "index")}
        %r0 = arith.index_cast %turned : {tile((extent, 3), "index")} to !r0
        %r1 = arith.index_cast %sums : tensor<3x1xindex> to !r1"""
    squares, sums = compute(body, [], [((extent, 3), "i64"), ((3, 1), "i32")])
    expected = np.indices((3, extent))[1] ** 2
    assert_same(squares, expected.T)
    assert_same(sums, expected.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("name", TYPES)
def test_constants(name):
    def spell(value):
        if name == "i1":
            return str(bool(value)).lower()
        if "complex" in name:
            return f"({value}.0, -{value}.0)"
        return f"{value}.0" if "f" in name else str(value)

    values = [1, 0, 1] if name == "i1" else [1, 2, 100]
    body = f"""%r0 = arith.constant dense<[{", ".join(map(spell, values))}]> : !r0
               %r1 = arith.constant dense<{spell(1)}> : !r1"""
    each, splat = compute(body, [], [((3,), name), ((2, 33), name)])
    unit = 1 - 1j if "complex" in name else 1
    assert_same(each, np.array(values) * unit)
    assert_same(splat, np.full((2, 33), unit))


@pytest.mark.parametrize("seed", range(40))
def test_chains_of_views(seed):
    """Views compose in ways that no single op shows."""
    generator = np.random.default_rng(seed)
    value = random(tuple(generator.choice([1, 2, 3, 4, 6, 18], 3)), ["i32", "f64", "i8"][seed % 3])
    x, name, lines = value, element(value), ["%v0 = tile.reshape %a : !a -> !a"]
    if seed % 4 == 0:
        value, lines = np.indices(x.shape)[1].astype(x.dtype), ["%v0 = tile.iota 1 : !a"]
    for step in range(6):
        before, source = tile(value.shape, name), f"%v{step}"
        match generator.integers(5):
            case 0:
                order = generator.permutation(value.ndim).tolist()
                value, op = value.transpose(order), f"tile.transpose {source} {order}"
            case 1 if value.size < sized(2000, 1000):
                value = np.broadcast_to(value, [3 if n == 1 else n for n in (1, *value.shape)][-4:])
                op = f"tile.broadcast {source}"
            case 2:
                shape = [max(n - generator.integers(2), 1) for n in value.shape]
                value = np.pad(value, (0, 1))[tuple(slice(1, n + 1) for n in shape)]
                op = f"tile.slice {source}[{', '.join(['%c1'] * value.ndim)}]"
            case 3:
                value, op = value + value, None
            case _:
                first = generator.choice([n for n in range(1, 13) if value.size % n == 0])
                shape = generator.permutation([first, 1, value.size // first])
                value, op = value.reshape(shape), f"tile.reshape {source}"
        add = f"arith.add{name[0]} {source}, {source} : {before}"
        rest = f"{op} : {before} -> {tile(value.shape, name)}" if op else add
        lines.append(f"%v{step + 1} = {rest}")
    lines.append("%r0 = tile.reshape %v6 : !r0 -> !r0")
    assert_same(*compute("\n".join(lines), [x], [(value.shape, name)]), value)

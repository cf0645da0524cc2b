"""Random ops from tiles to tiles. Each function takes the builder and a tile, and may decline."""

import elementwise as ew
import numpy as np
from harness import FLOATS
from syntax import list_types
from tracing import BITS, PARTS, Number, chain, move, product, total, unsigned, where, wrap

MOST_ELEMENTS = 1500


def pick_axis(b, x):
    return b.random.randrange(len(x.shape))


def resize(shape, axis, extent):
    return (*shape[:axis], extent, *shape[axis + 1 :])


def rearrange(b, text, operands, shape, arrange):
    result = b.new(operands[0].element, tuple(shape))
    text = text.replace("!", str(result))
    return b.emit(text, operands, result, lambda _, *numbers: move(arrange, *numbers))


def broadcast_to(b, x, shape):
    text = f"tile.broadcast $0 : {x} -> !"
    return rearrange(b, text, [x], shape, lambda p: np.broadcast_to(p, shape))


def broadcast(b, x):
    small = tuple(1 if b.chance(0.5) else n for n in x.shape)[b.random.randrange(2) :]
    return broadcast_to(b, b.get(x.element, None if b.chance(0.3) else small), x.shape)


def transpose(b, x, order=None):
    order = order or b.random.sample(range(len(x.shape)), len(x.shape))
    text = f"tile.transpose $0 {order} : {x} -> !"
    return rearrange(b, text, [x], [x.shape[a] for a in order], lambda p: p.transpose(order))


def reshape(b, x):
    size = int(np.prod(x.shape))
    factor = b.random.choice([n for n in range(1, size + 1) if size % n == 0])
    shape = b.random.choice([(factor, size // factor), x.shape[::-1], (size,), (1, *x.shape)[-3:]])
    if np.prod(shape) == size:
        rearrange(b, f"tile.reshape $0 : {x} -> !", [x], shape, lambda p: p.reshape(shape))


def flip(b, x):
    axis = pick_axis(b, x)
    rearrange(b, f"tile.flip $0 axis {axis} : {x}", [x], x.shape, lambda p: np.flip(p, axis))


def concat(b, x):
    axis = pick_axis(b, x)
    y = b.get(x.element, resize(x.shape, axis, b.random.choice([x.shape[axis], 1, 3])))
    shape = resize(x.shape, axis, x.shape[axis] + y.shape[axis])
    if np.prod(shape) <= MOST_ELEMENTS:
        text = f"tile.concat $0, $1 axis {axis} : {x}, {y} -> !"
        rearrange(b, text, [x, y], shape, lambda *parts: np.concatenate(parts, axis))


def iota(b, element, shape):
    axis = b.random.randrange(len(shape))
    result = b.new(element, shape)
    kind = np.int64 if element in BITS else complex if element in PARTS else float
    positions = Number(np.indices(shape)[axis].astype(kind))
    return b.emit(f"tile.iota {axis} : {result}", [], result, lambda s: s.round(positions, element))


def random(b, x):
    if x.element in PARTS:
        return
    seed, kept = b.random.getrandbits(62), {"f16": 10, "bf16": 7, "f32": 23, "f64": 52} | BITS
    first = b.get("index", None)

    def meaning(_, start):
        z = (start.value + np.arange(1, 1 + np.prod(x.shape))).astype(np.uint64)
        z = z * 0x9E3779B97F4A7C15 + seed
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
        z = (z ^ z >> 27) * 0x94D049BB133111EB
        high = ((z ^ z >> 31) >> 64 - kept[x.element]).reshape(x.shape)
        return Number(wrap(high, x.element) if x.element in BITS else high / 2.0 ** kept[x.element])

    text = f"%_k = arith.constant {seed} : i64\n=> tile.random uniform %_k, $0 : index -> {x}"
    b.emit(text, [first], b.new(x.element, x.shape), meaning)


def combine_all(state, kind, x, member, element, is_unsigned=False, roundings=1):
    """Combines along the last axis the elements that `member` marks. Ties share the gradient."""
    value = np.broadcast_to(x.value, np.broadcast_shapes(x.value.shape, np.shape(member)))
    if kind == "add":
        terms = chain(value * member, (x, member))
        size = np.abs(terms.value).sum(-1, keepdims=True)
        result = state.round(total(terms, -1), element, size, roundings)
    elif kind == "mul":
        factors = np.where(member, value, 1)
        ones = np.ones_like(factors[..., :1])
        before = np.cumprod(np.concatenate([ones, factors[..., :-1]], -1), -1)
        after = np.cumprod(np.concatenate([ones, factors[..., :0:-1]], -1), -1)[..., ::-1]
        if element not in BITS:
            # No partial product, in any order, may leave the range of f32.
            state.round(
                Number(np.abs(np.log(np.abs(factors) + (factors == 0))).sum(-1) * 30), "f32"
            )
        exact = chain(factors.prod(-1, keepdims=True), (x, before * after * member))
        result = state.round(exact, element, roundings=3)
    else:
        keys = unsigned(value, element) if is_unsigned else value
        best = getattr(np, kind)(
            keys,
            -1,
            keepdims=True,
            where=member,
            initial=getattr(np, "min" if kind == "max" else "max")(keys),
        )
        ties = state.decide(member & (keys == best))
        result = chain(
            wrap(best, element) if element in BITS else best,
            (x, ties / ties.sum(-1, keepdims=True)),
        )
    return move(lambda p: p[..., 0], result)


def choose_combiner(b, x):
    """Its kind, its keywords, and the text and blocks of its region if it has one."""
    kind = b.random.choice(["add", "add", "mul"] + ["max", "min"] * (x.element not in PARTS))
    is_unsigned = kind in ("max", "min") and x.element in BITS and b.chance(0.4)
    if kind != "add" or x.element in ("f16", "bf16") or b.chance(0.6):
        return kind, is_unsigned, f"{kind} {'unsigned' * is_unsigned}", "", []
    with b.open([b.new(x.element), b.new(x.element)], region="map") as block:
        b.finish("tile.yield", [ew.binary(b, "add", *block.arguments)])
    for statement in block.statements:
        statement.is_needed = True
    return kind, False, "", f" ({', '.join(v.name for v in block.arguments)}) {{^0}}", [block]


def reduce_over(state, kind, p, axes, element, is_unsigned=False):
    shape = [1 if a in axes else n for a, n in enumerate(p.value.shape)]
    last = range(-len(axes), 0)
    rows = move(lambda q: np.moveaxis(q, axes, last).reshape(*shape, -1), p)
    return combine_all(state, kind, rows, True, element, is_unsigned)


def reduce(b, x):
    axes = sorted(b.random.sample(range(len(x.shape)), b.random.choice([1, 1, len(x.shape)])))
    shape = tuple(1 if a in axes else n for a, n in enumerate(x.shape))
    kind, is_unsigned, words, region, blocks = choose_combiner(b, x)
    result = b.new(x.element, shape)
    text = f"tile.reduce {words} $0 axes {axes} : {x} -> {result}{region}"
    b.emit(
        text,
        [x],
        result,
        lambda s, p: reduce_over(s, kind, p, axes, x.element, is_unsigned),
        blocks,
    )
    if b.chance(0.7):
        broadcast_to(b, result, x.shape)


def reduce_two(b, x):
    if x.element in ("f16", "bf16"):
        return
    axis, n = pick_axis(b, x), b.get("i32", x.shape)
    with b.open([b.new(t) for t in (x.element, "i32") * 2], region="map") as block:
        p, i, q, j = block.arguments
        b.finish("tile.yield", [ew.binary(b, "add", p, q), ew.binary(b, "maxsi", i, j)])
    for statement in block.statements:
        statement.is_needed = True
    results = [b.new(v.element, resize(x.shape, axis, 1)) for v in (x, n)]
    text = f"tile.reduce $0, $1 axes [{axis}] : {x}, {n} -> {list_types(results)}"
    text += f" ({', '.join(v.name for v in block.arguments)}) {{^0}}"

    def meaning(state, p, q):
        return reduce_over(state, "add", p, [axis], x.element), reduce_over(
            state, "max", q, [axis], "i32"
        )

    b.emit(text, [x, n], results, meaning, [block])


def scan(b, x):
    axis, is_reverse = pick_axis(b, x), b.chance(0.3)
    if x.shape[axis] > 100:
        return
    kind, is_unsigned, words, region, blocks = choose_combiner(b, x)
    first = [b.get(x.element, None)] if b.chance(0.3) else []
    words += " reverse" * is_reverse + " exclusive" * len(first)
    text = f"tile.scan {words} $0 axis {axis} {'identity $1' * len(first)} : {x}{region}"

    def meaning(state, p, *identity):
        step = -1 if is_reverse else 1
        rows = move(lambda q: np.moveaxis(q, axis, -1)[..., None, ::step], p)
        rows = combine_all(
            state, kind, rows, np.tri(x.shape[axis], dtype=bool), x.element, is_unsigned
        )
        if identity:
            rows = move(lambda q, one: np.insert(q[..., :-1], 0, one, -1), rows, *identity)
        return move(lambda q: np.moveaxis(q[..., ::step], -1, axis), rows)

    b.emit(text, [x, *first], b.new(x.element, x.shape), meaning, blocks)


def search(b, x):
    if x.element in PARTS:
        return
    name, axis = b.random.choice(["argmax", "argmin"]), pick_axis(b, x)
    result = b.new(b.random.choice(["i32", "index"]), resize(x.shape, axis, 1))

    def meaning(state, p):
        return Number(state.decide(getattr(np, name)(p.value, axis, keepdims=True)))

    b.emit(f"tile.{name} $0 axis {axis} : {x} -> {result}", [x], result, meaning)


def sort(b, x):
    axis, is_descending = pick_axis(b, x), b.chance(0.4)
    if x.element in PARTS or x.shape[axis] > 40:
        return
    tiles = [x, b.get(b.random.choice(b.elements), x.shape)]

    def meaning(state, *numbers):
        keys = numbers[0].value
        if is_descending:
            keys = ~keys if x.element in BITS else -keys
        order = state.decide(keys.argsort(axis, stable=True))
        return [move(lambda p: np.take_along_axis(p, order, axis), n) for n in numbers]

    text = f"tile.sort {'descending' * is_descending} $0, $1 axis {axis} : {list_types(tiles)}"
    b.emit(text, tiles, [b.new(t.element, t.shape) for t in tiles], meaning)


def multiply(b, left, right, element, acc=None):
    result = b.new(element, (*left.shape[:-1], right.shape[-1]))
    is_unsigned = element in BITS and b.chance(0.3)

    def meaning(state, p, q, *rest):
        if is_unsigned:
            p, q = (
                Number(unsigned(n.value, t.element).astype(np.int64))
                for n, t in ((p, left), (q, right))
            )
        exact, size = product(p, q), np.abs(p.value) @ np.abs(q.value)
        for more in rest:
            exact = chain(exact.value + more.value, (exact, 1), (more, 1))
            size = size + np.abs(more.value)
        return state.round(exact, element, size)

    text = f"tile.matmul {'unsigned' * is_unsigned} $0, $1{', $2' * bool(acc)}"
    text += f" : {left}, {right} -> {result}"
    return b.emit(text, [left, right, *[acc] * bool(acc)], result, meaning)


def choose_factors(b, element):
    """The element types of a product's operands, given its result's."""
    family = [t for t in b.elements if (t in BITS) == (element in BITS)]
    family = [t for t in family if element in PARTS or t not in PARTS] or [element]
    first = b.random.choice([element, *family])
    return first, first if b.chance(0.7) else b.random.choice(family)


def matmul(b, x):
    depth = b.random.choice(b.extents)
    shapes = (*x.shape[:-1], depth), (*x.shape[:-2], depth, x.shape[-1])
    if len(x.shape) >= 2 and max(map(np.prod, shapes)) <= MOST_ELEMENTS:
        operands = map(b.get, choose_factors(b, x.element), shapes)
        multiply(b, *operands, x.element, x if b.chance(0.5) else None)


def transform(state, p, axis, sign, element):
    n = p.value.shape[axis]
    matrix = Number(np.exp(sign * 2j * np.pi * (np.outer(range(n), range(n)) % n) / n))
    rows = move(lambda q: np.moveaxis(q, axis, -1)[..., None, :], p)
    size = np.linalg.norm(rows.value, axis=-1, keepdims=True) + np.zeros(n)
    rows = state.round(product(rows, matrix), element, size, roundings=3)
    return move(lambda q: np.moveaxis(q[..., 0, :], -1, axis), rows)


def fft(b, x):
    axis, sign = pick_axis(b, x), b.random.choice([-1, 1])
    n, inverse = x.shape[axis], "inverse" * (sign > 0)
    if max(x.shape) > 100:
        return
    if x.element in PARTS.values():
        element = f"complex<{x.element}>"
        result = b.new(element, resize(x.shape, axis, n // 2 + 1))

        def halve(state, p):
            return move(
                lambda q: q.take(range(n // 2 + 1), axis), transform(state, p, axis, -1, element)
            )

        b.emit(f"tile.rfft $0 axis {axis} : {x} -> {result}", [x], result, halve)
    elif x.element in PARTS and b.chance(0.3):
        length = max(2 * n - b.random.choice([1, 2]), 1)
        result = b.new(PARTS[x.element], resize(x.shape, axis, length))

        def restore(state, p):
            k = np.arange(length).reshape(resize((1,) * len(x.shape), axis, length))
            weights = np.where(k >= n, 0, np.where(2 * k % length == 0, 1, 2))
            padded = move(lambda q: q.take(range(length), axis, mode="clip"), p)
            z = transform(
                state, chain(padded.value * weights, (padded, weights)), axis, 1, x.element
            )
            return Number(z.value.real, (z, lambda g: g + 0j))

        b.emit(f"tile.irfft $0 axis {axis} : {x} -> {result}", [x], result, restore)
    elif x.element in PARTS:
        axes = [-2, -1] if len(x.shape) > 1 and b.chance(0.25) else [axis]

        def meaning(state, p):
            for along in axes:
                p = transform(state, p, along, sign, x.element)
            return p

        text = f"tile.fft2 {inverse} $0" if len(axes) > 1 else f"tile.fft {inverse} $0 axis {axis}"
        b.emit(f"{text} : {x}", [x], b.new(x.element, x.shape), meaning)


def factor(state, a, element):
    """By columns, from the lower triangle."""
    n, zero, columns = a.value.shape[-1], Number(0.0), []
    for j in range(n):
        column = where(np.arange(n)[:, None] >= j, move(lambda p, j=j: p[..., j : j + 1], a), zero)
        pivot = move(lambda p, j=j: p[..., j : j + 1, :], column)
        root = np.sqrt(pivot.value)
        column = chain(
            column.value / root, (column, 1 / root), (pivot, -0.5 * column.value / root**3)
        )
        columns.append(state.round(column, element, roundings=2))
        a = ew.add(
            state, a, product(columns[-1], move(np.matrix_transpose, columns[-1])), element, -1
        )
    return move(lambda *parts: np.concatenate(parts, -1), *columns)


def solve(b, x):
    """Factors x times its transpose, plus twice the identity, and solves with the factor."""
    if (
        x.element not in FLOATS
        or len(x.shape) < 2
        or x.shape[-2] * np.prod(x.shape[:-1]) > MOST_ELEMENTS
    ):
        return
    element, n, is_upper = x.element, x.shape[-2], b.chance(0.5)
    order = [*range(len(x.shape) - 2), len(x.shape) - 1, len(x.shape) - 2]
    start = len(b.block.statements)
    bounded = ew.function(b, "sin", x)
    shift = b.new(element, (*x.shape[:-1], n))
    doubled = 2.0 * np.broadcast_to(np.eye(n), shift.shape)
    b.emit(
        f"arith.constant dense<{doubled.tolist()}> : {shift}", [], shift, lambda _: Number(doubled)
    )
    a = multiply(b, bounded, transpose(b, bounded, order), element, shift)
    orient = np.matrix_transpose if is_upper else np.asarray
    t = b.emit(
        f"tile.cholesky {'upper' * is_upper} $0 : {a}",
        [a],
        b.new(element, a.shape),
        lambda state, p: move(orient, factor(state, move(orient, p), element)),
    )
    for statement in b.block.statements[start:]:
        statement.is_needed = True
    rhs, is_transposed = b.get(element, x.shape[: len(x.shape) - b.chance(0.4)]), b.chance(0.5)

    def meaning(state, p, q):
        p = where(orient(np.tri(n)), p, Number(0.0))
        p = move(np.matrix_transpose, p) if is_transposed else p
        inverse = np.linalg.inv(p.value)
        p = Number(inverse, (p, lambda g: -inverse.mT @ g @ inverse.mT))
        q = move(lambda v: v.reshape(*x.shape[:-1], -1), q)
        y = state.round(product(p, q), element, np.abs(p.value) @ np.abs(q.value), roundings=3)
        return move(lambda v: v.reshape(rhs.shape), y)

    words = ("upper" if is_upper else "lower") + " transposed" * is_transposed
    b.emit(
        f"tile.triangular_solve {words} $0, $1 : {t}, {rhs}",
        [t, rhs],
        b.new(element, rhs.shape),
        meaning,
    )


OPS = {broadcast: 3, transpose: 4, reshape: 3, flip: 1, concat: 2, random: 0.5, reduce: 6}
OPS |= {reduce_two: 0.7, scan: 2, search: 1, sort: 0.7, matmul: 5, fft: 2.5, solve: 0.5}

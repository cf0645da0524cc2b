"""NumPy arrays that record their derivatives, and a model of rounding.

A float is a float64 or complex128 array, and an integer a sign-extended int64 array, so true is -1.
The true result of a program is known only up to rounding. To see how far that may move it, the
program runs again with noise of that size in each op.
"""

import ml_dtypes
import numpy as np
from harness import TYPES

BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "index": 64}
PARTS = {"complex<f32>": "f32", "complex<f64>": "f64"}
LARGEST = 2000


class Unsuitable(Exception):
    """The numbers grow too large, or rounding could change a decision."""


class Number:
    """`parents` has pairs of a Number and a function from our cotangent to its."""

    def __init__(self, value, *parents):
        self.value = np.asarray(value)
        self.parents = [pair for pair in parents if pair[0].value.dtype.kind != "i"]
        self.serial = Number.count = Number.count + 1

    count = 0


def fit(g, x):
    """Sums a cotangent down to the shape and the kind of x."""
    g = np.asarray(g)
    g = g.sum(tuple(range(g.ndim - x.ndim))) if g.ndim > x.ndim else g
    g = np.broadcast_to(g, np.broadcast_shapes(g.shape, x.shape))
    g = g.sum(tuple(a for a, n in enumerate(x.shape) if n == 1), keepdims=True)
    return g if x.dtype.kind == "c" else g.real


def chain(value, *slopes):
    """An elementwise result, from pairs of an operand and the derivative by it."""
    return Number(value, *((x, lambda g, slope=slope: g * np.conj(slope)) for x, slope in slopes))


def where(condition, a, b):
    condition = np.asarray(condition) != 0
    return chain(np.where(condition, a.value, b.value), (a, condition), (b, ~condition))


def move(arrange, *sources):
    """The result of a function that only picks and places the elements of its arrays."""
    ends = np.cumsum([0] + [x.value.size for x in sources])
    places = np.asarray(
        arrange(
            *(
                np.arange(a, a + x.value.size).reshape(x.value.shape)
                for a, x in zip(ends, sources, strict=False)
            )
        )
    )

    def pull(g, i):
        # One after another, thousands of equal terms would lose more in f64 than the compiler may.
        sums = np.zeros(ends[-1], np.result_type(g, np.longdouble))
        np.add.at(sums, places, g.astype(sums.dtype))
        return sums[ends[i] : ends[i + 1]].astype(g.dtype).reshape(sources[i].value.shape)

    flat = np.concatenate([x.value.ravel() for x in sources])
    return Number(flat[places], *((x, lambda g, i=i: pull(g, i)) for i, x in enumerate(sources)))


def total(x, axes):
    return Number(x.value.sum(axes, keepdims=True), (x, lambda g: g))


def product(a, b):
    return Number(
        a.value @ b.value,
        (a, lambda g: g @ b.value.conj().mT),
        (b, lambda g: a.value.conj().mT @ g),
    )


def wrap(value, element):
    spare = 64 - BITS[element]
    return np.asarray(value).astype(np.int64) << spare >> spare


def unsigned(value, element):
    return np.asarray(value).astype(np.uint64) & np.uint64(2 ** BITS[element] - 1)


def get_epsilon(element):
    return float(ml_dtypes.finfo(TYPES[element]).eps)


class Arithmetic:
    """One run of a program. With a seed of 0 it has no noise."""

    def __init__(self, seed, element):
        """`element` is the narrowest type that cotangents have."""
        self.seed = seed
        self.gradient_epsilon = get_epsilon(element)
        self.decisions = []

    def decide(self, outcome):
        """Notes a result that jumps as its operands change."""
        self.decisions.append(np.asarray(outcome).tobytes())
        return outcome

    def get_noise(self, key, salt):
        """The same for equal keys, so that ties survive."""
        bits = np.asarray(key, np.float64).view(np.uint64) + np.uint64(self.seed * 2 + salt)
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            bits = (bits ^ bits >> np.uint64(29)) * np.uint64(factor)
        return bits.view(np.int64) / 2.0**63

    def round(self, x, element, size=None, roundings=1):
        """`size` is that of the terms of a sum. One rounding leaves short numbers as they are."""
        if element in BITS:
            return Number(wrap(x.value, element))
        value = x.value
        size = np.abs(value) if size is None else size
        if not np.all(size < LARGEST):
            raise Unsuitable
        if self.seed:
            epsilon = get_epsilon(element)
            key = value.real + np.pi * value.imag + size
            noise = self.get_noise(key, 0)
            if element in PARTS:
                noise = noise + 1j * self.get_noise(key, 1)
            if roundings == 1:
                digits = np.frexp(size)[0] * min(1 / epsilon / 4, 1024)
                noise = np.where(digits == np.round(digits), 0, noise)
            value = value + noise * size * (epsilon * roundings)
        kind = np.complex128 if element in PARTS else np.float64
        return Number(np.asarray(value, kind).astype(TYPES[element]).astype(kind), (x, lambda g: g))

    def differentiate(self, seeds, inputs):
        """The gradients of `inputs`, from pairs of an output and its cotangent."""
        generator = np.random.default_rng(self.seed)
        reached, pending = {}, [x for x, _ in seeds]
        while pending:
            x = pending.pop()
            if reached.setdefault(x.serial, x) is x and not hasattr(x, "cotangent"):
                x.cotangent = np.zeros_like(x.value)
                pending += [parent for parent, _ in x.parents]
        for x, g in seeds:
            x.cotangent = x.cotangent + g
        for serial in sorted(reached, reverse=True):
            x = reached[serial]
            for parent, pull in x.parents:
                g = x.cotangent
                if self.seed:
                    g = g * (1 + self.gradient_epsilon * generator.uniform(-1, 1, g.shape))
                parent.cotangent = parent.cotangent + fit(pull(g), parent.value)
        return [getattr(x, "cotangent", np.zeros_like(x.value)) for x in inputs]

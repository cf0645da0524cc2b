"""Math functions are within 4 ULP over their whole range."""

import ctypes

import ml_dtypes
import numpy as np
import pytest
from harness import FLOATS, TYPES, compute, memref, run, tile


class LongDouble(ctypes.c_longdouble):
    """ctypes would round a result of the base class to a Python float."""


def from_libm(name):
    function = ctypes.CDLL("libm.so.6")[name]
    function.restype, function.argtypes = LongDouble, [ctypes.c_longdouble]
    return lambda x: np.frombuffer(
        b"".join(map(bytes, map(function, map(float, x)))), np.longdouble
    )


UNARY = {
    **{name: getattr(np, name) for name in "sin cos tan sinh cosh tanh cbrt".split()},
    **{name: getattr(np, name) for name in "exp exp2 expm1 log log2 log10 log1p".split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in "sin cos tan sinh cosh tanh".split()},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": from_libm("erfl"),
    "erfc": from_libm("erfcl"),
}
BINARY = {"powf": np.power, "atan2": np.arctan2}


def sample(name, seed):
    """Every exponent, the ranges where results overflow, zeros of the sine, and special values.

    Of the 16-bit types, every value.
    """
    generator = np.random.default_rng(seed)
    dtype = np.dtype(TYPES[name])
    parts = [np.frombuffer(generator.bytes(20000 * dtype.itemsize), dtype)]
    if dtype.itemsize == 2:
        parts = [generator.permutation(1 << 16).astype(np.uint16).view(dtype)]
    parts += [generator.uniform(-size, size, 5000) for size in (1, 10, 110, 760, 70000)]
    parts += [np.arange(-3000, 45000) * np.pi / 2]
    special = [0.0, -0.0, 1, -1, 2, np.inf, -np.inf, np.nan]
    parts += [np.repeat(special, 8) if seed else np.tile(special, 8)]
    values = np.concatenate([part.astype(dtype) for part in parts])
    return np.where(np.isnan(values), dtype.type(np.nan), values)


def apply(op, name, *operands):
    array, own = memref(operands[0]), tile((100,), name)
    names = "ab"[: len(operands)]
    loads = "\n".join(f"%{n} = tile.load %{n.upper()}[%first] : {array} -> {own}" for n in names)
    text = f"""tile.kernel @main({", ".join(f"%{n.upper()}: {array}" for n in names)}) {{
        %size = arith.constant 100 : index
        %i = tile.block_id 0
        %first = arith.muli %i, %size : index
        {loads}
        %r = math.{op} {", ".join(f"%{n}" for n in names)} : {own}
        tile.store %r, %A[%first] : {own}, {array}
        tile.return
    }}"""
    return run(text, *operands, grid=len(operands[0]) // 100 + 1)[0]


def precise(x):
    return x.astype(np.float64).astype(np.longdouble)


def measure_ulp(actual, expected):
    """The largest error. Special results and the signs of zeros must be exact."""
    info = ml_dtypes.finfo(actual.dtype)
    expected = expected.astype(np.longdouble)
    rounded = precise(expected.astype(np.float64).astype(actual.dtype))
    actual = precise(actual)
    special = ~np.isfinite(rounded)
    np.testing.assert_array_equal(actual[special], rounded[special])
    zero = expected == 0
    np.testing.assert_array_equal(np.signbit(actual[zero]), np.signbit(expected[zero]))
    exponent = np.maximum(np.frexp(expected)[1] - 1, info.minexp)
    ulp = np.ldexp(np.longdouble(1), np.where(zero, info.minexp, exponent) - info.nmant)
    return np.max(np.abs(actual - expected) / ulp, where=~special, initial=0)


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize("op", UNARY | BINARY)
@np.errstate(all="ignore")
def test_functions(op, name):
    operands = [sample(name, seed) for seed in range(1 + (op in BINARY))]
    expected = (UNARY | BINARY)[op](*map(precise, operands))
    assert measure_ulp(apply(op, name, *operands), expected) <= 4


@pytest.mark.parametrize("name", FLOATS)
@np.errstate(all="ignore")
def test_sincos_fpowi_and_fma(name):
    x = sample(name, 0)[-73064:-63064:5]
    n = np.random.default_rng(0).integers(-300, 300, len(x))
    x[:2], n[:2] = -1, [2**62 + 1, 2**62]
    body = """%r0, %r1 = math.sincos %a : !a
              %r2 = math.fpowi %a, %b : !a, !b
              %r3 = math.fma %a, %a, %a : !a"""
    exact = precise(x)
    # Factored, the last does not cancel; adding zero gives a zero the sign that a sum has.
    references = [
        np.sin(exact),
        np.cos(exact),
        exact ** n.astype(exact.dtype),
        exact * (exact + 1) + 0,
    ]
    for actual, expected in zip(
        compute(body, [x, n], [(x.shape, name)] * 4), references, strict=True
    ):
        assert measure_ulp(actual, expected) <= 4


@pytest.mark.parametrize("name", FLOATS)
def test_on_scalars(name):
    x = np.array([0.75], TYPES[name])
    ops = [op for op in UNARY if op != "acosh"]
    body = f"%v = tile.extract %a[%c0] : !a -> {name}\n" + "\n".join(
        f"%s{i} = math.{op} %v : {name}\n%r{i} = tile.broadcast %s{i} : {name} -> !a"
        for i, op in enumerate(ops)
    )
    for actual, op in zip(compute(body, [x], [((1,), name)] * len(ops)), ops, strict=True):
        assert measure_ulp(actual, UNARY[op](precise(x))) <= 4

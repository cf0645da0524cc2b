"""The `arith` and `complex` ops, and the exact `math` ops, on tiles."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest
from harness import (
    COMPLEX,
    FLOATS,
    INTEGERS,
    TYPES,
    assert_close,
    assert_same,
    compute,
    random,
    wide,
)


def count_bits(name):
    return int(name[1:])


def wrap(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def to_array(values, name):
    return np.array([wrap(v, count_bits(name)) for v in values]).astype(TYPES[name])


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def power(a, b, bits):
    if b >= 0:
        return pow(a, b, 2**bits)
    return a ** (b % 2) if abs(a) == 1 else 0


# Each takes the operands as signed and as unsigned Python integers, and the width.
INTEGER_OPS = {
    "arith.addi": lambda a, b, u, v, n: a + b,
    "arith.subi": lambda a, b, u, v, n: a - b,
    "arith.muli": lambda a, b, u, v, n: a * b,
    "arith.divsi": lambda a, b, u, v, n: b and truncated(a, b),
    "arith.divui": lambda a, b, u, v, n: v and u // v,
    "arith.ceildivsi": lambda a, b, u, v, n: b and -(-a // b),
    "arith.ceildivui": lambda a, b, u, v, n: v and -(-u // v),
    "arith.floordivsi": lambda a, b, u, v, n: b and a // b,
    "arith.remsi": lambda a, b, u, v, n: b and a - b * truncated(a, b),
    "arith.remui": lambda a, b, u, v, n: v and u % v,
    "arith.shli": lambda a, b, u, v, n: u << min(v, n),
    "arith.shrsi": lambda a, b, u, v, n: a >> min(v, n),
    "arith.shrui": lambda a, b, u, v, n: u >> min(v, n),
    "arith.andi": lambda a, b, u, v, n: a & b,
    "arith.ori": lambda a, b, u, v, n: a | b,
    "arith.xori": lambda a, b, u, v, n: a ^ b,
    "arith.maxsi": lambda a, b, u, v, n: max(a, b),
    "arith.minui": lambda a, b, u, v, n: min(u, v),
    "math.ipowi": lambda a, b, u, v, n: power(a, b, n),
}


def awkward_pairs(bits):
    ends = [-(2 ** (bits - 1)), 2 ** (bits - 1) - 1]
    values = {wrap(v, bits) for v in [0, 1, -1, 2, -2, 7, -7, bits - 1, bits, 100, *ends]}
    return list(itertools.product(sorted(values), repeat=2))


@pytest.mark.parametrize("name", INTEGERS)
@pytest.mark.parametrize("known", [False, True], ids=["at-run-time", "as-constants"])
def test_integer_ops_are_defined_for_all_inputs(name, known):
    bits = count_bits(name)
    pairs = awkward_pairs(bits)
    a, b = (to_array(column, name) for column in zip(*pairs, strict=True))
    body = "\n".join(f"%r{i} = {op} %a, %b : !r0" for i, op in enumerate(INTEGER_OPS))
    if known:
        for operand, x in (("a", a), ("b", b)):
            body = f"%{operand} = arith.constant dense<{str(x.tolist()).lower()}> : !r0\n{body}"
    results = compute(body, [] if known else [a, b], [(a.shape, name)] * len(INTEGER_OPS))
    for actual, (op, reference) in zip(results, INTEGER_OPS.items(), strict=True):
        expected = [reference(x, y, x % 2**bits, y % 2**bits, bits) for x, y in pairs]
        np.testing.assert_array_equal(actual, to_array(expected, name), op)


@pytest.mark.parametrize("name", ["i8", "i16", "i32"])
@pytest.mark.parametrize("options", [[], ["--fast-math"]])
def test_quotients_next_to_a_whole_number(name, options):
    """The CPU divides these as floats, so a rounding error would show here."""
    bits = count_bits(name)
    divisors = [int(d) >> i % bits or 1 for i, d in enumerate(random((100,), name))]
    pairs = [
        (wrap(top // d * d + near, bits), d)
        for d in divisors
        for top in (2 ** (bits - 1) - 1, -(2 ** (bits - 1)), 2**bits - 1)
        for near in (-1, 0, 1)
    ]
    a, b = (to_array(column, name) for column in zip(*pairs, strict=True))
    ops = ["arith.divsi", "arith.divui", "arith.remsi", "arith.remui"]
    body = "\n".join(f"%r{i} = {op} %a, %b : !r0" for i, op in enumerate(ops))
    results = compute(body, [a, b], [(a.shape, name)] * len(ops), options=options)
    for actual, op in zip(results, ops, strict=True):
        expected = [INTEGER_OPS[op](x, y, x % 2**bits, y % 2**bits, bits) for x, y in pairs]
        np.testing.assert_array_equal(actual, to_array(expected, name), op)


@pytest.mark.parametrize(
    ("a", "b"), [(-(2**31), -1), (-(2**31), 2), (7, 0), (-7, 32), (0, -1), (5, -(2**31))]
)
def test_folding_scalars_keeps_the_rules(a, b):
    body = f"%a = arith.constant {a} : i32\n%b = arith.constant {b} : i32\n" + "\n".join(
        f"%s{i} = {op} %a, %b : i32\n%r{i} = tile.broadcast %s{i} : i32 -> !r0"
        for i, op in enumerate(INTEGER_OPS)
    )
    results = compute(body, [], [((), "i32")] * len(INTEGER_OPS))
    expected = [wrap(f(a, b, a % 2**32, b % 2**32, 32), 32) for f in INTEGER_OPS.values()]
    assert dict(zip(INTEGER_OPS, map(int, results), strict=True)) == dict(
        zip(INTEGER_OPS, expected, strict=True)
    )


@pytest.mark.parametrize("name", ["i8", "i16", "i32", "i64"])
def test_bit_counts_and_wide_products(name):
    bits = count_bits(name)
    pairs = awkward_pairs(bits)
    a, b = (to_array(column, name) for column in zip(*pairs, strict=True))
    references = [
        lambda x, y, u: abs(x),
        lambda x, y, u: bits - u.bit_length(),
        lambda x, y, u: (u & -u).bit_length() - 1 if u else bits,
        lambda x, y, u: u.bit_count(),
        lambda x, y, u: x * y,
        lambda x, y, u: x * y >> bits,
        lambda x, y, u: x + y,
    ]
    body = """%r0 = math.absi %a : !a
              %r1 = math.ctlz %a : !a
              %r2 = math.cttz %a : !a
              %r3 = math.ctpop %a : !a
              %r4, %r5 = arith.mulsi_extended %a, %b : !a
              %r6 = arith.addi %a, %b overflow<nsw, nuw> : !a"""
    for actual, f in zip(compute(body, [a, b], [(a.shape, name)] * 7), references, strict=True):
        assert_same(actual, to_array([f(x, y, x % 2**bits) for x, y in pairs], name))


def awkward_floats(name, seed=0):
    info = ml_dtypes.finfo(TYPES[name])
    ends = [float(v) for v in (info.max, info.smallest_normal, info.smallest_subnormal)]
    sizes = [0, 0.5, 1, 1.5, 2.5, 127, 128, 255.5, 256, 2.0**15, 2.0**31, 2.0**63, 2.0**64, *ends]
    values = [*sizes, np.inf, *(-v for v in sizes), -np.inf, np.nan]
    values += list(wide(random((200,), "f64")) * 100)
    with np.errstate(over="ignore"):
        return np.random.default_rng(seed).permutation(values).astype(TYPES[name])


FLOAT_OPS = {
    "arith.addf %a, %b": np.add,
    "arith.subf %a, %b": np.subtract,
    "arith.mulf %a, %b": np.multiply,
    "arith.divf %a, %b": np.divide,
    "arith.remf %a, %b": np.fmod,
    "arith.maximumf %a, %b": np.maximum,
    "arith.minimumf %a, %b": np.minimum,
    "arith.maxnumf %a, %b": np.fmax,
    "arith.minnumf %a, %b": np.fmin,
    "math.copysign %a, %b": np.copysign,
    "arith.negf %a": lambda a, b: -a,
    "math.absf %a": lambda a, b: np.abs(a),
    "math.sqrt %a": lambda a, b: np.sqrt(a),
    "math.floor %a": lambda a, b: np.floor(a),
    "math.ceil %a": lambda a, b: np.ceil(a),
    "math.trunc %a": lambda a, b: np.trunc(a),
    "math.roundeven %a": lambda a, b: np.rint(a),
    "math.round %a": lambda a, b: np.where(abs(a % 1) == 0.5, a + np.sign(a) / 2, np.rint(a)),
}


@pytest.mark.parametrize("name", FLOATS)
@np.errstate(all="ignore")
def test_float_ops_round_correctly(name):
    a, b = awkward_floats(name), awkward_floats(name, 1)
    body = "\n".join(f"%r{i} = {op} : !a" for i, op in enumerate(FLOAT_OPS))
    results = compute(body, [a, b], [(a.shape, name)] * len(FLOAT_OPS))
    for actual, (op, reference) in zip(results, FLOAT_OPS.items(), strict=True):
        expected = reference(wide(a), wide(b)).astype(a.dtype)
        np.testing.assert_array_equal(wide(actual), wide(expected), op)


@pytest.mark.parametrize("name", FLOATS)
@np.errstate(all="ignore")
def test_comparisons_and_classes(name):
    a, b = awkward_floats(name), awkward_floats(name, 1)
    x, y = wide(a), wide(b)
    smallest = float(ml_dtypes.finfo(a.dtype).smallest_normal)
    tests = {
        "arith.cmpf olt, %a, %b": x < y,
        "arith.cmpf uge, %a, %b": ~(x < y),
        "math.isnan %a": np.isnan(x),
        "math.isinf %a": np.isinf(x),
        "math.isfinite %a": np.isfinite(x),
        "math.isnormal %a": np.isfinite(x) & (np.abs(x) >= smallest),
    }
    body = "\n".join(f"%r{i} = {op} : !a" for i, op in enumerate(tests))
    body += """
        %r6 = arith.select %r0, %a, %b : !r0, !a
        %low = arith.constant dense<-2.0> : !a
        %high = arith.constant dense<30.0> : !a
        %r7 = math.clampf %a to [%low, %high] : !a"""
    results = compute(body, [a, b], [(a.shape, "i1")] * 6 + [(a.shape, name)] * 2)
    expected = [*tests.values(), np.where(x < y, x, y), np.clip(x, -2, 30)]
    for actual, wanted in zip(results, expected, strict=True):
        assert_same(actual, wanted)


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize("op", ["fptosi", "fptoui"])
def test_float_to_integer_saturates(name, op):
    x = awkward_floats(name)
    body = "\n".join(f"%r{i} = arith.{op} %a : !a to !r{i}" for i in range(len(INTEGERS)))
    results = compute(body, [x], [(x.shape, t) for t in INTEGERS])
    for actual, to in zip(results, INTEGERS, strict=True):
        low = -(2 ** (count_bits(to) - 1)) if op == "fptosi" else 0
        high = low + 2 ** count_bits(to) - 1
        values = [0 if math.isnan(v) else int(min(max(v, low), high)) for v in wide(x).tolist()]
        assert_same(actual, to_array(values, to))


def round_once(x, name):
    """To nearest even, from f64. NumPy reaches bf16 through f32, and so rounds twice."""
    info = ml_dtypes.finfo(TYPES[name])
    exponent = np.maximum(np.frexp(x)[1] - 1, info.minexp) - info.nmant
    return np.ldexp(np.rint(np.ldexp(x, -exponent)), exponent).astype(TYPES[name])


@pytest.mark.parametrize("to", ["f16", "bf16", "f32"])
@np.errstate(all="ignore")
def test_narrowing_rounds_once(to):
    halfway = 1 + float(ml_dtypes.finfo(TYPES[to]).eps) / 2
    close = np.array([halfway, halfway + 2.0**-40, halfway - 2.0**-40, 1e-6, 1e-39, 65519.0])
    x = np.concatenate([awkward_floats("f64"), close, -close])
    n = np.concatenate([random((len(x) - 1,), "i32"), [2**30 + 2**22 + 1]]).astype(np.int32)
    body = """%r0 = arith.truncf %a : !a to !r0
              %r1 = arith.sitofp %b : !b to !r0
              %r2 = arith.uitofp %b : !b to !r0
              %r3 = arith.extf %r0 : !r0 to !a"""
    results = compute(body, [x, n], [(x.shape, to)] * 3 + [(x.shape, "f64")])
    for actual, source in zip(results, [x, n, n.view(np.uint32), x], strict=True):
        assert_same(actual, round_once(wide(source), to))


COMPLEX_OPS = {
    "add %p, %q": np.add,
    "sub %p, %q": np.subtract,
    "mul %p, %q": np.multiply,
    "div %p, %q": np.divide,
    "pow %p, %q": np.power,
    "neg %p": np.negative,
    "conj %p": np.conj,
    "exp %p": np.exp,
    "expm1 %p": np.expm1,
    "log %p": np.log,
    "log1p %p": lambda z: 2 * np.arctanh(z / (2 + z)),
    "sqrt %p": np.sqrt,
    "rsqrt %p": lambda z: 1 / np.sqrt(z),
    "sin %p": np.sin,
    "cos %p": np.cos,
    "tan %p": np.tan,
    "tanh %p": np.tanh,
    "sign %p": np.sign,
    "abs %p": np.abs,
    "angle %p": np.angle,
}


@pytest.mark.parametrize("name", COMPLEX)
@pytest.mark.parametrize("op", COMPLEX_OPS)
def test_complex_ops(name, op):
    """The error is measured against the size of the whole number."""
    sizes = np.repeat([1, 1] if "pow" in op else [1, 1e-6], 500)
    a, b = (random((1000,), name) * sizes).astype(TYPES[name]), random((1000,), name, 1)
    result = name[8:11] if op.startswith(("abs", "angle")) else name
    body = f"""%r0 = tile.map (%p = %a, %q = %b) : !a, !b -> !r0 {{
        %z = complex.{op} : {name}
        tile.yield %z : {result}
    }}"""
    operands = [x.astype(np.clongdouble) for x in (a, b)][: op.count("%")]
    (actual,) = compute(body, [a, b], [(a.shape, result)])
    assert_close(actual, COMPLEX_OPS[op](*operands), 40 if "pow" in op else 8)


@pytest.mark.parametrize("name", COMPLEX)
@pytest.mark.parametrize("op", ["tan", "tanh"])
def test_complex_tangents_near_poles_and_far_out(name, op):
    near = 1j * np.pi / 2 + random((300,), name) * np.repeat([1e-1, 1e-3, 1e-5], 100)
    far = [complex(x, y) for x in (-np.inf, -800, -50, 19, 21, 100, np.inf) for y in (0, 1, -2)]
    z = np.append(near, far).astype(TYPES[name])
    expected = np.tanh(z.astype(np.clongdouble))
    if op == "tan":
        z.real, z.imag = z.imag.copy(), z.real.copy()
        expected = expected.imag + 1j * expected.real
    body = f"""%r0 = tile.map (%p = %a) : !a -> !r0 {{
        %z = complex.{op} %p : {name}
        tile.yield %z : {name}
    }}"""
    assert_close(compute(body, [z], [(z.shape, name)])[0], expected, 8)


def test_complex_bitcast():
    z = random((10,), "complex<f32>")
    body = """%r0, %r1 = tile.map (%z = %a, %n = %b) : !a, !b -> !b, !a {
        %bits = complex.bitcast %z : complex<f32> to i64
        %back = complex.bitcast %n : i64 to complex<f32>
        tile.yield %bits, %back : i64, complex<f32>
    }"""
    bits, back = compute(body, [z, z.view(np.int64)], [((10,), "i64"), ((10,), "complex<f32>")])
    assert_same(bits, z.view(np.int64))
    assert_same(back, z)


def test_complex_sums_are_not_cancelled():
    a, b = np.array([1 + 1j]), np.array([1e20 + 0j])
    body = """%r0 = tile.map (%p = %a, %q = %b) : !a, !b -> !r0 {
        %d = complex.sub %p, %q : complex<f64>
        %z = complex.add %d, %q : complex<f64>
        tile.yield %z : complex<f64>
    }"""
    assert_same(*compute(body, [a, b], [((1,), "complex<f64>")]), (a - b) + b)


def test_fast_math_is_close_and_the_default_is_exact():
    a, b = random((128,), "f32"), np.float32([3])
    body = "%d = tile.broadcast %b : !b -> !a\n%r0 = arith.divf %a, %d : !a"
    assert_same(*compute(body, [a, b], [(a.shape, "f32")]), a / b)
    assert_close(
        *compute(body, [a, b], [(a.shape, "f32")], options=["--fast-math"]), wide(a) / 3, 8
    )

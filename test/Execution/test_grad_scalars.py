"""The derivative of each float op of arith, math and complex."""

import math

import numpy as np
import pytest
from gradients import check_tiles, sum_gradients
from harness import assert_same, random

SHAPE = (3, 7)


def uniform(low, high, seed=0):
    return np.random.default_rng(seed).uniform(low, high, SHAPE)


# The reference, and the range of the operand.
UNARY = {
    "arith.negf": (np.negative, -3, 3),
    "math.absf": (np.abs, -3, 3),
    "math.acos": (np.arccos, -0.9, 0.9),
    "math.acosh": (np.arccosh, 1.1, 9),
    "math.asin": (np.arcsin, -0.9, 0.9),
    "math.asinh": (np.arcsinh, -9, 9),
    "math.atan": (np.arctan, -9, 9),
    "math.atanh": (np.arctanh, -0.9, 0.9),
    "math.cbrt": (np.cbrt, -9, 9),
    "math.ceil": (np.ceil, -9, 9),
    "math.cos": (np.cos, -9, 9),
    "math.cosh": (np.cosh, -3, 3),
    "math.erf": (np.vectorize(math.erf), -2, 2),
    "math.erfc": (np.vectorize(math.erfc), -2, 2),
    "math.exp": (np.exp, -3, 3),
    "math.exp2": (np.exp2, -3, 3),
    "math.expm1": (np.expm1, -3, 3),
    "math.floor": (np.floor, -9, 9),
    "math.log": (np.log, 0.1, 9),
    "math.log10": (np.log10, 0.1, 9),
    "math.log1p": (np.log1p, -0.9, 9),
    "math.log2": (np.log2, 0.1, 9),
    "math.round": (np.round, -9, 9),
    "math.roundeven": (np.round, -9, 9),
    "math.rsqrt": (lambda x: x**-0.5, 0.1, 9),
    "math.sin": (np.sin, -9, 9),
    "math.sinh": (np.sinh, -3, 3),
    "math.sqrt": (np.sqrt, 0.1, 9),
    "math.tan": (np.tan, -1.4, 1.4),
    "math.tanh": (np.tanh, -3, 3),
    "math.trunc": (np.trunc, -9, 9),
}
BINARY = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "math.atan2": np.arctan2,
    "math.copysign": np.copysign,
}
COMPLEX_UNARY = {
    "abs": np.abs,
    "angle": np.angle,
    "conj": np.conj,
    "cos": np.cos,
    "exp": np.exp,
    "expm1": np.expm1,
    "im": np.imag,
    "log": np.log,
    "log1p": np.log1p,
    "neg": np.negative,
    "re": np.real,
    "rsqrt": lambda z: 1 / np.sqrt(z),
    "sign": lambda z: z / np.abs(z),
    "sin": np.sin,
    "sqrt": np.sqrt,
    "tan": np.tan,
    "tanh": np.tanh,
}
COMPLEX_BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "atan2": lambda a, b: -1j * np.log((b + 1j * a) / np.sqrt(a * a + b * b)),
}


@pytest.mark.parametrize("op", UNARY)
def test_unary(op):
    function, low, high = UNARY[op]
    check_tiles(f"%r0 = {op} %a : !a", function, uniform(low, high))


@pytest.mark.parametrize("op", BINARY)
def test_binary(op):
    check_tiles(f"%r0 = {op} %a, %b : !a", BINARY[op], uniform(-3, 3, 1), uniform(-3, 3, 2))


def test_powf():
    check_tiles("%r0 = math.powf %a, %b : !a", np.power, uniform(0.2, 3), uniform(-2, 2, 1))


def test_fpowi():
    powers = np.arange(-10, 11, dtype=np.int32).reshape(SHAPE) // 3
    x = uniform(0.5, 2) * np.sign(uniform(-1, 1, 1))
    check_tiles("%r0 = math.fpowi %a, %b : !a, !b", lambda a, n: a**n, x, powers)


def test_fma():
    inputs = (uniform(-3, 3, seed) for seed in range(3))
    check_tiles("%r0 = math.fma %a, %b, %c : !a", lambda a, b, c: a * b + c, *inputs)


def test_clampf():
    inputs = uniform(-2, 2), uniform(-1, 0, 1), uniform(0, 1, 2)
    check_tiles("%r0 = math.clampf %a to [%b, %c] : !a", np.clip, *inputs)


def test_sincos():
    body = "%r0, %r1 = math.sincos %a : !a"
    check_tiles(body, lambda x: (np.sin(x), np.cos(x)), uniform(-9, 9))


def test_select():
    body = """%less = arith.cmpf olt, %a, %b : !a
              %r0 = arith.select %less, %a, %c : tensor<3x7xi1>, !a"""
    inputs = (uniform(-3, 3, seed) for seed in range(3))
    check_tiles(body, lambda a, b, c: np.where(a < b, a, c), *inputs)


@pytest.mark.parametrize("narrow", ["f32", "f16", "bf16"])
def test_conversions_pass_the_cotangent_through(narrow):
    body = f"""%low = arith.truncf %a : !a to tensor<3x{narrow}>
               %r0 = arith.extf %low : tensor<3x{narrow}> to !a"""
    (gradient,) = sum_gradients(body, [[0.1, 2.3, -7.0]], [((3,), "f64")], seed=0.375)
    assert_same(gradient, [0.375] * 3)


def in_map(op, operands, result):
    names = "ab"[:operands]
    bindings = ", ".join(f"%{n}1 = %{n}" for n in names)
    return f"""%r0 = tile.map ({bindings}) : {", ".join(f"!{n}" for n in names)} -> !r0 {{
                 %y = complex.{op} {", ".join(f"%{n}1" for n in names)} : complex<f64>
                 tile.yield %y : {result}
               }}"""


@pytest.mark.parametrize("op", COMPLEX_UNARY)
def test_complex_unary(op):
    result = "f64" if op in ("abs", "angle", "im", "re") else "complex<f64>"
    check_tiles(in_map(op, 1, result), COMPLEX_UNARY[op], random(SHAPE, "complex<f64>"))


@pytest.mark.parametrize("op", COMPLEX_BINARY)
def test_complex_binary(op):
    inputs = (random(SHAPE, "complex<f64>", seed) for seed in range(2))
    check_tiles(in_map(op, 2, "complex<f64>"), COMPLEX_BINARY[op], *inputs)


def test_complex_create_and_powi():
    body = """%n = arith.constant 3 : i32
              %r0 = tile.map (%x = %a, %y = %b) : !a, !b -> !r0 {
                %z = complex.create %x, %y : complex<f64>
                %cube = complex.powi %z, %n : complex<f64>, i32
                tile.yield %cube : complex<f64>
              }"""
    check_tiles(body, lambda x, y: (x + 1j * y) ** 3, uniform(-2, 2), uniform(-2, 2, 1))


@pytest.mark.parametrize(
    ("op", "a", "b", "da", "db"),
    [
        ("arith.maximumf", [-1, 0, 1], [0, 0, 0], [0, 0.5, 1], [1, 0.5, 0]),
        ("arith.minimumf", [-1, 0, 1], [0, 0, 0], [1, 0.5, 0], [0, 0.5, 1]),
        ("arith.maxnumf", [np.nan, 0, 1], [0, 0, np.nan], [0, 0.5, 1], [1, 0.5, 0]),
        ("math.powf", [0, 0, 2], [2, 0, 0], [0, 0, 0], [0, 0, math.log(2)]),
    ],
)
def test_ties_and_special_points(op, a, b, da, db):
    found = sum_gradients(f"%r0 = {op} %a, %b : !a", [a, b], [((3,), "f64")])
    np.testing.assert_allclose(found, [da, db], rtol=1e-15)


def test_abs_is_flat_at_zero():
    (gradient,) = sum_gradients("%r0 = math.absf %a : !a", [[-2, 0, 3]], [((3,), "f64")])
    assert_same(gradient, [-1, 0, 1])


@pytest.mark.parametrize("op", ["math.sqrt", "math.log", "math.rsqrt", "math.acosh"])
def test_the_untaken_side_of_a_select_poisons_nothing(op):
    body = f"""%one = arith.constant dense<1.0> : !a
               %y = {op} %a : !a
               %square = arith.mulf %y, %y : !a
               %large = arith.cmpf ogt, %a, %one : !a
               %r0 = arith.select %large, %square, %a : tensor<3xi1>, !a"""
    (gradient,) = sum_gradients(body, [[-1, 0, 0.5]], [((3,), "f64")])
    assert_same(gradient, [1, 1, 1])


def test_stop_gradient():
    body = """%frozen = tile.stop_gradient %a : !a
              %r0 = arith.mulf %a, %frozen : !a"""
    (gradient,) = sum_gradients(body, [[2, 3, 5]], [((3,), "f64")])
    assert_same(gradient, [2, 3, 5])


def test_integers_are_constants():
    body = """%whole = arith.fptosi %a : !a to tensor<3xi32>
              %back = arith.sitofp %whole : tensor<3xi32> to !a
              %r0 = arith.mulf %a, %back : !a"""
    (gradient,) = sum_gradients(body, [[2.5, -3.5, 0.5]], [((3,), "f64")])
    assert_same(gradient, [2, -3, 0])

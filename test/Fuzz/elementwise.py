"""Random arithmetic, on scalars and on whole tiles. Every function is finite for all operands."""

import math

import numpy as np
from harness import FLOATS
from tracing import BITS, PARTS, Number, chain, get_epsilon, unsigned, where, wrap

# The value, and the derivative from the operand and the rounded result, for operands in [-1, 1]
# or in [1, 2].
NEAR_ZERO = {
    "exp": (np.exp, lambda x, y: y),
    "expm1": (np.expm1, lambda x, y: y + 1),
    "sinh": (np.sinh, lambda x, y: np.cosh(x)),
    "tan": (np.tan, lambda x, y: 1 + y * y),
}
POSITIVE = {
    "log": (np.log, lambda x, y: 1 / x),
    "sqrt": (np.sqrt, lambda x, y: 0.5 / y),
    "rsqrt": (lambda x: x**-0.5, lambda x, y: -0.5 * y / x),
}
ANYWHERE = {
    "sin": (np.sin, lambda x, y: np.cos(x)),
    "cos": (np.cos, lambda x, y: -np.sin(x)),
    "tanh": (np.tanh, lambda x, y: 1 - y * y),
    "atan": (np.arctan, lambda x, y: 1 / (1 + x * x)),
    "erf": (np.vectorize(math.erf, "d"), lambda x, y: 2 / np.sqrt(np.pi) * np.exp(-x * x)),
}
COMPARISONS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}


def divide(a, b, rounding):
    quotient = np.where(b == 0, 0, a // np.where(b == 0, 1, b))
    is_exact = (b == 0) | (quotient * b == a)
    return quotient + (~is_exact & {"floor": False, "ceil": True, "": quotient < 0}[rounding])


def on_unsigned(function):
    return lambda a, b, element: function(unsigned(a, element), unsigned(b, element), element)


def shift(function, is_signed=False):
    def apply(a, b, element):
        amount = unsigned(b, element)
        fits = amount < BITS[element]
        a = a if is_signed else unsigned(a, element)
        result = function(a, np.where(fits, amount, BITS[element] - 1).astype(a.dtype))
        return np.where(fits | is_signed, result, 0)

    return apply


INTEGER = {
    "addi": lambda a, b, _: a + b,
    "subi": lambda a, b, _: a - b,
    "muli": lambda a, b, _: a * b,
    "andi": lambda a, b, _: a & b,
    "ori": lambda a, b, _: a | b,
    "xori": lambda a, b, _: a ^ b,
    "maxsi": lambda a, b, _: np.maximum(a, b),
    "minsi": lambda a, b, _: np.minimum(a, b),
    "maxui": on_unsigned(lambda a, b, _: np.maximum(a, b)),
    "minui": on_unsigned(lambda a, b, _: np.minimum(a, b)),
    "divsi": lambda a, b, _: divide(a, b, ""),
    "ceildivsi": lambda a, b, _: divide(a, b, "ceil"),
    "floordivsi": lambda a, b, _: divide(a, b, "floor"),
    "remsi": lambda a, b, _: np.where(b == 0, 0, a - divide(a, b, "") * b),
    "divui": on_unsigned(lambda a, b, _: a // b),
    "remui": on_unsigned(lambda a, b, _: a % b),
    "shli": shift(np.left_shift),
    "shrui": shift(np.right_shift),
    "shrsi": shift(np.right_shift, is_signed=True),
}


def add(state, a, b, element, sign=1):
    size = np.abs(a.value) + np.abs(b.value)
    return state.round(chain(a.value + sign * b.value, (a, 1), (b, sign)), element, size)


def multiply(state, a, b, element):
    exact = chain(a.value * b.value, (a, b.value), (b, a.value))
    return state.round(exact, element, roundings=1 + (element in PARTS))


def extreme(state, a, b, is_max):
    order = state.decide(np.sign(a.value - b.value)) * (1 if is_max else -1)
    return chain(np.where(order > 0, a.value, b.value), (a, (1 + order) / 2), (b, (1 - order) / 2))


def binary(b, op, x, y):
    """`op` is add, sub, mul or div for any numbers, or the name of another op of `arith`."""
    element = x.element
    if op in ("add", "sub", "mul", "div"):
        dialect = "complex" if element in PARTS else "arith"
        name = (
            f"{dialect}.{op}" + {"complex": "", "arith": "i" if element in BITS else "f"}[dialect]
        )
    else:
        name = f"arith.{op}"

    def meaning(state, p, q):
        if element in BITS:
            return Number(
                wrap(INTEGER[name.removeprefix("arith.")](p.value, q.value, element), element)
            )
        if op in ("add", "sub"):
            return add(state, p, q, element, 1 if op == "add" else -1)
        if op == "mul":
            return multiply(state, p, q, element)
        if op == "div":
            quotient = state.round(Number(p.value / q.value), element, roundings=2).value
            return chain(quotient, (p, 1 / q.value), (q, -quotient / q.value))
        return extreme(state, p, q, op.startswith("max"))

    return b.emit(f"{name} $0, $1 : {x}", [x, y], b.new(element, x.shape), meaning)


def function(b, name, x):
    value, slope = (NEAR_ZERO | POSITIVE | ANYWHERE)[name]
    dialect = "complex" if x.element in PARTS else "math"

    def meaning(state, p):
        y = state.round(Number(value(p.value)), x.element, roundings=2).value
        return chain(y, (p, slope(p.value, y)))

    return b.emit(f"{dialect}.{name} $0 : {x}", [x], b.new(x.element, x.shape), meaning)


def make_positive(b, x):
    """At least 1."""
    return binary(b, "add", binary(b, "mul", x, x), b.constant(x.element, 1, x.shape))


def compare(b, x, y):
    name = b.random.choice(list(COMPARISONS))
    is_unsigned = x.element in BITS and b.chance(0.4)
    op = f"cmpi {'u' if is_unsigned else 's'}" if x.element in BITS else "cmpf o"

    def meaning(state, p, q):
        pair = [unsigned(n.value, x.element) if is_unsigned else n.value for n in (p, q)]
        return Number(-state.decide(COMPARISONS[name](*pair)).astype(np.int64))

    return b.emit(f"arith.{op}{name}, $0, $1 : {x}", [x, y], b.new("i1", x.shape), meaning)


def select(b, condition, x, y):
    text = f"arith.select $0, $1, $2 : {condition}, {x}"
    result = b.new(x.element, x.shape)
    return b.emit(text, [condition, x, y], result, lambda _, c, p, q: where(c.value, p, q))


def make_complex(b, re, im, element):
    def meaning(_, p, q):
        return Number(p.value + 1j * q.value, (p, np.real), (q, np.imag))

    return b.emit(f"complex.create $0, $1 : {element}", [re, im], b.new(element), meaning)


def take_part(b, z, name):
    unit = {"re": 1, "im": 1j}[name]

    def meaning(_, p):
        return Number((p.value / unit).real, (p, lambda g: g * unit))

    return b.emit(f"complex.{name} $0 : {z}", [z], b.new(PARTS[z.element]), meaning)


def convert(b, x, element):
    """Complex numbers must be scalars."""
    source = x.element
    if source == element:
        return x
    if source in PARTS:
        return convert(b, take_part(b, x, b.random.choice(["re", "im"])), element)
    if element in PARTS:
        part = convert(b, x, PARTS[element])
        return make_complex(b, part, function(b, "sin", part), element)
    pair = {source, element}
    if pair == {"f16", "bf16"} or ("index" in pair and pair & set(FLOATS)):
        return convert(b, convert(b, x, "i32" if "index" in pair else "f32"), element)
    is_unsigned = b.chance(0.3)
    sign = "u" if is_unsigned else "s"
    if source in BITS and element in FLOATS:
        op = f"{sign}itofp"
        if source != "i1":
            x = binary(b, f"rem{sign}i", x, b.constant(source, 5, x.shape))
    elif source in BITS:
        op = f"ext{sign}i" if BITS[source] < BITS[element] else "trunci"
        op = ("index_castui" if is_unsigned else "index_cast") if "index" in pair else op
    elif element in BITS:
        op = f"fpto{sign}i"
    else:
        op = "extf" if get_epsilon(source) > get_epsilon(element) else "truncf"

    def meaning(state, p):
        if source in BITS:
            exact = unsigned(p.value, source) if is_unsigned else p.value
            return Number(wrap(exact, element) if element in BITS else exact.astype(np.float64))
        if element in FLOATS:
            return p if op == "extf" else state.round(p, element)
        half = 2.0 ** (BITS[element] - 1)
        limits = (0, 2 * half - 1) if is_unsigned else (-half, half - 1)
        return Number(state.decide(wrap(np.trunc(np.clip(p.value, *limits)), element)))

    result = b.new(element, x.shape)
    return b.emit(f"arith.{op} $0 : {x} to {result}", [x], result, meaning)


def unary_float(b, x):
    name = b.random.choice(["negf", "absf", "floor", "roundeven", "stop_gradient"])

    def meaning(state, p):
        if name in ("negf", "absf"):
            slope = -1 if name == "negf" else state.decide(np.sign(p.value))
            return chain(p.value * slope, (p, slope))
        if name == "stop_gradient":
            return Number(p.value)
        return Number(state.decide({"floor": np.floor, "roundeven": np.rint}[name](p.value) + 0.0))

    dialect = {"negf": "arith", "stop_gradient": "tile"}.get(name, "math")
    return b.emit(f"{dialect}.{name} $0 : {x}", [x], b.new(x.element, x.shape), meaning)


def compute(b, x, get):
    """Some op on x. `get` gives another value of a type."""
    element, shape = x.element, x.shape
    choice = b.random.random()
    y = get(element, shape)
    if choice < 0.12 and element not in PARTS:
        return select(b, compare(b, x, y), get(element, shape), y)
    if choice < 0.24:
        allowed = [t for t in b.elements if shape is None or t not in PARTS]
        return convert(b, x, b.random.choice(allowed))
    if element in BITS:
        return binary(b, b.random.choice([*INTEGER, *["add", "mul"] * 4]), x, y)
    if choice < 0.6:
        return binary(b, b.random.choice(["add", "sub", "mul", "mul"]), x, y)
    if element in PARTS:
        if choice < 0.75:
            conjugate = f"complex.conj $0 : {x}"
            return b.emit(
                conjugate, [x], b.new(element), lambda _, p: Number(p.value.conj(), (p, np.conj))
            )
        re, im = (function(b, "cos", take_part(b, y, name)) for name in ("re", "im"))
        z = make_complex(b, make_positive(b, re), im, element)
        return (
            binary(b, "div", x, z)
            if choice < 0.9
            else function(b, b.random.choice(["exp", "sqrt"]), z)
        )
    if choice < 0.67:
        return binary(b, "div", x, make_positive(b, y))
    if choice < 0.75:
        return binary(b, b.random.choice(["maximumf", "minimumf", "maxnumf"]), x, y)
    if choice < 0.81:
        return unary_float(b, x)
    if choice < 0.83:
        text = f"tile.straight_through $0, $1 : {x}"
        return b.emit(
            text,
            [x, y],
            b.new(element, shape),
            lambda _, p, q: chain(p.value + 0 * q.value, (q, 1)),
        )
    name = b.random.choice([*NEAR_ZERO, *POSITIVE, *ANYWHERE, *ANYWHERE])
    if name not in ANYWHERE:
        x = make_positive(b, x) if name in POSITIVE else function(b, "sin", x)
    return function(b, name, x)

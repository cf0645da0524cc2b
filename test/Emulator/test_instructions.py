"""Single instructions against NumPy. Foreign/ checks many more, as other compilers use them."""

import ml_dtypes
import numpy as np
import pytest
from driver import kernel

HALVES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}


def apply(gpu, body, *inputs):
    """Runs `body`, which turns %r0, %r1, ... into %r8, on words."""
    count = len(inputs[0])
    loads = [f"ld.global.b32 %r{i}, [%xt+{4 * i * count}];" for i in range(len(inputs))]
    text = f"""mov.u32 %r9, %ctaid.x;
               mad.wide.u32 %xt, %r9, 1024, %xt;
               mad.wide.u32 %yt, %r9, 1024, %yt;
               {" ".join(loads)}
               {body}
               st.global.b32 [%yt], %r8;"""
    words = np.array([x.view(np.uint32) for x in inputs])
    return gpu.run(kernel(text), words, words[0], grid=[count // 256], threads=[256])[1]


def random_words(seed, count=8192):
    return np.random.default_rng(seed).integers(0, 2**32, count, dtype=np.uint32)


def assert_same(actual, expected):
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.fixture(autouse=True)
def allow_special_values():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("name", HALVES)
def test_every_half_widens_exactly(gpu, name):
    bits = np.arange(2**16, dtype=np.uint32)
    wide = apply(gpu, f"cvt.u16.u32 %h0, %r0; cvt.f32.{name} %r8, %h0;", bits)
    assert_same(wide.view(np.float32), bits.astype(np.uint16).view(HALVES[name]))


@pytest.mark.parametrize("name", HALVES)
def test_rounding_to_half(gpu, name):
    # Each half, the ties between neighbours, and the numbers beside those.
    halves = np.arange(2**16, dtype=np.uint16).view(HALVES[name]).astype(np.float32)
    ties = halves / 2 + np.roll(halves, 1) / 2
    x = np.concatenate([halves, ties, np.nextafter(ties, 0), random_words(0).view(np.float32)])
    pairs = apply(gpu, f"cvt.rn.{name}x2.f32 %r8, %r0, %r1;", x, x[::-1].copy())
    low, high = pairs.view(HALVES[name]).reshape(-1, 2).T
    assert_same(high, x.astype(HALVES[name]))
    assert_same(low, x[::-1].astype(HALVES[name]))


def round_towards(exact, mode, dtype):
    nearest = exact.astype(dtype)
    goal = {"rz": 0 * np.sign(exact), "rm": -np.inf, "rp": np.inf}[mode] + np.zeros_like(exact)
    is_past = np.where(goal > exact, nearest < exact, nearest > exact)
    return np.where(is_past, np.nextafter(nearest, goal.astype(dtype)), nearest)


@pytest.mark.parametrize("mode", ["rz", "rm", "rp"])
def test_directed_rounding(gpu, mode):
    a, b = (random_words(seed).view(np.float32) for seed in range(2))
    product = apply(gpu, f"mul.{mode}.f32 %r8, %r0, %r1;", a, b).view(np.float32)
    assert_same(product, round_towards(a.astype(np.float64) * b, mode, np.float32))
    n = random_words(2).view(np.int32)
    converted = apply(gpu, f"cvt.{mode}.f32.s32 %r8, %r0;", n).view(np.float32)
    assert_same(converted, round_towards(n.astype(np.float64), mode, np.float32))


def test_float_to_integer_saturates(gpu):
    x = random_words(0).view(np.float32)
    expected = np.nan_to_num(np.trunc(x.astype(np.float64))).clip(-(2**31), 2**31 - 1)
    found = apply(gpu, "cvt.rzi.s32.f32 %r8, %r0;", x).view(np.int32)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(("op", "function"), [("max", np.fmax), ("min.NaN", np.minimum)])
def test_extremes_and_nan(gpu, op, function):
    a, b = (random_words(seed).view(np.float32) * 1 for seed in range(2))
    assert_same(apply(gpu, f"{op}.f32 %r8, %r0, %r1;", a, b).view(np.float32), function(a, b))


@pytest.mark.parametrize(
    ("test", "function"),
    [("lt", np.less), ("geu", lambda a, b: ~(a < b)), ("ne", lambda a, b: (a < b) | (a > b))],
)
def test_comparisons_with_nan(gpu, test, function):
    a, b = (random_words(seed).view(np.float32) for seed in range(2))
    found = apply(gpu, f"setp.{test}.f32 %p0, %r0, %r1; selp.b32 %r8, 1, 0, %p0;", a, b)
    np.testing.assert_array_equal(found, function(a, b))


def signed(words):
    return words.view(np.int32).astype(np.int64)


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("mul.hi.s32", lambda a, b: signed(a) * signed(b) >> 32),
        ("mul.hi.u32", lambda a, b: a.astype(np.uint64) * b >> np.uint64(32)),
        ("div.s32", lambda a, b: np.trunc(signed(a) / signed(b)).astype(np.int64)),
        ("rem.s32", lambda a, b: np.fmod(signed(a), signed(b))),
        ("shr.s32", lambda a, b: signed(a) >> np.minimum(b, 31)),
        ("shl.b32", lambda a, b: np.where(b < 32, a << b % 32, 0)),
        ("min.s32", lambda a, b: np.minimum(signed(a), signed(b))),
        ("min.u32", np.minimum),
    ],
)
def test_integers(gpu, op, function):
    a, b = random_words(0), random_words(1) >> random_words(2) % 32 | 1
    found = apply(gpu, f"{op} %r8, %r0, %r1;", a, b)
    np.testing.assert_array_equal(found, function(a, b).astype(np.uint32))


def test_copysign_changes_only_the_sign_even_of_nan(gpu):
    a, b = random_words(0), random_words(1) | 0x7F800000
    found = apply(gpu, "copysign.f32 %r8, %r0, %r1;", a, b)
    np.testing.assert_array_equal(found, a & 0x80000000 | b & 0x7FFFFFFF)


def test_a_half_fma_rounds_once(gpu):
    """The product is halfway between two numbers, and an addend far below it breaks the tie."""
    a, b, c = (np.full(512, x, HALVES["bf16"]) for x in (1.5, 1 + 2**-7, -(2.0**-100)))
    found = apply(gpu, "fma.rn.bf16x2 %r8, %r0, %r1, %r2;", *(x.view(np.uint32) for x in (a, b, c)))
    assert (found.view(a.dtype) == 1.5 + 2**-7).all()


def test_tf32_only_drops_the_low_bits_of_a_nan(gpu):
    nans = np.tile(np.array([0x7F800001, 0x7FC00001], np.uint32), 128)
    assert (apply(gpu, "cvt.rna.tf32.f32 %r8, %r0;", nans) == nans - 1).all()

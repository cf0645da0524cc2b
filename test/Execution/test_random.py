"""tile.random, against SplitMix64 in NumPy, which the generator's published vectors check."""

from statistics import NormalDist

import numpy as np
import pytest
from gradients import sum_gradients
from harness import FLOATS, TYPES, assert_close, assert_same, compute, sized, wide

SEED = -0x123456789ABCDEF


def splitmix(seed, counters):
    x = (np.asarray(counters, np.int64) + 1).view(np.uint64) * 0x9E3779B97F4A7C15 + seed % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9
    x = (x ^ x >> 27) * 0x94D049BB133111EB
    return x ^ x >> 31


def draw(kind, shape, name, first=0, seed=SEED):
    body = f"""%seed = arith.constant {seed} : i64
               %first = arith.constant {first} : index
               %r0 = tile.random {kind} %seed, %first : index -> !r0"""
    return compute(body, [], [(shape, name)])[0]


def test_the_known_answers():
    known = [6457827717110365317, 3203168211198807973, 9817491932198370423, 4593380528125082431]
    assert list(draw("uniform", (4,), "i64", seed=1234567).view(np.uint64)) == known
    assert list(splitmix(1234567, range(4))) == known


@pytest.mark.parametrize("name", [*FLOATS, "i8", "i32"])
def test_uniform_bits(name):
    first = 2**32 - 50
    bits = splitmix(SEED, first + np.arange(3 * 37).reshape(3, 37))
    kept = {"f64": 52, "f32": 23, "f16": 10, "bf16": 7, "i8": 8, "i32": 32}[name]
    high = bits >> 64 - kept
    expected = high / 2**kept if name in FLOATS else high.astype(TYPES[name])
    assert_same(draw("uniform", (3, 37), name, first), expected)


def test_tiles_of_counters_and_scalars_agree():
    body = """%seed = arith.constant 7 : i64
              %r0 = tile.random uniform %seed, %a : !a -> !r0
              %r1 = tile.map (%n = %a) : !a -> !r1 {
                %u = tile.random uniform %seed, %n : i32 -> i32
                tile.yield %u : i32
              }"""
    counters = np.int32([5, -1, 5, 2**31 - 1, 0])
    for result in compute(body, [counters], [((5,), "i32")] * 2):
        assert_same(result, (splitmix(7, counters) >> 32).astype(np.int32))


@pytest.mark.parametrize("name", FLOATS)
def test_normal_deviates(name):
    x = wide(draw("normal", (sized(100_000, 4096),), name))
    shares = np.vectorize(NormalDist().cdf)(np.sort(x))
    assert np.abs(shares - np.linspace(0, 1, x.size)).max() < 2 / np.sqrt(x.size) + 0.002
    assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < 4 / np.sqrt(x.size)


def test_normal_deviates_are_the_same_on_each_target():
    a, b = np.divmod(splitmix(SEED, np.arange(200)), 2**32)
    radius = np.sqrt(-2 * np.log(np.float32(a >> 1 | 1).astype(np.float64) / 2**31))
    expected = radius * np.cos(2 * np.pi * (b >> 9) / 2**23)
    assert_close(draw("normal", (200,), "f32"), expected, 16, radius)


def test_the_reverse_pass_draws_the_same_numbers():
    body = f"""%seed = arith.constant {SEED} : i64
               %r0 = scf.for %i = %c0 to %c2 step %c1 iter_args(%x = %a) -> !a {{
                 %u = tile.random uniform %seed, %i : index -> !a
                 %next = arith.mulf %x, %u : !a
                 scf.yield %next : !a
               }}"""
    u = draw("uniform", (10,), "f64")
    assert_same(sum_gradients(body, [np.ones(9)], [((9,), "f64")])[0], u[1:] * u[:-1])

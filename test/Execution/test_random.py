"""tile.random, against Threefry in NumPy, which the generator's published vectors check."""

from statistics import NormalDist

import numpy as np
import pytest
from gradients import sum_gradients
from harness import FLOATS, TYPES, assert_close, assert_same, compute, sized, wide

SEED = -0x123456789ABCDEF


def threefry(seed, counters):
    counters = np.asarray(counters, np.int64).view(np.uint64)
    keys = [seed >> 32 & 0xFFFFFFFF, seed & 0xFFFFFFFF]
    keys.append(keys[0] ^ keys[1] ^ 0x1BD11BDA)
    a, b = (counters >> 32).astype(np.uint32) + keys[0], counters.astype(np.uint32) + keys[1]
    for group in range(5):
        for by in [(13, 15, 26, 6), (17, 29, 16, 24)][group % 2]:
            a = a + b
            b = (b << by | b >> 32 - by) ^ a
        a, b = a + keys[(group + 1) % 3], b + keys[(group + 2) % 3] + (group + 1)
    return a, b


def draw(kind, shape, name, first=0, seed=SEED):
    body = f"""%seed = arith.constant {seed} : i64
               %first = arith.constant {first} : index
               %r0 = tile.random {kind} %seed, %first : index -> !r0"""
    return compute(body, [], [(shape, name)])[0]


@pytest.mark.parametrize(
    ("seed", "counter", "bits"),
    [
        (0, 0, 0x6B20015999BA4EFE),
        (-1, -1, 0x1CB996FCBB002BE7),
        (0x13198A2E03707344, 0x243F6A8885A308D3, 0xC4923A9C483DF7A0),
    ],
)
def test_the_known_answers_of_threefry(seed, counter, bits):
    assert draw("uniform", (1,), "i64", counter, seed).view(np.uint64)[0] == bits
    assert [int(x[0]) for x in threefry(seed, [counter])] == [bits >> 32, bits & 0xFFFFFFFF]


@pytest.mark.parametrize("name", [*FLOATS, "i8", "i32"])
def test_uniform_bits(name):
    first = 2**32 - 50
    a, b = threefry(SEED, first + np.arange(3 * 37).reshape(3, 37))
    if name == "f64":
        expected = (a.astype(np.uint64) << 20 | b >> 12) / 2**52
    elif name in FLOATS:
        kept = {"f32": 23, "f16": 10, "bf16": 7}[name]
        expected = ((a ^ b) >> 32 - kept) / 2**kept
    else:
        expected = (a ^ b).astype(TYPES[name])
    assert_same(draw("uniform", (3, 37), name, first), expected)


def test_tiles_of_counters_and_scalars_agree():
    body = """%seed = arith.constant 7 : i64
              %r0 = tile.random uniform %seed, %a : !a -> !r0
              %r1 = tile.map (%n = %a) : !a -> !r1 {
                %u = tile.random uniform %seed, %n : i32 -> i32
                tile.yield %u : i32
              }"""
    counters = np.int32([5, -1, 5, 2**31 - 1, 0])
    a, b = threefry(7, counters)
    for result in compute(body, [counters], [((5,), "i32")] * 2):
        assert_same(result, (a ^ b).view(np.int32))


@pytest.mark.parametrize("name", FLOATS)
def test_normal_deviates(name):
    x = wide(draw("normal", (sized(100_000, 4096),), name))
    shares = np.vectorize(NormalDist().cdf)(np.sort(x))
    assert np.abs(shares - np.linspace(0, 1, x.size)).max() < 2 / np.sqrt(x.size) + 0.002
    assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < 4 / np.sqrt(x.size)


def test_normal_deviates_are_the_same_on_each_target():
    a, b = threefry(SEED, np.arange(200))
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

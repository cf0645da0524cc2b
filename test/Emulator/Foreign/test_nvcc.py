"""PTX from nvcc, with NVIDIA's own math library, gives the results that NumPy does."""

import math
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

RANDOM = np.random.default_rng(0)


@pytest.fixture(scope="module")
def ptx():
    command = ["nvcc", "-ptx", "-arch=sm_80", "-o", "-", Path(__file__).with_name("kernels.cu")]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_transpose(gpu, ptx):
    x = RANDOM.standard_normal((50, 70), np.float32)
    arguments = x, np.zeros_like(x.T, order="C"), np.int32(50), np.int32(70)
    _, y = gpu.run(ptx, *arguments, name="transpose", grid=[3, 2], threads=[32, 8])
    assert np.array_equal(y, x.T)
    assert gpu.take_counters()["conflicts"] == 0


def test_statistics(gpu, ptx):
    x = RANDOM.integers(-1000, 1000, 384, dtype=np.int32)
    outputs = np.zeros(1), np.zeros(2, np.int32), np.zeros(16, np.uint32)
    _, total, extremes, histogram = gpu.run(
        ptx, x, *outputs, name="statistics", grid=[3], threads=[128], shared=64
    )
    assert (total[0], *extremes) == (x.sum(), x.min(), x.max())
    assert np.array_equal(histogram, np.bincount(x & 15))


def test_lanes(gpu, ptx):
    x = RANDOM.integers(-100, 100, 512, dtype=np.int32)
    _, y = gpu.run(ptx, x, np.zeros((512, 4), np.int32), name="lanes", grid=[8], threads=[64])
    warps = x.reshape(-1, 32)
    expected = [
        x.reshape(-1, 8).cumsum(axis=1).ravel(),
        x[3::16].repeat(16),
        (warps > 0).sum(axis=1).repeat(32),
        ((warps > 97).any(axis=1) + 2 * (warps > -98).all(axis=1)).repeat(32),
    ]
    assert np.array_equal(y.T, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_math_functions(gpu, ptx, dtype):
    """The largest arguments take the slow path of the reduction by pi."""
    x = (RANDOM.standard_normal(512) * 10 ** RANDOM.uniform(-3, 25, 512)).astype(dtype)
    name = f"functions{8 * x.itemsize}"
    _, y = gpu.run(ptx, x, np.zeros((512, 18), dtype), name=name, grid=[4], threads=[128])
    unit = x / (np.abs(x) + 1)
    thirty, x, size, unit = (v.astype(np.longdouble) for v in (unit * 30, x, np.abs(x), unit))
    expected = [np.sin(x), np.cos(x), np.tan(x), np.exp(thirty), np.log(size), np.log1p(size)]
    expected += [np.tanh(x), [math.erf(v) for v in x], np.arctan2(x, unit), np.arcsin(unit / 2)]
    expected += [np.cbrt(x), size**unit, np.sqrt(size), size**-0.5, np.fmod(x, 3), np.rint(x)]
    expected += [np.floor(x), np.expm1(unit)]
    np.testing.assert_array_max_ulp(y.T, np.array(expected).astype(dtype), 4)


def test_bits(gpu, ptx):
    x = RANDOM.integers(0, 2**64, (256, 2), dtype=np.uint64)
    x[::2, 1] >>= RANDOM.integers(0, 64, 128, dtype=np.uint64)
    _, y = gpu.run(ptx, x, np.zeros((256, 10), np.uint64), name="bits", threads=[256])

    def signed(n):
        return (n + 2**63) % 2**64 - 2**63

    for (a, b), found in zip(x.tolist(), y.tolist(), strict=True):
        expected = [
            a * b >> 64,
            signed(a) * signed(b) >> 64,
            a // (b | 1),
            abs(signed(a)) % abs(signed(b | 1)) * (-1 if signed(a) < 0 else 1),
            64 - b.bit_length(),
            int(f"{a:064b}"[::-1], 2),
            sum((a >> 8 * (b >> 4 * i & 7) & 255) << 8 * i for i in range(4)),
            (a << b % 32 >> 32) % 2**32,
            signed(a << 20) >> 53,
            a * b + (b << 3) >> 60,
        ]
        assert found == [n % 2**64 for n in expected]


def test_halves(gpu, ptx):
    x = RANDOM.standard_normal((256, 2)).astype(np.float16)
    _, y, z = gpu.run(ptx, x, x, x, name="halves", threads=[256])
    a, b = x.astype(np.float64), x[:, ::-1]
    assert np.array_equal(y, np.maximum((a * b + a).astype(np.float16), -b))
    assert np.array_equal(
        z.view(ml_dtypes.bfloat16), x.astype(np.float32).astype(ml_dtypes.bfloat16)
    )


def test_calls_from_lanes_that_diverge(gpu, ptx):
    def reference(n):
        path = [n if n % 3 else 2 * n]
        while path[-1] != 1:
            path.append(3 * path[-1] + 1 if path[-1] % 2 else path[-1] // 2)
        return (len(path) - 1) * (2, 3, 5, 7)[n % 4] + max(path)

    (y,) = gpu.run(ptx, np.zeros(100, np.int32), name="calls", grid=[2], threads=[50])
    assert y.tolist() == [reference(n) for n in range(1, 101)]


@pytest.mark.parametrize("late", [False, True])
def test_a_pipeline_of_copies(gpu, ptx, late):
    gpu.configure(copies_late=late)
    x = RANDOM.integers(-99, 99, (7, 256)).astype(np.float32)
    _, y = gpu.run(ptx, x, x[0], np.int32(7), name="pipelined", threads=[64])
    assert np.array_equal(y, x.sum(axis=0)[::-1])

"""tile.fft."""

import numpy as np
import pytest
from gradients import check_tiles
from harness import COMPLEX, assert_close, compute, random, sized, wide

# Powers of two, mixed radices, primes with butterflies, and primes that need Bluestein's method.
LENGTHS = [*range(1, 18), 31, 32, 33, 37, 49, 64, 74, 100, 128, 243, 256, 512, 961, 1000, 1024]
LONG = [1009, 2310, 4096, 5000, *sized([10007, 65536], [4001, 8192])]


def assert_transform(actual, expected):
    bound = 1e-6 if actual.dtype == np.complex64 else 2e-15
    assert np.linalg.norm(actual - expected) < bound * np.linalg.norm(expected)


def check(shape, name, axis=None):
    x = random(shape, name)
    along = "" if axis is None else f"axis {axis}"
    body = f"""%r0 = tile.fft %a {along} : !a
               %r1 = tile.fft inverse %a {along} : !a"""
    forward, backward = compute(body, [x], [(shape, name)] * 2)
    axis = -1 if axis is None else axis
    assert_transform(forward, np.fft.fft(wide(x), axis=axis))
    assert_transform(backward, np.fft.ifft(wide(x), axis=axis, norm="forward"))


@pytest.mark.parametrize("name", COMPLEX)
@pytest.mark.parametrize("length", LENGTHS + LONG)
def test_lengths(length, name):
    check((length,), name)


@pytest.mark.parametrize("name", COMPLEX)
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((3, 128), None),
        ((33, 10), None),
        ((128, 3), None),
        ((2, 20, 64), None),
        ((10, 37), None),
        ((128, 33), 0),
        ((10, 3), 0),
        ((37, 10), 0),
        ((200, 1), 0),
        ((3, 33, 10), 1),
        ((10, 3, 1, 2), 0),
        ((3, 1), 1),
    ],
)
def test_batches_and_axes(shape, axis, name):
    check(shape, name, axis)


@pytest.mark.parametrize("shape", [(1, 512), (40, 8), (3, 100)])
@pytest.mark.parametrize("axis", [0, 1])
def test_input_from_a_map_of_views(shape, axis):
    x, gain = random(shape[::-1], "complex<f32>"), random((shape[0], 1), "complex<f32>", 1)
    body = f"""%t = tile.transpose %a [1, 0] : !a -> !r0
        %g = tile.broadcast %b : !b -> !r0
        %m = tile.map (%p = %t, %q = %g) : !r0, !r0 -> !r0 {{
          %z = complex.mul %p, %q : complex<f32>
          tile.yield %z : complex<f32>
        }}
        %r0 = tile.fft %m axis {axis} : !r0
        %r1 = tile.fft %g axis {axis} : !r0"""
    mapped, repeated = compute(body, [x, gain], [(shape, "complex<f32>")] * 2)
    assert_transform(mapped, np.fft.fft(wide(x).T * gain, axis=axis))
    assert_transform(repeated, np.fft.fft(np.broadcast_to(wide(gain), shape), axis=axis))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((1,), 0), ((2,), 0), ((3, 7), 1), ((3, 10), 1), ((74,), 0), ((2, 512), 1), ((2, 12, 5), 1)],
)
@pytest.mark.parametrize("name", ["f32", "f64"])
def test_real_transforms(shape, axis, name):
    x, n = random(shape, name), shape[axis]
    spectrum = np.fft.rfft(wide(x), axis=axis)
    other = random(spectrum.shape, f"complex<{name}>")
    body = f"""%r0 = tile.rfft %a axis {axis} : !a -> !r0
               %r1 = tile.irfft %b axis {axis} : !b -> !r1"""
    results = compute(body, [x, other], [(spectrum.shape, f"complex<{name}>"), (shape, name)])
    for actual, expected in zip(
        results, (spectrum, n * np.fft.irfft(wide(other), n, axis)), strict=True
    ):
        assert_close(actual, expected, 16, np.abs(expected).max())


@pytest.mark.parametrize("n", [6, 7])
def test_the_gradients_of_real_transforms(n):
    body = "%r0 = tile.rfft %a : !a -> !r0\n%r1 = tile.irfft %b : !b -> !r1"
    x, z = random((2, n), "f64"), random((2, 4), "complex<f64>")
    check_tiles(body, lambda x, z: (np.fft.rfft(x), n * np.fft.irfft(z, n)), x, z)


def test_two_axes_and_their_gradient():
    body = "%r0 = tile.fft2 %a : !a\n%r1 = tile.fft2 inverse %a axes [2, 0] : !a"
    z = random((3, 10, 16), "complex<f64>")
    check_tiles(body, lambda z: (np.fft.fft2(z), 48 * np.fft.ifft2(z, axes=(2, 0))), z)

"""The programs in examples/layers, with their gradients, at sizes that leave tiles ragged."""

import numpy as np
import pytest
from gradients import check
from harness import example, random
from numpy.lib.stride_tricks import sliding_window_view


def check_layer(name, function, *inputs):
    def reference(*arrays):
        arrays[-1][...] = function(*arrays[:-1])

    inputs = [x if isinstance(x, np.ndarray) else random(x, "f32", i) for i, x in enumerate(inputs)]
    output = random(function(*inputs).shape, "f32", 9)
    check(example(f"layers/{name}"), reference, *inputs, output, tolerance=2e-5)


@pytest.mark.parametrize("columns", [2048, 333])
def test_rms_norm(columns):
    def normalise(x, gain):
        return x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-6) * gain

    check_layer("rms_norm", normalise, (5, columns), (columns,))


@pytest.mark.parametrize("classes", [10, 4096, 5001])
def test_cross_entropy(classes):
    def get_losses(logits, labels):
        return np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(3), labels]

    check_layer("cross_entropy", get_losses, (3, classes), np.array([0, 7, classes - 1]))


@pytest.mark.parametrize(("tokens", "width", "hidden"), [(64, 64, 128), (70, 45, 131)])
def test_feed_forward(tokens, width, hidden):
    def apply(x, g, u, d):
        return (x @ g / (1 + np.exp(-x @ g)) * (x @ u)) @ d

    shapes = (tokens, width), (width, hidden), (width, hidden), (hidden, width)
    check_layer("feed_forward", apply, *shapes)


def test_spectrogram():
    def get_power(clips, window):
        return np.abs(np.fft.rfft(sliding_window_view(clips, 512, axis=1)[:, ::128] * window)) ** 2

    check_layer("spectrogram", get_power, (2, 1100), (512,))


@pytest.mark.parametrize("shape", [(1, 3, 56, 64), (2, 2, 59, 64)])
def test_convolution(shape):
    def convolve(x, w):
        padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        return np.tensordot(sliding_window_view(padded, (3, 3), (1, 2)), w, ((4, 5, 3), (0, 1, 2)))

    check_layer("convolution", convolve, shape, (3, 3, 64, 64))

"""Every program and script in examples/, and the tutorial."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from harness import BIN, ROOT, assert_close, assert_same, example, random, run, wide

C128 = "complex<f64>"


def result(name, *inputs, shape, element):
    return run(example(name), *inputs, random(shape, element, 9))[-1]


def assert_near(actual, expected, roundings):
    assert_close(actual, expected, roundings, np.abs(expected).max())


@pytest.mark.parametrize(("m", "n", "k"), [(56, 20, 48), (256, 256, 256), (300, 129, 1001)])
def test_matmul(m, n, k):
    a, b = random((m, k), "f32"), random((k, n), "f32", 1)
    assert_near(result("matmul", a, b, shape=(m, n), element="f32"), wide(a) @ wide(b), 32)


def test_mixed_matmul():
    a, b = random((56, 48), "f32"), random((48, 20), "f16")
    assert_near(result("mixed_matmul", a, b, shape=(56, 20), element="f64"), wide(a) @ wide(b), 16)


@pytest.mark.parametrize(("m", "n", "k"), [(16, 16, 16), (8, 4, 8), (7, 13, 1)])
def test_grouped_matmul(m, n, k):
    a, b = random((500, m, k), "f32"), random((500, k, n), "f32", 1)
    actual = result("grouped_matmul", a, b, shape=(500, m, n), element="f32")
    assert_near(actual, wide(a) @ wide(b), 8)


def test_fft():
    x = random((50, 512), C128)
    assert_near(result("fft", x, shape=x.shape, element=C128), np.fft.fft(x), 16)


def test_fft_round_trip():
    ones = np.ones(32, np.complex128)
    assert_same(result("fft_round_trip", ones, shape=(32,), element=C128), 32 * ones)


def test_fft_convolution():
    x = random((5, 128), C128)
    assert_near(result("fft_convolution", x, shape=x.shape, element=C128), x, 16)


def test_fft_filter():
    x, h = random((50, 512), C128), random((512,), C128)
    actual = result("fft_filter", x, h, shape=x.shape, element=C128)
    assert_near(actual, np.fft.ifft(np.fft.fft(x) * h), 16)


def test_low_pass():
    x = random((512,), "f64")
    expected = np.fft.irfft(np.fft.rfft(x)[:21], 512)
    assert_near(result("low_pass", x, 20, shape=x.shape, element="f64"), expected, 16)


@pytest.mark.parametrize("columns", [1, 33, 1000, 1024])
def test_softmax(columns):
    x = random((70, columns), "f32") + np.float32(200)
    powers = np.exp(wide(x) - 200)
    expected = powers / powers.sum(axis=1, keepdims=True)
    assert_close(result("softmax", x, shape=x.shape, element="f32"), expected, 16)


@pytest.mark.parametrize("columns", [3, 1000, 1024])
def test_layer_norm(columns):
    x = random((70, columns), "f32") * np.linspace(1, 9, columns, dtype=np.float32) + np.float32(3)
    gain, bias = random((columns,), "f32", 1), random((columns,), "f32", 2)
    centred = wide(x) - wide(x).mean(axis=1, keepdims=True)
    expected = centred / np.sqrt(centred.var(axis=1, keepdims=True) + 1e-5) * gain + bias
    assert_near(result("layer_norm", x, gain, bias, shape=x.shape, element="f32"), expected, 16)


def test_sin_add():
    a, b = random((100001,), "f32"), random((100001,), "f32", 1)
    assert_near(result("sin_add", a, b, shape=a.shape, element="f32"), np.sin(wide(a)) + b, 4)


@pytest.mark.parametrize("columns", [30, 1000, 1024])
def test_row_sums(columns):
    x = random((99, columns), "f32")
    assert_near(result("row_sums", x, shape=(99,), element="f32"), wide(x).sum(axis=1), 8)


def run_with_tools(command, folder):
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(
        command, cwd=folder, env=environment, check=True, capture_output=True, text=True
    ).stdout


def test_low_pass_script(tmp_path):
    printed = run_with_tools([sys.executable, ROOT / "examples/low_pass.py"], tmp_path)
    before, after = map(float, re.findall(r"\d+\.\d+", printed)[:2])
    assert after < before / 3
    assert (tmp_path / "low_pass.png").read_bytes().startswith(b"\x89PNG")


def test_demo_script(tmp_path):
    assert "agrees with NumPy" in run_with_tools(
        [sys.executable, ROOT / "examples/demo.py"], tmp_path
    )


def test_tutorial(tmp_path):
    """Saves each program under the name in its first line, and replays the commands."""
    page = (ROOT / "docs/tutorial.md").read_text()
    for text, name in re.findall(r"```mlir\n(// (\S+\.mlir)\n.*?)```", page, re.S):
        (tmp_path / name).write_text(text)
    transcript = "".join(re.findall(r"```console\n(.*?)```", page, re.S))
    steps = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:[^$].*\n)*)", transcript, re.M)
    assert len(steps) >= 4
    for command, expected in steps:
        assert run_with_tools(["bash", "-c", f"{command} 2>&1 || true"], tmp_path) == expected

"""Every program and script in examples/, and the tutorial."""

import os
import re
import subprocess
import sys

import numpy as np
import pages
import pytest
from gradients import check, vjp
from harness import BIN, ROOT, assert_close, assert_same, example, in_f64, random, run, sized, wide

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
    assert_close(result("softmax", x, shape=x.shape, element="f32"), softmax(wide(x)), 16)


@pytest.mark.parametrize("columns", [3, 1000, 1024])
def test_layer_norm(columns):
    x = random((70, columns), "f32") * np.linspace(1, 9, columns, dtype=np.float32) + np.float32(3)
    gain, bias = random((columns,), "f32", 1), random((columns,), "f32", 2)
    expected = layer_norm(wide(x), gain, bias)
    assert_near(result("layer_norm", x, gain, bias, shape=x.shape, element="f32"), expected, 16)


def test_sin_add():
    a, b = random((100001,), "f32"), random((100001,), "f32", 1)
    assert_near(result("sin_add", a, b, shape=a.shape, element="f32"), np.sin(wide(a)) + b, 4)


@pytest.mark.parametrize("columns", [30, 1000, 1024])
def test_row_sums(columns):
    x = random((99, columns), "f32")
    assert_near(result("row_sums", x, shape=(99,), element="f32"), wide(x).sum(axis=1), 8)


def test_vector_add():
    a, b = random((1001,), "f32"), random((1001,), "f32", 1)
    assert_same(result("vector_add", a, b, shape=a.shape, element="f32"), a + b)


def test_naive_matmul():
    a, b = random((9, 31), "f32"), random((31, 70), "f32", 1)
    assert_near(result("naive_matmul", a, b, shape=(9, 70), element="f32"), wide(a) @ wide(b), 16)


def lanes(x, w, loss):
    loss += np.sum((w @ [np.sin(x), np.cos(x)]) ** 2)


def test_lanes():
    arrays = random((101,), "f32"), random((3, 2), "f32"), np.ones(1, np.float32)
    check(example("lanes"), lanes, *arrays, tolerance=1e-5)


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def layer_norm(x, gain, bias):
    centred = x - x.mean(axis=1, keepdims=True)
    return centred / np.sqrt(centred.var(axis=1, keepdims=True) + 1e-5) * gain + bias


def attention(q, k, v):
    return softmax(q @ k.swapaxes(1, 2) / 8) @ v


# The reference, and the shapes of the inputs.
DIFFERENTIABLE = {
    "sin_add": (lambda a, b: np.sin(a) + b, [(2100,), (2100,)]),
    "vector_add": (np.add, [(300,), (300,)]),
    "matmul": (np.matmul, [(130, 70), (70, 260)]),
    "naive_matmul": (np.matmul, [(9, 31), (31, 70)]),
    "grouped_matmul": (np.matmul, [(5, 7, 13), (5, 13, 9)]),
    "softmax": (softmax, [(5, 33)]),
    "layer_norm": (layer_norm, [(5, 33), (33,), (33,)]),
    "row_sums": (lambda x: x.sum(axis=1), [(19, 33)]),
    "attention": (attention, [(2, 150, 64), (2, 70, 64), (2, 70, 64)]),
}


@pytest.mark.parametrize(
    ("name", "entry"), [*((name, "main") for name in DIFFERENTIABLE), ("attention", "main_custom")]
)
def test_gradients(name, entry):
    function, shapes = DIFFERENTIABLE[name]
    inputs = [random(shape, "f64", seed) for seed, shape in enumerate(shapes)]
    output = random(function(*inputs).shape, "f64", 9)
    program = in_f64(name)
    if entry != "main":
        program = program.replace("@main(", "@plain(").replace(f"@{entry}(", "@main(")
    check(program, lambda *x: np.copyto(x[-1], function(*x[:-1])), *inputs, output)


def test_fft_filter_gradients():
    def reference(x, h, y):
        y[:] = np.fft.ifft(np.fft.fft(x) * h)

    arrays = random((3, 512), C128), random((512,), C128), random((3, 512), C128, 1)
    check(example("fft_filter"), reference, *arrays)


def test_the_custom_adjoint_of_attention_agrees_with_autodiff():
    *arrays, seed = (random(sized((3, 333, 64), (1, 150, 64)), "f32", seed) for seed in range(5))
    request = {"cotangents": {3: seed}, "wanted": [0, 1, 2]}
    after, derived = vjp(example("attention"), *arrays, **request)
    _, custom = vjp(example("attention"), *arrays, **request, options=["--entry", "main_custom"])
    assert_near(after[3], attention(*map(wide, arrays[:3])), 32)
    for a, b in zip(custom, derived, strict=True):
        assert_near(a, wide(b), 64)


def network(parameters, image, pixels, loss, prediction):
    rows, columns = np.divmod(pixels, image.shape[1])
    scales = np.pi * 2.0 ** np.arange(8)[:, None]
    x, y = (
        scales * (p / (n - 1) * 2 - 1) for p, n in zip((rows, columns), image.shape, strict=False)
    )
    z = np.stack([np.sin(x), np.cos(x), np.sin(y), np.cos(y)], 1).reshape(32, -1)
    for i, size in enumerate((32, 32, 32, 3)):
        z = np.maximum(parameters[32 * i :][:size] @ z + parameters[99 + i, :size, None], 0)
    loss[...] = np.mean((z.T - image[rows, columns]) ** 2)
    prediction[rows, columns] = z.T


@pytest.mark.parametrize(("real", "tolerance"), [("f32", 1e-4), ("f16", 1e-3)])
def test_the_network_and_its_gradient(real, tolerance):
    program = example("mlp/network").replace("!real = f16", f"!real = {real}")
    parameters = random((103, 32), real) / 4
    parameters[102] += 1
    image = random((9, 11, 3), "f32")
    pixels = np.random.default_rng(0).permutation(99)[:70].astype(np.int32)
    arrays = parameters, image, pixels, np.array(7, np.float32), np.zeros_like(image)
    check(program.replace("@evaluate", "@main"), network, *arrays, tolerance=tolerance)


def test_a_few_steps_of_training():
    """Against Adam in NumPy, on the gradients that the test above checks."""
    program = example("mlp/network").replace("!real = f16", "!real = f32")
    parameters, image = random((103, 32), "f32") / 4, random((9, 11, 3), "f32")
    parameters[102] += 1
    batches = np.random.default_rng(0).integers(0, 99, (3, 70), dtype=np.int32)
    arrays = parameters, np.zeros((2, 103, 32), np.float32), image, batches, random((3,), "f32")
    trained, _, _, _, losses = run(program, *arrays, 0, options=["--entry=train"])
    mean = square = 0
    for step, pixels in enumerate(batches, 1):
        arrays = parameters, image, pixels, np.array(0, np.float32), np.zeros((0, 0, 3), np.float32)
        request = {"cotangents": {3: 1}, "wanted": [0], "options": ["--entry=evaluate"]}
        after, (gradient,) = vjp(program, *arrays, **request)
        np.testing.assert_allclose(losses[step - 1], after[3], rtol=1e-4)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        spread = np.sqrt(square / (1 - 0.999**step)) + 1e-8
        parameters = parameters - 0.01 * mean / (1 - 0.9**step) / spread
    np.testing.assert_allclose(trained, parameters, rtol=0, atol=1e-4)


WITH_TOOLS = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "TILE_CACHE_DIR": ""}


def run_with_tools(command, folder):
    return subprocess.check_output(command, cwd=folder, env=WITH_TOOLS, text=True)


@pytest.mark.cpu_only("it chooses its own target")
def test_low_pass_script(tmp_path):
    printed = run_with_tools([sys.executable, ROOT / "examples/low_pass.py"], tmp_path)
    before, after = map(float, re.findall(r"\d+\.\d+", printed)[:2])
    assert after < before / 3
    assert (tmp_path / "low_pass.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.cpu_only("it chooses its own target")
@pytest.mark.parametrize("real", ["f16", "f32"])
def test_training_script(real, tmp_path):
    command = [sys.executable, ROOT / "examples/mlp/train.py", "--steps=1000", f"--real={real}"]
    loss, variance = map(float, re.findall(r"\d+\.\d+", run_with_tools(command, tmp_path))[-2:])
    assert loss < variance / 5
    assert (tmp_path / "mlp.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.cpu_only("the order of sums")
def test_training_gives_the_same_bits_twice():
    batches = np.random.default_rng(0).integers(0, 64 * 64, (100, 1024), dtype=np.int32)
    arrays = [random((103, 32), "f16") / 8, np.zeros((2, 103, 32), np.float32)]
    arrays += [random((64, 64, 3), "f32"), batches, np.zeros(100, np.float32), 0]
    first, second = (
        run(example("mlp/network"), *arrays, options=["--entry=train"]) for _ in range(2)
    )
    assert first[1].any()
    assert [a.tobytes() for a in first] == [a.tobytes() for a in second]


@pytest.mark.cpu_only("it chooses its own target")
def test_demo_script(tmp_path):
    assert "agrees with NumPy" in run_with_tools(
        [sys.executable, ROOT / "examples/demo.py"], tmp_path
    )


@pytest.mark.cpu_only("it chooses its own target")
@pytest.mark.parametrize("name", ["tutorial", "gradients"])
def test_the_commands_of_a_page(name, tmp_path):
    pages.replay(name, tmp_path, WITH_TOOLS)


def check_example(name, function, inputs, shape):
    """Its values in f32, and its gradients in f64."""
    narrow = [x.astype(np.float32) for x in inputs]
    assert_near(result(name, *narrow, shape=shape, element="f32"), function(*map(wide, narrow)), 64)

    def reference(*arrays):
        arrays[-1][...] = function(*arrays[:-1])

    check(in_f64(name), reference, *inputs, np.zeros(shape))


def test_nbody():
    def accelerate(bodies):
        separations = bodies[:3, None, :] - bodies[:3, :, None]
        return (separations * bodies[3] / ((separations**2).sum(0) + 0.01) ** 1.5).sum(2)

    check_example("nbody", accelerate, [random((4, 70), "f64")], (3, 70))


def test_stencil():
    def diffuse(u):
        p = np.pad(u, 1)
        return 0.2 * (u + p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:])

    check_example("stencil", diffuse, [random((30, 140), "f64")], (30, 140))


def test_cholesky_solve():
    def solve(a, b):
        return np.linalg.solve(np.tril(a) + np.tril(a, -1).mT, b[..., None])[..., 0]

    x = random((21, 16, 20), "f64")
    inputs = [x @ x.mT / 16 + np.eye(16), random((21, 16), "f64")]
    check_example("cholesky_solve", solve, inputs, (21, 16))


def test_causal_attention():
    def attend(q, k, v):
        weights = np.tril(np.exp(q @ k.mT / 8))
        return weights / weights.sum(2, keepdims=True) @ v

    shape = (2, sized(150, 70), 64)
    check_example("causal_attention", attend, [random(shape, "f64", i) for i in range(3)], shape)


def test_lu():
    a = random((2, 16, 16), "f64")
    _, lu, order = run(in_f64("lu"), a, np.zeros_like(a), np.zeros((2, 16), np.int32))
    lower = np.tril(lu, -1) + np.eye(16)
    assert_near(lower @ np.triu(lu), np.take_along_axis(a, order[..., None], 1), 16)
    assert np.abs(lower).max() == 1
    # The gradient of log |det A| is the transposed inverse.
    seed = np.eye(16) / lu
    _, (g,) = vjp(in_f64("lu"), a, lu, order, cotangents={1: seed}, wanted=[0])
    assert_near(g, np.linalg.inv(a).mT, 1000)

"""Gets gradients from tile programs, and checks them against NumPy references."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from harness import BIN, INTEGERS, attempt, element, random, run, wide, wrap


def is_float(argument):
    if isinstance(argument, np.ndarray):
        return element(argument) not in INTEGERS
    return isinstance(argument, float)


def vjp(program, *arguments, cotangents, wanted, grid=None, options=()):
    """The arrays after the run, and the gradients in the order of `wanted`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        options = [*options, *([] if grid is None else ["--grid", grid])]
        for i, seed in cotangents.items():
            if isinstance(seed, np.ndarray):
                np.save(folder / f"seed{i}.npy", seed)
                seed = folder / f"seed{i}.npy"
            options += ["--cotangent", f"{i}={seed}"]
        for i in wanted:
            options += ["--save-grad", f"{i}={folder}/grad{i}.npy"]
        done, arrays = attempt(program, *arguments, options=options)
        assert done.returncode == 0, f"{done.stderr}\n{program}"
        found = [np.load(folder / f"grad{i}.npy") for i in wanted]
    types = [getattr(arguments[i], "dtype", None) for i in wanted]
    return arrays, [g if t is None else g.view(t) for g, t in zip(found, types, strict=True)]


def autodiff(program, settings=""):
    """The text that --tile-autodiff prints."""
    command = [BIN / "tile-opt", f"--tile-autodiff={settings}"]
    done = subprocess.run(command, input=program, capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stderr}\n{program}"
    return done.stdout


def accumulate(program, *arguments, shadows, grid=None):
    """Prints the accumulating backward entry point, parses it back, and runs it on `shadows`."""
    numbers = ",".join(map(str, shadows))
    seeded = next(i for i in shadows if isinstance(arguments[i], np.ndarray))
    text = autodiff(program, f"function=main accumulate gradients={numbers} cotangents={seeded}")
    extents = [] if grid is None else str(grid).split(",")
    arrays = [a for a in arguments if isinstance(a, np.ndarray)]
    after = run(text, *extents, *arguments, *shadows.values(), options=["--entry", "main_backward"])
    for before, now in zip(arrays, after, strict=False):
        assert before.tobytes() == now.tobytes(), "a backward entry point changed a primal array"
    return after[len(arrays) :]


def evaluate(reference, arguments):
    """The arguments after `reference` has changed copies of them in place."""
    copies = [
        (wide(a) if is_float(a) else a.copy()) if isinstance(a, np.ndarray) else a
        for a in arguments
    ]
    with np.errstate(all="ignore"):
        reference(*copies)
    return copies


def assert_slopes(reference, arguments, seeds, number, gradient, tolerance):
    """Compares with central differences: for each element if there are few, else at random."""
    centre = wide(np.asarray(arguments[number]))
    assert gradient.shape == centre.shape
    name = "complex<f64>" if centre.dtype.kind == "c" else "f64"
    if centre.size <= 40:
        units = np.eye(centre.size).reshape(centre.size, *centre.shape)
        directions = [*units, *(1j * units if name != "f64" else [])]
    else:
        directions = [random(centre.shape, name, seed) for seed in (11, 12, 13)]

    def weigh(value):
        moved = [*arguments[:number], value, *arguments[number + 1 :]]
        if isinstance(arguments[number], float):
            moved[number] = float(value)
        after = evaluate(reference, moved)
        return sum(np.vdot(wide(seed), after[i]).real for i, seed in seeds.items())

    step = 1e-6
    size = np.sqrt(np.mean(np.abs(wide(gradient)) ** 2)) if gradient.size else 0
    for direction in directions:
        up, down = (weigh(np.asarray(centre + s * direction)) for s in (step, -step))
        allowed = tolerance * (size * np.linalg.norm(direction) + abs(up - down) / step)
        np.testing.assert_allclose(
            np.vdot(wide(gradient), direction).real,
            (up - down) / (2 * step),
            rtol=0,
            atol=allowed + 1e-8 * (1 + abs(up)),
            err_msg=f"argument {number}",
        )


def check(program, reference, *arguments, grid=None, tolerance=1e-6):
    """Checks values, and gradients for random cotangents, in both forms.

    `reference` does in place, in double precision, what the program does.
    """
    expected = evaluate(reference, arguments)
    floats = [i for i, a in enumerate(arguments) if is_float(a)]
    outputs = [i for i in floats if not np.array_equal(expected[i], wide(np.asarray(arguments[i])))]
    seeds = {i: random(arguments[i].shape, element(arguments[i]), 7 + i) for i in outputs}
    assert seeds

    inputs = [i for i in floats if i not in outputs] or outputs
    arrays, found = vjp(program, *arguments, cotangents=seeds, wanted=inputs, grid=grid)
    for actual, value in zip(
        arrays, (v for v in expected if isinstance(v, np.ndarray)), strict=True
    ):
        size = np.abs(value[np.isfinite(value)]).max(initial=0)
        np.testing.assert_allclose(wide(actual), value, rtol=0, atol=tolerance * size)
    for i, gradient in zip(inputs, found, strict=True):
        assert_slopes(reference, arguments, seeds, i, gradient, tolerance)

    zeros = {i: np.zeros_like(arguments[i]) for i in floats}
    found = accumulate(program, *arguments, shadows=zeros | seeds, grid=grid)
    for i, gradient in zip(floats, found, strict=True):
        assert_slopes(reference, arguments, seeds, i, gradient, tolerance)


def check_tiles(body, function, *inputs, prelude="", types=None, tolerance=1e-6):
    """`check` for the kernel that `wrap` makes. `function` returns its outputs."""

    def get_outputs(*values):
        outputs = function(*values)
        return [np.asarray(r) for r in (outputs if isinstance(outputs, tuple) else [outputs])]

    def reference(*arrays):
        for array, value in zip(
            arrays[len(inputs) :], get_outputs(*arrays[: len(inputs)]), strict=True
        ):
            array[...] = value

    outputs = get_outputs(*evaluate(lambda *_: None, inputs))
    types = types or [element(r) for r in outputs]
    program, arguments = wrap(
        body, inputs, zip((r.shape for r in outputs), types, strict=True), prelude
    )
    check(program, reference, *arguments, grid="1", tolerance=tolerance)


def sum_gradients(body, inputs, outputs, prelude="", seed=1):
    """The gradients of the sum of all outputs of the kernel that `wrap` makes."""
    inputs = [np.asarray(x, dtype=getattr(x, "dtype", np.float64)) for x in inputs]
    program, arguments = wrap(body, inputs, outputs, prelude)
    seeds = dict.fromkeys(range(len(inputs), len(arguments)), seed)
    return vjp(program, *arguments, cotangents=seeds, wanted=range(len(inputs)), grid="1")[1]

"""Runs tile programs on NumPy arrays through tile-run."""

import os
import re
import subprocess
import tempfile
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("TILE_BIN", ROOT / "build" / "bin"))
# Options for every run, such as another --arch.
OPTIONS = ["--verify-each", "--no-cache"]
# conftest.py sets these. With a ptxas, the PTX of each run has to pass through it.
TARGET = "cpu"
PTXAS = None

INTEGERS = {"i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64}
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
COMPLEX = {"complex<f32>": np.complex64, "complex<f64>": np.complex128}
TYPES = INTEGERS | FLOATS | COMPLEX
EXTENTS = [1, 3, 10, 33, 128]


def element(array):
    dtype = np.dtype(array.dtype.str.replace("u", "i")) if array.dtype.kind == "u" else array.dtype
    return next(name for name, known in TYPES.items() if known == dtype)


def tile(shape, name):
    return f"tensor<{''.join(f'{n}x' for n in shape)}{name}>"


def tile_of(array):
    return tile(array.shape, element(array))


def memref(array, layout=""):
    return f"memref<{'?x' * array.ndim}{element(array)}{layout}>"


def random(shape, name, seed=0):
    """Normal deviates, or integers over the whole range of the type."""
    generator = np.random.default_rng([seed, *shape])
    if name == "i1":
        return generator.integers(0, 2, shape).astype(bool)
    if name in INTEGERS:
        return generator.integers(-(2**63), 2**63, shape).astype(TYPES[name])
    values = generator.standard_normal(shape)
    if name in COMPLEX:
        values = values + 1j * generator.standard_normal(shape)
    return np.asarray(values).astype(TYPES[name])


def wide(array):
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def epsilon(array):
    return float(ml_dtypes.finfo(array.dtype).eps)


def assert_same(actual, expected):
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    if element(actual) not in INTEGERS:
        actual, expected = wide(actual), wide(expected)
    np.testing.assert_array_equal(actual, expected)


def assert_close(actual, expected, roundings=4, scale=None):
    """Allows that many roundings of `scale`, which by default is the value itself."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    size = np.abs(expected) if scale is None else scale
    size = size + float(ml_dtypes.finfo(actual.dtype).smallest_normal)
    np.testing.assert_array_less(
        np.abs(wide(actual) - expected), roundings * epsilon(actual) / 2 * size
    )


def sized(on_cpu, on_gpu):
    """For a case that is too large for a GPU's block, or too slow to emulate."""
    return on_cpu if TARGET == "cpu" else on_gpu


def assemble(path):
    """What ptxas says about the PTX in a file, which it must accept with no warning."""
    arch = re.search(r"^\.target (\w+)", Path(path).read_text(), re.M)[1]
    command = [PTXAS, "--verbose", "--warning-as-error", f"-arch={arch}", path, "-o", os.devnull]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and not re.search("warn|Performance Loss", done.stderr), done.stderr
    return done.stderr


def tile_run(*arguments, **options):
    """The arguments override OPTIONS. A target among them overrides all that go with one."""
    arguments = list(map(str, arguments))
    given = {argument.split("=")[0] for argument in arguments}
    if "--target" in given:
        given |= {"--arch", "--threads", "--emulator-seed"}
    command = [BIN / "tile-run", *(o for o in OPTIONS if o.split("=")[0] not in given), *arguments]
    with tempfile.TemporaryDirectory() as folder:
        ptx = Path(folder) / "kernels.ptx"
        if PTXAS and not given & {"--emit", "--target", "--save-ptx"}:
            command.append(f"--save-ptx={ptx}")
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
        if ptx.exists():
            assemble(ptx)
    return done


def attempt(program, *arguments, options=()):
    """Returns the finished process and, if it succeeded, the arrays after the run."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "program.mlir").write_text(program)
        side = ["start", "end", "end"][zlib.crc32(program.encode()) % 3]
        command = ["program.mlir", f"--guard-pages={side}", *options]
        arrays = {i: a for i, a in enumerate(arguments) if isinstance(a, np.ndarray)}
        for i, argument in enumerate(arguments):
            if i in arrays:
                np.save(folder / f"in{i}.npy", argument)
                command += ["--arg", f"in{i}.npy", "--save", f"{i}=out{i}.npy"]
            else:
                command += ["--arg", argument]
        done = tile_run(*command, cwd=folder)
        if done.returncode != 0:
            return done, None
        return done, [np.load(folder / f"out{i}.npy").view(a.dtype) for i, a in arrays.items()]


def run(program, *arguments, grid=None, options=()):
    """The array arguments after the run. With a grid, `main` is a kernel."""
    options = [*options, *([] if grid is None else ["--grid", grid])]
    done, arrays = attempt(program, *arguments, options=options)
    assert done.returncode == 0, f"{done.stderr}\n{program}"
    return arrays


def failure(program, *arguments, options=()):
    """The message of a run that has to fail cleanly."""
    done, _ = attempt(program, *arguments, options=options)
    assert done.returncode == 1, done.stderr
    return done.stderr


def wrap(body, inputs, outputs, prelude=""):
    """A kernel that runs `body` in one block, and its arguments.

    It finds the inputs in the tiles %a, %b, ..., of types !a, !b, ..., and leaves the outputs,
    which are given as (shape, element type), in %r0, %r1, ..., of types !r0, !r1, ....
    """
    arrays = dict(zip("abcdefgh", inputs, strict=False))
    results = {f"r{i}": random(shape, name, 99) for i, (shape, name) in enumerate(outputs)}
    everything = arrays | results

    def place(name):
        return f"%{name}_array[{', '.join(['%c0'] * everything[name].ndim)}]"

    lines = [f"!{name} = {tile_of(array)}" for name, array in everything.items()]
    parameters = ", ".join(f"%{name}_array: {memref(a)}" for name, a in everything.items())
    lines += [prelude, f"tile.kernel @main({parameters}) {{"]
    lines += [f"%c{i} = arith.constant {i} : index" for i in range(4)]
    lines += [f"%{n} = tile.load {place(n)} : {memref(a)} -> !{n}" for n, a in arrays.items()]
    lines += [body]
    lines += [f"tile.store %{n}, {place(n)} : !{n}, {memref(a)}" for n, a in results.items()]
    lines += ["tile.return", "}"]
    return "\n".join(lines), list(everything.values())


def compute(body, inputs, outputs, prelude="", options=()):
    """The outputs of the kernel that `wrap` makes."""
    program, arguments = wrap(body, inputs, outputs, prelude)
    return run(program, *arguments, grid="1", options=options)[len(inputs) :]


def example(name):
    return (ROOT / "examples" / f"{name}.mlir").read_text()


def in_f64(name):
    """An example in f64 throughout. Its conversions become an op that changes nothing."""
    text = example(name).replace("f32", "f64").replace("0xFF800000", "0xFFF0000000000000")
    return re.sub(r"arith\.(?:extf|truncf) (%\w+) : .*", r"arith.maximumf \1, \1 : f64", text)

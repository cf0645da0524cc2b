"""Each stated limit, from both sides, under caps on memory and processor time."""

import os
import resource
import subprocess

import numpy as np
import pytest
from gradients import check
from harness import BIN, TARGET, failure, tile_run

pytestmark = pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="it maps terabytes")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_capped(program, *options, mebibytes=3000):
    def cap():
        # Each thread takes address space too.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        resource.setrlimit(resource.RLIMIT_AS, (mebibytes << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    return tile_run("-", *options, input=program, preexec_fn=cap)


def refusal(program, *options, **caps):
    done = run_capped(program, *options, **caps)
    assert done.returncode == 1, done.stderr[-2000:]
    return done.stderr


def output(program, *options):
    done = run_capped(program, *options)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def kernel(body, prelude=""):
    """`body` makes the f32 %y from %x."""
    return f"""{prelude}
        tile.kernel @main(%a: memref<f32>, %n: index) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %x = memref.load %a[] : memref<f32>
          {body}
          memref.store %y, %a[] : memref<f32>
          tile.return
        }}"""


ARGUMENTS = ["--grid=1", "--arg=f32=2", "--arg=1", "--print=0"]
GRADIENT = ["--cotangent=0=1", "--print-grad=0"]


def take_largest(shape):
    rank = shape.count("x") + 1
    return kernel(f"""%t = tile.broadcast %x : f32 -> tensor<{shape}xf32>
        %m = tile.reduce max %t axes {list(range(rank))}
            : tensor<{shape}xf32> -> tensor<{"1x" * rank}f32>
        %y = tile.extract %m[{", ".join(["%c0"] * rank)}] : tensor<{"1x" * rank}f32> -> f32""")


@pytest.mark.cpu_only("a GPU allows less")
def test_the_largest_tile():
    assert output(take_largest("4096x4096"), *ARGUMENTS, *GRADIENT) == "2\n1\n"


@pytest.mark.parametrize(
    "shape", ["16777217", "4097x4096", "4294967296x4294967296", "x".join(["65536"] * 8)]
)
def test_larger_tiles(shape):
    assert "limit of 16777216 elements" in refusal(take_largest(shape), *ARGUMENTS)


def test_axes():
    assert output(take_largest("x".join("2" * 8)), *ARGUMENTS, *GRADIENT) == "2\n1\n"
    assert "limit of 8 axes" in refusal(take_largest("x".join("2" * 9)), *ARGUMENTS)


def test_lanes():
    body = "%y = arith.negf %x : f32\ntile.simt 16777217 %lane () : () -> () { tile.yield }"
    assert "more lanes" in refusal(kernel(body), *ARGUMENTS)


def nest_loops(depth):
    body, last = f"%y{depth} = arith.mulf %x{depth}, %x{depth} : f32", f"%y{depth}"
    for i in reversed(range(depth)):
        head = f"scf.for %i{i} = %c0 to %n step %c1 iter_args(%x{i + 1} = %x{i or ''}) -> f32"
        body, last = f"%y{i or ''} = {head} {{\n{body}\nscf.yield {last} : f32 }}", f"%y{i or ''}"
    return kernel(body)


def test_nested_regions():
    assert output(nest_loops(64), *ARGUMENTS, *GRADIENT) == "4\n4\n"
    assert "limit of 64 nested regions" in refusal(nest_loops(65), *ARGUMENTS)


@pytest.mark.parametrize("text", ["module {", "#a = [", "!a = tuple<", "func.func private @f(("])
def test_nested_brackets(text):
    head = text.rpartition("= ")[2].rpartition("@f(")[2]
    program = text + head * 100_000
    assert "limit of 256 nested brackets" in refusal(program)
    done = subprocess.run([BIN / "tile-opt"], input=program, capture_output=True, text=True)
    assert done.returncode == 1 and "limit of 256 nested brackets" in done.stderr


def test_brackets_in_comments_and_strings_do_not_count():
    body = f"""// {"(" * 300}
        %true = arith.constant true
        cf.assert %true, "\\"{"[" * 300}"
        %y = arith.negf %x : f32"""
    assert output(kernel(body), *ARGUMENTS) == "-2\n"


def chain_calls(depth, width=1, wrap="{}"):
    """Each function calls the next `width` times, and the last negates."""
    functions = []
    for i in range(depth):
        op = (
            f"func.call @f{i + 1}(%v{{}}) : (f32) -> f32"
            if i + 1 < depth
            else "arith.negf %v{} : f32"
        )
        lines = "\n".join(f"%v{k + 1} = {wrap.replace('{}', op.format(k))}" for k in range(width))
        functions.append(
            f"func.func private @f{i}(%v0: f32) -> f32 {{ {lines} return %v{width} : f32 }}"
        )
    return kernel("%y = func.call @f0(%x) : (f32) -> f32", "\n".join(functions))


@pytest.mark.parametrize("options", [[], GRADIENT])
def test_calls(options):
    assert output(chain_calls(250), *ARGUMENTS, *options).startswith("-2\n")
    assert "limit of 256 nested calls" in refusal(chain_calls(20_000), *ARGUMENTS, *options)
    assert "limit of 1000000 ops" in refusal(chain_calls(50, 2), *ARGUMENTS, *options)
    region = "scf.execute_region -> f32 { %NAME = {} scf.yield %NAME : f32 }"
    twice = region.replace("NAME", "p").replace("{}", region.replace("NAME", "q"))
    assert "limit of 64 nested regions" in refusal(chain_calls(40, 1, twice), *ARGUMENTS, *options)
    assert "is recursive" in refusal(
        chain_calls(3).replace("call @f2", "call @f0"), *ARGUMENTS, *options
    )


@pytest.mark.parametrize("grid", ["4294967296,2147483648", "2097152,2097152,2097152"])
def test_grids(grid):
    assert "grid" in refusal(kernel("%y = arith.negf %x : f32"), *ARGUMENTS[1:], f"--grid={grid}")


@pytest.mark.cpu_only("test_gpu.py fills a GPU's tape")
@pytest.mark.parametrize("mebibytes", [2000, 9000])
def test_a_tape_that_never_stops(mebibytes):
    body = """%t = tile.broadcast %x : f32 -> tensor<65536xf32>
        scf.for %i = %c0 to %n step %c1 { tile.push %t : tensor<65536xf32> }
        %y = arith.negf %x : f32"""
    message = refusal(kernel(body), *ARGUMENTS[:2], f"--arg={2**60}", mebibytes=mebibytes)
    assert "not enough memory for the tape, whose limit is 4 GiB" in message


@pytest.mark.parametrize("size", [2**31, 2**40, 2**62])
def test_arrays_that_do_not_fit(size):
    program = """func.func @main(%n: index) {
        %a = memref.alloc(%n, %n) : memref<?x?xf64>
        %zero = arith.constant 0.0 : f64
        tile.fill %zero, %a : memref<?x?xf64>
        return }"""
    assert "memory" in refusal(program, f"--arg={size}")
    takes = "func.func @main(%a: memref<?xf64>) { return }"
    assert "not enough memory" in refusal(takes, f"--arg={size}xf64=0")


def test_tiles_that_do_not_fit():
    large = "tensor<16777216xf64>"
    lines = [f"%t{i} = tile.random uniform %seed, %n : index -> {large}" for i in range(40)]
    lines += [f"tile.push %t{i} : {large}" for i in range(40)]
    body = "%seed = arith.constant 1 : i64\n%y = arith.negf %x : f32\n" + "\n".join(lines)
    assert ("memory" if TARGET == "cpu" else "the limit is") in refusal(kernel(body), *ARGUMENTS)


def test_a_compilation_that_runs_out_of_memory():
    assert "out of memory" in refusal(chain_calls(50, 2), *ARGUMENTS, mebibytes=400)


@pytest.mark.cpu_only("only a CPU's kernels are cut")
def test_a_kernel_long_enough_to_be_cut_into_functions():
    steps = [
        f"""%s{i} = math.sin %t{i} : tensor<40xf64>
            %t{i + 1} = tile.scan add %s{i} axis 0 : tensor<40xf64>
            %k{i} = arith.constant {i} : index
            %go{i} = arith.cmpi ne, %n, %k{i} : index
            cf.assert %go{i}, "stopped at {i}\""""
        for i in range(300)
    ]
    program = f"""tile.kernel @main(%a: memref<?xf64>, %n: index) {{
        %c0 = arith.constant 0 : index
        %t0 = tile.load %a[%c0] : memref<?xf64> -> tensor<40xf64>
        {chr(10).join(steps)}
        tile.store %t300, %a[%c0] : tensor<40xf64>, memref<?xf64>
        tile.return }}"""

    def reference(a, n):
        for _ in range(300):
            a[:] = np.sin(a).cumsum()

    check(program, reference, np.float64([0.5, -0.25]), 300, grid=1)
    assert "stopped at 150" in failure(program, np.ones(2), 150, options=["--grid=1"])


def test_lane_vectors():
    body = """%y = arith.negf %x : f32
        %t = tile.broadcast %x : f32 -> tensor<1025x2xf32>
        tile.simt 2 %lane (%v = %t) : (tensor<1025x2xf32>) -> () { tile.yield }"""
    assert "limit of 1024 elements" in refusal(kernel(body), *ARGUMENTS)


def test_printed_values():
    values, types = (", ".join([word] * 13) for word in ("%x", "f32"))
    body = f'%y = arith.negf %x : f32\ntile.print "x" {values} : {types}'
    assert "limit of 12 values" in refusal(kernel(body), *ARGUMENTS)

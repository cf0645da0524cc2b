"""The paths that only a GPU's code has: tensor cores, layouts, barriers, tapes and limits."""

import os
import re

import harness
import numpy as np
import pytest
from gradients import check_tiles
from harness import (
    ROOT,
    assemble,
    assert_close,
    assert_same,
    compute,
    example,
    failure,
    random,
    run,
    tile,
    tile_run,
    wide,
    wrap,
)
from test_matmul import assert_product, multiply, run_looped

pytestmark = pytest.mark.gpu_only
THREADS = ["32", "64", "128", "256"]


@pytest.mark.parametrize("name", ["f16", "bf16"])
@pytest.mark.parametrize(
    ("batch", "m", "n", "k"),
    [
        ((), 16, 8, 16),
        ((), 9, 5, 17),
        ((), 64, 64, 64),
        ((), 128, 16, 32),
        ((), 16, 128, 48),
        ((), 33, 70, 23),
        ((3,), 20, 24, 40),
        ((2, 2), 16, 16, 16),
        ((), 128, 72, 272),
    ],
)
def test_tensor_cores(batch, m, n, k, name, tmp_path):
    a, b = random((*batch, m, k), name), random((*batch, k, n), name, 1)
    plain, added, acc = multiply(a, b, "f32")
    assert_product(plain, a, b)
    assert_product(added, a, b, wide(acc))
    body, path = "%r0 = tile.matmul %a, %b : !a, !b -> !r0", tmp_path / "x.ptx"
    compute(body, [a, b], [(acc.shape, name)], options=["--save-ptx", path])
    ptx = path.read_text()
    assert re.search(rf"mma(_async)?\.sync\.aligned\.\S+\.f32\.{name}\.{name}", ptx)
    assert "ldmatrix" in ptx or "wgmma" in ptx


@pytest.mark.parametrize("name", ["f16", "bf16"])
@pytest.mark.parametrize("turned", ["", "a", "b", "ab"])
@pytest.mark.parametrize("problem", [(128, 64, 96), (70, 75, 50)])
def test_tensor_cores_in_a_loop(problem, turned, name):
    assert_product(*run_looped(problem, (64, 32, 32), (name, name, "f32"), turned))


def test_operands_whose_contiguous_axis_is_the_batch():
    a, b = random((16, 32, 8), "f16"), random((32, 16, 8), "f16", 1)
    left, right = tile((8, 16, 32), "f16"), tile((8, 32, 16), "f16")
    body = f"""%x = tile.transpose %a [2, 0, 1] : !a -> {left}
               %y = tile.transpose %b [2, 0, 1] : !b -> {right}
               %r0 = tile.matmul %x, %y : {left}, {right} -> !r0"""
    (actual,) = compute(body, [a, b], [((8, 16, 16), "f32")])
    assert_product(actual, a.transpose(2, 0, 1), b.transpose(2, 0, 1))


@pytest.mark.parametrize(("name", "k"), [("f32", 500), ("f64", 250), ("f16", 500)])
def test_operands_too_large_for_shared_memory_go_in_rounds(name, k):
    a, b = random((128, k), name), random((k, 100), name, 1)
    assert_product(multiply(a, b, name)[0], a, b)


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize("name", ["f16", "f32"])
@pytest.mark.parametrize("side", [16, 24, 64])
def test_one_tile_in_the_layouts_of_a_matmul_a_reduction_and_lanes(side, name, threads):
    a, column = random((side, side), name), tile((side, 1), "f32")
    body = f"""%p = tile.matmul %a, %a : !a, !a -> !r0
        %t = tile.transpose %p [1, 0] : !r0 -> !r0
        %sums = tile.reduce add %p axes [1] : !r0 -> {column}
        %row = tile.reshape %sums : {column} -> {tile((side,), "f32")}
        %rows = tile.broadcast %row : {tile((side,), "f32")} -> !r0
        %turned = arith.addf %t, %rows : !r0
        %r0 = arith.subf %turned, %p : !r0
        %r1 = tile.simt {side} %lane (%v = %r0) : (!r0) -> !r1 {{
          %top = vector.reduction <maximumf>, %v : vector<{side}xf32> into f32
          tile.yield %top : f32
        }}"""
    outputs = [(a.shape, "f32"), ((side,), "f32")]
    mixed, tops = compute(body, [a], outputs, options=["--threads", threads])
    p = wide(a) @ wide(a)
    assert_close(mixed, p.T + p.sum(axis=1) - p, 16, np.abs(p).sum(axis=1).max())
    assert_same(tops, mixed.max(axis=0))


@pytest.mark.parametrize("threads", THREADS)
def test_a_block_sees_its_own_writes(threads):
    """Each step reads what threads of other warps have just written or read."""
    x = random((2048,), "i32")
    program = """
    !x = memref<?xi32>
    !t = tensor<1024xi32>
    tile.kernel @main(%x: !x) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %c700 = arith.constant 700 : index
      scf.for %i = %c0 to %c3 step %c1 {
        %t = tile.load %x[%c700] : !x -> !t
        tile.store %t, %x[%c3] : !t, !x
        tile.atomic_add %t, %x[%c700] : !t, !x
        %v = memref.load %x[%c700] : !x
        tile.simt 300 %lane () : () -> () {
          %far = arith.subi %c700, %lane : index
          %old = memref.atomic_rmw xori %v, %x[%far] : (i32, !x) -> i32
          tile.yield
        }
        memref.store %v, %x[%i] : !x
      }
      tile.return
    }"""
    (actual,) = run(program, x, grid=1, options=["--threads", threads])
    for i in range(3):
        t = x[700:1724].copy()
        x[3:1027] = t
        x[700:1724] += t
        v = x[700]
        x[401:701] ^= v
        x[i] = v
    assert_same(actual, x)


def test_an_array_is_not_overwritten_while_it_is_copied_to_shared_memory():
    a = random((64, 64), "f32")
    body = """%zeros = arith.constant dense<0.0> : !a
              tile.store %zeros, %a_array[%c1, %c0] : !a, memref<?x?xf32>
              %r0 = tile.matmul %a, %a : !a, !a -> !r0"""
    late = ["--emulator-seed=1"] * (harness.TARGET == "cuda-emulator")
    assert_product(*compute(body, [a], [(a.shape, "f32")], options=late), a, a)


@pytest.mark.parametrize("bad", [0, 37, 127])
def test_a_lane_that_fails_leaves_no_thread_waiting(bad):
    body = f"""%bad = arith.constant {bad} : index
        %t = tile.simt 128 %lane (%v = %a) : (!a) -> !a {{
          %fine = arith.cmpi ne, %lane, %bad : index
          cf.assert %fine, "one lane objects"
          tile.yield %v : f32
        }}
        %sum = tile.reduce add %t axes [0] : !a -> !r0
        %v = tile.extract %sum[%c0] : !r0 -> f32
        %whole = arith.cmpf ord, %v, %v : f32
        cf.assert %whole, "the block went on without it"
        %r0 = tile.reshape %sum : !r0 -> !r0"""
    program, arrays = wrap(body, [random((128,), "f32")], [((1,), "f32")])
    assert "one lane objects" in failure(program, *arrays, options=["--grid=3"])


def test_lanes_that_outnumber_the_threads_have_a_tape_each(monkeypatch):
    body = """%r0 = tile.simt 100 %lane (%x = %a) : (!a) -> !a {
        %trips = arith.remui %lane, %c3 : index
        %y = scf.for %i = %c0 to %trips step %c1 iter_args(%v = %x) -> f64 {
          %s = math.sin %v : f64
          scf.yield %s : f64
        }
        tile.yield %y : f64
    }"""

    def reference(x):
        return np.choose(np.arange(100) % 3, [x, np.sin(x), np.sin(np.sin(x))])

    others = [option for option in harness.OPTIONS if not option.startswith("--threads")]
    monkeypatch.setattr(harness, "OPTIONS", [*others, "--threads=32"])
    check_tiles(body, reference, random((100,), "f64"))


def test_a_tape_that_outgrows_its_room_is_an_error():
    program = """tile.kernel @main(%n: memref<i64>) {
        %t = tile.iota 0 : tensor<32768xf64>
        %c0 = arith.constant 0 : i64
        %c1 = arith.constant 1 : i64
        %count = memref.load %n[] : memref<i64>
        scf.for %i = %c0 to %count step %c1 : i64 {
          tile.push %t : tensor<32768xf64>
        }
        tile.return
    }"""
    error = failure(program, np.array(2**40), options=["--grid=3"])
    assert "program.mlir:7:11: not enough memory for the tape" in error


def test_globals_are_in_device_memory():
    program = """
    memref.global @count : memref<2xi16> = dense<[5, 7]>
    memref.global "private" @"größe $" : memref<3xbf16> = uninitialized
    memref.global "private" @none : memref<0xi1> = dense<>
    tile.kernel @bump() {
      %c0 = arith.constant 0 : index
      %ones = arith.constant dense<1> : tensor<2xi16>
      %count = memref.get_global @count : memref<2xi16>
      %none = memref.get_global @none : memref<0xi1>
      %flags = tile.load %none[%c0] : memref<0xi1> -> tensor<2xi1>
      %more = arith.extui %flags : tensor<2xi1> to tensor<2xi16>
      %both = arith.addi %ones, %more : tensor<2xi16>
      tile.atomic_add %both, %count[%c0] : tensor<2xi16>, memref<2xi16>
      tile.return
    }
    func.func @main(%x: memref<2xi16>, %y: memref<3xbf16>, %z: memref<0xi1>, %n: index) {
      %count = memref.get_global @count : memref<2xi16>
      %spare = memref.get_global @"größe $" : memref<3xbf16>
      %none = memref.get_global @none : memref<0xi1>
      %one = arith.constant 1.0 : bf16
      tile.launch @bump[%n]()
      tile.fill %one, %spare : memref<3xbf16>
      memref.copy %count, %x : memref<2xi16> to memref<2xi16>
      memref.copy %spare, %y : memref<3xbf16> to memref<3xbf16>
      memref.copy %none, %z : memref<0xi1> to memref<0xi1>
      return
    }"""
    x, y, _ = run(program, random((2,), "i16"), random((3,), "bf16"), np.zeros(0, bool), 10)
    assert_same(x, [15, 17])
    assert_same(y, [1, 1, 1])


def test_tiles_too_large_for_the_device():
    def refuse(body, *shapes, name="f32", options=()):
        program, arrays = wrap(body, [random(s, name) for s in shapes], [(shapes[0], name)])
        return failure(program, *arrays, options=["--grid=1", *options])

    error = refuse("%r0 = math.sin %a : !a", (512, 512))
    assert "needs 1048576 bytes of registers for one tile, but the limit is 262144" in error
    assert re.search(r"program.mlir:\d+:\d+: note: 1048576 bytes are for this", error)
    body = """%p = arith.addf %a, %b : !a
              %q = math.fma %c, %d, %e : !a
              %r0 = arith.mulf %p, %q : !a"""
    error = refuse(body, *[(256, 256)] * 5)
    assert "1310720 bytes for the tiles that are live at once, but the limit is 1048576" in error
    error = refuse(
        "%r0 = tile.fft %a : !a", (16384,), name="complex<f64>", options=["--arch=sm_80"]
    )
    assert "needs 262144 bytes of shared memory on sm_80, but the limit is 166912" in error


def test_too_many_parameters():
    parameters = ", ".join(f"%x{i}: memref<?x?xf32>" for i in range(101))
    program = f"tile.kernel @main({parameters}) {{ tile.return }}"
    assert "needs 4120 bytes of parameters, but the limit is 4096" in failure(program)


def test_only_math_functions_need_libdevice(tmp_path):
    def compile_example(name):
        path, environment = (
            ROOT / f"examples/{name}.mlir",
            os.environ | {"CUDA_HOME": str(tmp_path)},
        )
        return tile_run(path, "--emit=ptx", env=environment)

    assert compile_example("matmul").returncode == 0
    done = compile_example("softmax")
    assert done.returncode == 1
    assert f"need NVIDIA's libdevice, but {tmp_path}/nvvm/libdevice/libdevice.10.bc" in done.stderr


# The options for the gradient of each example that has one.
GRADIENTS = {
    "attention": [["--cotangent=3=1"], ["--cotangent=3=1", "--entry=main_custom"]],
    "layer_norm": [["--cotangent=3=1"]],
    "low_pass": [["--cotangent=2=1"]],
    "causal_attention": [["--cotangent=3=1"]],
    "cholesky_solve": [["--cotangent=2=1"]],
    "layers/feed_forward": [["--cotangent=4=1"]],
    **dict.fromkeys(
        [f"layers/{name}" for name in ("convolution", "cross_entropy", "rms_norm", "spectrogram")],
        [["--cotangent=2=1"]],
    ),
    "mlp/network": [],
    "solvers/solvers": [],
    **dict.fromkeys(
        ["fft_filter", "grouped_matmul", "lanes", "matmul", "mixed_matmul", "naive_matmul"],
        [["--cotangent=2=1"]],
    ),
    **dict.fromkeys(
        ["sin_add", "vector_add"],
        [["--cotangent=2=1"]],
    ),
}
EXAMPLES = sorted(
    str(path.relative_to(ROOT / "examples").with_suffix(""))
    for path in ROOT.glob("examples/**/*.mlir")
)


@pytest.mark.skipif(not harness.PTXAS, reason="needs --ptxas")
@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
@pytest.mark.parametrize(
    ("name", "options"),
    [(n, o) for n in EXAMPLES for o in [[], *GRADIENTS.get(n, [["--cotangent=1=1"]])]],
    ids=lambda value: "".join(value),
)
def test_the_examples_do_not_spill(name, options, arch, tmp_path):
    (tmp_path / "x.mlir").write_text(example(name))
    command = ["x.mlir", "--target=cuda", f"--arch={arch}", "--emit=ptx", "-o", "x.ptx", *options]
    done = tile_run(*command, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    report = assemble(tmp_path / "x.ptx")
    assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}, report


@pytest.mark.skipif(not harness.PTXAS, reason="needs --ptxas")
def test_the_kernel_that_the_runtime_copies_with(tmp_path):
    library = (harness.BIN.parent / "lib/libTileRuntime.so").read_bytes()
    (tmp_path / "x.ptx").write_bytes(re.search(rb"\n\.version [^\0]+", library)[0])
    assert "entry function 'tile_copy'" in assemble(tmp_path / "x.ptx")

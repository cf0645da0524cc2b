"""The GPU's fast paths: pipelined loads, TMA, wgmma, TF32, teams, graphs and tuning.

Small whole numbers make every sum exact. On a real GPU, each test runs for that GPU alone.
"""

import json
import os
import re
import shutil

import harness
import numpy as np
import pytest
from gradients import vjp
from harness import (
    ROOT,
    TYPES,
    assert_close,
    assert_same,
    attempt,
    example,
    failure,
    random,
    run,
    tile,
    tile_run,
    wide,
    wrap,
)
from test_examples import attention
from test_matmul import looped

pytestmark = pytest.mark.gpu_only
EMULATES = harness.TARGET == "cuda-emulator"
ARCHES = ["sm_80", "sm_90", "sm_90a"] if EMULATES else [None]


def whole(shape, name, seed=0):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(TYPES[name])


def run_on(arch, program, *arguments, options=(), uses=(), tma=None):
    """The arrays after the run. In the emulator, the PTX must have the words of `uses`, and `tma`
    says whether a kernel with TMA must be the one that runs."""
    if not EMULATES:
        return run(program, *arguments, options=options)
    options = [*options, f"--arch={arch}"]
    done, arrays = attempt(program, *arguments, options=[*options, "--counters"])
    assert done.returncode == 0, done.stderr
    assert tma in (None, json.loads(done.stdout)["bulk_copies"] > 0)
    # Naming a target leaves out any --threads of the whole suite, which may rule those words out.
    emit = [o for o in options if "seed" not in o] + ["--target=cuda", "--emit=ptx"]
    ptx = attempt(program, options=emit)[0].stdout if uses else ""
    assert all(word in ptx for word in uses), uses
    return arrays


def multiply(arch, problem, sizes, name, turned="", options=(), **checks):
    m, n, k = problem
    a, b, c = whole((m, k), name), whole((k, n), name, 1), whole((m, n), "f32", 2)
    stored = [
        np.ascontiguousarray(x.T) if side in turned else x for side, x in (("a", a), ("b", b))
    ]
    options = [*options, f"--grid={-(-m // sizes[0])},{-(-n // sizes[1])}"]
    program = looped(sizes, (name, name, "f32"), turned)
    *_, actual = run_on(arch, program, *stored, c, k, options=options, **checks)
    assert_same(actual, wide(a) @ wide(b) + c)


@pytest.mark.parametrize("turned", ["", "a", "b", "ab"])
@pytest.mark.parametrize(
    ("sizes", "name"),
    [
        ((64, 16, 16), "f16"),
        ((64, 32, 32), "bf16"),
        ((64, 256, 128), "f16"),
        ((256, 64, 32), "f16"),
        ((128, 128, 64), "bf16"),
    ],
)
@pytest.mark.parametrize(("problem", "tma"), [((136, 72, 200), True), ((67, 45, 131), False)])
def test_wgmma_with_each_swizzle(problem, tma, sizes, name, turned):
    multiply("sm_90a", problem, sizes, name, turned, uses=["wgmma"], tma=tma)


@pytest.mark.parametrize("threads", [128, 256, 512])
@pytest.mark.parametrize("seed", [0, 1] if EMULATES else [None])
def test_warp_groups_share_rows_and_then_columns(threads, seed):
    options = [f"--threads={threads}", *[f"--emulator-seed={seed}"] * EMULATES]
    multiply("sm_90a", (136, 136, 104), (128, 128, 32), "f16", options=options, uses=["wgmma"])


TOPS = """tile.matmul %a, %b : tensor<128x128xf16>, tensor<128x128xf16> -> tensor<128x128xf16>
    %tops = tile.reduce max %next axes [0] : tensor<128x128xf16> -> tensor<1x128xf16>
    %all = tile.broadcast %tops : tensor<1x128xf16> -> tensor<128x128xf16>
    %more = arith.addf %acc, %all : tensor<128x128xf16>
    scf.yield %more"""


def deep_matmul():
    program = example("matmul").replace("f32", "f16").replace("constant 32", "constant 128")
    return program.replace("x32x", "x128x").replace("<32x", "<128x")


def test_a_producer_beside_a_loop_with_barriers():
    a, b, c = whole((128, 512), "f16"), whole((512, 72), "f16", 1), whole((128, 72), "f16", 2)
    program = re.sub(r"tile.matmul.*\n.*scf.yield %next", TOPS, deep_matmul())
    actual = run_on("sm_90a", program, a, b, c, uses=["setmaxnreg"], tma=True)[2]
    parts = zip(np.hsplit(wide(a), 4), np.vsplit(wide(b), 4), strict=True)
    assert_same(actual, np.broadcast_to(sum((x @ y).max(axis=0) for x, y in parts), c.shape))


@pytest.mark.parametrize("k", [0, 8, 128, 392, 904])
def test_a_producer_feeds_two_warp_groups(k):
    a, b, c = whole((136, k), "f16"), whole((k, 72), "f16", 1), whole((136, 72), "f16", 2)
    actual = run_on("sm_90a", deep_matmul(), a, b, c, uses=["setmaxnreg", "stmatrix"], tma=k > 0)[2]
    assert_same(actual, wide(a) @ wide(b))


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize("name", ["f16", "f32"])
@pytest.mark.parametrize("stages", [1, 2, 3, 5])
@pytest.mark.parametrize("trips", [1, 2, 4, 11])
def test_any_stages_with_any_trips(arch, name, stages, trips):
    problem, tma = (64, 32, 16 * trips - 8), arch != "sm_80" and stages > 1
    multiply(arch, problem, (64, 32, 16), name, options=[f"--stages={stages}"], tma=tma)


@pytest.mark.parametrize("rows", [1, 8, 11, 17])
def test_bands_visit_each_block_once(rows):
    multiply("sm_80", (8 * rows, 24, 20), (8, 8, 4), "f32")


WALK = """
!x = memref<?x?xf32, strided<[?, ?], offset: ?>>
!part = memref<16x48xf32, strided<[?, ?], offset: ?>>
!t = tensor<16x16xf32>
tile.kernel @walk(%x: !x, %y: !x, %row: index, %steps: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c16 = arith.constant 16 : index
  %ones = arith.constant dense<1.0> : !t
  %sum = scf.for %i = %c0 to %steps step %c1 iter_args(%acc = %ones) -> !t {
    %back = arith.subi %i, %c1 : index
    %column = arith.muli %back, %c16 : index
    %a = tile.load %x[%row, %column] : !x -> !t
    %next = tile.matmul %ones, %a, %acc : !t, !t -> !t
    %ahead = arith.muli %i, %c16 : index
    tile.store %next, %y[%c0, %ahead] : !t, !x
    scf.yield %next : !t
  }
  tile.return
}
func.func @main(%x: !x, %y: !x, %row: index, %first: index, %step: index, %overlaps: i1) {
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %part = memref.subview %x[0, %first] [16, 48] [1, %step] : !x to !part
  %source = memref.cast %part : !part to !x
  %target = arith.select %overlaps, %x, %y : !x
  tile.launch @walk[%c1](%source, %target, %row, %c5) : !x, !x, index, index
  return
}"""


@pytest.mark.parametrize(
    ("row", "first", "step", "overlaps", "width", "tma"),
    [
        (0, 0, 1, False, 80, True),
        (-3, 4, 1, False, 72, True),
        (5, 0, 1, False, 80, True),
        (2**32, 0, 1, False, 80, True),
        (-(2**63), 0, 1, False, 80, True),
        (0, 1, 1, False, 80, False),
        (0, 0, 2, False, 80, False),
        (0, 0, 1, False, 79, False),
        (0, 0, 1, True, 80, False),
    ],
)
def test_arrays_that_tma_cannot_serve_take_the_other_path(row, first, step, overlaps, width, tma):
    """With an overlap, each trip loads what the one before has stored."""
    x, y = whole((16, 96), "f32"), whole((16, width), "f32", 1)
    actual = run_on("sm_90", WALK, x, y, row, first, step, int(overlaps), tma=tma)
    source, target, total = x[:, first::step][:, :48], x if overlaps else y, np.ones((16, 16))
    for i in range(5):
        if 1 <= i <= 3 and abs(row) < 16:
            total = total + source[max(row, 0) : 16 + row, 16 * i - 16 : 16 * i].sum(axis=0)
        part = target[:, 16 * i : 16 * i + 16]
        part[:] = total[:, : part.shape[1]]
    assert_same(actual[0], x)
    assert_same(actual[1], y)


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_a_product_stays_in_registers_for_the_next(arch, name):
    a, b, c = whole((128, 32), name), whole((32, 64), name, 1), whole((64, 32), name, 2)
    middle = tile((128, 64), name)
    body = f"""%p = tile.matmul %a, %b : !a, !b -> {middle}
               %q = math.absf %p : {middle}
               %r0 = tile.matmul %q, %c : {middle}, !c -> !r0"""
    program, arrays = wrap(body, [a, b, c], [((128, 32), "f32")])
    actual = run_on(arch, program, *arrays, options=["--grid=1", "--threads=128"])[3]
    assert_same(actual, np.abs(wide(a) @ wide(b)) @ wide(c))
    options = ["--emit=layouts", "--threads=128", f"--arch={arch or 'sm_90a'}"]
    assert (
        f"tensor<128x64x{name}, #tile_gpu.shared" not in attempt(program, options=options)[0].stdout
    )


def round_to_tf32(x):
    return ((x.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)


@pytest.mark.parametrize("shape", [(16, 8, 8), (64, 64, 32), (33, 70, 24)])
def test_tf32(shape):
    m, n, k = shape
    a, b = random((m, k), "f32"), random((k, n), "f32", 1)
    body = """%r0 = tile.matmul tf32 %a, %b : !a, !b -> !r0
              %r1 = tile.matmul tf32x3 %a, %b : !a, !b -> !r0"""
    program, arrays = wrap(body, [a, b], [((m, n), "f32")] * 2)
    *_, rough, fine = run_on("sm_80", program, *arrays, options=["--grid=1"], uses=["tf32.tf32"])
    scale = np.abs(wide(a)) @ np.abs(wide(b))
    assert_close(rough, wide(round_to_tf32(a)) @ wide(round_to_tf32(b)), 16, scale)
    assert_close(fine, wide(a) @ wide(b), 16, scale)


@pytest.mark.parametrize(("kind", "roundings"), [("tf32", 2**14), ("tf32x3", 32)])
def test_gradients_in_tf32(kind, roundings):
    a, b, seed = random((70, 50), "f32"), random((50, 40), "f32", 1), random((70, 40), "f32", 2)
    program = example("matmul").replace("tile.matmul", f"tile.matmul {kind}")
    _, (da, db) = vjp(program, a, b, seed, cotangents={2: seed}, wanted=[0, 1])
    for actual, x, y in ((da, wide(seed), wide(b).T), (db, wide(a).T, wide(seed))):
        assert_close(actual, x @ y, roundings, np.abs(x) @ np.abs(y))


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize("entry", ["main", "main_custom"])
def test_attention_in_f16(arch, entry):
    q, seed = random((2, 140, 64), "f16"), random((2, 140, 64), "f16", 3)
    k, v = random((2, 200, 64), "f16", 1), random((2, 200, 64), "f16", 2)
    program = example("attention").replace("!real = f32", "!real = f16")
    options = [f"--entry={entry}", *[f"--arch={arch}"] * EMULATES]
    after, found = vjp(program, q, k, v, q, cotangents={3: seed}, wanted=[0, 1, 2], options=options)
    q, k, v, seed = map(wide, (q, k, v, seed))
    output = attention(q, k, v)
    p = np.exp(q @ k.mT / 8)
    p /= p.sum(axis=2, keepdims=True)
    ds = p * (seed @ v.mT - (seed * output).sum(axis=2, keepdims=True)) / 8
    for actual, expected in zip(
        [after[3], *found], [output, ds @ k, ds.mT @ q, p.mT @ seed], strict=True
    ):
        assert_close(actual, expected, 4, np.abs(expected).max())


@pytest.mark.parametrize("name", ["f16", "bf16", "f32"])
@pytest.mark.parametrize("length", [1000, 1021])
def test_vectors_of_atomic_additions(name, length):
    a, total = whole((1024,), name), whole((length,), name, 1)
    body = f"tile.atomic_add %a, %b_array[%c0] : !a, memref<?x{name}>"
    program, arrays = wrap(body, [a, total], [])
    actual = run_on("sm_90", program, *arrays, options=["--grid=5"], uses=["red.global.add"])[1]
    assert_same(actual, wide(total) + 5 * wide(a[:length]))


@pytest.mark.parametrize("count", [7, 18, 27, 4999 if not EMULATES else 101])
def test_small_blocks_share_thread_blocks(count):
    a, b = whole((count, 16, 13), "f32"), whole((count, 13, 16), "f32", 1)
    c = np.zeros((count, 16, 16), np.float32)
    assert_same(run(example("grouped_matmul"), a, b, c)[2], a @ b)


def test_fast_math_has_an_approximate_exp():
    x = np.linspace(-20, 20, 256, dtype=np.float32)
    x[:3] = -np.inf, 0, -200
    program, arrays = wrap("%r0 = math.exp %a : !a", [x], [(x.shape, "f32")])
    y = run_on("sm_80", program, *arrays, options=["--grid=1", "--fast-math"], uses=["approx"])[1]
    assert_same(y[:3], [0, 1, 0])
    assert_close(y[3:], np.exp(wide(x[3:])), 4 + 2 * np.abs(x[3:]))


def test_a_run_as_a_graph():
    a, b = whole((130, 72), "f32"), whole((72, 40), "f32", 1)
    c = np.zeros((130, 40), np.float32)
    assert_same(run_on("sm_90a", example("matmul"), a, b, c, options=["--graph"])[2], a @ b)
    reads = """func.func @main(%x: memref<f32>) -> f32 {
        %v = memref.load %x[] : memref<f32>
        return %v : f32
    }"""
    assert "graph" in failure(reads, np.array(1, np.float32), options=["--graph"])


def test_tuning_changes_no_result_and_stays_in_the_cache(tmp_path, monkeypatch):
    """The stand-in takes libcuda's place. Its times mean nothing, so any choice may win."""
    environment = os.environ | {"TILE_CACHE_DIR": str(tmp_path / "cache")}
    if EMULATES:
        shutil.copy(harness.BIN.parent / "lib/libTileEmulator.so", tmp_path / "libcuda.so.1")
        environment["LD_LIBRARY_PATH"] = str(tmp_path)
    monkeypatch.setattr(harness, "OPTIONS", ["--target=cuda"])
    monkeypatch.setattr(harness, "PTXAS", None)
    command = [ROOT / "examples/row_sums.mlir", "--arg=2x100xf32=2", "--arg=2xf32=0", "--print=1"]
    tuned = tile_run(*command, "--tune", f"--save-ptx={tmp_path}/a.ptx", env=environment)
    assert tuned.stdout == "[200, 200]\n" and "the fastest of" in tuned.stderr, tuned.stderr
    (kept,) = (tmp_path / "cache").glob("llvmcache-*")
    before = kept.stat().st_ino
    again = tile_run(*command, f"--save-ptx={tmp_path}/b.ptx", env=environment)
    assert again.stdout == tuned.stdout and kept.stat().st_ino == before
    assert (tmp_path / "a.ptx").read_text() == (tmp_path / "b.ptx").read_text()
    assert len(list((tmp_path / "cache").glob("llvmcache-*"))) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target=cpu", "--stages=2"], "--stages must be at least 1, and needs a GPU"),
        (["--stages=0"], "--stages must be at least 1"),
        (["--target=cuda-emulator", "--tune"], "--tune needs a run with --target cuda"),
        (["--target=cuda", "--tune", "--threads=64"], "chooses --threads and --stages itself"),
        (["--target=cpu", "--graph"], "--graph needs a run on a GPU"),
        (["--target=cpu", "--counters"], "--counters needs a run with --target cuda-emulator"),
    ],
)
def test_options_that_do_not_fit(options, message):
    assert message in failure("func.func @main() { return }", options=options)


def test_tma_serves_a_matrix_of_one_row():
    multiply("sm_90a", (1, 72, 200), (64, 64, 64), "f16", tma=True)

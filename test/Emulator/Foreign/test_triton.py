"""PTX from Triton gives the results that NumPy does.

Triton does its own address arithmetic around ldmatrix, stmatrix, mma, wgmma and TMA, so these
prove the emulator's layouts against a reading of the hardware that is not ours.
"""

import re

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from driver import DriverError
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

RANDOM = np.random.default_rng(0)
NAMES = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "int8": "i8", "int32": "i32"}


@triton.jit
def matmul(A, B, C, M, N, K, DEPTH: tl.constexpr, TRANSPOSED: tl.constexpr):
    m = (tl.program_id(0) * 64 + tl.arange(0, 64))[:, None]
    n = (tl.program_id(1) * 64 + tl.arange(0, 64))[None, :]
    total = tl.zeros((64, 64), C.dtype.element_ty)
    for first in range(0, K, DEPTH):
        k = first + tl.arange(0, DEPTH)
        a = tl.load(A + m * K + k[None, :], (m < M) & (k[None, :] < K), 0)
        place = n * K + k[:, None] if TRANSPOSED else k[:, None] * N + n
        b = tl.load(B + place, (n < N) & (k[:, None] < K), 0)
        total = tl.dot(a, b, total, out_dtype=C.dtype.element_ty)
    tl.store(C + m * N + n, total, (m < M) & (n < N))


@triton.jit
def softmax(X, Y, N):
    column = tl.arange(0, 512)
    x = tl.load(X + tl.program_id(0) * N + column, column < N, -float("inf"))
    powers = tl.exp(x - tl.max(x, 0))
    tl.store(Y + tl.program_id(0) * N + column, powers / tl.sum(powers, 0), column < N)


@triton.jit
def transposed_square(X, Y):
    i = tl.arange(0, 32)
    place = i[:, None] * 32 + i[None, :]
    x = tl.load(X + place)
    y = tl.dot(x, x).to(tl.float16)
    tl.store(Y + place, tl.trans(y))


@triton.jit
def products(A, B, C, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, FORM: tl.constexpr):
    """FORM has a bit for a transposed A, for a transposed B, and for a second product."""
    m, n, k = tl.arange(0, M), tl.arange(0, N), tl.arange(0, K)
    a = tl.load(A + (m[:, None] + k[None, :] * M if FORM & 1 else m[:, None] * K + k[None, :]))
    b = tl.load(B + (k[:, None] + n[None, :] * K if FORM & 2 else k[:, None] * N + n[None, :]))
    c = tl.dot(a, b)
    if FORM & 4:
        c = tl.dot(c.to(b.dtype), b)
    tl.store(C + m[:, None] * N + n[None, :], c)


@triton.jit
def mapped_matmul(A, B, C, K):
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, A.block_shape[1]):
        total = tl.dot(A.load([0, k]), B.load([k, 0]), total)
    tl.store(C + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :], total)


@triton.jit
def mapped_copy(A, C, row, column):
    WIDTH: tl.constexpr = A.block_shape[1]
    place = tl.arange(0, 32)[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    tl.store(C + place, A.load([row, column]))


class Mapped:
    """A matrix of f16 that a kernel reads by TMA, in boxes of this shape."""

    def __init__(self, array, *box):
        self.array, self.box = array.astype(np.float16), box

    def expand(self, gpu, form):
        handle = gpu.map_tensor(self.array, form["block_size"], form["swizzle"])
        return [
            handle,
            *map(np.int32, self.array.shape),
            np.int64(self.array.shape[1]),
            np.int64(1),
        ]


def describe(argument):
    if isinstance(argument, Mapped):
        return f"tensordesc<fp16{list(argument.box)}>"
    return f"*{NAMES[argument.dtype.name]}" if argument.ndim else "i32"


def build(function, arguments, architecture=80, warps=4, **constants):
    """The PTX, and how to run it. All arrays and sizes are multiples of 16."""
    types = list(map(describe, arguments))
    signature = dict(zip(function.arg_names, types + ["constexpr"] * len(constants), strict=True))
    hints = {(i,): [["tt.divisibility", 16]] for i, t in enumerate(types) if "<" not in t}
    compiled = triton.compile(
        ASTSource(function, signature, constants, hints),
        target=GPUTarget("cuda", architecture, 32),
        options={"num_warps": warps},
    )

    def run(gpu, grid, ptx=compiled.asm["ptx"]):
        forms = iter(compiled.metadata.tensordesc_meta or [])
        given = []
        for a in arguments:
            given += a.expand(gpu, next(forms)) if isinstance(a, Mapped) else [a]
        # Triton adds two parameters for scratch memory, which these kernels do not use.
        launch = {"grid": grid, "threads": [32 * warps], "shared": compiled.metadata.shared}
        return gpu.run(ptx, *given, np.uint64(0), np.uint64(0), name=compiled.name, **launch)

    return compiled.asm["ptx"], run


def build_matmul(dtype, result, transposed=False, warps=4):
    """Small whole numbers make every sum exact."""
    a, b = RANDOM.integers(-4, 5, (80, 112)), RANDOM.integers(-4, 5, (112, 96))
    arrays = a.astype(dtype), np.ascontiguousarray(b.T if transposed else b).astype(dtype)
    arguments = (*arrays, np.zeros((80, 96), result), *map(np.int32, (80, 96, 112)))
    return *build(matmul, arguments, warps=warps, DEPTH=32, TRANSPOSED=transposed), a @ b


@pytest.mark.parametrize(("transposed", "warps", "late"), [(False, 4, False), (True, 2, True)])
@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        (np.float16, np.float32),
        (np.float16, np.float16),
        (ml_dtypes.bfloat16, np.float32),
        (np.float32, np.float32),
        (np.int8, np.int32),
    ],
)
def test_matmul(gpu, dtype, result, transposed, warps, late):
    ptx, run, expected = build_matmul(dtype, result, transposed, warps)
    assert all(op in ptx for op in ("mma.sync", "ldmatrix", "cp.async"))
    gpu.configure(copies_late=late)
    assert np.array_equal(run(gpu, [2, 2])[2], expected)


@pytest.mark.parametrize(
    ("instruction", "message"),
    [("bar.sync", "race|asynchronous copy"), ("cp.async.wait_group", "asynchronous copy")],
)
def test_a_matmul_without_its_synchronisation_is_caught(gpu, instruction, message):
    ptx, run, _ = build_matmul(np.float16, np.float32)
    with pytest.raises(DriverError, match=message):
        run(gpu, [2, 2], ptx.replace(instruction, "//"))


def test_a_matmul_with_fragments_the_wrong_way_round_is_wrong(gpu):
    ptx, run, expected = build_matmul(np.float16, np.float32)
    assert not np.array_equal(run(gpu, [2, 2], ptx.replace(".trans", ""))[2], expected)


def test_softmax(gpu):
    x = RANDOM.standard_normal((3, 400), np.float32)
    _, run = build(softmax, (x, x, np.int32(400)))
    powers = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(run(gpu, [3])[1], powers / powers.sum(1, keepdims=True), 1e-6)


def test_a_result_that_leaves_through_stmatrix(gpu):
    gpu.configure(90)
    x = RANDOM.integers(-4, 5, (32, 32)).astype(np.float16)
    ptx, run = build(transposed_square, (x, x), 90, warps=1)
    assert "stmatrix" in ptx
    assert np.array_equal(run(gpu, [1])[1], (x @ x).T)


def build_products(m, n, k, form, dtype=np.float16, warps=4):
    a, b = RANDOM.integers(-2, 3, (m, k)), RANDOM.integers(-2, 3, (k, n))
    arrays = [np.ascontiguousarray(x.T if form & bit else x, dtype) for x, bit in ((a, 1), (b, 2))]
    arguments = (*arrays, np.zeros((m, n), np.float32))
    expected = a @ b @ b if form & 4 else a @ b
    return *build(products, arguments, 90, warps, M=m, N=n, K=k, FORM=form), expected


@pytest.mark.parametrize("form", range(4))
@pytest.mark.parametrize(
    ("m", "n", "k", "warps"),
    [(64, 16, 16, 4), (64, 32, 32, 4), (64, 128, 64, 8), (128, 64, 128, 4)],
)
def test_wgmma_reads_each_swizzle_as_triton_writes_it(gpu, m, n, k, warps, form):
    gpu.configure(90)
    ptx, run, expected = build_products(m, n, k, form, warps=warps)
    assert "wgmma" in ptx and "cp.async.bulk" not in ptx
    assert np.array_equal(run(gpu, [1])[2], expected)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_wgmma_takes_a_result_from_registers(gpu, dtype):
    gpu.configure(90)
    ptx, run, expected = build_products(64, 32, 32, 4, dtype)
    assert re.search(r"wgmma.mma_async[^;]*\}, *\{", ptx)
    assert np.array_equal(run(gpu, [1])[2], expected)


@pytest.mark.parametrize("fence", ["fence.proxy.async", "wgmma.fence"])
def test_wgmma_without_its_fences_is_caught(gpu, fence):
    gpu.configure(90)
    ptx, run, _ = build_products(64, 32, 32, 0)
    with pytest.raises(DriverError, match=fence):
        run(gpu, [1], ptx.replace(fence, "//"))


@pytest.mark.parametrize("width", [16, 32, 64, 128])
@pytest.mark.parametrize(("row", "column"), [(0, 0), (16, 96), (-16, -16)])
def test_tma_writes_each_swizzle_as_triton_reads_it(gpu, width, row, column):
    gpu.configure(90)
    a = RANDOM.integers(-99, 99, (40, 136))
    result = np.zeros((32, width), np.float16)
    ptx, run = build(mapped_copy, (Mapped(a, 32, width), result, *np.int32([row, column])), 90)
    assert "cp.async.bulk.tensor" in ptx
    expected = np.pad(a, 128)[128 + row :][:32, 128 + column :][:, :width]
    assert np.array_equal(run(gpu, [1])[0], expected)


def build_mapped_matmul():
    a, b = RANDOM.integers(-4, 5, (64, 208)), RANDOM.integers(-4, 5, (208, 64))
    arguments = Mapped(a, 64, 32), Mapped(b, 32, 64), np.zeros((64, 64), np.float32), np.int32(208)
    return *build(mapped_matmul, arguments, 90), a @ b


@pytest.mark.parametrize("late", [False, True])
def test_a_pipeline_of_tma_and_wgmma(gpu, late):
    gpu.configure(90, copies_late=late)
    _, run, expected = build_mapped_matmul()
    assert np.array_equal(run(gpu, [1])[0], expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mbarrier.try_wait", "mov.pred complete, 1; //", "asynchronous copy"),
        ("], 8192;", "], 8208;", "deadlock: it waits for bytes"),
        ("wait_group.sync.aligned 1", "wait_group.sync.aligned 2", "asynchronous copy|changed"),
    ],
)
def test_a_pipeline_with_a_wrong_wait_is_caught(gpu, old, new, message):
    gpu.configure(90)
    ptx, run, _ = build_mapped_matmul()
    assert old in ptx
    with pytest.raises(DriverError, match=message):
        run(gpu, [1], ptx.replace(old, new))

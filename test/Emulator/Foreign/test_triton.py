"""PTX from Triton gives the results that NumPy does.

Triton does its own address arithmetic around ldmatrix, stmatrix and mma, so these prove the
emulator's layouts against a reading of the hardware that is not ours.
"""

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


def build(function, arguments, architecture=80, warps=4, **constants):
    """The PTX, and how to run it. All arrays and sizes are multiples of 16."""
    types = [f"*{NAMES[a.dtype.name]}" if a.ndim else "i32" for a in arguments]
    signature = dict(zip(function.arg_names, types + ["constexpr"] * len(constants), strict=True))
    hints = {(i,): [["tt.divisibility", 16]] for i in range(len(arguments))}
    compiled = triton.compile(
        ASTSource(function, signature, constants, hints),
        target=GPUTarget("cuda", architecture, 32),
        options={"num_warps": warps},
    )

    def run(gpu, grid, ptx=compiled.asm["ptx"]):
        # Triton adds two parameters for scratch memory, which these kernels do not use.
        launch = {"grid": grid, "threads": [32 * warps], "shared": compiled.metadata.shared}
        return gpu.run(ptx, *arguments, np.uint64(0), np.uint64(0), name=compiled.name, **launch)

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

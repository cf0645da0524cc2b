"""Triton's kernels for the same tiles as ours. Like ours, they load by TMA and allow any size."""

from typing import Any, TypeAlias

import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.tools.tensor_descriptor import TensorDescriptor

# The type of any parameter of a kernel.
Value: TypeAlias = tl.tensor
OPTIONS = {"num_warps": 8, "num_stages": 3}


@triton.jit
def matmul(
    a: Value, b: Value, c: Value, m: Value, n: Value, k: Value, turned: tl.constexpr
) -> None:
    height: tl.constexpr = a.block_shape[turned == "a"]
    width: tl.constexpr = b.block_shape[turned != "b"]
    # Blocks go down bands of 8 rows, for the L2 cache.
    band = 8 * tl.cdiv(n, width)
    top = tl.program_id(0) // band * 8
    rows = min(tl.cdiv(m, height) - top, 8)
    row = (top + tl.program_id(0) % band % rows) * height
    column = tl.program_id(0) % band // rows * width
    total = tl.zeros((height, width), tl.float32)
    for first in range(0, k, a.block_shape[turned != "a"]):
        left = a.load([first, row]).T if turned == "a" else a.load([row, first])
        right = b.load([column, first]).T if turned == "b" else b.load([first, column])
        total = tl.dot(left, right, total, input_precision="ieee")
    i, j = row + tl.arange(0, height)[:, None], column + tl.arange(0, width)[None, :]
    tl.store(c + i * n + j, total, (i < m) & (j < n))


@triton.jit
def exp(x: Value) -> Value:
    """Shorter than tl.exp, which takes care of subnormal results."""
    return tl.math.exp2(x * 1.4426950408889634)


@triton.jit
def score(q: Value, k: Value, count: Value) -> Value:
    return tl.where(tl.arange(0, 128)[None, :] < count, tl.dot(q, k.T), -float("inf"))


@triton.jit
def attention(qs: Value, ks: Value, vs: Value, os: Value, sums: Value, length: Value) -> None:
    start = tl.program_id(1) * length
    row = tl.program_id(0) * 128
    q = qs.load([start + row, 0]) * 0.125
    top = tl.full((128,), -float("inf"), tl.float32)
    total = tl.zeros((128,), tl.float32)
    weighted = tl.zeros((128, 64), tl.float32)
    for first in range(0, length, 128):
        scores = score(q, ks.load([start + first, 0]), length - first)
        grown = tl.maximum(top, tl.max(scores, 1))
        p = exp(scores - grown[:, None])
        decay = exp(top - grown)
        total = total * decay + tl.sum(p, 1)
        weighted = tl.dot(p.to(tl.float16), vs.load([start + first, 0]), weighted * decay[:, None])
        top = grown
    i = row + tl.arange(0, 128)
    place = (start + i[:, None]) * 64 + tl.arange(0, 64)[None, :]
    tl.store(os + place, weighted / total[:, None], i[:, None] < length)
    tl.store(sums + start + i, top + tl.log(total), i < length)


@triton.jit
def attention_adjoint(
    qs: Value, ks: Value, vs: Value, os: Value, dos: Value, sums: Value, ds: Value, length: Value
) -> None:
    """`ds` holds the gradients of Q, K and V, one after another."""
    start = tl.program_id(1) * length
    size = tl.num_programs(1) * length * 64
    i = tl.arange(0, 128)[:, None]
    place = (start + i) * 64 + tl.arange(0, 64)[None, :]
    row = tl.program_id(0) * 128
    q = qs.load([start + row, 0]) * 0.125
    do = tl.load(dos + row * 64 + place, row + i < length, 0)
    o = tl.load(os + row * 64 + place, row + i < length, 0)
    mean = tl.sum(o.to(tl.float32) * do.to(tl.float32), 1)[:, None]
    base = tl.load(sums + start + row + i, row + i < length, 0)
    dq = tl.zeros((128, 64), tl.float32)
    for first in range(0, length, 128):
        k = ks.load([start + first, 0])
        v = vs.load([start + first, 0])
        p = exp(score(q, k, length - first) - base)
        dv = tl.dot(p.to(tl.float16).T, do)
        tl.atomic_add(ds + 2 * size + first * 64 + place, dv, first + i < length, "relaxed")
        slopes = (p * (tl.dot(do, v.T) - mean)).to(tl.float16)
        dk = tl.dot(slopes.T, q)
        tl.atomic_add(ds + size + first * 64 + place, dk, first + i < length, "relaxed")
        dq = tl.dot(slopes, k, dq)
    tl.store(ds + row * 64 + place, dq * 0.125, row + i < length)


def multiply(a: Any, b: Any, tile: tuple[int, int, int]) -> Any:
    (m, k), n, (height, width, depth) = a.shape, b.shape[1], tile
    c = a.new_empty(m, n)
    left = TensorDescriptor.from_tensor(a, [height, depth])
    right = TensorDescriptor.from_tensor(b, [depth, width])
    grid = (triton.cdiv(m, height) * triton.cdiv(n, width),)
    matmul[grid](left, right, c, m, n, k, "", **OPTIONS)
    return c


def describe_rows(*arrays: Any) -> list[Any]:
    return [TensorDescriptor.from_tensor(a.detach().view(-1, 64), [128, 64]) for a in arrays]


class Attention(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, q: Any, k: Any, v: Any) -> Any:
        heads, length, _ = q.shape
        o, sums = torch.empty_like(q), q.new_empty(heads, length, dtype=torch.float32)
        grid = triton.cdiv(length, 128), heads
        attention[grid](*describe_rows(q, k, v), o, sums, length, **OPTIONS)
        context.save_for_backward(q, k, v, o, sums)
        return o

    @staticmethod
    def backward(context: Any, do: Any) -> Any:
        *inputs, o, sums = context.saved_tensors
        heads, length, _ = o.shape
        all_three = o.new_zeros(3, *o.shape, dtype=torch.float32)
        arguments = *describe_rows(*inputs), o.detach(), do, sums, all_three, length
        attention_adjoint[triton.cdiv(length, 128), heads](*arguments, **OPTIONS)
        return tuple(all_three.to(o.dtype))


def compile_for_hopper(kernel: Any, *types: str, **constants: Any) -> Any:
    """Needs no GPU. All pointers and sizes are taken to be multiples of 16."""
    signature = dict(zip(kernel.arg_names, types + ("constexpr",) * len(constants), strict=True))
    hints = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(types) if "<" not in kind}
    source = ASTSource(kernel, signature, constants, hints)
    return triton.compile(source, target=GPUTarget("cuda", 90, 32), options=OPTIONS)


def compile_matmul(element: str, tile: tuple[int, int, int], turned: str = "") -> Any:
    (m, n, k), name = tile, {"f16": "fp16", "f32": "fp32"}.get(element, element)
    boxes = [k, m] if turned == "a" else [m, k], [n, k] if turned == "b" else [k, n]
    maps = (f"tensordesc<{name}{box}>" for box in boxes)
    return compile_for_hopper(matmul, *maps, f"*{name}", "i32", "i32", "i32", turned=turned)


ROWS = ("tensordesc<fp16[128, 64]>",) * 3


def compile_attention() -> Any:
    return compile_for_hopper(attention, *ROWS, "*fp16", "*fp32", "i32")


def compile_attention_adjoint() -> Any:
    return compile_for_hopper(attention_adjoint, *ROWS, "*fp16", "*fp16", "*fp32", "*fp32", "i32")

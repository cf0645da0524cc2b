"""Attention with 64 channels."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bench.case import Array, Case, example
from bench.gradients import with_gradients
from bench.peers import jax_peer, torch_peer
from bench.variants import in_each_layout, in_type, widened


def reference(q: Array, k: Array, v: Array) -> Array:
    powers = np.exp(q @ k.swapaxes(1, 2) / 8)
    result: Array = powers @ v / powers.sum(axis=2, keepdims=True)
    return result


def in_torch(torch: Any, q: Any, k: Any, v: Any, *_: Any) -> Any:
    # Its fused kernel takes only arrays of four axes.
    return torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]


def in_jax(jax: Any, q: Any, k: Any, v: Any) -> Any:
    return jax.nn.softmax(q @ k.swapaxes(1, 2) / 8, axis=2) @ v


def make_case(heads: int, length: int) -> Case:
    shape = (heads, length, 64)
    return Case(
        name=f"attention {heads}x{length}",
        program=example("attention"),
        dtype=np.float32,
        inputs=(shape, shape, shape),
        output=shape,
        reference=reference,
        peers={"PyTorch": torch_peer(in_torch), "JAX": jax_peer(in_jax)},
        goal=1.2,
        flops=4 * heads * length * length * 64,
    )


def add_gradients(case: Case) -> Case:
    return with_gradients(case, 0.9, in_torch, in_jax, flops=(case.flops or 0) * 7 // 2)


def cases(scale: int) -> Iterator[Case]:
    # The second leaves tiles ragged, and does not share its heads evenly among threads.
    for heads, length in ((8 * scale, 1024), (3 * scale, 1500)):
        yield (forward := make_case(heads, length))
        yield (both := add_gradients(forward))
        yield replace(both, name=f"{forward.name}, custom adjoint", entry="main_custom", goal=1.25)
    for heads, length in ((2, 17), (64, 197), (2, 6007)):
        yield widened(make_case(heads * scale, length))
    usual = make_case(4 * scale, 761)
    yield widened(usual, "32 queries to a tile", program=example("attention", {"128": "32"}))
    yield from in_each_layout(usual)
    for element in ("f16", "bf16"):
        program = example("attention", {"!real = f32": f"!real = {element}"})
        yield (half := in_type(usual, element, program))
    yield add_gradients(half)
    # Its conversions go through f64, which is no conversion for this type.
    wide = in_type(usual, "f64")
    yield replace(wide, program=re.sub(r"arith\.(extf|truncf)", "arith.bitcast", wide.program))

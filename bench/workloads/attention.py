"""Attention with 64 channels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bench.case import Array, Case, example
from bench.gradients import with_gradients
from bench.peers import jax_peer, torch_peer


def reference(q: Array, k: Array, v: Array) -> Array:
    powers = np.exp(q @ k.swapaxes(1, 2) / 8)
    result: Array = powers @ v / powers.sum(axis=2, keepdims=True)
    return result


def in_torch(torch: Any, q: Any, k: Any, v: Any, *_: Any) -> Any:
    # Its fused kernel takes only arrays of four axes.
    return torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]


def in_jax(jax: Any, q: Any, k: Any, v: Any) -> Any:
    return jax.nn.softmax(q @ k.swapaxes(1, 2) / 8, axis=2) @ v


def cases(scale: int) -> Iterator[Case]:
    # The second leaves tiles ragged, and does not share its heads evenly among threads.
    for heads, length in ((8 * scale, 1024), (3 * scale, 1500)):
        shape = (heads, length, 64)
        product = 2 * heads * length * length * 64
        forward = Case(
            name=f"attention {heads}x{length}",
            program=example("attention"),
            dtype=np.float32,
            inputs=(shape, shape, shape),
            output=shape,
            reference=reference,
            peers={"PyTorch": torch_peer(in_torch), "JAX": jax_peer(in_jax)},
            goal=0.9,
            flops=2 * product,
        )
        yield forward
        both = with_gradients(forward, 0.5, in_torch, in_jax, flops=7 * product)
        yield both
        yield replace(both, name=f"{forward.name}, custom adjoint", entry="main_custom", goal=0.8)

"""sin(a) + b."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.case import Case, example
from bench.gradients import in_warp, with_gradients
from bench.peers import compiled_torch_peer, jax_peer, numpy_peer, torch_peer, warp_peer


def make_kernel(wp: Any) -> Any:
    def kernel(a: wp.array[float], b: wp.array[float], y: wp.array[float]) -> None:
        first = wp.tid() * 1024
        x = wp.tile_load(a, shape=1024, offset=first)
        offset = wp.tile_load(b, shape=1024, offset=first)
        wp.tile_store(y, wp.tile_map(wp.sin, x) + offset, offset=first)

    return kernel


def cases(scale: int) -> Iterator[Case]:
    for millions in (scale, 16 * scale):
        shape = (millions << 20,)
        forward = Case(
            name=f"sin(a) + b, {millions}M",
            program=example("sin_add"),
            dtype=np.float32,
            inputs=(shape, shape),
            output=shape,
            reference=lambda a, b: np.sin(a) + b,
            peers={
                "NumPy": numpy_peer(lambda a, b, y: np.add(np.sin(a, out=y), b, out=y)),
                "PyTorch": torch_peer(lambda torch, a, b, y: torch.sin(a, out=y).add_(b)),
                "torch.compile": compiled_torch_peer(lambda torch, a, b: torch.sin(a) + b),
                "JAX": jax_peer(lambda jax, a, b: jax.numpy.sin(a) + b),
                "Warp": warp_peer(make_kernel, (millions << 10,)),
            },
            goal=1,
        )
        yield forward
        yield with_gradients(
            forward,
            1.2,
            lambda torch, a, b: torch.sin(a) + b,
            lambda jax, a, b: jax.numpy.sin(a) + b,
            in_warp(make_kernel, (millions << 10,)),
        )

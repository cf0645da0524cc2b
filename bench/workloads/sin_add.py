"""sin(a) + b."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.case import Case, example
from bench.gradients import in_warp, with_gradients
from bench.peers import compiled_torch_peer, jax_peer, numpy_peer, torch_peer, warp_peer
from bench.variants import in_each_layout, in_each_type, widened


def make_kernel(wp: Any) -> Any:
    def kernel(a: wp.array[float], b: wp.array[float], y: wp.array[float]) -> None:
        first = wp.tid() * 1024
        x = wp.tile_load(a, shape=1024, offset=first)
        offset = wp.tile_load(b, shape=1024, offset=first)
        wp.tile_store(y, wp.tile_map(wp.sin, x) + offset, offset=first)

    return kernel


def in_torch(torch: Any, a: Any, b: Any) -> Any:
    return torch.sin(a) + b


def in_jax(jax: Any, a: Any, b: Any) -> Any:
    return jax.numpy.sin(a) + b


def make_case(length: int, goal: float = 0) -> Case:
    return Case(
        name=f"sin(a) + b, {length if length % 2**20 else f'{length >> 20}M'}",
        program=example("sin_add"),
        dtype=np.float32,
        inputs=((length,), (length,)),
        output=(length,),
        reference=lambda a, b: np.sin(a) + b,
        peers={
            "NumPy": numpy_peer(lambda a, b, y: np.add(np.sin(a, out=y), b, out=y)),
            "PyTorch": torch_peer(lambda torch, a, b, y: torch.sin(a, out=y).add_(b)),
            "torch.compile": compiled_torch_peer(in_torch),
            "JAX": jax_peer(in_jax),
            "Warp": warp_peer(make_kernel, (length >> 10,)),
        },
        goal=goal,
    )


def add_gradients(case: Case) -> Case:
    return with_gradients(case, 2, in_torch, in_jax, in_warp(make_kernel, (case.output[0] >> 10,)))


def cases(scale: int) -> Iterator[Case]:
    for millions, goal in ((1, 2), (16, 1.5)):
        yield (forward := make_case(millions * scale << 20, goal))
        yield add_gradients(forward)
    yield widened(make_case(101 * scale))
    yield widened(usual := make_case(1000003 * scale))
    for size in (50, 16384):
        yield widened(usual, f"tile of {size}", program=example("sin_add", {"1024": str(size)}))
    yield from in_each_layout(usual)
    yield from (typed := in_each_type(usual))
    yield add_gradients(typed[1])

"""The softmax of each row."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.case import Array, Case, Peer, example
from bench.gradients import in_warp, with_gradients
from bench.peers import compiled_torch_peer, jax_peer, numpy_peer, torch_peer, warp_peer


def reference(x: Array) -> Array:
    powers: Array = np.exp(x - x.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


def make_cases(rows: int, columns: int) -> Iterator[Case]:
    def make_kernel(wp: Any) -> Any:
        def kernel(x: wp.array2d[float], y: wp.array2d[float]) -> None:
            i = wp.tid()
            row = wp.tile_load(x[i], shape=(columns,))
            powers = wp.tile_map(
                wp.exp, row - wp.tile_broadcast(wp.tile_max(row), shape=(columns,))
            )
            wp.tile_store(y[i], powers * (1.0 / wp.tile_sum(powers)[0]))

        return kernel

    peers: dict[str, Peer] = {
        "NumPy": numpy_peer(lambda x, y: reference(x)),
        "PyTorch": torch_peer(lambda torch, x, y: torch.softmax(x, 1)),
        "torch.compile": compiled_torch_peer(lambda torch, x: torch.softmax(x, 1)),
        "JAX": jax_peer(lambda jax, x: jax.nn.softmax(x, axis=1)),
        "Warp": warp_peer(make_kernel, (rows,)),
    }
    forward = Case(
        name=f"softmax {rows}x{columns}",
        program=example("softmax"),
        dtype=np.float32,
        inputs=((rows, columns),),
        output=(rows, columns),
        reference=reference,
        peers=peers,
        goal=1.5,
    )
    yield forward
    yield with_gradients(
        forward,
        1.2,
        lambda torch, x: torch.softmax(x, 1),
        lambda jax, x: jax.nn.softmax(x, axis=1),
        in_warp(make_kernel, (rows,)),
    )


def cases(scale: int) -> Iterator[Case]:
    # The second leaves every tile ragged.
    for columns in (1024, 1000):
        yield from make_cases(4096 * scale, columns)

"""The softmax of each row."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.case import Array, Case, Peer, example
from bench.gradients import in_warp, with_gradients
from bench.peers import compiled_torch_peer, jax_peer, numpy_peer, torch_peer, warp_peer
from bench.variants import make_rows


def reference(x: Array) -> Array:
    powers: Array = np.exp(x - x.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


def make_kernel(wp: Any, columns: int) -> Any:
    def kernel(x: wp.array2d[float], y: wp.array2d[float]) -> None:
        i = wp.tid()
        row = wp.tile_load(x[i], shape=(columns,))
        powers = wp.tile_map(wp.exp, row - wp.tile_broadcast(wp.tile_max(row), shape=(columns,)))
        wp.tile_store(y[i], powers * (1.0 / wp.tile_sum(powers)[0]))

    return kernel


def make_case(rows: int, columns: int, tile: int = 1024) -> Case:
    peers: dict[str, Peer] = {
        "NumPy": numpy_peer(lambda x, y: reference(x)),
        "PyTorch": torch_peer(lambda torch, x, y: torch.softmax(x, 1)),
        "torch.compile": compiled_torch_peer(lambda torch, x: torch.softmax(x, 1)),
        "JAX": jax_peer(lambda jax, x: jax.nn.softmax(x, axis=1)),
        "Warp": warp_peer(lambda wp: make_kernel(wp, columns), (rows,)),
    }
    return Case(
        name=f"softmax {rows}x{columns}",
        program=example("softmax", {"1024": str(tile)}),
        dtype=np.float32,
        inputs=((rows, columns),),
        output=(rows, columns),
        reference=reference,
        peers=peers,
        goal=2.5,
    )


def add_gradients(case: Case) -> Case:
    rows, columns = case.output
    return with_gradients(
        case,
        2,
        lambda torch, x: torch.softmax(x, 1),
        lambda jax, x: jax.nn.softmax(x, axis=1),
        in_warp(lambda wp: make_kernel(wp, columns), (rows,)),
    )


def cases(scale: int) -> Iterator[Case]:
    return make_rows(make_case, add_gradients, scale)

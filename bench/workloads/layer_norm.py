"""Layer normalisation of each row, with a gain and a bias."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.case import Case, example
from bench.gradients import in_warp, with_gradients
from bench.peers import compiled_torch_peer, jax_peer, numpy_peer, torch_peer, warp_peer
from bench.variants import make_rows


def normalise(x: Any, gain: Any, bias: Any) -> Any:
    centred = x - x.mean(axis=1, keepdims=True)
    scale = ((centred * centred).mean(axis=1, keepdims=True) + 1e-5) ** -0.5
    return centred * scale * gain + bias


def in_torch(torch: Any, x: Any, gain: Any, bias: Any, *_: Any) -> Any:
    return torch.nn.functional.layer_norm(x, gain.shape, gain, bias, 1e-5)


def make_kernel(wp: Any, columns: int) -> Any:
    def kernel(
        x: wp.array2d[float], gain: wp.array[float], bias: wp.array[float], y: wp.array2d[float]
    ) -> None:
        i = wp.tid()
        row = wp.tile_load(x[i], shape=(columns,))
        centred = row - wp.tile_broadcast(wp.tile_sum(row) / float(columns), shape=(columns,))
        scale = 1.0 / wp.sqrt(wp.tile_sum(centred * centred)[0] / float(columns) + 1e-5)
        scaled = centred * scale * wp.tile_load(gain, shape=(columns,))
        wp.tile_store(y[i], scaled + wp.tile_load(bias, shape=(columns,)))

    return kernel


def make_case(rows: int, columns: int, tile: int = 1024) -> Case:
    return Case(
        name=f"layer norm {rows}x{columns}",
        program=example("layer_norm", {"1024": str(tile)}),
        dtype=np.float32,
        inputs=((rows, columns), (columns,), (columns,)),
        output=(rows, columns),
        reference=normalise,
        peers={
            "NumPy": numpy_peer(lambda x, gain, bias, y: normalise(x, gain, bias)),
            "PyTorch": torch_peer(in_torch),
            "torch.compile": compiled_torch_peer(in_torch),
            "JAX": jax_peer(lambda jax, *inputs: normalise(*inputs)),
            "Warp": warp_peer(lambda wp: make_kernel(wp, columns), (rows,)),
        },
        goal=1.8,
    )


def add_gradients(case: Case) -> Case:
    rows, columns = case.output
    return with_gradients(
        case,
        2.2,
        in_torch,
        lambda jax, *inputs: normalise(*inputs),
        in_warp(lambda wp: make_kernel(wp, columns), (rows,)),
    )


def cases(scale: int) -> Iterator[Case]:
    return make_rows(make_case, add_gradients, scale)

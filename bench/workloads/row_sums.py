"""The sum of each row."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.case import Case, example
from bench.peers import compiled_torch_peer, jax_peer, numpy_peer, torch_peer, warp_peer
from bench.variants import in_each_layout, in_each_type, widened


def make_case(rows: int, columns: int, tile_columns: int) -> Case:
    def make_kernel(wp: Any) -> Any:
        def kernel(x: wp.array2d[float], sums: wp.array[float]) -> None:
            first = wp.tid() * 16
            block = wp.tile_load(x, shape=(16, columns), offset=(first, 0))
            wp.tile_store(sums, wp.tile_sum(block, axis=1), offset=first)

        return kernel

    return Case(
        name=f"row sums {rows}x{columns}",
        program=example("row_sums", {"1024": str(tile_columns)}),
        dtype=np.float32,
        inputs=((rows, columns),),
        output=(rows,),
        reference=lambda x: x.sum(axis=1),
        peers={
            "NumPy": numpy_peer(lambda x, sums: x.sum(axis=1, out=sums)),
            "PyTorch": torch_peer(lambda torch, x, sums: torch.sum(x, 1, out=sums)),
            "torch.compile": compiled_torch_peer(lambda torch, x: x.sum(1)),
            "JAX": jax_peer(lambda jax, x: x.sum(axis=1)),
            "Warp": warp_peer(make_kernel, (rows // 16,)),
        },
        goal=1,
    )


def cases(scale: int) -> Iterator[Case]:
    yield make_case(4096 * scale, 1024, 1024)
    yield make_case(4096 * scale, 1000, 1024)
    yield make_case(131072 * scale, 32, 32)
    yield make_case(131072 * scale, 30, 32)
    for rows, columns, tile in ((7, 10, 16), (4099, 509, 512), (40960, 1024, 1024), (500009, 3, 3)):
        yield widened(make_case(rows * scale, columns, tile))
    yield from in_each_layout(usual := make_case(2048 * scale, 768, 768))
    yield from in_each_type(usual)

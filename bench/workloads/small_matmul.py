"""Many small products, one for each block."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.case import Case, example
from bench.peers import jax_peer, numpy_peer, torch_peer, warp_peer
from bench.variants import in_each_layout, in_type, widened


def make_case(count: int, m: int, n: int, k: int, goal: float = 0) -> Case:
    def make_kernel(wp: Any) -> Any:
        def kernel(a: wp.array3d[float], b: wp.array3d[float], c: wp.array3d[float]) -> None:
            g = wp.tid()
            left = wp.tile_load(a[g], shape=(m, k))
            right = wp.tile_load(b[g], shape=(k, n))
            wp.tile_store(c[g], wp.tile_matmul(left, right))

        return kernel

    tiles = {"a": (m, k), "b": (k, n), "c": (m, n)}
    return Case(
        name=f"{count} matmuls of {m}x{n}x{k}",
        program=example(
            "grouped_matmul",
            {f"!{t} = tensor<16x16": f"!{t} = tensor<{r}x{c}" for t, (r, c) in tiles.items()},
        ),
        dtype=np.float32,
        inputs=((count, m, k), (count, k, n)),
        output=(count, m, n),
        reference=np.matmul,
        peers={
            "NumPy": numpy_peer(np.matmul),
            "PyTorch": torch_peer(lambda torch, a, b, c: torch.bmm(a, b, out=c)),
            "JAX": jax_peer(lambda jax, a, b: a @ b),
            "Warp": warp_peer(make_kernel, (count,)),
        },
        goal=goal,
    )


def cases(scale: int) -> Iterator[Case]:
    yield make_case(16384 * scale, 16, 16, 16, goal=1.5)
    yield make_case(65536 * scale, 8, 8, 4, goal=3)
    for count, m, n, k in (
        (7, 16, 16, 16),
        (10007, 13, 7, 11),
        (163840, 16, 16, 16),
        (2048, 48, 48, 48),
    ):
        yield widened(make_case(count * scale, m, n, k))
    ragged = make_case(10007 * scale, 13, 7, 11)
    yield widened(ragged, "16x16x16 tile", program=example("grouped_matmul"))
    usual = make_case(8192 * scale, 16, 16, 16)
    yield from in_each_layout(usual)
    for element in ("f16", "bf16", "f64"):
        yield in_type(usual, element, usual.program.replace("f32", element))

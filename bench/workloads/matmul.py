"""C = A * B."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bench.case import Case, example
from bench.gradients import in_warp, with_gradients
from bench.peers import jax_peer, numpy_peer, torch_peer, warp_peer

SHALLOW_TILE = {
    "128x128x": "64x64x",
    "128x32x": "64x8x",
    "32x128x": "8x64x",
    "constant 128": "constant 64",
    "constant 32": "constant 8",
}


def make_kernel(wp: Any, element: str = "f32") -> Any:
    real = wp.float32 if element == "f32" else wp.float64

    def kernel(a: wp.array2d[real], b: wp.array2d[real], c: wp.array2d[real]) -> None:
        i, j = wp.tid()
        total = wp.tile_zeros(shape=(64, 64), dtype=real)
        for first in range(0, a.shape[1], 32):
            left = wp.tile_load(a, shape=(64, 32), offset=(i * 64, first))
            right = wp.tile_load(b, shape=(32, 64), offset=(first, j * 64))
            wp.tile_matmul(left, right, total)
        wp.tile_store(c, total, offset=(i * 64, j * 64))

    return kernel


def get_grid(m: int, n: int) -> tuple[int, int]:
    return -(-m // 64), -(-n // 64)


def make_case(m: int, n: int, k: int, element: str = "f32", shallow: bool = False) -> Case:
    size = str(m) if m == n == k else f"{m}x{n}x{k}"
    return Case(
        name=f"matmul {element} {size}" + (", 64x64x8 tile" if shallow else ""),
        program=example("matmul", {"f32": element} | (SHALLOW_TILE if shallow else {})),
        dtype=np.float32 if element == "f32" else np.float64,
        inputs=((m, k), (k, n)),
        output=(m, n),
        reference=np.matmul,
        peers={
            "NumPy": numpy_peer(np.matmul),
            "PyTorch": torch_peer(lambda torch, a, b, c: torch.mm(a, b, out=c)),
            "JAX": jax_peer(lambda jax, a, b: a @ b),
            "Warp": warp_peer(lambda wp: make_kernel(wp, element), get_grid(m, n)),
        },
        goal=0.6 if shallow else 0.85,
        flops=2 * m * n * k,
    )


def make_gradient_case(m: int, n: int, k: int, shallow: bool = False) -> Case:
    def product(_: Any, a: Any, b: Any) -> Any:
        return a @ b

    warp = in_warp(make_kernel, get_grid(m, n))
    forward = make_case(m, n, k, shallow=shallow)
    return with_gradients(forward, 0.6, product, product, warp, flops=6 * m * n * k)


def cases(scale: int) -> Iterator[Case]:
    for shallow in (False, True):
        for m, n, k in (*((s, s, s) for s in (256, 512, 1024, 2048)), (1000, 777, 1333)):
            yield make_case(m * scale, n, k, shallow=shallow)
        yield make_case(1024 * scale, 1024, 1024, "f64", shallow)
        for m, n, k in ((256, 256, 256), (1024, 1024, 1024), (1000, 777, 1333)):
            yield make_gradient_case(m * scale, n, k, shallow)
    yield replace(
        make_gradient_case(64, 64, 64),
        name="cold compile, matmul with gradients",
        peers={"Warp": in_warp(make_kernel, (1, 1))},
        goal=5,
        times_compile=True,
    )

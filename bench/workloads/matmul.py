"""C = A * B."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bench.case import Case, Layout, example
from bench.gradients import in_warp, with_gradients
from bench.peers import jax_peer, numpy_peer, torch_peer, warp_peer
from bench.variants import in_type, laid_out, widened


def set_tile(m: int, n: int, k: int) -> dict[str, str]:
    return {
        "128x128x": f"{m}x{n}x",
        "128x32x": f"{m}x{k}x",
        "32x128x": f"{k}x{n}x",
        "constant 32": f"constant {k}",
        "%c128 = arith.constant 128 : index": f"%m = arith.constant {m} : index\n"
        f"%n = arith.constant {n} : index",
        **{f"%{x}, %c128": f"%{x}, %m" for x in "iM"},
        **{f"%{x}, %c128": f"%{x}, %n" for x in "jN"},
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
        program=example("matmul", {"f32": element} | (set_tile(64, 64, 8) if shallow else {})),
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
        goal=0.9 if shallow else 1,
        flops=2 * m * n * k,
    )


def add_gradients(forward: Case) -> Case:
    def product(_: Any, a: Any, b: Any) -> Any:
        return a @ b

    warp = in_warp(make_kernel, get_grid(*forward.output))
    return with_gradients(forward, 0.9, product, product, warp, flops=3 * (forward.flops or 0))


def in_half(case: Case, element: str) -> Case:
    program = example("matmul", {"f32": element})
    return in_type(replace(case, name=case.name.replace(" f32", "")), element, program)


def widen(scale: int) -> Iterator[Case]:
    for m, n, k in ((13, 17, 19), (100, 100, 100), (1009, 509, 761), (10240, 1024, 1024)):
        yield widened(make_case(m * scale, n, k))
    for m, n, k in ((1, 2048, 2048), (8, 2048, 2048), (4096, 10, 1024), (128, 128, 20000)):
        yield widened(make_case(m * scale, n, k))
    yield widened(by_vector := make_case(2048 * scale, 1, 2048))
    yield in_half(by_vector, "f16")
    for m in (1, 32):
        yield laid_out(make_case(m * scale, 3072, 768), "B transposed", {1: Layout.TRANSPOSED})
    yield add_gradients(widened(make_case(100 * scale, 100, 100)))
    usual = make_case(768 * scale, 768, 768)
    for m, n, k in ((32, 32, 32), (256, 48, 16)):
        yield widened(usual, f"{m}x{n}x{k} tile", program=example("matmul", set_tile(m, n, k)))
    yield laid_out(usual, "A transposed", {0: Layout.TRANSPOSED})
    yield (turned := laid_out(usual, "B transposed", {1: Layout.TRANSPOSED}))
    yield add_gradients(turned)
    yield laid_out(usual, "strided", dict.fromkeys((0, 1), Layout.STRIDED))
    for element in ("f16", "bf16"):
        yield (half := in_half(usual, element))
        yield add_gradients(half)


def cases(scale: int) -> Iterator[Case]:
    for shallow in (False, True):
        for m, n, k in (*((s, s, s) for s in (256, 512, 1024, 2048)), (1000, 777, 1333)):
            yield make_case(m * scale, n, k, shallow=shallow)
        yield make_case(1024 * scale, 1024, 1024, "f64", shallow)
        for m, n, k in ((256, 256, 256), (1024, 1024, 1024), (1000, 777, 1333)):
            yield add_gradients(make_case(m * scale, n, k, shallow=shallow))
    yield replace(
        add_gradients(make_case(64, 64, 64)),
        name="cold compile, matmul with gradients",
        peers={"Warp": in_warp(make_kernel, (1, 1))},
        goal=15,
        times_compile=True,
    )
    yield from widen(scale)

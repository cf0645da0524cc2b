"""Cholesky factors, solves, real and two-axis FFTs, and products of bytes and complex numbers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.case import Array, Case, example
from bench.operations import Argument, Generator, operation
from bench.peers import jax_peer
from bench.programs import typed_matmul


def definite(count: int, n: int) -> Argument:
    def fill(generator: Generator, shape: tuple[int, ...]) -> Array:
        x = generator.standard_normal(shape)
        return x @ x.swapaxes(1, 2) / n + np.eye(n)

    return Argument((count, n, n), fill=fill)


def cholesky_solves(count: int) -> Case:
    def in_warp(wp: Any) -> Any:
        def kernel(a: wp.array3d[float], b: wp.array2d[float], x: wp.array2d[float]) -> None:
            i = wp.tid()
            factor = wp.tile_cholesky(wp.tile_load(a[i], shape=(16, 16)))
            wp.tile_store(x[i], wp.tile_cholesky_solve(factor, wp.tile_load(b[i], shape=(16,))))

        return kernel

    def in_jax(jax: Any, a: Any, b: Any) -> Any:
        return jax.scipy.linalg.cho_solve((jax.numpy.linalg.cholesky(a), True), b[..., None])[
            ..., 0
        ]

    def in_torch(torch: Any, a: Any, b: Any, x: Any) -> Any:
        return torch.cholesky_solve(b[..., None], torch.linalg.cholesky_ex(a)[0])[..., 0]

    vectors = Argument((count, 16))
    return operation(
        f"{count} Cholesky solves of 16x16",
        {"a": definite(count, 16), "b": vectors, "x": vectors},
        example("cholesky_solve"),
        lambda a, b, x: np.linalg.solve(a, b[..., None])[..., 0],
        in_torch,
        (in_warp, (count,)),
        more={"JAX": jax_peer(in_jax)},
        goal=3.0,
    )


def factors(count: int, n: int) -> Iterator[Case]:
    def cholesky(wp: Any) -> Any:
        def kernel(a: wp.array3d[float], y: wp.array3d[float]) -> None:
            i = wp.tid()
            wp.tile_store(y[i], wp.tile_cholesky(wp.tile_load(a[i], shape=(n, n))))

        return kernel

    def solve(wp: Any) -> Any:
        def kernel(a: wp.array3d[float], b: wp.array3d[float], y: wp.array3d[float]) -> None:
            i = wp.tid()
            t = wp.tile_load(a[i], shape=(n, n))
            wp.tile_store(y[i], wp.tile_lower_solve(t, wp.tile_load(b[i], shape=(n, n))))

        return kernel

    square = Argument((count, n, n))
    yield operation(
        f"{count} Cholesky factors of {n}x{n}",
        {"a": definite(count, n), "y": square},
        ("%y = tile.cholesky %a : !a", 1),
        lambda a, y: np.linalg.cholesky(a),
        lambda torch, a, y: torch.linalg.cholesky_ex(a)[0],
        (cholesky, (count,)),
    )
    yield operation(
        f"{count} triangular solves of {n}x{n}",
        {"a": definite(count, n), "b": square, "y": square},
        ("%y = tile.triangular_solve lower %a, %b : !a, !b", 1),
        lambda a, b, y: np.linalg.solve(np.tril(a), b),
        lambda torch, a, b, y: torch.linalg.solve_triangular(a, b, upper=False),
        (solve, (count,)),
    )


def transforms(rows: int, n: int) -> Iterator[Case]:
    """Warp has no transforms of real numbers."""
    signal, spectrum = Argument((rows, n)), Argument((rows, n // 2 + 1), np.complex64)
    yield operation(
        f"real FFT {rows}x{n}",
        {"x": signal, "y": spectrum},
        ("%y = tile.rfft %x : !x -> !y", 2),
        lambda x, y: np.fft.rfft(x, out=y),
        lambda torch, x, y: torch.fft.rfft(x),
    )
    yield operation(
        f"inverse real FFT {rows}x{n}",
        {"x": spectrum, "y": signal},
        ("%y = tile.irfft %x : !x -> !y", 2),
        lambda x, y: np.fft.irfft(x, norm="forward", out=y),
        lambda torch, x, y: torch.fft.irfft(x, norm="forward"),
    )


def two_axes(count: int, n: int) -> Case:
    def in_warp(wp: Any) -> Any:
        def kernel(x: wp.array3d[wp.vec2f], y: wp.array3d[wp.vec2f]) -> None:
            i = wp.tid()
            rows = wp.tile_load(x[i], shape=(n, n))
            wp.tile_fft(rows)
            wp.tile_store(y[i], rows)
            turned = wp.tile_transpose(wp.tile_load(y[i], shape=(n, n), storage="shared"))
            wp.tile_store(y[i], turned)
            columns = wp.tile_load(y[i], shape=(n, n))
            wp.tile_fft(columns)
            wp.tile_store(y[i], columns)
            back = wp.tile_transpose(wp.tile_load(y[i], shape=(n, n), storage="shared"))
            wp.tile_store(y[i], back)

        return kernel

    images = Argument((count, n, n), np.complex64)
    return operation(
        f"{count} FFTs of {n}x{n}",
        {"x": images, "y": images},
        ("%y = tile.fft2 %x : !x", 1),
        lambda x, y: np.fft.fft2(x),
        lambda torch, x, y: torch.fft.fft2(x),
        (in_warp, (count,)),
    )


def products(m: int) -> Iterator[Case]:
    """Warp multiplies neither kind of tile."""
    a, b = (Argument((rows, 768), np.complex64) for rows in (m * 3 // 4, 768))
    yield operation(
        f"matmul complex {a.shape[0]}x768x768",
        {"a": a, "b": b, "c": a},
        typed_matmul("complex<f32>", "complex<f32>"),
        lambda a, b, c: np.matmul(a, b, out=c),
        lambda torch, a, b, c: torch.mm(a, b, out=c),
    )
    a, b = (
        Argument((rows, 1024), np.int8, lambda g, size: g.integers(-128, 128, size))
        for rows in (m, 1024)
    )
    yield operation(
        f"matmul i8 {m}x1024x1024",
        {"a": a, "b": b, "c": Argument((m, 1024), np.int32)},
        typed_matmul("i8", "i32"),
        # NumPy's own integer product has no BLAS, and f32 is exact here.
        lambda a, b, c: (a.astype(np.float32) @ b.astype(np.float32)).astype(np.int32),
        lambda torch, a, b, c: torch._int_mm(a, b, out=c),
    )


def cases(scale: int) -> Iterator[Case]:
    yield cholesky_solves(16384 * scale)
    yield from factors(4096 * scale, 16)
    yield from factors(128 * scale, 100)
    yield from transforms(2048 * scale, 512)
    yield from transforms(1024 * scale, 1000)
    yield two_axes(128 * scale, 64)
    yield from products(1024 * scale)

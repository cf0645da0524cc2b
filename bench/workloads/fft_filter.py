"""ifft(fft(x) * h) for rows of 512 complex doubles."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench import native
from bench.case import Array, Case, example
from bench.peers import jax_peer, numpy_peer, torch_peer, warp_peer
from bench.variants import in_each_layout, widened


def filter_rows(fft: Any, x: Any, h: Any) -> Any:
    return fft.ifft(fft.fft(x) * h)


def reference(x: Array, h: Array) -> Array:
    return np.asarray(filter_rows(np.fft, x, h))


def make_kernel(wp: Any) -> Any:
    @wp.func
    def multiply(a: wp.vec2d, b: wp.vec2d) -> wp.vec2d:
        return wp.vec2d(a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]) / wp.float64(512.0)

    def kernel(x: wp.array2d[wp.vec2d], h: wp.array[wp.vec2d], y: wp.array2d[wp.vec2d]) -> None:
        i = wp.tid()
        row = wp.tile_load(x, shape=(1, 512), offset=(i, 0))
        response = wp.tile_reshape(wp.tile_load(h, shape=512), shape=(1, 512))
        wp.tile_fft(row)
        product = wp.tile_map(multiply, row, response)
        wp.tile_ifft(product)
        wp.tile_store(y, product, offset=(i, 0))

    return kernel


def make_case(rows: int, length: int = 512, part: str = "f64") -> Case:
    peers = {
        "NumPy": numpy_peer(lambda x, h, y: reference(x, h)),
        "PyTorch": torch_peer(lambda torch, x, h, y: filter_rows(torch.fft, x, h)),
        "JAX": jax_peer(lambda jax, x, h: filter_rows(jax.numpy.fft, x, h)),
        "FFTW": native.fftw_filter,
        "Warp": warp_peer(make_kernel, (rows,)),
    }
    scale = f"[{1 / length:.17e} : {part}, 0.0 : {part}]"
    changes = {"512": str(length), "[0.001953125, 0.0]": scale, "f64": part}
    return Case(
        name=f"FFT filter {length} {part}, {rows} rows",
        program=example("fft_filter", changes),
        dtype=np.complex128 if part == "f64" else np.complex64,
        inputs=((rows, length), (length,)),
        output=(rows, length),
        reference=reference,
        peers=peers,
        goal=2,
    )


def cases(scale: int) -> Iterator[Case]:
    yield make_case(1024 * scale)
    yield make_case(16384 * scale)
    for rows, length, part in ((3, 512, "f64"), (1009, 360, "f64"), (1024, 2048, "f32")):
        yield widened(make_case(rows * scale, length, part))
    yield from in_each_layout(make_case(1000 * scale))

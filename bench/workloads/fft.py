"""The transform of each row of a matrix."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench import native
from bench.case import Case, Peer, example
from bench.peers import jax_peer, numpy_peer, torch_peer, warp_peer


def make_case(length: int, part: str, mebibytes: int) -> Case:
    dtype = np.dtype(np.complex64 if part == "f32" else np.complex128)
    rows = (mebibytes << 20) // (length * dtype.itemsize)

    def make_kernel(wp: Any) -> Any:
        pair = wp.vec2f if part == "f32" else wp.vec2d

        def kernel(x: wp.array2d[pair], y: wp.array2d[pair]) -> None:
            i = wp.tid()
            row = wp.tile_load(x, shape=(1, length), offset=(i, 0))
            wp.tile_fft(row)
            wp.tile_store(y, row, offset=(i, 0))

        return kernel

    peers: dict[str, Peer] = {
        "NumPy": numpy_peer(lambda x, y: np.fft.fft(x, out=y)),
        "PyTorch": torch_peer(lambda torch, x, y: torch.fft.fft(x)),
        "JAX": jax_peer(lambda jax, x: jax.numpy.fft.fft(x)),
        "FFTW": native.fftw,
    }
    # On a CPU, Warp takes quadratic time for other lengths.
    if length.bit_count() == 1:
        peers["Warp"] = warp_peer(make_kernel, (rows,))
    return Case(
        name=f"FFT {length} {part}, {mebibytes} MiB",
        program=example("fft", {"512": str(length), "f64": part}),
        dtype=dtype,
        inputs=((rows, length),),
        output=(rows, length),
        reference=np.fft.fft,
        peers=peers,
        goal=0.8,
    )


def cases(scale: int) -> Iterator[Case]:
    for mebibytes in (4, 128):
        for part in ("f32", "f64"):
            for length in (128, 512, 1000, 4096):
                yield make_case(length, part, mebibytes * scale)

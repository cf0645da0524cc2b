"""The transform of each row of a matrix."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench import native
from bench.case import Case, Peer, example
from bench.peers import jax_peer, numpy_peer, torch_peer, warp_peer
from bench.variants import in_each_layout, widened


def make_case(length: int, part: str, mebibytes: float) -> Case:
    dtype = np.dtype(np.complex64 if part == "f32" else np.complex128)
    rows = int(mebibytes * 2**20) // (length * dtype.itemsize)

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
        name=f"FFT {length} {part}, {mebibytes:g} MiB",
        program=example("fft", {"512": str(length), "f64": part}),
        dtype=dtype,
        inputs=((rows, length),),
        output=(rows, length),
        reference=np.fft.fft,
        peers=peers,
        goal=1.3,
    )


def cases(scale: int) -> Iterator[Case]:
    for mebibytes in (4, 128):
        for part in ("f32", "f64"):
            for length in (128, 512, 1000, 4096):
                yield make_case(length, part, mebibytes * scale)
    for length, part, size in ((16, "f32", 4), (60, "f32", 4), (1009, "f32", 4), (32768, "f64", 4)):
        yield widened(make_case(length, part, size * scale))
    yield widened(make_case(256, "f32", 0.01 * scale))
    usual = make_case(256, "f32", 4 * scale)
    eight = "%c8 = arith.constant 8 : index\n{} = arith.{} {}, %c8 : index"
    rows = {"tensor<512x": "tensor<8x256x", "512": "256", "f64": "f32"}
    rows["%i = tile.block_id 0"] = "%b = tile.block_id 0\n" + eight.format("%i", "muli", "%b")
    rows["tile.launch @transform[%count]"] = (
        eight.format("%blocks", "ceildivsi", "%count") + "\ntile.launch @transform[%blocks]"
    )
    yield widened(usual, "8 rows to a tile", program=example("fft", rows))
    yield from in_each_layout(usual)

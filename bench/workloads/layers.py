"""Five layers of neural networks, from examples/layers, each with its gradients."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.case import Array, Case, Group, example
from bench.gradients import Function, with_gradients
from bench.peers import compiled_torch_peer, jax_peer, torch_peer


def make_cases(
    name: str, file: str, in_torch: Function, in_jax: Function, compiles: bool = True, **fields: Any
) -> Iterator[Case]:
    def reference(*inputs: Array) -> Any:
        return torch_peer(in_torch)(*inputs)()

    peers = {"PyTorch": torch_peer(lambda torch, *arrays: in_torch(torch, *arrays[:-1]))}
    peers |= {"torch.compile": compiled_torch_peer(in_torch)} if compiles else {}
    forward = Case(
        name=name,
        program=example(f"layers/{file}"),
        dtype=np.float32,
        reference=reference,
        peers=peers | {"JAX": jax_peer(in_jax)},
        goal=0.8,
        group=Group.LAYERS,
        has_limit="flops" in fields,
        **fields,
    )
    yield forward
    yield with_gradients(forward, 0.8, in_torch, in_jax, flops=forward.flops and 3 * forward.flops)


def rms_norm(rows: int, columns: int) -> Iterator[Case]:
    return make_cases(
        f"RMS norm {rows}x{columns}",
        "rms_norm",
        lambda torch, x, gain: torch.nn.functional.rms_norm(x, gain.shape, gain, 1e-6),
        lambda jax, x, gain: x * jax.lax.rsqrt((x * x).mean(axis=1, keepdims=True) + 1e-6) * gain,
        inputs=((rows, columns), (columns,)),
        output=(rows, columns),
    )


def cross_entropy(rows: int, classes: int) -> Iterator[Case]:
    def in_jax(jax: Any, logits: Any, labels: Any) -> Any:
        return jax.nn.logsumexp(logits, axis=1) - logits[np.arange(rows), labels]

    return make_cases(
        f"cross-entropy {rows}x{classes}",
        "cross_entropy",
        lambda torch, *inputs: torch.nn.functional.cross_entropy(*inputs, reduction="none"),
        in_jax,
        inputs=((rows, classes), (rows,)),
        output=(rows,),
        adapt={1: lambda _: np.random.default_rng(0).integers(0, classes, rows)},
    )


def feed_forward(tokens: int, width: int, hidden: int) -> Iterator[Case]:
    return make_cases(
        f"gated feed-forward {tokens}x{width}x{hidden}",
        "feed_forward",
        lambda torch, x, g, u, d: (torch.nn.functional.silu(x @ g) * (x @ u)) @ d,
        lambda jax, x, g, u, d: (jax.nn.silu(x @ g) * (x @ u)) @ d,
        inputs=((tokens, width), (width, hidden), (width, hidden), (hidden, width)),
        output=(tokens, width),
        # The gates then have a variance of 1.
        adapt={0: lambda x: np.divide(x, width**0.5, out=x)},
        flops=6 * tokens * width * hidden,
    )


def spectrogram(clips: int, frames: int) -> Iterator[Case]:
    def get_power(fft: Any, frames: Any) -> Any:
        z = fft.rfft(frames)
        return z.real * z.real + z.imag * z.imag

    def in_jax(jax: Any, x: Any, window: Any) -> Any:
        hops = x.reshape(clips, -1, 128)
        parts = [hops[:, i : i + frames] for i in range(4)]
        return get_power(jax.numpy.fft, jax.numpy.concatenate(parts, axis=2) * window)

    return make_cases(
        f"spectrogram {clips}x{frames} frames",
        "spectrogram",
        lambda torch, x, window: get_power(torch.fft, x.unfold(1, 512, 128) * window),
        in_jax,
        # torch.compile makes no code for complex numbers.
        compiles=False,
        inputs=((clips, 128 * (frames + 3)), (512,)),
        output=(clips, frames, 257),
    )


def convolution(images: int, side: int) -> Iterator[Case]:
    def in_torch(torch: Any, x: Any, w: Any) -> Any:
        y = torch.nn.functional.conv2d(x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1), padding=1)
        return y.permute(0, 2, 3, 1)

    def in_jax(jax: Any, x: Any, w: Any) -> Any:
        axes = "NHWC", "HWIO", "NHWC"
        return jax.lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=axes)

    shape = images, side, side, 64
    return make_cases(
        f"3x3 convolution {images}x{side}x{side}x64",
        "convolution",
        in_torch,
        in_jax,
        # It would call the same library.
        compiles=False,
        inputs=(shape, (3, 3, 64, 64)),
        output=shape,
        flops=18 * 64 * int(np.prod(shape)),
    )


def cases(scale: int) -> Iterator[Case]:
    yield from rms_norm(2048 * scale, 2048)
    yield from cross_entropy(256 * scale, 32000)
    yield from feed_forward(512 * scale, 512, 1408)
    yield from spectrogram(8 * scale, 1247)
    yield from convolution(8 * scale, 56)

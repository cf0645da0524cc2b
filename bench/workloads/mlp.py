"""One training step of the image network: loss, gradient and Adam, on 1,024 pixels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bench.case import Array, Case, Peer, Step, example
from bench.network import apply_adam, get_loss, make_torch_step
from bench.peers import to_torch
from bench.variants import TYPES, widened
from examples.mlp.train import SIDE, make_parameters


def make_arguments(dtype: DTypeLike, batch: int) -> list[Array]:
    generator = np.random.default_rng(0)
    return [
        make_parameters(generator).astype(dtype),
        np.zeros((2, 103, 32), np.float32),
        generator.random((SIDE, SIDE, 3), np.float32),
        generator.permutation(SIDE * SIDE)[None, :batch].astype(np.int32),
        np.zeros(1, np.float32),
        np.array(0),
    ]


def in_torch(compiles: bool) -> Peer:
    def prepare(*arrays: Array) -> Step:
        import torch

        torch.compiler.reset()
        parameters, (m, v), image, (pixels,) = map(to_torch, arrays[:4])
        run = make_torch_step(torch)
        run = torch.compile(run, dynamic=False) if compiles else run
        inputs = parameters, m, v, torch.ones((), dtype=image.dtype), image, pixels
        return lambda: run(*inputs)[1::2]

    return prepare


def in_jax(parameters: Array, moments: Array, image: Array, batches: Array, *_: Array) -> Step:
    import jax

    @jax.jit
    def step(parameters: Any, m: Any, v: Any, t: Any, image: Any, pixels: Any) -> Any:
        wide = parameters.astype(image.dtype)
        loss, gradient = jax.value_and_grad(get_loss, 1)(jax.numpy, wide, image, pixels)
        wide, m, v = apply_adam(jax.numpy, wide, gradient, m, v, t)
        return wide.astype(parameters.dtype), m, v, loss

    inputs = jax.device_put((parameters, *moments, np.float32(1), image, batches[0]))
    return lambda: jax.block_until_ready(step(*inputs))[1::2]


def make_case(name: str, batch: int) -> Case:
    dtype = TYPES[name]
    # Each layer has three products, but for the first, whose input needs no gradient.
    flops = 2 * batch * (8 * 32 * 32 + 3 * 3 * 32)
    return Case(
        name=f"MLP step {name}, batch {batch}",
        program=example("mlp/network", {"!real = f16": f"!real = {name}"}),
        entry="train",
        dtype=dtype,
        inputs=(),
        output=(),
        arguments=lambda: make_arguments(dtype, batch),
        # The first moment is a tenth of the gradient.
        results=lambda arrays: (arrays[1][0], arrays[4][0]),
        reference=lambda *arrays: in_torch(False)(*arrays)(),
        peers={"PyTorch": in_torch(False), "torch.compile": in_torch(True), "JAX": in_jax},
        goal=3.5 if name == "f32" else 4,
        flops=flops,
    )


def cases(scale: int) -> Iterator[Case]:
    for name in ("f32", "f16"):
        yield make_case(name, 1024 * scale)
    yield replace(
        make_case("f32", 1024),
        name="cold compile, MLP step",
        peers={"JAX": in_jax},
        goal=1.5,
        times_compile=True,
    )
    for name, batch in (("f32", 10), ("f32", 1009), ("f32", 10240), ("bf16", 1024)):
        yield widened(make_case(name, batch * scale))

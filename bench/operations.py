"""Rows that time one op, on arrays of any types."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bench.case import Array, Case, Group, Peer, Step, aligned_zeros
from bench.peers import numpy_peer, torch_peer, warp_peer
from bench.programs import by_rows

Generator = np.random.Generator


@dataclass(frozen=True)
class Argument:
    shape: tuple[int, ...]
    dtype: DTypeLike = np.float32
    # By default, normal deviates.
    fill: Callable[[Generator, tuple[int, ...]], Any] | None = None

    def make(self, generator: Generator) -> Array:
        array = aligned_zeros(self.shape, self.dtype)
        if self.fill:
            array[...] = self.fill(generator, self.shape)
        else:
            parts = array.view(array.real.dtype)
            parts[...] = generator.standard_normal(parts.shape)
        return array


def integers(shape: tuple[int, ...], end: int, dtype: DTypeLike = np.int64) -> Argument:
    """PyTorch wants indices as i64."""
    return Argument(shape, dtype, lambda generator, size: generator.integers(0, end, size))


def operation(
    name: str,
    arguments: Mapping[str, Argument],
    program: str | tuple[str, int] | tuple[str, int, str],
    numpy: Callable[..., Any],
    torch: Callable[..., Any] | None,
    warp: tuple[Callable[[Any], Any], tuple[int, ...]] | None = None,
    outputs: int = 1,
    more: Mapping[str, Peer] | None = None,
    **fields: Any,
) -> Case:
    """The last arguments are the outputs. `program` is text, or what `by_rows` takes.

    `numpy` and `torch` take all arguments and return the outputs; `numpy` is also the reference.
    """
    if not isinstance(program, str):
        body, rows, *whole = program
        models = {n: np.broadcast_to(np.zeros((), a.dtype), a.shape) for n, a in arguments.items()}
        program = by_rows(body, rows, models, *whole)

    def make_arguments() -> list[Array]:
        generator = np.random.default_rng(0)
        return [argument.make(generator) for argument in arguments.values()]

    def in_warp(*arrays: Array) -> Step:
        assert warp
        launch = warp_peer(*warp)(*arrays)
        return lambda: (launch(), arrays[-outputs:])[1]

    peers = {"NumPy": numpy_peer(numpy)} | ({"PyTorch": torch_peer(torch)} if torch else {})
    defaults: dict[str, Any] = {
        "goal": 1.0,
        "group": Group.OPS,
        "reference": numpy,
        "has_limit": False,
        "dtype": np.float32,
    }
    return Case(
        name=name,
        program=program,
        inputs=(),
        output=(),
        peers=peers | ({"Warp": in_warp} if warp else {}) | dict(more or {}),
        arguments=make_arguments,
        results=lambda arrays: tuple(arrays[-outputs:]),
        **defaults | fields,
    )

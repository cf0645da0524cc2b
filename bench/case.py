"""What a workload says about each of its rows."""

import enum
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

ROOT = Path(__file__).resolve().parent.parent

Array = NDArray[Any]
# Does the work once, and returns the result, or a tuple of them, in a form that NumPy can read.
Step = Callable[[], Any]
# Takes the arrays that `make_arrays` gives, and does all that need not be timed.
Peer = Callable[..., Step]


class Group(enum.Enum):
    """The tables of the benchmark."""

    CORE = "core"
    WIDENED = "widened"
    LAYERS = "layers"
    OPS = "ops"


class Layout(enum.Enum):
    """The value is the stride of the axis that steps least."""

    # The last two axes are exchanged in memory.
    TRANSPOSED = 1
    # Every second element of a row.
    STRIDED = 2


@dataclass(frozen=True)
class Case:
    name: str
    # Tile IR whose `main` takes the inputs and then the output.
    program: str
    dtype: DTypeLike
    inputs: tuple[tuple[int, ...], ...]
    output: tuple[int, ...]
    # Takes the inputs in double precision.
    reference: Callable[..., Any]
    peers: Mapping[str, Peer]
    # The ratio to the fastest peer that the row has to reach.
    goal: float
    # Given for rows that arithmetic limits. Memory traffic limits the others.
    flops: int | None = None
    entry: str = "main"
    group: Group = Group.CORE
    # By the number of an input: what replaces its normal deviates, and how it lies in memory.
    adapt: Mapping[int, Callable[[Array], Array]] = field(default_factory=dict)
    layouts: Mapping[int, Layout] = field(default_factory=dict)
    # Whether a cotangent follows the output, and the gradients of the inputs follow the result.
    gradients: bool = False
    # Whether the row is about the time to compile, and not the time to run.
    times_compile: bool = False
    # Whether a loop that does only its arithmetic or its memory traffic can stand beside it.
    has_limit: bool = True
    # What to compare of each result, if the implementations need not agree on its elements.
    summarise: Callable[[Array], Array] = lambda result: result
    # For a program with other parameters: all its arguments, and what to check of them after a run.
    arguments: Callable[[], list[Array]] | None = None
    results: Callable[[list[Array]], tuple[Array, ...]] = lambda arrays: (arrays[-1],)


def example(name: str, replacements: Mapping[str, str] | None = None) -> str:
    """The text of an example. Other tile sizes come from replacing, all at once, parts of it."""
    text = (ROOT / "examples" / f"{name}.mlir").read_text()
    if not replacements:
        return text
    for old in replacements:
        if old not in text:
            raise ValueError(f"{name}.mlir has no {old!r} to replace")
    pattern = "|".join(map(re.escape, replacements))
    return re.sub(pattern, lambda match: replacements[match[0]], text)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array that starts on a huge page, as tile-run's large arrays do."""
    page = 2 << 20
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 2 * page, np.uint8)
    start = -memory.ctypes.data % page
    return memory[start : start + size].view(dtype).reshape(shape)


def allocate(shape: tuple[int, ...], dtype: DTypeLike, layout: Layout | None) -> Array:
    if layout is Layout.TRANSPOSED:
        return aligned_zeros((*shape[:-2], shape[-1], shape[-2]), dtype).swapaxes(-1, -2)
    if layout is Layout.STRIDED:
        return aligned_zeros((*shape[:-1], 2 * shape[-1]), dtype)[..., ::2]
    return aligned_zeros(shape, dtype)


def make_arrays(case: Case) -> list[Array]:
    """The inputs, the output and any cotangent: normal deviates, the same in each process."""
    if case.arguments:
        return case.arguments()
    generator = np.random.default_rng(0)
    arrays = []
    for i, shape in enumerate((*case.inputs, *[case.output] * (1 + case.gradients))):
        array = allocate(shape, case.dtype, case.layouts.get(i))
        for part in (array.real, array.imag) if np.iscomplexobj(array) else (array,):
            part[...] = generator.standard_normal(shape, np.result_type(part, np.float32))
        arrays.append(case.adapt[i](array) if i in case.adapt else array)
    return arrays


def is_float(array: Array) -> bool:
    return array.dtype.kind not in "iub"

"""The rows that widen a workload: other sizes, tiles, element types and layouts."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from bench.case import Case, Group, Layout

TYPES: dict[str, Any] = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}
TYPES |= {"f32": np.float32, "f64": np.float64}


def widened(case: Case, label: str = "", **fields: Any) -> Case:
    """Warp is left out, since it is far from the fastest in the rows that have it."""
    defaults: dict[str, Any] = {
        "name": f"{case.name}, {label}" if label else case.name,
        "group": Group.WIDENED,
        "goal": 0.8,
        "has_limit": False,
        "peers": {name: peer for name, peer in case.peers.items() if name != "Warp"},
    }
    return replace(case, **defaults | fields)


def expand_aliases(text: str) -> str:
    while found := re.search(r"^(!\w+) = (.*)\n", text, re.MULTILINE):
        text = re.sub(rf"{found[1]}\b", found[2], text.replace(found[0], ""))
    return text


def narrow_arrays(text: str, element: str) -> str:
    """An f32 program with arrays of half precision, which it converts at each load and store."""
    text = re.sub(r"(memref<[^<>]*)f32", rf"\1{element}", expand_aliases(text))
    text = re.sub(
        r"(%\w+) = (tile\.load .*) pad (%\w+)",
        rf"\1_pad = arith.truncf \3 : f32 to {element}\n\1 = \2 pad \1_pad",
        text,
    )
    text = re.sub(
        r"(%\w+) = (tile\.load .*-> )(tensor<\w*)f32>",
        rf"\1_raw = \2\3{element}>\n\1 = arith.extf \1_raw : \3{element}> to \3f32>",
        text,
    )
    return re.sub(
        r"tile\.store (%\w+)(.*: )(tensor<\w*)f32>",
        rf"\1_raw = arith.truncf \1 : \3f32> to \3{element}>\ntile.store \1_raw\2\3{element}>",
        text,
    )


def in_type(case: Case, element: str, program: str | None = None) -> Case:
    """By default, a program in half precision still computes in f32."""
    if element == "f64":
        wide = case.program.replace("f32", "f64").replace("0xFF800000", "0xFFF0000000000000")
        return widened(case, element, dtype=np.float64, program=program or wide)
    program = program or narrow_arrays(case.program, element)
    # NumPy computes half precision one element at a time.
    peers = {name: peer for name, peer in widened(case).peers.items() if name != "NumPy"}
    return widened(case, element, dtype=TYPES[element], program=program, peers=peers)


def laid_out(case: Case, label: str, layouts: Mapping[int, Layout]) -> Case:
    """The program takes any strides. A new entry point tells tile-run those of the inputs."""
    text = expand_aliases(case.program)
    signature = re.search(r"func\.func @main\((.*?)\) \{", text, re.DOTALL)
    assert signature
    types = re.findall(r"memref<(?:\w|\?)*(?:<\w+>)?>", signature[1])

    def with_strides(array: str, strides: list[str]) -> str:
        return f"{array[:-1]}, strided<[{', '.join(strides)}]>>"

    loose = [with_strides(t, ["?"] * len(re.findall(r"[\d?]x", t))) for t in types]
    given = list(types)
    for i, layout in layouts.items():
        strides = ["?"] * len(case.inputs[i])
        strides[-2 if layout is Layout.TRANSPOSED else -1] = str(layout.value)
        given[i] = with_strides(types[i], strides)
    for old, new in dict(zip(types, loose, strict=True)).items():
        text = text.replace(old, new)
    numbers = range(len(types))
    lines = [f"func.func @laid_out({', '.join(f'%x{i}: {given[i]}' for i in numbers)}) {{"]
    lines += [f"%y{i} = memref.cast %x{i} : {given[i]} to {loose[i]}" for i in numbers]
    lines += [
        f"func.call @main({', '.join(f'%y{i}' for i in numbers)}) : ({', '.join(loose)}) -> ()"
    ]
    program = "\n".join([text, *lines, "return }"])
    peers = {name: peer for name, peer in widened(case).peers.items() if name != "FFTW"}
    return widened(case, label, program=program, entry="laid_out", layouts=layouts, peers=peers)


def in_each_type(case: Case) -> list[Case]:
    return [in_type(case, element) for element in ("f16", "bf16", "f64")]


def in_each_layout(case: Case) -> list[Case]:
    """Of the first input. One axis cannot be transposed."""
    layouts = [layout for layout in Layout if len(case.inputs[0]) > 1 or layout is Layout.STRIDED]
    return [laid_out(case, layout.name.lower(), {0: layout}) for layout in layouts]


def make_rows(
    make_case: Callable[[int, int, int], Case], add_gradients: Callable[[Case], Case], scale: int
) -> Iterator[Case]:
    """All rows of a workload on the rows of a matrix. `make_case` takes its shape and a tile."""
    # The second leaves every tile ragged.
    for columns in (1024, 1000):
        yield (forward := make_case(4096 * scale, columns, 1024))
        yield add_gradients(forward)
    for rows, columns, tile in ((7, 10, 16), (40960, 1024, 1024), (101, 10007, 16384)):
        yield widened(make_case(rows * scale, columns, tile))
    for rows, columns, tile in ((4099, 509, 512), (65536, 30, 32)):
        yield (forward := widened(make_case(rows * scale, columns, tile)))
        yield add_gradients(forward)
    yield from in_each_layout(usual := make_case(2048 * scale, 768, 768))
    yield from (typed := in_each_type(usual))
    yield add_gradients(typed[1])

"""The programs that are timed on a GPU, and what they are compared with."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch

from bench import network
from bench.case import example
from bench.gpu import kernels

Tensor = Any
Shape = tuple[int, ...]
TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}


@dataclass(frozen=True)
class Row:
    name: str
    # Its entry takes the inputs and then the output.
    program: str
    dtype: torch.dtype
    inputs: tuple[Shape, ...]
    # Each takes the inputs, and gives the output. The first is also the reference, in f64.
    peers: Mapping[str, Callable[..., Tensor]]
    # The ratio to the fastest peer that the row should reach.
    target: float
    entry: str = "main"
    options: tuple[str, ...] = ()
    gradients: bool = False
    # For each kernel of ours that has one, by a part of its name: Triton's for the same tile.
    rivals: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    is_memory_bound: bool = False
    # For a program with other parameters: all its arguments. The last array is checked.
    arguments: Callable[[], list[Tensor]] | None = None
    # How many times one call does the work that is timed.
    steps: int = 1
    # The error that is allowed, in roundings of the largest value.
    roundings: float = 32


def tile_matmul(element: str, m: int, n: int, k: int) -> str:
    width = f"%width = arith.constant {n} : index\n  "
    changes = {
        "f32": element,
        "128x128x": f"{m}x{n}x",
        "128x32x": f"{m}x{k}x",
        "32x128x": f"{k}x{n}x",
        "constant 128": f"constant {m}",
        "constant 32": f"constant {k}",
        "%col = arith.muli %j, %c128": f"{width}%col = arith.muli %j, %width",
        "%cols = arith.ceildivsi %N, %c128": f"{width}%cols = arith.ceildivsi %N, %width",
    }
    return example("matmul", changes)


def matmul(element: str, size: int, tile: tuple[int, int, int]) -> Row:
    dtype = TYPES[element]
    peers = {"cuBLAS": torch.mm}
    if element != "f32":
        peers["Triton"] = partial(kernels.multiply, tile=tile)
    return Row(
        name=f"matmul {element} {size}, {'x'.join(map(str, tile))} tile",
        program=tile_matmul(element, *tile),
        dtype=dtype,
        inputs=((size, size), (size, size)),
        peers=peers,
        target=0.9 if element == "f32" else 0.95,
        rivals={"matmul": partial(kernels.compile_matmul, element, tile)},
        roundings=256 if element == "f32" else 2,
    )


def with_gradients(row: Row, **changes: Any) -> Row:
    """Only the peers that PyTorch can differentiate stay."""
    peers = {name: peer for name, peer in row.peers.items() if name != "Triton"}
    row = replace(row, name=f"{row.name}, with gradients", gradients=True, peers=peers)
    return replace(row, **changes)


def matmuls(small: bool) -> Iterator[Row]:
    for element in ("f16", "bf16"):
        for size in [512] if small else [2048, 4096, 8192]:
            yield matmul(element, size, (128, 256, 64))
            adjoints = {
                f"adjoint_{i}": partial(kernels.compile_matmul, element, (128, 128, 128), turned)
                for i, turned in enumerate("ab")
            }
            yield with_gradients(matmul(element, size, (128, 128, 64)), rivals=adjoints)
    for size in [256] if small else range(256, 4097, 128):
        yield matmul("f32", size, (128, 128, 32))
    shallow = matmul("f32", 128 if small else 2048, (64, 64, 8))
    yield replace(shallow, rivals={})
    name = f"matmul f32 {shallow.inputs[0][0]}, naive"
    yield replace(shallow, name=name, program=example("naive_matmul"), rivals={})


def streaming(name: str, function: Callable[..., Tensor], *inputs: Shape) -> Iterator[Row]:
    peers = {"PyTorch": function, "torch.compile": torch.compile(function, dynamic=False)}
    row = Row(name, example(name), torch.float32, inputs, peers, 1, is_memory_bound=True)
    yield row
    yield with_gradients(row, roundings=256)


def transforms(small: bool) -> Iterator[Row]:
    points = 1 << (16 if small else 24)
    for length in (128, 256, 512, 1024, 2048, 4096):
        # A block takes at least 512 points.
        rows = max(512 // length, 1)
        index = " : index\n  "
        scale = f"%n = arith.constant {rows}{index}"
        changes = {
            "tensor<512": f"tensor<{rows}x{length}",
            "512": str(length),
            "f64": "f32",
            "%i = tile.block_id 0": f"%b = tile.block_id 0\n  {scale}%i = arith.muli %b, %n{index}",
            "tile.launch": f"{scale}%blocks = arith.ceildivsi %count, %n{index}tile.launch",
            "[%count]": "[%blocks]",
        }
        program, shapes = example("fft", changes), ((points // length, length),)
        peers = {"cuFFT": torch.fft.fft}
        yield Row(f"FFT {length}", program, torch.complex64, shapes, peers, 1, is_memory_bound=True)
    yield Row(
        name="FFT filter 512",
        program=example("fft_filter"),
        dtype=torch.complex128,
        inputs=((points // 1024, 512), (512,)),
        peers={"cuFFT": lambda x, h: torch.fft.ifft(torch.fft.fft(x) * h)},
        target=2.5,
        is_memory_bound=True,
    )


def training(small: bool) -> Row:
    steps, batch = (2, 64) if small else (200, 1024)

    def make_arguments() -> list[Tensor]:
        parameters = ((2 * torch.rand(103, 32) - 1) / 32**0.5).half()
        batches = torch.randperm(512 * 512)[: steps * batch].int().view(steps, batch)
        image = torch.rand(512, 512, 3)
        return [parameters, torch.zeros(2, 103, 32), image, batches, torch.zeros(steps), 0]

    def train(parameters: Tensor, moments: Tensor, image: Tensor, batches: Tensor, *_: Any) -> Any:
        """The first losses: after them, training drifts apart from one rounding to another."""
        step, (m, v), losses = network.make_torch_step(torch), moments, []
        for number, pixels in enumerate(batches):
            parameters, m, v, loss = step(parameters, m, v, number + 1, image, pixels)
            losses.append(loss)
        return torch.stack(losses)[:2]

    return Row(
        name="MLP training step",
        program=example("mlp/network"),
        dtype=torch.float16,
        inputs=(),
        peers={"PyTorch": train},
        target=4,
        entry="train",
        options=("--graph",),
        arguments=make_arguments,
        steps=steps,
    )


def attention(small: bool) -> Iterator[Row]:
    def attend(*arrays: Tensor) -> Tensor:
        # Its fused kernels take only arrays of four axes.
        return torch.nn.functional.scaled_dot_product_attention(*(a[None] for a in arrays))[0]

    shapes = {"keys": "128x64", "keys_t": "64x128", "key_sums": "128x64"}
    shapes |= dict.fromkeys(("weights", "weights_t", "scores", "positions"), "128x128")
    program = example(
        "attention",
        {
            "!real = f32": "!real = f16",
            "%keys = arith.constant 64": "%keys = arith.constant 128",
        },
    )
    for alias, shape in shapes.items():
        before, start, after = program.partition(f"!{alias} = tensor<")
        program = f"{before}{start}{shape}x{after.split('x', 2)[2]}"
    shape_of_all = (1, 256, 64) if small else (32, 4096, 64)
    row = Row(
        name="attention f16",
        program=program,
        dtype=torch.float16,
        inputs=(shape_of_all,) * 3,
        peers={"PyTorch": attend, "Triton": kernels.Attention.apply},
        target=1,
        rivals={"attention": kernels.compile_attention},
        roundings=8,
        # Triton's kernels use the hardware's approximate exp too.
        options=("--fast-math",),
    )
    yield row
    rivals = {"saving": kernels.compile_attention, "saved": kernels.compile_attention_adjoint}
    yield with_gradients(row, entry="main_custom", peers=row.peers, target=0.8, rivals=rivals)


def get_rows(small: bool) -> Iterator[Row]:
    """With `small`, one size of each that the emulator can run."""
    yield from matmuls(small)
    count = 64 if small else 32768
    matrix, vector = (count, 1024), (count * 1024,)
    yield from streaming("sin_add", lambda a, b: a.sin() + b, vector, vector)
    yield from streaming("softmax", lambda x: x.softmax(1), matrix)
    normalise = torch.nn.functional.layer_norm
    yield from streaming(
        "layer_norm", lambda x, *rest: normalise(x, (1024,), *rest), matrix, (1024,), (1024,)
    )
    yield from transforms(small)
    yield training(small)
    shapes = ((2 * count, 16, 16),) * 2
    program, peers = example("grouped_matmul"), {"torch.bmm": torch.bmm}
    yield Row("grouped matmuls", program, torch.float32, shapes, peers, 2, is_memory_bound=True)
    yield from attention(small)
